"""What the first release stored with its default rules goes on as it would have there."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import varde_jax as vj
from varde_jax import bandit, tree

FIRST = Path(__file__).parent / "format_1" / "first_default"
EXPECTED = json.loads((FIRST / "expected.json").read_text())
"""What that release gave for 64 runs, of which the folders hold 32, and what its live experiment asked next."""

BELLS = {"bells": bandit.gaussian([0.5, 0.3, 0.3, 0.0], [0.6, 0.2, 0.4, 0.3])}
WARNING = "began with version 1 of auto_varde"
REFUSAL = f"{WARNING}, and is now given as version 2"


def methods(**options):
    return {
        "auto": bandit.auto_varde(**options),
        "ablated": vj.sweep(
            lambda ablation: bandit.auto_varde(ablation=ablation, **options), ablation=["no_skew"]
        ),
        "hotter": bandit.auto_varde(**options).replace(first_temperature=7.0),
    }


def go_on(folder, given, **options):
    return vj.run_study(BELLS, given, budgets=60, runs=64, record=["pulls"], out=folder, **options)


def pulls(study):
    return {labels["method"]: result.estimate("pulls").mean.tolist() for labels, result in study}


def kinds(folder):
    stored = json.loads((folder / "study.json").read_text())["settings"]["methods"]
    return {name: each["kind"] for name, each in stored.items()}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIRST / "bandit", tmp_path / "study")


def test_the_same_call_goes_on_with_version_1(folder):
    with pytest.warns(UserWarning, match=f"ablated, auto, hotter in .* {WARNING}"):
        assert pulls(go_on(folder, methods())) == EXPECTED["bandit"]


def test_version_1_by_name_goes_on_in_silence(folder, recwarn):
    assert pulls(go_on(folder, methods(version=1))) == EXPECTED["bandit"]
    assert not recwarn


def test_version_2_by_name_is_refused(folder):
    with pytest.raises(ValueError, match=REFUSAL):
        go_on(folder, methods(version=2))


def test_a_setting_that_version_1_lacks_is_refused(folder):
    with pytest.raises(ValueError, match=REFUSAL):
        go_on(folder, methods(version=1) | {"auto": bandit.auto_varde().replace(hedge_share=2.0)})


def test_redo_alone_does_not_change_the_version(folder):
    with pytest.warns(UserWarning, match=WARNING):
        assert pulls(go_on(folder, methods(), redo=["auto"])) == EXPECTED["bandit"]


def test_version_2_with_redo_and_a_new_label_get_version_2(folder):
    newer = {"auto": bandit.auto_varde(version=2), "new": bandit.auto_varde()}
    with pytest.warns(UserWarning, match=f"ablated, hotter in .* {WARNING}"):
        got = pulls(go_on(folder, methods() | newer, redo=["auto"]))
    assert got["auto"] == got["new"] != EXPECTED["bandit"]["auto"]
    assert got["hotter"] == EXPECTED["bandit"]["hotter"]


def test_a_new_value_of_a_sweep_follows_the_stored_ones(folder):
    with pytest.warns(UserWarning, match=WARNING):
        vj.extend_study(folder, methods={"ablated": vj.sweep(bandit.auto_varde, ablation=["no_cooling"])})
    assert list(kinds(folder).values()) == ["AutoVarDE"] * 4


def test_the_values_of_a_sweep_keep_one_version(folder):
    with pytest.raises(ValueError, match=REFUSAL):
        vj.extend_study(folder, methods={"ablated": vj.sweep(bandit.auto_varde, ablation=["no_hedge"])})
    newer = vj.sweep(lambda ablation: bandit.auto_varde(ablation=ablation, version=2), ablation=["no_hedge"])
    with pytest.raises(ValueError, match="ablation=no_skew is not given"):
        vj.extend_study(folder, methods={"ablated": newer}, redo="ablated")
    with pytest.raises(ValueError, match="version 1 has no hedge"):
        bandit.auto_varde(ablation="no_hedge", version=1)


def test_a_stated_setting_holds_even_if_it_is_the_default_of_version_2(tmp_path):
    def study(out, temperatures, **options):
        swept = vj.sweep(lambda t: bandit.auto_varde(**options).replace(first_temperature=t), t=temperatures)
        return vj.run_study(BELLS, {"auto": swept}, budgets=60, runs=64, record=["pulls"], out=out)

    study(tmp_path, [2.0], version=1)
    with pytest.warns(UserWarning, match=WARNING):
        got = study(tmp_path, [2.0, bandit.auto_varde().first_temperature])
    assert pulls(got.select(t=4.0)) == pulls(study(None, [4.0], version=1))
    assert jax.tree.structure(bandit.auto_varde().replace(prior_weight=1.0)) == jax.tree.structure(
        bandit.auto_varde()
    )


def test_a_part_that_only_version_2_has_is_refused(tmp_path):
    folder, rule = shutil.copytree(FIRST / "tree", tmp_path / "study"), tree.auto_varde()
    with pytest.raises(ValueError, match=REFUSAL):
        vj.extend_study(folder, methods={"auto": rule.replace(decision=rule.decision.replace(width=2.0))})


def test_a_search_goes_on_with_version_1(tmp_path):
    def value(name, method):
        folder = shutil.copytree(FIRST / "tree", tmp_path / name)
        study = vj.run_study({"lake": tree.frozen_lake()}, {"auto": method}, budgets=200, runs=64, out=folder)
        return study.result(method="auto").estimate("policy_value").mean

    with pytest.warns(UserWarning, match=WARNING):
        assert value("default", tree.auto_varde()) == value("named", tree.auto_varde(version=1))


def test_version_1_repeats_the_searches_of_the_release():
    """The lake is full of ties. A kernel rounds them alike on every processor, and XLA does not."""
    result = vj.simulate(tree.frozen_lake(), tree.auto_varde(version=1), budget=200, runs=64, backend="fused")
    assert result.estimate("policy_value").mean == pytest.approx(EXPECTED["tree"]["auto"])


@pytest.mark.parametrize("method", [None, bandit.auto_varde(), bandit.auto_varde(version=1)])
def test_a_live_file_goes_on_with_version_1_however_often_it_is_saved(method, tmp_path):
    live, asked = bandit.Live.load(FIRST / "live.json", method), ""
    for step, noise in enumerate(np.random.default_rng(1).normal(size=60)):
        asked += live.ask()
        live.tell(asked[-1], {"a": 0.5, "b": 0.3, "c": 0.3, "d": 0.0}[asked[-1]] + 0.4 * noise)
        if step == 10:
            live.save(tmp_path / "live.json")
            live = bandit.Live.load(tmp_path / "live.json", method)
    assert asked == EXPECTED["live"]


def test_a_live_file_refuses_the_other_version(tmp_path):
    with pytest.raises(ValueError, match="default method, in version 1"):
        bandit.Live.load(FIRST / "live.json", bandit.auto_varde(version=2))
    bandit.Live(["a", "b"]).save(tmp_path / "live.json")
    with pytest.raises(ValueError, match="default method, in version 2"):
        bandit.Live.load(tmp_path / "live.json", bandit.auto_varde(version=1))
