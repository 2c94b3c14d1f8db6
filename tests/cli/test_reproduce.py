import csv
import os
import subprocess
import sys

import matplotlib.image
import pytest

import varde_jax as vj
from varde_jax.cli.main import main
from varde_jax.paper import bandits as paper
from varde_jax.report import tables


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "names", [("VarDE_0.1", "SR"), pytest.param(paper.PUBLISHED, marks=pytest.mark.full)]
)
def test_the_bandit_table_is_printed_and_written(tmp_path, capsys, monkeypatch, names):
    methods = {name: paper.methods()[name] for name in names}
    monkeypatch.setattr(paper, "methods", lambda: methods)
    out = tmp_path / "new" / "folder"
    assert main(["reproduce", "bandits", "--runs", "200", "--seed", "3", "--out", str(out)]) == 0
    rows = {(row["method"], row["problem"]): row for row in read(out / "bandits.csv")}
    assert len(rows) == 4 * len(names)
    problem, budget = paper.INSTANCES["BAI.3"]
    error = vj.simulate(problem, paper.methods()["SR"], budget=budget, runs=200, seed=3).estimate("error")
    assert float(rows["SR", "BAI.3"]["error_percent"]) == pytest.approx(100 * error.mean)
    assert float(rows["SR", "BAI.3"]["published_percent"]) == 12.39
    assert max(abs(float(row["z"])) for row in rows.values()) < 4
    line = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("SR"))
    assert f"{100 * error.mean:.2f} ± {100 * error.stderr:.2f}   12.39" in line
    assert matplotlib.image.imread(out / "bandits.png").std() > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bandits", "--runs", "0"], "--runs must be at least 1"),
        (["bandits", "--runs", "many"], "--runs"),
        (["bandits", "--seed", "-1"], "--seed must be at least 0"),
        (["bandits", "--out", __file__], "--out must be a folder"),
        (["bandit"], "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(arguments, cause, capsys, compilations):
    with pytest.raises(SystemExit) as stop:
        raise SystemExit(main(["reproduce", *arguments]))
    assert stop.value.code != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert compilations == []


def test_text_stays_text_in_a_csv(tmp_path):
    tables.write_csv(tmp_path / "t.csv", [{"name": "=A1", "value": -1.5}, {"name": 'a, "b"', "value": 2}])
    assert read(tmp_path / "t.csv") == [{"name": "'=A1", "value": "-1.5"}, {"name": 'a, "b"', "value": "2"}]


@pytest.mark.full
def test_the_command_keeps_what_it_compiles_for_the_next_call(tmp_path):
    (tmp_path / "so-far.csv").write_text("arm,outcome\na,1\na,3\nb,2\nb,2.5\n")
    settings = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}

    def log():
        return subprocess.run(
            [sys.executable, "-m", "varde_jax", "next", "so-far.csv"],
            cwd=tmp_path,
            env=settings | {"JAX_LOG_COMPILES": "1", "XDG_CACHE_HOME": str(tmp_path / "cache")},
            check=True,
            capture_output=True,
            text=True,
        ).stderr

    assert "compilation cache hit" not in log()
    assert "compilation cache hit" in log()
