"""`make check-cuda`: compile each domain's main programs for an H100, with no card. Name cases to check only those.

It fails if a program calls the host or does not fit, or if XLA copies a table at every step or cannot count the loop of
steps. It also fails if the kernel of a bandit without features spills registers or, on 20 arms, writes to the card's
memory in a usual step. That is the shortest way round its loop, so it leaves out the surveys of `auto_varde`.

With JAX 0.11.2 and `ptxas`, the kernels need this. `linear_varde` also spills 924 bytes to the card's memory, and the
tree's loops over depths count once.

    Kernel                             Registers  Shared bytes a run  Instructions in a usual step
    VarDE on BAI.1                      79        320                    340
    VarDE on 20 Gaussian arms           84        480                    440
    auto_varde on them                  95        960                    414
    linear_varde on a 3 × 3 × 4 grid   255        904                 11,845
    VarDE on the synthetic tree        166        192                  1,513
    VarDE-Q-learning on RiverSwim(10)   80        320                    360
"""

import os
import sys
from typing import Any
from unittest import mock

os.environ["JAX_PLATFORMS"] = "cpu"

import numpy as np

from experiments.cuda import h100, hlo
from varde_jax import bandit, mdp, tree
from varde_jax.backend.fused import cuda
from varde_jax.engine.batch import on_device
from varde_jax.engine.chunks import footprint
from varde_jax.engine.job import make_job
from varde_jax.leaderboard.linear_families import INSTANCES
from varde_jax.report.tables import format_text

MEANS = [0.2] + [0.1] * 19
COINS, BELLS = bandit.bernoulli(MEANS), bandit.gaussian(MEANS, 0.4)
RUNS = 10**7

CASES: dict[str, tuple[Any, Any, int, int]] = {  # a problem, a method, the budget and the checkpoints
    "varde": (COINS, bandit.varde(temperature=0.05), 1200, 1),
    "varde-curve": (COINS, bandit.varde(temperature=0.05), 1200, 12),
    "varde-gaussian": (BELLS, bandit.varde(temperature=0.05), 1200, 1),
    "varde-as-run": (COINS, bandit.as_run(bandit.varde(temperature=0.05)), 1200, 1),
    "auto_varde": (BELLS, bandit.auto_varde(), 1200, 1),
    "varde-1000": (bandit.gaussian(np.linspace(0, 1, 1000), 0.5), bandit.varde(), 10_000, 1),
    "rejects": (COINS, bandit.successive_rejects(), 1200, 1),
    "ucb_e": (COINS, bandit.ucb_e(), 1200, 1),
    "top": (BELLS.replace(goal=bandit.top(3)), bandit.auto_varde(), 1200, 1),
    "stopping": (COINS, bandit.fixed_confidence(bandit.auto_varde(), delta=0.1), 10**6, 1),
    "linear": (INSTANCES["factorial"].problem, bandit.linear_varde(), 432, 1),
    "tree-varde": (tree.synthetic_tree(), tree.varde(), 5000, 1),
    "tree-uct-curve": (tree.frozen_lake(), tree.uct(), 3000, 10),
    "mdp-varde": (mdp.river_swim(10), mdp.varde(), 20_000, 1),
    "mdp-varde-curve": (mdp.forked_river_swim(25), mdp.varde(), 20_000, 10),
    "mdp-psrl": (mdp.forked_river_swim(25), mdp.psrl(), 20_000, 1),
}


def check(name: str, backend: str, cards: int = 1) -> tuple[list[str], list[str]]:
    """A row of figures, and the faults."""
    problem, method, budget, count = CASES[name]
    steps = range(budget // count, budget, budget // count)
    job = make_job(problem, method, budget=budget, seed=0, checkpoints=steps, backend=backend)
    kernels, ptx = [], cuda.ptx
    with mock.patch.object(cuda, "ptx", lambda *given: kernels.append(ptx(*given)) or kernels[-1]):
        player = h100.player(job, RUNS, cards)
    compiled = player._program[1]
    text, taken = compiled.executable.as_text(), footprint(on_device(job.run), job.checkpoints, ())
    faults = {
        "calls the host": hlo.calls_the_host(text),
        "needs more memory than the card has": compiled.bytes() * player.workers > h100.MEMORY,
    }
    row = [
        f"{name} on {cards} cards" if cards > 1 else name,
        f"{player.span:,}",
        f"{compiled.bytes() / 1e9:.1f}",
    ]
    if backend == "fused":
        kernel = h100.assemble(kernels[-1])
        stores = sum(each.startswith(("STG", "STL", "ST.")) for each in kernel.loop)
        if (
            isinstance(method, bandit.Method) and not method.uses_features
        ):  # a regression outgrows the registers
            is_small = len(problem.means) <= 20  # the tables of many arms cannot fit in the fast memory
            faults["spills registers"] = kernel.spilt > 0
            faults["writes to the card's memory in its loop"] = count == 1 and stores > 0 and is_small
        row += map(
            str, (kernel.registers, kernel.spilt, kernel.shared // cuda.THREADS, len(kernel.loop), stores)
        )
    else:
        loop, copies = hlo.step_loop(text), hlo.copies(text, taken.rows * player.span)
        # Beside the states, there is room for the linear systems of a bounded number of runs.
        faults["needs far more memory than its state"] = (
            compiled.bytes() > 4 * taken.bytes * player.span + 2**33
        )
        faults["copies a table at every step"] = copies > 0
        # A planner's runs each go on to their own next replan, so no count is to be had.
        faults["asks the host at every step"] = not (isinstance(method, mdp.Planner) or (loop and loop[0]))
        row += [str(loop[1]), str(copies), "yes" if loop[0] else "no"] if loop else ["-"] * 3
    return row, [f"{name} on {backend} {fault}" for fault, found in faults.items() if found]


def main(names: list[str]) -> int:
    faults = []
    columns = {
        "xla": ["kernels a step", "tables copied", "counted"],
        "fused": ["registers", "bytes spilt", "shared bytes a run", "instructions", "stores"],
    }
    for backend, header in columns.items():
        checked = [check(name, backend) for name in names or CASES]
        checked += [] if names or backend == "xla" else [check("varde", backend, cards=2)]
        print(
            format_text([backend, "runs at once", "GB", *header], [row for row, _ in checked]),
            end="\n\n",
            flush=True,
        )
        faults += [fault for _, found in checked for fault in found]
    print("Instructions and stores are those of a usual step, with a loop inside it counted once.")
    print(*faults or ["No fault was found."], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
