"""Evidence, thresholds and optimal shares in plain float64, from their definitions alone."""

import math

import numpy as np
from scipy import optimize, special


def divergence(family, mean, variance, x):
    if family == "bernoulli":
        return special.rel_entr(mean, x) + special.rel_entr(1 - mean, 1 - x)
    return (mean - x) ** 2 / (2 * variance) if family == "known" else np.log1p((mean - x) ** 2 / variance) / 2


def evidence(family, a, b, epsilon=0.0, points=2001):
    """For arms (count, mean, variance), by two searches of a grid."""
    low, high = b[1] - epsilon, a[1]
    if low >= high:
        return 0.0
    if family == "bernoulli":
        low, high = max(low, 0), min(high, 1 - epsilon)
    for _ in range(2):
        x = np.linspace(low, high, points)
        costs = a[0] * divergence(family, *a[1:], x)
        costs += b[0] * divergence(
            family, *b[1:], np.minimum(x + epsilon, 1) if family == "bernoulli" else x + epsilon
        )
        low, high = x[max(costs.argmin() - 1, 0)], x[min(costs.argmin() + 1, points - 1)]
    return costs.min()


def threshold(kind, counts, *, tests, size, step, delta):
    if kind == "heuristic":
        return math.log((1 + math.log(step)) / delta)
    if kind == "bernoulli":
        return math.log(2 * step * tests / delta)
    if kind == "known":
        return (1 + 1 / min(counts)) * (math.log(tests / delta) + sum(math.log(1 + n) for n in counts) / 2)
    roots = [((n + 1) * size**2 / delta**2) ** (1 / n) for n in counts]
    return sum(
        n / 2 * math.log(n * a / (n + 1 - a)) if a < n + 1 else math.inf
        for n, a in zip(counts, roots, strict=True)
    )


def is_sure(family, proven, goal, arms, delta):
    """Whether every test of a goal (name, value) passes."""
    size, (name, value) = len(arms), goal
    ranked = sorted(arms, key=lambda arm: -arm[1])
    if name == "above":
        tests = [(arm[0] * divergence(family, *arm[1:], value), [arm[0]]) for arm in arms]
    else:
        m, epsilon = (value, 0) if name == "top" else (1, value)
        tests = [(evidence(family, a, b, epsilon, 101), [a[0], b[0]]) for a in ranked[:m] for b in ranked[m:]]
    sizes = {"tests": len(tests), "size": size, "step": sum(arm[0] for arm in arms), "delta": delta}
    return all(z > threshold(family if proven else "heuristic", counts, **sizes) for z, counts in tests)


def characteristic_time(family, means, variances):
    """Garivier and Kaufmann's nested root searches. Arm 0 is the best."""

    def parts(b, x):
        weight = x if family == "bernoulli" else x * variances[0] / variances[b]
        middle = (means[0] + weight * means[b]) / (1 + weight)
        return [divergence(family, means[arm], variances[arm], middle) for arm in (0, b)]

    def ratio(b, y):
        return math.exp(
            optimize.brentq(lambda u: np.dot(parts(b, math.exp(u)), [1, math.exp(u)]) - y, -60, 16)
        )

    rivals = range(1, len(means))
    most = min(divergence(family, means[0], variances[0], means[b]) for b in rivals)
    y = optimize.brentq(
        lambda y: sum(np.divide(*parts(b, ratio(b, y))) for b in rivals) - 1,
        1e-6 * most,
        (1 - 2e-4) * most,
        xtol=1e-16,
    )
    ratios = np.array([1, *(ratio(b, y) for b in rivals)])
    return ratios.sum() / y, ratios / ratios.sum()
