"""Tune VarDE's temperature and floor on each of the paper's instances: `python -m experiments.tune_varde`."""

import varde_jax as vj
from varde_jax import bandit
from varde_jax.paper.bandits import INSTANCES, PUBLISHED
from varde_jax.report.tables import format_estimate, format_text


def main() -> None:
    rows = []
    for name in PUBLISHED["Uniform"]:
        problem, budget = INSTANCES[name]
        tuned = vj.tune(
            problem, bandit.varde(temperature=0.1, variance_floor=0.01), budget=budget, final_runs=100_000
        )
        settings = [f"{tuned.parameters[parameter]:.3g}" for parameter in ("temperature", "variance_floor")]
        rows.append(
            [name, *settings, *(format_estimate(each.scaled(100)) for each in (tuned.estimate, tuned.change))]
        )
    print(format_text(["instance", "temperature", "floor", "error (%)", "change from (0.1, 0.01)"], rows))


if __name__ == "__main__":
    main()
