"""Learn a decision variable on a family of bandits, and test it on others: `python -m experiments.learn_decision`.

The rival is log-sum-exp with its temperature and floor tuned on the same family, which is also where learning starts.

A network of 36 weights warps the means before the log-sum-exp, and is trained on 256 bandits of 10 arms, in five
minutes on one core of an AMD EPYC. Each row has the errors, in percent, on 100 other bandits.

    Tested on        Tuned log-sum-exp  Learned  Paired difference
    The same family  21.34              20.73    −0.60 ± 0.05
    5 arms            8.99               8.26    −0.73 ± 0.04
    More noise       45.61              45.45    −0.16 ± 0.06
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import varde_jax as vj
from varde_jax import bandit
from varde_jax.report.tables import format_estimate, format_text
from varde_jax.stats.estimate import average

BUDGET, HIDDEN, STEPS = 150, 12, 400


class Warped(vj.decision.Decision):
    """Log-sum-exp of the means, each moved by a small network of its distance below their soft maximum."""

    shift_invariant = True
    temperature: float = vj.scale()
    slopes: jax.Array = None
    biases: jax.Array = None
    heights: jax.Array = None

    def __call__(self, means):
        logits = means / self.temperature
        below = logits - jax.nn.logsumexp(logits)
        hidden = jax.nn.soft_sign(self.slopes[:, None] * below + self.biases[:, None])
        return self.temperature * jax.nn.logsumexp(
            logits + jnp.sum(self.heights[:, None] * hidden, axis=0) / HIDDEN**0.5
        )


def family(seed, count, arms=10, noise=(0.1, 0.4)):
    """Gaussian bandits whose rivals lie 0.05 to 0.3 below the best arm."""
    generator = np.random.default_rng(seed)
    return [
        bandit.gaussian(
            np.append(0.5, 0.5 - generator.uniform(0.05, 0.3, arms - 1)), generator.uniform(*noise, arms)
        )
        for _ in range(count)
    ]


def main() -> None:
    training = family(0, 256)
    plain = vj.tune(training, bandit.varde(), budget=BUDGET, final_runs=256 * 512)
    print(plain, end="\n\n")
    start = Warped(
        plain.parameters["temperature"], np.ones(HIDDEN), np.linspace(0, 7, HIDDEN), np.zeros(HIDDEN)
    )
    method = bandit.varde(decision=start, variance_floor=plain.parameters["variance_floor"])
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, STEPS))
    learned = vj.tune(training, method, budget=BUDGET, optimizer=optimizer, steps=STEPS, final_runs=256 * 512)
    print(learned, end="\n\n")

    rows = []
    tests = {
        "unseen, same family": family(1, 100),
        "5 arms": family(2, 100, 5),
        "more noise": family(3, 100, noise=(0.3, 0.6)),
    }
    for name, problems in tests.items():
        pairs = [
            [
                vj.simulate(problem, each.method, budget=BUDGET, runs=2048, seed=1000 + i)
                for each in (plain, learned)
            ]
            for i, problem in enumerate(problems)
        ]
        columns = [[pair[side].estimate("error") for pair in pairs] for side in (0, 1)]
        columns.append([after.difference(before, "error") for before, after in pairs])
        rows.append([name, *(format_estimate(average(column).scaled(100)) for column in columns)])
    print(format_text(["error (%) on 100 bandits", "tuned log-sum-exp", "learned", "difference"], rows))


if __name__ == "__main__":
    main()
