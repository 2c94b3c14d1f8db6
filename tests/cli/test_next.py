"""`varde next`, and files of outcomes in experiment files."""

import json
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import varde_jax as vj
from varde_jax import bandit
from varde_jax.cli.main import main

OUTCOMES = {
    "007": [1, 3, 1, 3],
    "NA": [1.5, 3.5, 1.5, 3.5],
    "=A1": [-30, -31, -30, -31],
    "d": [-9, -8, -9, -8],
}
TEXT = "arm,outcome\n" + "".join(f"{arm},{value}\n" for arm, values in OUTCOMES.items() for value in values)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "results.csv").write_text(TEXT)
    return tmp_path / "results.csv"


@pytest.fixture
def advice(file, capsys):
    def run(*options):
        assert main(["next", str(file), "--json", "--budget", "60", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_it_advises_as_ask_tell_does_and_only_reads(file, advice):
    before = file.read_bytes(), file.stat().st_mtime_ns
    result, live = advice("--batch", "10"), bandit.Live(OUTCOMES, budget=60)
    live.tell(np.repeat(live.names, 4), np.ravel(list(OUTCOMES.values())))
    assert (result["leader"], result["next"]) == ("NA", live.ask(10))
    assert result["confidence"] == pytest.approx(live.standings().confidence)
    assert result["arms"][1] == {
        "name": "007",
        "count": 4,
        "pending": 0,
        "mean": 2,
        "stderr": pytest.approx(3**-0.5),
    }
    assert (file.read_bytes(), file.stat().st_mtime_ns) == before
    assert list(file.parent.iterdir()) == [file]


def test_the_report_names_the_next_arm_and_the_leader(file, advice, capsys):
    first = advice("--better", "smaller")["next"][0]
    assert main(["next", str(file), "--budget", "60", "--better", "smaller"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:4] == [
        f"Read {file} as a row for each outcome.",
        "Columns: arm 'arm'; outcome 'outcome'.",
        "Rows: 16 used; left out: none.",
        "",
    ]
    assert lines[4] == f"Sample next: {first}"
    assert lines[5] == "'=A1' leads. The probability that it is the best arm is over 99.9%."
    assert lines[10].split()[:4] == ["=A1", "4", "-30.50", "0.29"]


def test_a_continental_file_gives_the_same_advice(file, advice):
    clean = advice()
    file.write_text("\ufeffTrial 3\n\n" + TEXT.replace(",", "; ").replace(".", ","), encoding="utf-8")
    assert advice() == clean


def test_a_method_of_your_own_advises(file, advice, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    file.with_name("own_adviser.py").write_text(
        "from varde_jax import bandit\n"
        "class Worst(bandit.IndexMethod):\n"
        "    sign: float\n"
        "    def index(self, arm):\n"
        "        return self.sign * arm.mean\n"
        "worst = Worst(-1.0)\n"
    )
    result = advice("--method", "own_adviser:worst")
    assert result["next"] == [min(result["arms"], key=lambda arm: arm["mean"])["name"]]
    assert main(["next", str(file), "--method", "own_adviser:Worst"]) == 1
    assert "with no arguments" in capsys.readouterr().err


def test_a_spent_budget_is_not_advised_to_go_on(file, capsys):
    assert main(["next", str(file), "--budget", str(sum(map(len, OUTCOMES.values())))]) == 0
    text = capsys.readouterr().out
    assert "the budget is spent" in text and "It is not proven" in text and "Do not stop" not in text


def test_pending_rows_count_towards_the_budget(file, advice):
    file.write_text(TEXT + "NA,\n" * 30 + "NA,NA\n" * 10)
    result = advice("--pending", "--batch", "10")
    assert (result["arms"][0]["pending"], result["next"]) == (40, ["007"] * 4)


def test_an_experiment_can_start_from_a_header(file, advice):
    file.write_text("arm,outcome\n")
    result = advice("--add", *OUTCOMES, "--batch", "8")
    assert (result["leader"], Counter(result["next"])) == (None, dict.fromkeys(OUTCOMES, 2))


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ("NA,\n", [], "row 18: 'outcome' is empty"),
        ("", ["--batch", "0"], "--batch must be at least 1"),
        ("", ["--method", "ucbe"], "did you mean 'ucb_e'"),
        ("", ["--method", "sequential_halving", "--budget", "60"], "cannot take over"),
        ("", ["--values", "yes"], "as in no=0 yes=1"),
    ],
)
def test_a_failure_is_one_line(file, more, options, message, capsys):
    file.write_text(TEXT + more)
    assert main(["next", str(file), *options]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), message in err) == ("", 1, True)


def test_an_experiment_file_replays_a_file_beside_it(file, capsys):
    file.write_text("arm,no,yes\nsteady,1,9\nrisky,5,5\n")
    (study := file.with_name("study.toml")).write_text(
        'runs = 4000\nbudgets = 8\nrecord = ["recommended"]\n[methods.uniform]\nuse = "uniform"\n[problems.mine]\n'
        'use = "from_csv"\npath = "results.csv"\nvalues = { no = 0, yes = 1 }\nsweep.better = ["larger", "smaller"]\n'
    )
    command = ["run", str(study), "--out", str(file.with_name("out")), "--no-report"]
    assert main(command) == 0
    for best, better in enumerate(["larger", "smaller"]):
        result = vj.load_study(file.with_name("out")).result(better=better)
        assert 1 - result.estimate("error").mean == pytest.approx(result.estimate("recommended").mean[best])
        assert result.estimate("error").mean < 0.2

    file.write_text("arm,no,yes\nsteady,2,18\nrisky,5,5\n")
    assert main(command) == 1
    assert "other settings" in capsys.readouterr().err
    file.unlink()
    assert main(command) == 1
    assert "[problems.mine]: cannot read" in capsys.readouterr().err


@pytest.mark.full
def test_goals_pairs_and_plots(file, advice):
    assert advice("--top", "2")["answer"] == ["NA", "007"] and advice("--above", "-10")["answer"] == [
        "NA",
        "007",
        "d",
    ]
    file.write_text(
        "seed,arm,score\n" + "".join(f"{n},$old$,{n}\n{n},new,{n + 2 + n % 2 / 4}\n" for n in range(12))
    )
    apart = advice("--plot", str(file.with_name("apart.png")))
    assert (
        next(iter(apart)) == "read" and "--pair seed" in apart["read"]["notes"][0] and not apart["may_stop"]
    )
    paired = advice("--pair", "seed", "--batch", "2", "--plot", str(file.with_name("paired.svg")))
    assert paired["may_stop"] and paired["differences"]["$old$"]["mean"] == -2.125
    assert (paired["next"], paired["items"]) == (["new", "$old$"], ["new item 1"] * 2)
    assert file.with_name("apart.png").exists() and "$old$" in file.with_name("paired.svg").read_text()


@pytest.mark.full
def test_what_the_terminal_cannot_show_is_escaped(file):
    file.write_text("arm,outcome\nα,1\nα,2\nβ,0\nβ,1\n", encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "XDG_CACHE_HOME": str(file.parent)}
    done = subprocess.run(
        [sys.executable, "-m", "varde_jax", "next", file], env=environment, capture_output=True
    )
    assert done.returncode == 0 and rb"'\u03b1' leads" in done.stdout
