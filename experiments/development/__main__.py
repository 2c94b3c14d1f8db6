"""`auto_varde` and uniform play on the development problems: `python -m experiments.development [members]`.

Try a change to either rule here, so that the leaderboards' families stay unseen.
"""

import sys

import varde_jax as vj
from experiments.development import mdps, trees
from varde_jax.leaderboard import policy, tree_search
from varde_jax.report.tables import format_estimate, format_text
from varde_jax.stats.estimate import average

FAMILIES = [
    (trees.ring, tree_search, "uniform", 2000),
    (trees.needle, tree_search, "uniform", 2000),
    (trees.bet, tree_search, "uniform", 500),
    (mdps.mixed, policy, "uniform + model", 10_000),
]


def main(members: int = 8) -> None:
    rows = []
    for member, board, uniform, budget in FAMILIES:
        gains = []
        for index in range(members):
            ours, theirs = (
                vj.simulate(
                    member(index), board.METHODS[name], budget=budget, runs=32, seed=index, progress=False
                )
                for name in ("auto_varde", uniform)
            )
            gains.append(ours.difference(theirs, board.METRIC))
        rows.append([member.__name__, board.METRIC, format_estimate(average(gains))])
    print(format_text(["family", "metric", "mean gain over uniform play"], rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
