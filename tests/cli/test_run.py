import csv
import re
import shlex

import pytest

import varde_jax as vj
from varde_jax import bandit
from varde_jax.cli.main import main
from varde_jax.engine.description import describe
from varde_jax.experiment.file import read_experiment
from varde_jax.report import tables

STUDY = """\
runs = 600
budgets = [20, 30]
checkpoints = [10]

[problems."_cost in $ and $"]
use = "gaussian"
means = [0.3, 0.2, 0.1]
stds = 0.3

[methods."=VarDE 100%"]
use = "varde"
sweep.temperature = [0.1, 0.3]

[methods."_mine $x^$"]
use = "my_own_methods.py:Greedy"
bonus = 0.5
"""
OWN = """
from varde_jax import bandit

class Greedy(bandit.IndexMethod):
    bonus: float

    def index(self, arm):
        return arm.mean + self.bonus / arm.count
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "my_own_methods.py").write_text(OWN)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def test_a_file_runs_and_is_reported_with_labels_as_text(file, tmp_path):
    out = tmp_path / "out"
    assert main(["run", str(file), "--out", str(out), "--no-report"]) == 0
    assert main(["report", str(out), "--baseline", "_mine $x^$"]) == 0

    study = vj.load_study(out)
    ours, base = (
        study.result(method="=VarDE 100%", temperature=0.3, budget=30),
        study.result(method="_mine $x^$", budget=30),
    )
    alone = vj.simulate(
        bandit.gaussian([0.3, 0.2, 0.1], 0.3),
        bandit.varde(temperature=0.3),
        budget=30,
        runs=600,
        checkpoints=[10],
    )
    assert ours.estimate("error") == alone.estimate("error")
    with (out / "report.csv").open(newline="", encoding="utf-8") as table:
        rows = {(r["method"], r["temperature"], r["budget"], r["metric"]): r for r in csv.DictReader(table)}
    row = rows["'=VarDE 100%", "0.3", "30", "error"]
    assert float(row["mean"]) == pytest.approx(ours.estimate("error").mean)
    assert float(row["difference_low"]) == pytest.approx(ours.difference(base, "error").low)

    error = ours.estimate("error").scaled(100)
    latex, markdown = ((out / f"report.{kind}").read_text(encoding="utf-8") for kind in ("tex", "md"))
    assert r"\_mine \$x\textasciicircum{}\$ & $" in latex
    assert r"=VarDE 100\%, temperature=0.3 & " in latex
    assert rf"${error.mean:.1f} \pm {error.stderr:.1f}$ \\" in latex
    assert r"| \_mine \$x^\$ |" in markdown
    assert {"error.png", "error-against-budget.png", "error-curves.png"} <= {
        path.name for path in out.iterdir()
    }


OFFERS = """\
runs = 50
budgets = 12
record = ["pulls"]
problems.offers = { use = "from_csv", path = "offers.csv" }
methods."Mine & co" = { use = "my_own_methods.py:Greedy", sweep.bonus = [0.5, 1.0] }
"""


def test_a_study_of_a_csv_names_its_arms_and_says_what_has_changed_since(file, monkeypatch, capsys):
    data, out, figures = file.parent / "offers.csv", file.parent / "out", {}
    data.write_text("arm,outcome\n10% off,1\n10% off,2\nplain,1.5\nplain,1\n")
    file.write_text(OFFERS)

    def write_figure(path, figure):
        figures[path.stem] = figure
        path.touch()

    monkeypatch.setattr(tables, "write_figure", write_figure)
    command = ["run", str(file), "--out", str(out)]
    assert main(command) == 0
    assert [each.get_text() for each in figures["allocations"].axes[0].get_xticklabels()] == [
        "10% off",
        "plain",
    ]
    assert "Out of date" not in capsys.readouterr().out

    file.write_text(OFFERS.replace("sweep.bonus = [0.5, 1.0]", "bonus = 2.0"))
    (out / "my-own.png").touch()
    assert main(command) != 0
    advice = re.search(r"with (--redo .*) \(in Python", capsys.readouterr().err)[1]
    assert main(command + shlex.split(advice)) == 0
    outdated = re.findall(r"Out of date: .*?([\w-]+)\.png", capsys.readouterr().out)
    assert outdated == ["error-against-bonus", "simple_regret-against-bonus"]

    data.write_text(data.read_text() + "plain,1.25\n")
    assert main(command) != 0
    assert "the data of problems.offers changed" in capsys.readouterr().err


def test_a_file_saved_on_windows_is_the_same_study(file):
    clean = describe([sweep.points() for sweep in read_experiment(file)["methods"].values()])
    file.write_bytes(STUDY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert describe([sweep.points() for sweep in read_experiment(file)["methods"].values()]) == clean
    file.write_bytes(STUDY.encode("utf-16"))
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read_experiment(file)


@pytest.mark.parametrize(
    ("domain", "problem", "method"),
    [
        ("tree", 'use = "frozen_lake"', 'use = "uct"\nc = 1\nepsilon = 0.1'),
        ("mdp", 'use = "river_swim"\nn = 5', 'use = "psrl"'),
    ],
)
def test_files_name_the_other_domains(file, domain, problem, method):
    file.write_text(f'domain = "{domain}"\nbudgets = 100\n[problems.p]\n{problem}\n[methods.m]\n{method}')
    arguments = read_experiment(file)
    ((_, problem),), ((_, method),) = arguments["problems"]["p"].points(), arguments["methods"]["m"].points()
    assert type(problem.prepare(method, 100)).__module__.startswith(f"varde_jax.{domain}")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budgets", "budget", "got 'budget' (did you mean 'budgets'?)"),
        ("runs = 600", 'runs = "600"', "runs must be a whole number"),
        ("runs = 600", "runs = true", "runs must be a whole number"),
        ("runs = 600", "runs = 1e30", "runs must be at most 10,000,000,000,000"),
        ("runs = 600", "runs = ", "line 1"),
        ("runs = 600", "format = 2", "format must be 1"),
        ("budgets = [20, 30]", "", "budgets is missing"),
        ('"varde"', '"VarDe"', "(did you mean 'varde'?)"),
        ('use = "varde"', 'uses = "varde"', "use is missing (is 'uses' meant to be it?)"),
        ("sweep.temperature", "sweep.temprature", "got 'temprature' (did you mean 'temperature'?)"),
        ("sweep.temperature", "swep.temperature", "(did you mean 'sweep'?)"),
        ("[0.1, 0.3]", '[0.1, "hot"]', "[methods.=VarDE 100%]: temperature must be a number"),
        ("sweep.temperature", "temperature", "temperature must be a single number"),
        ("stds = 0.3", "", "missing a required argument: 'stds'"),
        ("bonus = 0.5", 'bonus = "a"', "method.bonus must be a number"),
        (":Greedy", ":Gredy", "cannot load 'my_own_methods.py:Gredy'"),
        ('[problems."_cost in $ and $"]', "[problems.BAI.4]", 'needs quotes: [problems."BAI.4"]'),
    ],
)
def test_a_mistake_is_named_in_one_line_before_any_work(
    file, tmp_path, capsys, compilations, old, new, message
):
    file.write_text(STUDY.replace(old, new))
    assert main(["run", str(file), "--out", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert compilations == []
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("domain", "preset", "budget"), [("tree", "taxi", 30_000), ("mdp", "R10", 20_000)])
def test_every_domain_has_presets(tmp_path, domain, preset, budget):
    text = f'domain = "{domain}"\nruns = 2\n[problems.p]\npreset = "{preset}"\n[methods.m]\nuse = "varde"\n'
    (tmp_path / "study.toml").write_text(text)
    assert read_experiment(tmp_path / "study.toml")["budgets"] == {"p": budget}


def test_a_synthetic_trees_leaves_can_be_written_in_a_file(tmp_path):
    problem = 'use = "synthetic_tree"\nbranching = 2\nhorizon = 1\naction_noise = 0\nleaves = { 1 = [7, 1] }'
    text = f'domain = "tree"\nruns = 2\nbudgets = 9\n[problems.p]\n{problem}\n[methods.m]\nuse = "uct"\n'
    (tmp_path / "study.toml").write_text(text)
    [(_, made)] = read_experiment(tmp_path / "study.toml")["problems"]["p"].points()
    assert made.solve().optimal_value == 7


def test_greek_labels_need_no_unicode_support_in_latex():
    text = tables.format_latex("", [tables.Table("", ["method"], [["ε-greedy, told σ"]])])
    assert r"$\varepsilon$-greedy, told $\sigma$" in text
