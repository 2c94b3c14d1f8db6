"""Stopping times and errors against published figures and independent loops."""

import json
import math
from pathlib import Path

import pytest

import varde_jax as vj
from tests.agreement import z_between
from varde_jax import bandit

REFERENCE = json.loads(Path(__file__).with_name("goals_reference.json").read_text())
RENAMED = {
    "varde": bandit.varde(zero_variance="floor"),
    "t3c": bandit.top_two_thompson(redraws=0),
    "ttts": bandit.top_two_thompson(),
    "adaptive_ugape": bandit.adaptive_ugap_e(),
}
QUICK = {
    *(("GK.1", name) for name in ("track_and_stop", "best_challenger", "kl_lucb", "lucb")),
    *(("EVEN", name) for name in ("t3c", "ttts", "ttei")),
    *(("TOP.3", name) for name in ("sar", "ocba_m")),
    *(("LINEAR", "adaptive_ugape"), ("ABOVE.2", "apt"), ("EVEN.GOOD", "eb_tc")),
}


def instance(name):
    spec = REFERENCE["instances"][name]
    ((kind, value),) = spec["goal"].items()
    arrays = [spec[key] for key in ("means", "stds") if key in spec]
    return getattr(bandit, spec["distribution"])(*arrays, goal=getattr(bandit, kind)(value))


def cases(key):
    for row in REFERENCE[key]:
        is_quick = (row["instance"], row["method"]) in QUICK and row["parameters"].get(
            "threshold"
        ) != "proven"
        name = "-".join(
            map(str, [row["instance"], row["method"], row["source"], *row["parameters"].values()])
        )
        yield pytest.param(row, id=name, marks=() if is_quick else pytest.mark.full)


@pytest.mark.filterwarnings("ignore:.*had not stopped")
@pytest.mark.parametrize("row", list(cases("stopping")))
def test_stopping_times(row, request):
    settings = {
        key: value
        for key, value in row["parameters"].items()
        if key in ("delta", "threshold", "variances", "forcing")
    }
    method = bandit.fixed_confidence(
        RENAMED.get(row["method"]) or getattr(bandit, row["method"])(), **settings
    )
    runs = row["runs"] if request.config.getoption("--full") else 512
    result = vj.simulate(
        instance(row["instance"]), method, budget=row["parameters"].get("cap", 10**5), runs=runs
    )
    time = result.estimate("stopping_time")
    assert abs(time.mean - row["mean_stopping_time"]) < 4 * math.hypot(time.stderr, row["stderr"])
    if "error_pct" in row and (row["error_pct"] or result.estimate("error").mean):
        assert z_between(result, (row["error_pct"], row["runs"])) < 4


@pytest.mark.parametrize("row", list(cases("fixed_budget")))
def test_errors_at_a_fixed_budget(row, request):
    name, budget = row["method"], REFERENCE["instances"][row["instance"]]["budget"]
    method = RENAMED.get(name) or getattr(bandit, name)(**row["parameters"] if name == "apt" else {})
    runs = 40_000 if request.config.getoption("--full") else 4096
    result = vj.simulate(instance(row["instance"]), method, budget=budget, runs=runs)
    assert z_between(result, (row["error_pct"], row["runs"])) < 4
