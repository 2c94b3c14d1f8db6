"""Tune VarDE's temperature and floor on each of the paper's instances: `python -m experiments.tune_varde`.

It starts from τ = 0.1 and a floor of 0.01, and takes 50 s on one core of an AMD EPYC. The errors, in percent, are from
fresh runs. On BAI.4 the tuned floor is above every arm's variance, so the best VarDE there ignores the variances.

    Instance  Temperature  Floor  Error         Change
    BAI.1     0.061        0.011  12.99 ± 0.11  −1.55 ± 0.08
    BAI.2     0.057        0.014  17.31 ± 0.12  −2.07 ± 0.10
    BAI.3     0.107        0.011   7.77 ± 0.09   0.04 ± 0.05
    BAI.4     0.056        0.128   9.25 ± 0.09  −4.69 ± 0.10
"""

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
