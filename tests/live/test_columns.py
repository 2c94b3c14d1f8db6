"""A column that was not read withholds a stop if it could explain the difference, and only then."""

import json
import re
import shlex

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from varde_jax import bandit
from varde_jax.cli.main import main
from varde_jax.planning.pilot import from_pilot


def opened(table, **options):
    return bandit.Live.from_csv(table, arm="arm", outcome="y", better="larger", budget=10**4, **options)


def two_arms(seed, gap, rows=240):
    """Interleaved at random, with "a" better by `gap`."""
    rng = np.random.default_rng(seed)
    is_a = rng.permutation(rows) % 2 == 0
    return rng, is_a, pandas.DataFrame({"arm": np.where(is_a, "a", "b"), "y": rng.normal(20 + gap * is_a)})


def mix(seed):
    """Equal arms, of which "a" mostly met the easy kind."""
    rng, is_a, table = two_arms(seed, 0)
    is_easy = rng.random(len(table)) < np.where(is_a, 0.85, 0.15)
    return table.assign(y=table.y + 6 * is_easy, flavour=np.where(is_easy, "plum", "lime"))


def covariate(seed):
    rng, is_a, table = two_arms(seed, 0)
    load = rng.normal(1.5 * is_a)
    return table.assign(y=table.y + 3 * load, flavour=load.round(3))


def clusters(seed):
    """Three units an arm, each with a shift of its own."""
    rng, is_a, table = two_arms(seed, 0)
    unit = 3 * is_a + rng.integers(3, size=len(table))
    return table.assign(
        y=table.y + np.array([0, 3, -2, 1, 5, 2])[unit], flavour=[f"u{each}" for each in unit]
    )


def failures(seed):
    rng, is_a, table = two_arms(seed, 0)
    has_failed = is_a & (rng.random(len(table)) < 0.4)
    return table.assign(y=table.y + 15 * has_failed, flavour=np.where(has_failed, "kaputt", "gut"))


CONFOUNDERS = mix, covariate, clusters, failures


@pytest.fixture
def advice(tmp_path, capsys):
    def run(table, *options):
        table.to_csv(tmp_path / "data.csv", index=False)
        known = ["--outcome", "y", "--arm", "arm", "--better", "larger", "--budget", "10000", "--json"]
        assert main(["next", str(tmp_path / "data.csv"), *known, *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("make", CONFOUNDERS)
def test_the_column_is_named_and_the_first_flag_offered_gives_no_wrong_stop(make, advice):
    table = make(0)
    assert advice(table, "--ignore", "flavour")["may_stop"]
    first = advice(table)
    assert not first["may_stop"] and first["confidence"] is None and "'flavour'" in first["doubts"][0]
    settled = advice(table, *shlex.split(re.search(r"--\w+ \S+", first["doubts"][0])[0]))
    assert not settled["may_stop"] and not settled["doubts"]


def test_blocks_give_the_difference_of_least_squares():
    table = mix(1)
    design = np.column_stack([np.ones(len(table)), table.arm == "a", table.flavour == "plum"])
    theta, squares = np.linalg.lstsq(design, table.y, rcond=None)[:2]
    stderr = np.sqrt(squares[0] / (len(table) - 3) * np.linalg.inv(design.T @ design)[1, 1])
    arms = {arm.name: arm for arm in opened(table, block="flavour").standings().arms}
    assert arms["a"].mean - arms["b"].mean == pytest.approx(theta[1])
    assert np.hypot(arms["a"].stderr, arms["b"].stderr) == pytest.approx(stderr, rel=0.02)
    assert arms["a"].stderr == pytest.approx(arms["b"].stderr, rel=0.2)


def test_clusters_count_as_their_means():
    table = clusters(1)
    units = table.groupby(["arm", "flavour"]).y.mean().groupby("arm")
    for arm in opened(table, cluster="flavour").standings().arms:
        assert arm[1:] == pytest.approx((3, 0, units.mean()[arm.name], units.sem()[arm.name]))


@pytest.mark.parametrize("make", [mix, failures])
def test_a_winner_that_survives_the_column_still_stops(make):
    table = make(2)
    assert opened(table.assign(y=table.y + 5 * (table.arm == "a"))).may_stop()


def ramp(seed):
    """Equal arms whose outcomes rise, as the share of "a" does."""
    rng, time = np.random.default_rng(seed), np.linspace(0, 1, 240)
    return pandas.DataFrame(
        {"arm": np.where(rng.random(240) < time, "a", "b"), "y": rng.normal(20 + 8 * time)}
    )


def test_a_column_of_dates_is_allowed_for_whatever_its_heading_and_the_order_of_the_rows():
    table = ramp(0).assign(wann=[f"2026-03-{1 + row // 12:02}" for row in range(240)])
    live = opened(table.sample(frac=1, random_state=0))
    first, second = (standings := live.standings()).arms
    assert standings.adjusted and first.mean - second.mean < 3 * np.hypot(first.stderr, second.stderr)
    assert not live.may_stop()


def test_without_one_the_order_of_the_rows_is_checked():
    assert "--block row" in opened(ramp(0)).may_stop().doubts[0]
    assert not opened(ramp(0), block="row").may_stop()
    assert opened(ramp(0), any_order=True).may_stop()


def test_a_drift_that_is_not_seen_is_told_only_where_it_withholds_a_stop():
    def verdict(gap):
        arms = np.repeat(list("abab"), [90, 30, 30, 90])
        return opened(
            pandas.DataFrame({"arm": arms, "y": np.resize([1.0, -1], 240) + gap * (arms == "a")})
        ).may_stop()

    verdicts = [verdict(gap) for gap in (0.5, 0.7, 2)]
    assert [(bool(each), len(each.doubts)) for each in verdicts] == [(False, 0), (False, 1), (True, 0)]
    assert "too slight to see" in verdicts[1].doubts[0]


def test_the_order_of_weekly_totals_means_nothing():
    """The rates are constant, and each week's visitors are as advised."""
    table = {
        "week": np.repeat([1, 2, 3, 4], [5, 4, 2, 4]),
        "variant": list("ABCDEBCDEDEACDE"),
        "visitors": [*[8600] * 5, 6264, 2130, 16258, 18348, 23245, 19755, 1278, 12355, 13720, 15647],
        "conversions": [361, 413, 400, 434, 502, 278, 91, 863, 1086, 1176, 1163, 54, 595, 697, 929],
    }
    assert bandit.Live.from_csv(pandas.DataFrame(table)).may_stop()


def test_a_file_that_is_sorted_still_stops():
    table = two_arms(3, 1.5)[2]
    assert all(opened(table.sort_values(by, kind="stable")).may_stop() for by in ("arm", "y", ["arm", "y"]))


HARMLESS = {
    "noise": lambda rng, rows: rng.normal(size=rows).round(4),
    "levels": lambda rng, rows: rng.choice(list("uvwxyz"), rows),
    "many levels": lambda rng, rows: [f"k{each}" for each in rng.integers(rows // 3, size=rows)],
    "id": lambda rng, rows: np.arange(rows),
    "name": lambda rng, rows: [f"{each:x}-r" for each in rng.integers(2**40, size=rows)],
    "status": lambda rng, rows: ["ok"] * rows,
    "note": lambda rng, rows: np.where(rng.random(rows) < 0.03, "checked twice", ""),
    "time": lambda rng, rows: pandas.date_range("2026-01-01", periods=rows, freq="min").astype(str),
}


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.floats(0, 1.5), st.sets(st.sampled_from(list(HARMLESS)), min_size=1))
def test_harmless_columns_never_change_the_verdict(seed, gap, kinds):
    rng, _, table = two_arms(seed, gap)
    more = table.assign(**{kind: HARMLESS[kind](rng, len(table)) for kind in sorted(kinds)})
    assert opened(more).may_stop() == opened(table).may_stop()


@given(st.integers(0, 10**6), st.sampled_from([*CONFOUNDERS, ramp]))
def test_a_confounder_never_leaves_a_stop_between_equal_arms(seed, make):
    assert not opened(make(seed)).may_stop()


@pytest.mark.parametrize("options", [{}, {"block": "kind"}])
def test_other_columns_do_not_hide_a_drift_in_the_rows(options):
    table, rng = ramp(1), np.random.default_rng(1)
    kind = np.where(rng.random(240) < np.where(table.arm == "a", 0.8, 0.2), "u", "v")
    assert not opened(table.assign(kind=kind), **options).may_stop()
    assert not opened(table.assign(date=np.repeat(["2026-01-01", "2026-01-02"], 120))).may_stop()


def test_a_column_is_in_doubt_again_once_the_answer_changes_and_until_later_outcomes_settle_it(tmp_path):
    rng, table = np.random.default_rng(4), mix(4)
    best = pandas.DataFrame(
        {"arm": "c", "y": rng.normal(np.tile([46, 40], 60)), "flavour": ["plum", "lime"] * 60}
    )
    live = opened(pandas.concat([table, best]).sample(frac=1, random_state=0))
    assert live.may_stop()
    live.save(tmp_path / "live.json")
    (live := bandit.Live.load(tmp_path / "live.json")).drop("c")
    assert "'flavour'" in live.may_stop().doubts[0]
    live.tell(["a", "b"] * 200, rng.normal([24, 22] * 200))
    assert live.may_stop()


def test_a_file_with_too_few_arms_for_the_goal_can_be_added_to():
    table = mix(5)
    assert opened(table[table.arm == "a"], add=["b"]).ask() == "b"


def test_equal_arms_do_not_stop_because_a_later_outcome_came_unasked():
    rng, is_a, table = two_arms(6, 0)
    kind = np.where(rng.random(240) < np.where(is_a, 0.9, 0.1), "u", "v")
    live = opened(table.assign(y=rng.random(240), kind=kind), block="kind", bounds=(0, 1))
    live.tell("a", 0.5)
    assert not live.may_stop()


def test_a_pilot_is_read_as_carefully():
    with pytest.raises(ValueError, match=r"would mislead.*--block flavour"):
        from_pilot(mix(0), None, "larger", arm="arm", outcome="y")
    assert np.ptp(from_pilot(mix(0), None, "larger", arm="arm", outcome="y", block="flavour")[0].means) < 0.6
