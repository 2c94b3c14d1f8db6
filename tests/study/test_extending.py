import json
import shutil

import jax
import numpy as np
import pytest

import varde_jax as vj
from tests.study.comparing import assert_same_study
from tests.study.test_storage import FORMAT_1, contents, played  # noqa: F401
from tests.test_contract import ARGUMENTS, DOMAINS, METHODS
from varde_jax import bandit, mdp, tree
from varde_jax.cli.main import main
from varde_jax.engine.description import describe
from varde_jax.experiment.file import read_experiment
from varde_jax.study.rebuilding import exact_numbers, rebuilt

P, Q = {"p": bandit.gaussian([1 / 3, 0.2, 0.1], 0.3)}, {"q": bandit.gaussian([0, 0.2, 0.1], 0.3)}
SETTINGS = {"seed": 3, "checkpoints": [10], "record": ["pulls"], "budgets": 30, "runs": 1100}


def varde(*temperatures):
    return {"VarDE": vj.sweep(bandit.varde, temperature=temperatures)}


def run(out=None, problems=P, methods=None, **changes):
    return vj.run_study(problems, methods or varde(0.1), **SETTINGS | changes, out=out)


class Greedy(bandit.IndexMethod):
    bonus: float

    def index(self, arm):
        return arm.mean + self.bonus / arm.count


MINE = {"mine": Greedy(3.0)}


def test_the_folder_and_what_is_new_give_the_whole_study(tmp_path, played):  # noqa: F811
    run(tmp_path)
    before = contents(tmp_path / "cells")
    played.clear()
    vj.extend_study(tmp_path, methods=varde(0.3))
    vj.extend_study(tmp_path, problems=Q)
    study = vj.extend_study(tmp_path, budgets={"q": 20})
    assert played == [range(1100)] * 5
    assert before.items() <= contents(tmp_path / "cells").items()
    whole = {"problems": P | Q, "methods": varde(0.1, 0.3), "budgets": {"p": 30, "q": [20, 30]}}
    assert_same_study(study, run(**whole))
    assert_same_study(study, vj.load_study(tmp_path))
    assert_same_study(run(tmp_path, **whole, runs=1200), run(**whole, runs=1200))
    with pytest.raises(ValueError, match="differ in their budgets, so give budgets for 'r'"):
        vj.extend_study(tmp_path, problems={"r": Q["q"]})


def test_a_width_is_kept_and_the_methods_stay_paired(tmp_path):
    target = {"runs": None, "width": 0.04}
    before = run(tmp_path, **target).result().runs
    study = vj.extend_study(tmp_path, methods=varde(0.001))
    assert study.result(temperature=0.1).runs > before
    assert_same_study(study, run(methods=varde(0.1, 0.001), **target))


def test_own_code_stays_as_it_is_and_is_asked_for_only_when_needed(tmp_path):
    run(tmp_path, methods=MINE | varde(0.1))
    assert_same_study(vj.extend_study(tmp_path, methods=varde(0.3)), run(methods=MINE | varde(0.1, 0.3)))
    before = contents(tmp_path)
    for more in ({"problems": Q}, {"budgets": 20}, {"runs": 1200}):
        with pytest.raises(ValueError, match=r"needs the method mine, .* give it again in methods"):
            vj.extend_study(tmp_path, **more)
    with pytest.raises(ValueError, match=r"bonus was 3\.0 and is now 0\.7"):
        vj.extend_study(tmp_path, methods={"mine": Greedy(0.7)})
    with pytest.raises(ValueError, match=r"problems\.p\.means\[0\] was"):
        vj.extend_study(tmp_path, problems={"p": Q["q"]})
    assert contents(tmp_path) == before
    changed = {"mine": Greedy(0.7)}
    study = vj.extend_study(tmp_path, methods=changed, problems=Q, redo="mine")
    assert_same_study(study, run(problems=P | Q, methods=changed | varde(0.1, 0.3)))


def test_cells_that_cannot_follow_to_a_width_are_named(tmp_path):
    run(tmp_path, methods=MINE, runs=None, width=0.04)
    with pytest.raises(ValueError, match="p cannot be checked against its stored runs"):
        vj.extend_study(tmp_path, methods=varde(0.001))
    with pytest.warns(UserWarning, match="such as p, mine, budget=30, now have fewer runs"):
        vj.extend_study(tmp_path, methods=varde(0.001), problems=P)
    study = vj.extend_study(tmp_path, methods=MINE)
    assert_same_study(study, run(methods=MINE | varde(0.001), runs=None, width=0.04))


def test_what_is_rebuilt_must_give_the_stored_runs(tmp_path):
    run(tmp_path)
    manifest = json.loads((tmp_path / "study.json").read_text())
    manifest["settings"]["problems"]["p"]["stds"][1] = 0.31
    (tmp_path / "study.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="gives other outcomes than the stored ones when it is rebuilt"):
        vj.extend_study(tmp_path, methods=varde(0.3))
    assert len(vj.load_study(tmp_path)) == 1


def test_the_librarys_methods_and_small_problems_are_rebuilt_as_they_were():
    noisy = tree.tabular(np.full((2, 1, 2), 0.5), [[0], [1]], horizon=2, reward_stds=1)
    problems = [noisy, mdp.river_swim(3), bandit.bernoulli([0.5, 0.2, 0.1], goal=bandit.top(2))]
    problems += [domain[2] for domain in DOMAINS.values()]
    for each in problems + [make(**ARGUMENTS.get(name, {})) for name, make in METHODS.items()]:
        again = rebuilt(*json.loads(json.dumps([describe(each), exact_numbers(each)])))
        assert jax.tree.structure(again) == jax.tree.structure(each)
        for ours, theirs in zip(jax.tree.leaves(again), jax.tree.leaves(each), strict=True):
            assert np.asarray(ours).dtype.kind == np.asarray(theirs).dtype.kind
            np.testing.assert_array_equal(ours, theirs)
    assert rebuilt(describe(Greedy(0.5))) is rebuilt(describe(bandit.gaussian(np.arange(300), 1))) is None


@pytest.mark.full
@pytest.mark.parametrize("domain", ["tree", "mdp"])
def test_the_other_domains_are_extended_too(tmp_path, domain):
    module, _, problem, budget, _ = DOMAINS[domain]
    old, new = ({name: module.varde(temperature=value)} for name, value in (("old", 0.1), ("new", 1.0)))
    vj.run_study({"p": problem}, old, budgets=budget, runs=16, out=tmp_path)
    assert_same_study(
        vj.extend_study(tmp_path, methods=new),
        vj.run_study({"p": problem}, old | new, budgets=budget, runs=16),
    )


def test_the_command_adds_to_a_study_in_format_1(tmp_path, capsys):
    out, file = shutil.copytree(FORMAT_1 / "stored", tmp_path / "out"), tmp_path / "more.toml"
    command, before = ["run", str(file), "--out", str(out), "--add", "--no-report"], contents(out / "cells")
    method = '[methods.VarDE]\nuse = "varde"\nsweep.temperature = [0.3]'
    file.write_text(f"seed = 8\n{method}")
    assert main(command) == 1 and "seed is 7 in" in capsys.readouterr().err
    file.write_text(f"seed = 7\n{method}")
    assert main(command) == 0
    assert before.items() < contents(out / "cells").items()
    alone = vj.run_study(**read_experiment(FORMAT_1 / "study.toml") | {"methods": varde(0.3)})
    assert_same_study(vj.load_study(out).select(method="VarDE", temperature=0.3), alone)
    assert main(["run", str(FORMAT_1 / "study.toml"), "--out", str(out)]) == 1
    assert "add to the study with --add" in capsys.readouterr().err


def test_the_command_gives_a_new_problem_the_old_budgets_and_the_added_ones(tmp_path):
    out, file, methods = tmp_path / "out", tmp_path / "more.toml", {"even": bandit.uniform()}
    problems = {"old": bandit.bernoulli([0.5, 0.3]), "new": bandit.bernoulli([0.6, 0.3])}
    vj.run_study({"old": problems["old"]}, methods, budgets=[8, 24], runs=64, out=out)
    file.write_text('budgets = 16\n[problems.new]\nuse = "bernoulli"\nmeans = [0.6, 0.3]')
    assert main(["run", str(file), "--out", str(out), "--add", "--no-report"]) == 0
    whole = vj.run_study(problems, methods, budgets=[8, 16, 24], runs=64)
    assert len(added := vj.load_study(out)) == 6
    for labels, result in whole:
        assert added.result(**labels).estimate("error") == result.estimate("error")


def test_a_redo_that_would_do_nothing_is_named(tmp_path):
    given = {"p": bandit.bernoulli([0.5, 0.3])}, {"even": bandit.uniform()}
    with pytest.warns(UserWarning, match="redo names 'evne', which is no method"):
        vj.run_study(*given, budgets=8, runs=64, out=tmp_path, redo="evne")
    with pytest.raises(ValueError, match="redo names 'even', so give what replaces it"):
        vj.extend_study(tmp_path, redo="even")


def test_a_new_width_is_measured_as_the_stored_one_was(tmp_path):
    given, settings = ({"p": bandit.bernoulli([0.7, 0.3])}, {"even": bandit.uniform()}), {"budgets": 20}
    vj.run_study(*given, **settings, width=0.8, relative=True, metric="simple_regret", out=tmp_path)
    study = vj.extend_study(tmp_path, width=0.3)
    regret = study.result().estimate("simple_regret")
    assert regret.high - regret.low <= 0.3 * regret.mean
    assert study.launches[-1]["metric"] == "simple_regret"
