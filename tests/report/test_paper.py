import csv
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import varde_jax as vj
from tests.study.test_storage import FORMAT_1
from varde_jax import bandit, plot, report
from varde_jax.cli.main import main
from varde_jax.core.protocol import SHARE, Metric
from varde_jax.engine.result import Result, extended

AWKWARD = '[a] & 5% _#{$x^~}\\ "ε≤10⁻³" -- *<b>|'
RUNS = np.arange(1000)


def made_up(cells):
    """A study from each cell's runs by metric, under its problem, budget and method."""
    kinds = {"error": SHARE, "stopped": SHARE, "stopping_time": Metric(1.0, 99.0, ends_with="stopped")}

    def result(budget, runs):
        empty = Result(0, (budget,), {name: kinds.get(name, Metric()) for name in runs}, {})
        return extended(empty, {name: np.asarray(each, float)[:, None] for name, each in runs.items()})

    return vj.Study(
        tuple(
            ({"problem": p, "method": m, "budget": b}, result(b, runs)) for (p, b, m), runs in cells.items()
        )
    )


COUNTS = {("p", 10): (100, 103, 300), ("p", 20): (50, 0, 200), (AWKWARD, 10): (0, 0, 0)}
ERRORS = made_up(
    {
        (*place, method): {"error": count > RUNS}
        for place, counts in COUNTS.items()
        for method, count in zip(("a", AWKWARD, "c"), counts, strict=True)
    }
)


def test_the_same_cells_are_bold_in_every_form():
    table = report.comparison(ERRORS)
    assert table.frame().bold.tolist() == [True, True, False, False, True, False, True, True, True]
    assert "| a | **10.00 ± 0.95** | 5.00 ± 0.69 | **0.000 ± 0.098** |" in table.markdown()
    assert r"a & \boldmath$10.00 \pm 0.95$ & $5.00 \pm 0.69$ \\" in table.latex(columns=2)
    assert r"c & \boldmath$0.000 \pm 0.098$ \\" in table.latex(columns=2)
    assert table.latex(columns=1).count(r"\boldmath") == str(table).count(" ± ") - 4 == 6


def test_a_table_can_show_wilsons_intervals():
    table = report.comparison(ERRORS, intervals=True)
    assert "| a | **10.00 \\[8.29, 12.02\\]** |" in table.markdown()
    assert r"c & \boldmath$0.000\ [0.000, 0.383]$" in table.latex(columns=2)
    assert "with its 95% interval" in table.caption and "standard error" not in table.caption


def test_the_family_is_the_table_or_a_column():
    """Seven errors against none have p = 1/128. Two methods double that, and three more columns make it 1/16."""
    study = made_up(
        {(p, 9, m): {"error": 7 * (p + m == "pb") > RUNS} for p in "pqrs" for m in "ab"},
    )
    assert report.comparison(study).frame().p_value.min() == pytest.approx(8 / 128)
    assert report.comparison(study, family="column").frame().p_value.min() == pytest.approx(2 / 128)
    assert report.comparison(study).frame().bold.all()
    assert not report.comparison(study, alpha=0.1).frame().bold.all()


def test_the_direction_is_the_librarys_or_must_be_given():
    noise = np.random.default_rng(0).normal(size=(2, 50))
    search = made_up({("p", 9, m): {"policy_value": noise[i] + 5 * i} for i, m in enumerate("ab")})
    assert report.comparison(search).frame().bold.tolist() == [False, True]
    assert report.mean_ranks(search).frame().method.tolist() == ["b", "a"]
    with pytest.raises(ValueError, match="better cannot be 'lower' for policy_value"):
        report.comparison(search, better="lower")
    own = made_up(
        {("p", 9, m): {"error": noise[i] > 0, "proximity": noise[i] + 5 * i} for i, m in enumerate("ab")}
    )
    with pytest.raises(ValueError, match="say whether a lower or a higher proximity is better"):
        report.comparison(own, metric="proximity")
    assert report.comparison(own, metric="proximity", better="lower").frame().bold.tolist() == [True, False]


def test_a_time_cut_short_is_marked_and_ranked_only_if_it_is_the_worst():
    def times(cut):
        means = {"a": 20, "b": 40, "cut": cut}
        return made_up(
            {
                ("p", 99, m): {"stopping_time": mean + RUNS % (5 + len(m)), "stopped": (m == "cut") <= RUNS}
                for m, mean in means.items()
            }
        )

    table = report.comparison(times(10))
    assert table.frame().bold.tolist() == [True, False, True] and "**≥ 13.5" in table.markdown()
    assert report.mean_ranks(times(60)).frame()["rank"].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="the rank of p, cut, budget=99 is not known"):
        report.mean_ranks(times(10))
    with pytest.raises(ValueError, match="a budget only caps the stopping_time"):
        report.budget_for(times(10), 30)


def test_stopping_rules_are_compared_at_one_delta():
    times = {("a", 0.1): 10, ("a", 0.01): 30, ("b", 0.1): 20, ("b", 0.01): 40}
    cells = made_up(
        {("p", 99, each): {"stopping_time": t + RUNS % 5, "stopped": RUNS >= 0} for each, t in times.items()}
    )
    study = vj.Study(
        tuple(
            ({"problem": "p", "method": m, "delta": d, "budget": 99}, r)
            for (m, d), (_, r) in zip(times, cells, strict=True)
        )
    )
    assert report.comparison(study).frame().query("bold").method.tolist() == ["a", "a"]
    assert report.mean_ranks(study).frame()["rank"].tolist() == [1, 2]


def test_an_unfinished_study_is_compared_where_it_can_be():
    study = made_up(
        {
            ("p", 9, "a"): {"error": RUNS % 10 == 0},
            ("p", 9, "b"): {"error": RUNS[:400] % 2 == 0},
            ("q", 9, "a"): {"error": RUNS % 2 == 0},
        }
    )
    table, ranks = report.comparison(study), report.mean_ranks(study)
    assert table.frame().bold.tolist() == [True, False, False] and "cannot be paired" in table.caption
    assert ranks.frame()["rank"].tolist() == [1, 2] and "1 of 2 settings" in ranks.caption


def test_ranks_are_averaged_within_a_problem_first():
    ranks = report.mean_ranks(ERRORS).frame().set_index("method")
    assert ranks["rank"].to_dict() == {"a": (1.5 + 2) / 2, AWKWARD: (1.5 + 2) / 2, "c": (3 + 2) / 2}
    assert ranks.loc["c", ["runs_low", "runs_high"]].tolist() == [(3 + 1) / 2, 3]


def test_the_budget_of_uniform_is_that_of_its_closed_form():
    problems = {"two": bandit.gaussian([0.25, 0], 0.5)}
    study = vj.run_study(problems, {"Uniform": bandit.uniform()}, budgets=[40, 80], runs=20_000)
    found = report.budget_for(study, 0.025).frame().iloc[0]
    assert found.low < (4 * stats.norm.isf(0.025)) ** 2 < found.high < 1.2 * found.low
    assert "| Uniform | \\> 80 |" in report.budget_for(study, 0.001).markdown()
    assert "| Uniform | ≤ 40 |" in report.budget_for(study, 0.3).markdown()
    with pytest.raises(ValueError, match="target must be above 0 and below 1"):
        report.budget_for(study, 5)
    with pytest.raises(ValueError, match="one budget for each problem"):
        report.budget_for(study.select(budget=40), 0.1)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(tmp_path):
    tables = report.comparison(ERRORS), report.mean_ranks(ERRORS), report.budget_for(ERRORS, 0.07)
    body = "".join(table.latex(label=f"tab:{index}_a") for index, table in enumerate(tables))
    start = r"\documentclass{article}\usepackage{booktabs}\setlength\textwidth{5.5in}\begin{document}"
    (tmp_path / "a.tex").write_text(start + body + r"\end{document}", encoding="utf-8")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout


def looks(study):
    ax = plot.against(study.select(problem="three"), ax=Figure().subplots())
    return {
        line.get_label().split(",")[0]: (line.get_color(), line.get_marker(), line._unscaled_dash_pattern)
        for line in ax.lines
    }


def test_a_method_keeps_its_look(tmp_path):
    out = shutil.copytree(FORMAT_1 / "stored", tmp_path / "out")
    first, problems = looks(vj.load_study(out)), {"three": bandit.gaussian([0.3, 0.2, 0.1], 0.3)}
    assert all(ours != theirs for ours, theirs in zip(*first.values(), strict=True))
    methods = {"new": bandit.varde(), "SR": bandit.successive_rejects()}  # one comes first, and one has gone
    settings = {"budgets": 30, "runs": 300, "seed": 7, "checkpoints": [10], "record": ["pulls"]}
    study = vj.run_study(problems, methods, **settings, out=out, redo="VarDE")
    for each in (study, vj.load_study(out), study.select(method="SR")):
        assert looks(each)["SR"] == first["SR"]
    assert looks(study)["new"] not in first.values()
    assert looks(study.styled(["elsewhere", "new"]))["new"] == first["SR"]

    alone = study.select(method="SR")
    assert plot.curves(alone, "error", ax=Figure().subplots()).lines[0].get_color() == first["SR"][0]
    ranks = report.mean_ranks(study).plot(ax=Figure().subplots())
    assert first["SR"][:2] in [(line.get_color(), line.get_marker()) for line in ranks.lines]


def test_thirty_methods_differ_in_grey():
    assert len({(*map(plot.style.look(i).get, ("marker", "linestyle")), i % 2) for i in range(30)}) == 30


def page_of(path):
    data = path.read_bytes()
    assert b"/FontFile2" in data and b"/Type3" not in data
    return float(re.search(rb"/MediaBox \[ *0 0 ([\d.]+)", data)[1]) / 72


def test_a_pdf_has_its_width_and_everything_lies_on_it(tmp_path):
    with plot.pdf(tmp_path / "a.pdf", width="8.5cm") as ax:
        plot.against(ERRORS.select(problem="p"), ax=ax).set_title(
            "a title that is far too long for one line " * 2
        )
    assert page_of(tmp_path / "a.pdf") == pytest.approx(8.5 / 2.54)
    page, drawn = ax.figure.bbox_inches, ax.figure.get_tightbbox()
    assert page.contains(*drawn.min) and page.contains(*drawn.max)
    assert len(ax.figure.legends[0].get_texts()) == 4 and ax.xaxis.label.get_size() == 8.5
    for width, message in (("wide", "must be a length such as"), (85, "from 1 to 20 inches")):
        with pytest.raises(ValueError, match=message), plot.pdf(tmp_path / "b.pdf", width=width):
            pass


def test_the_command_writes_a_papers_files(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(report.tables, "write_figure", lambda path, figure: None)
    (tmp_path / "a.toml").write_text(
        'runs = 300\nbudgets = 30\nproblems."Δ/σ" = { use = "gaussian", means = [0.3, 0.2, 0.1], stds = 0.3 }\n'
        'methods.VarDE = { use = "varde", sweep.temperature = [0.1] }\nmethods.cold = { use = "varde" }',
        encoding="utf-8",
    )
    (tmp_path / "b.toml").write_text("budgets = 20")
    out = ["--out", str(paper := tmp_path / "out")]
    assert main(["run", str(tmp_path / "a.toml"), *out, "--target", "0.3"]) == 1
    assert "one budget for each problem" in capsys.readouterr().err
    assert main(["run", str(tmp_path / "b.toml"), *out, "--add", "--target", "0.3", "--pdf", "234.9pt"]) == 0
    study, paper = vj.load_study(paper), paper / "paper"
    assert page_of(paper / "error-against-budget--Δ-σ.pdf") == pytest.approx(234.9 / 72.27)
    assert (paper / "error.md").read_text(encoding="utf-8") == report.comparison(study).markdown()
    assert (paper / "error-budgets.md").read_text(encoding="utf-8") == report.budget_for(
        study, 0.3
    ).markdown()
    assert [row["rank"] for row in csv.DictReader((paper / "error-ranks.csv").read_text().splitlines())] == [
        "1.5"
    ] * 2
    assert main(["report", out[1]]) == 0
    assert "perhaps out of date" in capsys.readouterr().out


def test_a_swept_argument_with_the_name_of_a_figure_keeps_its_values():
    problems = {"p": vj.sweep(lambda target: bandit.bernoulli([target, 0.2]), target=[0.4, 0.6])}
    study = vj.run_study(problems, {"even": bandit.uniform()}, budgets=[4, 40], runs=200)
    frame = report.budget_for(study, 0.2).frame()
    assert frame[["swept_target", "target"]].values.tolist() == [[0.4, 0.2], [0.6, 0.2]]
