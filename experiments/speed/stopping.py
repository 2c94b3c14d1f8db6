"""What a stopping rule costs: beside a Numba loop, under a distant cap, and for each sampling rule."""

import warnings

import numba
import numpy as np

import varde_jax as vj
from experiments.speed.timing import Contender, machine, race, use_cores
from varde_jax import bandit
from varde_jax.report.tables import format_text

MEANS = np.array([0.5, 0.45, 0.43, 0.4])
"""Garivier and Kaufmann's first Bernoulli instance."""

DELTA, RUNS = 0.1, 512


@numba.njit(error_model="numpy", fastmath=True, inline="always")
def kl(p, q):
    return (p * np.log(p / q) if p > 0 else 0.0) + ((1 - p) * np.log((1 - p) / (1 - q)) if p < 1 else 0.0)


@numba.njit(error_model="numpy", fastmath=True)
def numba_best_challenger(means, delta, generator, runs):
    """The pulls of all runs. It finds w* as the library does, and its first fit serves the stopping rule too."""
    size, total = len(means), 0
    a, b, ratio = np.zeros(size), np.zeros(size), np.zeros(size)
    for _ in range(runs):
        count, wins, mean, step = np.zeros(size), np.zeros(size), np.zeros(size), 0
        arm = 0
        while True:
            count[arm] += 1
            wins[arm] += generator.random() < means[arm]
            mean[arm], step = wins[arm] / count[arm], step + 1
            if step < size:
                arm = step
                continue
            leader, challenger, least = mean.argmax(), 0, 1e300
            for j in range(size):
                ratio[j] = count[j] / count[leader]
            for fit in range(2):
                for j in range(size):
                    if j != leader:
                        middle = (mean[leader] + ratio[j] * mean[j]) / (1 + ratio[j])
                        is_behind = mean[j] < mean[leader]
                        own, other = (
                            (kl(mean[leader], middle), kl(mean[j], middle)) if is_behind else (0.0, 0.0)
                        )
                        rate = own + ratio[j] * other
                        a[j], b[j] = (
                            (own / rate**2, ratio[j] ** 2 * other / rate**2) if rate > 0 else (1e30, 1e30)
                        )
                        if fit == 0 and count[leader] * rate < least:
                            least, challenger = count[leader] * rate, j
                a[leader] = b[leader] = 0
                most, u = a.max(), 0.0
                for j in range(size):
                    u = max(u, np.sqrt(a[j] * b[j]) - (most - a[j]))
                for _ in range(3):
                    value = slope = 0.0
                    for j in range(size):
                        per_distance = 1 / (u + most - a[j])
                        term = a[j] * b[j] * per_distance**2
                        value, slope = value + term, slope + term * per_distance
                    u += (np.sqrt(value) - 1) * value / slope
                for j in range(size):
                    ratio[j] = b[j] / (u + most - a[j])
            if least > np.log((1 + np.log(step)) / delta):
                break
            arm = leader if count[leader] * ratio[challenger] < count[challenger] else challenger
            arm = count.argmin() if count.min() < np.sqrt(step) - size / 2 else arm
        total += step
    return total


def ours(rule, cap, problem=None, **options):
    """A contender whose work is the pulls made, and their mean."""
    method = bandit.fixed_confidence(rule, delta=DELTA, threshold="heuristic", **options)

    def call():
        return vj.simulate(problem or bandit.bernoulli(MEANS), method, budget=cap, runs=RUNS, progress=False)

    return Contender(call, RUNS * call().estimate("stopping_time").mean)


def numba_loop():
    return numba_best_challenger(MEANS, DELTA, np.random.default_rng(0), RUNS)


def show(title, contenders):
    timings = race(contenders, rounds=3)
    first = next(iter(timings.values())).rate
    rows = [
        [name, f"{contenders[name].work / RUNS:,.0f}", f"{each.rate / 1e6:.2f}", f"{first / each.rate:.2f}"]
        for name, each in timings.items()
    ]
    print(format_text([title, "mean pulls", "M pulls/s", "the first over this"], rows), end="\n\n")


def main():
    use_cores(1)
    warnings.simplefilter("ignore", RuntimeWarning)
    print(machine())
    challenger = bandit.best_challenger()
    caps = {f"a cap of {times} means": ours(challenger, 4000 * times) for times in (100, 4, 2)}
    show("Best Challenger", caps | {"Numba": Contender(numba_loop, numba_loop())})
    rules = ("auto_varde", "track_and_stop", "best_challenger", "ttei", "lucb", "kl_lucb", "uniform")
    rules = {name: getattr(bandit, name)() for name in rules} | {"t3c": bandit.top_two_thompson(redraws=0)}
    show("Bernoulli", {name: ours(rule, 10**6) for name, rule in rules.items()})
    for variances in ("known", "unknown"):
        normal = bandit.gaussian(MEANS, 0.5)
        show(
            f"Gaussian, {variances}",
            {name: ours(rule, 10**6, normal, variances=variances) for name, rule in rules.items()},
        )


if __name__ == "__main__":
    main()
