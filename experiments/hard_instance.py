"""Find a hard instance for VarDE by gradient ascent: `python -m experiments.hard_instance`.

The means and standard deviations of BAI.4 move. Every rival stays at least its least gap, 0.08, below the best
arm, and the deviations stay in its range, so the search cannot win by closing gaps or adding noise without end.

In 25 s on one core of an AMD EPYC, VarDE's error goes from 13.9% to 54.0%. The search ends in the corner of least gaps
and most noise, which is as hard for Successive Rejects (56.6%), so it finds no weakness that is VarDE's own.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import varde_jax as vj
from varde_jax import bandit
from varde_jax.paper.bandits import INSTANCES
from varde_jax.report.tables import format_estimate, format_text

START, BUDGET = INSTANCES["BAI.4"]
LEAST_GAP, STDS = 0.08, (0.15, 0.3)
STEPS = 120
METHODS = {"VarDE": bandit.varde(), "SR": bandit.successive_rejects(), "Uniform": bandit.uniform()}


def problem_at(point):
    return bandit.gaussian(jnp.append(0.3, 0.3 - point["gaps"]), point["stds"])


def ascend(method):
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, STEPS))

    @jax.jit
    def step(point, state, key):
        def success(point):
            return -vj.expectation(
                problem_at(point), method, metric="error", budget=BUDGET, runs=16_384, key=key
            )

        updates, state = optimizer.update(jax.grad(success)(point), state)
        point = optax.apply_updates(point, updates)
        return {"gaps": jnp.maximum(point["gaps"], LEAST_GAP), "stds": jnp.clip(point["stds"], *STDS)}, state

    point = {"gaps": jnp.array(0.3 - START.means[1:]), "stds": jnp.array(START.stds)}
    state = optimizer.init(point)
    for key in jax.random.split(jax.random.key(0), STEPS):
        point, state = step(point, state, key)
    return problem_at(point)


def main() -> None:
    hard = ascend(METHODS["VarDE"])
    print("means", np.round(hard.means, 3), "\nstds ", np.round(hard.stds, 3), end="\n\n")
    problems = {
        "BAI.4": START,
        "found": hard,
        "least gaps, most noise": bandit.gaussian([0.3] + [0.22] * 9, STDS[1]),
    }
    study = vj.run_study(problems, METHODS, budgets=BUDGET, runs=100_000, seed=1)
    rows = [
        [
            name,
            *(
                format_estimate(study.result(problem=name, method=m).estimate("error").scaled(100))
                for m in METHODS
            ),
        ]
        for name in problems
    ]
    print(format_text(["error (%)", *METHODS], rows))


if __name__ == "__main__":
    main()
