import numpy as np
import pytest
from matplotlib.figure import Figure

import varde_jax as vj
from varde_jax import bandit, plot

AWKWARD = "_$5 or $x^ 10%"


@pytest.fixture(scope="module")
def study():
    problems = {"p": vj.sweep(lambda gap: bandit.gaussian([gap, 0, 0], 0.3), gap=[0.1, 0.2, 5.0])}
    methods = {AWKWARD: vj.sweep(bandit.varde, temperature=[0.1, 0.3]), "Uniform": bandit.uniform()}
    return vj.run_study(problems, methods, budgets=[20, 30], runs=600, checkpoints=[10], record=["pulls"])


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()  # a label taken for maths would fail to parse


def legend(ax):
    return [text.get_text().replace("\\$", "$") for text in ax.get_legend().get_texts()]


def test_error_against_budget_has_a_line_and_a_band_for_each_method(study, ax):
    assert plot.against(study.select(gap=0.2, temperature=0.1), ax=ax) is ax
    estimates = [
        study.result(gap=0.2, method="Uniform", budget=budget).estimate("error") for budget in (20, 30)
    ]
    assert ax.get_yscale() == "log"
    assert legend(ax) == [AWKWARD, "Uniform"]
    assert ax.lines[1].get_xydata().tolist() == [[20, estimates[0].mean], [30, estimates[1].mean]]
    assert set(ax.collections[2].get_paths()[0].vertices[:, 1]) == {
        end for e in estimates for end in (e.low, e.high)
    }


@pytest.mark.filterwarnings("error")
def test_no_errors_at_all_still_draws(study, ax):
    plot.against(study.select(gap=5.0), ax=ax)
    assert np.isnan(ax.lines[0].get_ydata()).all()
    assert 0 < ax.get_ylim()[0] < ax.collections[1].get_offsets()[0, 1] < 4 / 600


def test_a_method_without_the_parameter_is_level(study, ax):
    plot.against(study.select(gap=0.2, budget=30), "temperature", metric="simple_regret", ax=ax)
    assert [len(set(line.get_ydata())) for line in ax.lines] == [2, 1]


def test_a_heat_map_puts_each_cell_in_its_place(study, ax):
    with pytest.raises(ValueError, match="narrow the study"):
        plot.heat_map(study, "temperature", "gap", ax=ax)
    plot.heat_map(study.select(budget=30), "temperature", "gap", ax=ax)
    expected = (
        study.dataset().error.sel(problem="p", algorithm=AWKWARD, budget=30).transpose("gap", "temperature")
    )
    np.testing.assert_array_equal(ax.images[0].get_array(), expected)


def test_curves_and_allocations(study, ax):
    result = study.result(gap=0.2, method=AWKWARD, temperature=0.1, budget=30)
    plot.curves({AWKWARD: result}, "error", ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [[10, 30], result.curve("error").mean])
    bars = plot.allocations({AWKWARD: result}, ax=ax.figure.add_subplot(2, 2, 1))
    assert [bar.get_height() for bar in bars.patches] == result.estimate("pulls").mean.tolist()
    assert legend(ax) == legend(bars) == [AWKWARD]
    names = [f"arm {letter}" for letter in "abcdef"[: len(bars.patches)]]
    named = plot.allocations({AWKWARD: result}, names=names, ax=ax.figure.add_subplot(2, 2, 2))
    assert [label.get_text() for label in named.get_xticklabels()] == names
    with pytest.raises(ValueError, match="names must have one entry for each"):
        plot.allocations({AWKWARD: result}, names=["one"], ax=named)
