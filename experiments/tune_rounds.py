"""Tune the sizes of three rounds, and then a small network's shares too: `python -m experiments.tune_rounds`.

Both are trained in fractional rounds, and tested in whole pulls on fresh runs, under the same prior and a wider one.

On ten arms and 1,500 pulls, the error of a network of 40 weights falls from 23.6% to 22.5%, ± 0.07. Exploration
sampling has 22.7%, which tuned sizes do not lower, and `auto_varde` has 22.2%.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import varde_jax as vj
from varde_jax import bandit
from varde_jax.report.tables import format_estimate, format_text

ARMS, BUDGET, HIDDEN, STEPS = 10, 1500, 8, 300
PRIORS = {spread: bandit.drawn_gaussian(np.zeros(ARMS), spread, 1) for spread in (0.2, 0.5)}


class Network(bandit.ShareMethod):
    """Each arm's logit follows from how far it is behind in standard errors, its share so far, and the budget spent."""

    is_smooth = True
    inner: jax.Array
    outer: jax.Array

    def shares(self, arms):
        scores = (arms.mean - arms.mean.max()) * jnp.sqrt(arms.count / arms.variance.mean())
        seen = jnp.stack(
            [scores, jnp.log(arms.count / arms.count.mean()), 0 * scores + arms.spent, 0 * scores + 1], 1
        )
        return jax.nn.softmax(scores + jnp.tanh(seen @ self.inner) @ self.outer)


def tuned(rule, **options):
    start = bandit.in_rounds(rule, sizes=np.ones(3) / 3, fractional=True)
    return vj.tune(PRIORS[0.2], start, budget=BUDGET, runs=1024, **options).method.replace(fractional=False)


def main() -> None:
    network = Network(np.random.default_rng(0).normal(0, 0.5, (4, HIDDEN)), np.zeros(HIDDEN))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, STEPS))
    methods = {
        "auto_varde": bandit.in_rounds(bandit.auto_varde(), rounds=3),
        "exploration sampling": bandit.in_rounds(bandit.exploration_sampling(), rounds=3),
        "with tuned sizes": tuned(bandit.exploration_sampling(), parameters=["sizes"]),
        "the network, untrained": bandit.in_rounds(network, rounds=3),
        "trained, with its sizes": tuned(network, optimizer=optimizer, steps=STEPS),
    }
    rows = []
    for name, method in methods.items():
        options = {"budget": BUDGET, "runs": 100_000, "seed": 1, "record": ["posterior_error"]}
        errors = (
            vj.simulate(each, method, **options).estimate("posterior_error") for each in PRIORS.values()
        )
        sizes = np.ones(3) if method.sizes is None else method.sizes
        shown = ", ".join(f"{each:.0f}" for each in BUDGET * sizes / sizes.sum())
        rows.append([name, shown, *(format_estimate(each.scaled(100)) for each in errors)])
    print(format_text(["error (%)", "sizes", *(f"spread {spread}" for spread in PRIORS)], rows))


if __name__ == "__main__":
    main()
