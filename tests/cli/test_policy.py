import csv

from tests.mdp.reference import distance
from varde_jax.cli.main import main
from varde_jax.stats.estimate import Estimate


def read(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_figure_its_tables_and_what_was_left_out(tmp_path, capsys):
    cells = ["--problems", "R20", "--methods", "VarDE", "PSRL"]
    assert main(["reproduce", "policy", *cells, "--runs", "32", "--out", str(tmp_path)]) == 0
    assert "Left out 1 of 2 cells: PSRL on R20. Add --all" in capsys.readouterr().out
    (final,), curve = read(tmp_path / "policy.csv"), read(tmp_path / "policy-curves.csv")
    assert (final["method"], final["problem"], final["step"], final["runs"]) == (
        "VarDE",
        "R20",
        "40000",
        "32",
    )
    estimate = Estimate(*(float(final[f"proximity{part}"]) for part in ("", "_stderr", "_low", "_high")))
    assert estimate.low <= estimate.mean <= estimate.high
    assert distance(estimate, 32, "R20", "varde") <= 1
    assert len(curve) == 25 and curve[-1] == final and float(curve[0]["proximity"]) < 0.5
    for name in ("policy.png", "policy-curves.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_only_costly_cells_need_the_flag(tmp_path, capsys):
    assert (
        main(["reproduce", "policy", "--problems", "F25", "--methods", "O-BPI", "--out", str(tmp_path)]) == 1
    )
    assert "add --all" in capsys.readouterr().err
