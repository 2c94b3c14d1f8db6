from functools import partial

import numpy as np
import pytest
from scipy import stats

import varde_jax as vj
from varde_jax import bandit, mdp, tree

THREE = bandit.gaussian([0.3, 0.2, 0.1], 0.3)
TWO = {"two": bandit.gaussian([0.2, 0], [0.5, 0.3])}
TWO_ERROR = stats.norm.cdf(-0.2 / np.sqrt(0.34 / 5))  # of Uniform at a budget of 10
UNIFORM = {"Uniform": bandit.uniform()}


@pytest.fixture(scope="module")
def study():
    problems = {
        "fixed": THREE,
        "swept": vj.sweep(partial(bandit.gaussian, stds=0.3), means=[[0, 0.1, 0.2], [0, 0.2, 0.4]]),
    }
    methods = {"VarDE": vj.sweep(bandit.varde, temperature=np.float32([0.1, 0.3])), **UNIFORM}
    return vj.run_study(
        problems, methods, budgets=[30, 20], runs=700, seed=4, checkpoints=[10, 25], record=["pulls"]
    )


def test_a_cell_is_what_simulate_gives(study):
    problem = bandit.gaussian([0, 0.2, 0.4], 0.3)
    alone = vj.simulate(
        problem, bandit.varde(temperature=0.3), budget=30, runs=700, seed=4, checkpoints=[10, 25]
    )
    cell = study.result(problem="swept", means=1, method="VarDE", temperature=0.3, budget=30)
    assert len(study) == 18
    assert cell.estimate("simple_regret") == alone.estimate("simple_regret")
    assert cell.difference(alone, "error").mean == 0


def test_the_dataset_and_the_table_hold_each_cell_under_its_labels(study):
    data, table = study.dataset(), study.table()
    assert data.error.dims == ("problem", "algorithm", "temperature", "means", "budget")
    assert data.step.values.tolist() == [10, 20, 25, 30]
    assert len(table) == 2 * 18
    for labels, result in study:
        cell, error = data.rename(algorithm="method").sel(labels), result.estimate("error")
        assert np.all(cell.error == error.mean) and np.all(cell.error_high == error.high)
        assert np.all(cell.error_curve.sel(step=list(result.checkpoints)) == result.curve("error").mean)
        assert np.all(cell.pulls == result.estimate("pulls").mean)
        rows = table[(table[list(labels)] == list(labels.values())).all(axis=1) & (table.metric == "error")]
        assert rows[["mean", "low", "runs"]].values.tolist() == [[error.mean, error.low, 700]]
    assert data.error_curve.sel(budget=20, step=25).isnull().all()


def test_selecting_says_what_is_wrong(study):
    assert {labels["method"] for labels, _ in study.select(temperature=0.1)} == {"VarDE", "Uniform"}
    with pytest.raises(ValueError, match="give temperature and budget too"):
        study.result(problem="fixed", method="VarDE")
    with pytest.raises(ValueError, match="did you mean 'temperature'"):
        study.select(temprature=0.1)
    with pytest.raises(ValueError, match=r"temperature must be one of 0\.1, 0\.3"):
        study.select(temperature=0.2)


@pytest.mark.full
def test_a_grid_of_twenty_by_twenty_is_traced_once(compilations):
    traces = []

    class Counted(bandit.IndexMethod):
        temperature: float

        def index(self, arm, count=traces.append):
            count(1)
            return arm.mean / self.temperature - arm.count

    def run(size):
        problems = {
            "p": vj.sweep(
                partial(bandit.gaussian, stds=1), means=[[0, gap] for gap in np.linspace(1, 2, size)]
            )
        }
        return vj.run_study(
            problems, {"m": vj.sweep(Counted, temperature=np.linspace(1, 2, size))}, budgets=8, runs=16
        )

    run(1)
    once = len(traces)
    assert len(run(20)) == 400
    assert len(traces) == 2 * once > 0, "each call traces a user's code again, however many cells it has"
    assert compilations.count("jit(play_batch)") == 1


def test_trees_and_mdps_sweep_without_recompiling(compilations):
    searches = {"UCT": vj.sweep(partial(tree.uct, epsilon=0.1), c=[1, 5])}
    lakes = vj.run_study({"tree": tree.synthetic_tree()}, searches, budgets=40, runs=8)
    rivers = {"river": vj.sweep(partial(mdp.river_swim, 4), discount=[0.9, 0.99])}
    swims = vj.run_study(rivers, {"VarDE": vj.sweep(mdp.varde, temperature=[0.1, 1])}, budgets=300, runs=8)
    assert compilations.count("jit(play_batch)") <= 2
    assert len(np.unique(lakes.dataset().root_estimate)) == 2
    assert swims.dataset().proximity.shape == (1, 1, 2, 2, 1)


def test_a_width_is_reached_by_all_methods_of_a_problem_together():
    problems = {"hard": THREE, "easy": bandit.gaussian([0.9, 0.2, 0.1], 0.3)}
    study = vj.run_study(
        problems, {"VarDE": bandit.varde(), **UNIFORM}, budgets={"hard": 30, "easy": 20}, width=0.02
    )
    data = study.dataset()
    assert data.budget.dims == ("problem",)
    assert (data.error_high - data.error_low).max() <= 0.02
    assert (data.error_high - data.error_low).sel(
        problem="hard"
    ).max() > 0.02 / 1.15  # and little more is spent
    assert data.runs.sel(problem="easy").values.tolist() == [1024, 1024]
    assert len(np.unique(data.runs.sel(problem="hard"))) == 1


def test_a_width_out_of_reach_is_reported():
    with pytest.warns(UserWarning, match="still wider than asked after 3,000 runs"):
        study = vj.run_study(TWO, UNIFORM, budgets=10, width=0.001, relative=True, runs=3000)
    assert study.result().runs == 3000


@pytest.mark.parametrize("target", [{"runs": 1000}, {"width": 0.04}], ids=str)
@pytest.mark.full
def test_intervals_cover_the_closed_form(target):
    covered = []
    for seed in range(1500):
        result = vj.run_study(TWO, UNIFORM, budgets=10, seed=seed, **target).result()
        estimates = (result.estimate("error"), TWO_ERROR), (result.estimate("simple_regret"), 0.2 * TWO_ERROR)
        covered.append([estimate.low <= exact <= estimate.high for estimate, exact in estimates])
    print("coverage", np.mean(covered, axis=0))
    assert np.all(np.abs(np.mean(covered, axis=0) - 0.95) <= 0.02)  # 3.6 standard errors


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"runs": None}, "give runs, or a width"),
        ({"relative": True}, "need a width"),
        ({"width": 0.1, "metric": "eror"}, "did you mean 'error'"),
        ({"problems": [THREE]}, "problems must be a dict"),
        ({"budgets": {"tow": 10}}, "did you mean 'two'"),
        ({"budgets": [10, 1]}, "two, Uniform, budget=1: budget must be at least 2"),
        ({"runs": 10**13, "budgets": 10**6}, "at most 1e\\+16 steps"),
        (
            {"methods": {"m": vj.sweep(bandit.ucb_e, a=range(300))}, "budgets": range(2, 300)},
            "at most 20,000 cells",
        ),
    ],
)
def test_a_bad_study_is_refused_before_any_work(changes, message, compilations):
    with pytest.raises(ValueError, match=message):
        vj.run_study(**{"problems": TWO, "methods": UNIFORM, "budgets": 10, "runs": 10} | changes)
    assert compilations == []
