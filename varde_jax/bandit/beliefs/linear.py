"""Means that are linear in the arms' features, exactly or nearly.

Arm i has the features xᵢ, and Nᵢ pulls with mean ȳᵢ and variance vᵢ, which is shrunk towards the other arms'. Its true
mean is xᵢᵀθ plus a normal offset of variance ωᵢ². With a flat prior on θ, that is least squares with the weights
pᵢ = Nᵢ/(vᵢ + Nᵢωᵢ²). The exact mode has ω = 0. A logistic model is replaced by its tangent at the fit.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from varde_jax.bandit.beliefs.independent import FARTHEST, Pooled
from varde_jax.bandit.claims import Claims
from varde_jax.bandit.families import Bounded, KnownVariances
from varde_jax.bandit.goals import Goal, Good
from varde_jax.bandit.method import Arms
from varde_jax.bandit.regression import Fit, Model, Normal
from varde_jax.bandit.rule import Belief, Known, Tested
from varde_jax.bandit.stopping.confidence import Confidence
from varde_jax.core.score import score
from varde_jax.core.types import Flag, Numbers, PerArm, PerClaim, Scalar

UNSEEN = 0.1
"""The share of one direction of θ that may be unseen."""

_TINY = 1e-12


class Seen(NamedTuple):
    """The rewards so far, with each arm's `variance`. `per_unit` turns rewards into the unit of its square root."""

    arms: Arms
    model: Model
    variance: PerArm
    per_unit: Scalar
    has_variances: Flag | bool

    @classmethod
    def of(cls, arms: Arms, told: Numbers | None = None, prior_weight: float = 8.0) -> Self:
        """With the variances that a method or its stopping rule was `told`, and else those of `auto_varde`."""
        assert arms.design
        low = getattr(arms.family, "low", 0.0)
        model, repeats = Model.of(arms.design, arms.moments, arms.origin, low), _repeats(arms)
        told = arms.family.variances if told is None and isinstance(arms.family, KnownVariances) else told
        unit = arms.moments.squares.sum() / jnp.maximum(repeats, 1) if told is None else jnp.max(told)
        per_unit, pool = lax.rsqrt(jnp.where(unit > 0, unit, 1)), Pooled(prior_weight)
        if told is None:
            variance = pool.shrunk(arms, per_unit, pool.borrowed(arms, per_unit))
        else:
            variance = jnp.broadcast_to(told * per_unit**2, arms.size)
        if (
            arms.design.is_logistic and told is None
        ):  # half from the model, since few rewards say little of a variance
            chance = model.arms.base - low
            variance = (variance + chance * (1 - chance) * per_unit**2) / 2
        least = jnp.finfo(variance.dtype).eps ** (
            1 / 3
        )  # or one quiet arm would round the others' pulls away
        has_variances = told is not None or (unit > 0) & (repeats >= arms.design.rank)
        return cls(arms, model, jnp.maximum(variance, least), per_unit, has_variances)

    def fit(self, looseness: PerArm | None = None) -> Fit:
        return self.model.fit(self.arms.count, self.arms.moments.mean, self.variance, looseness)

    def first_gains(self, fit: Fit) -> tuple[Flag, PerArm]:
        """Whether θ and the variances are known at all; and gains that span the features, and then repeat arms."""
        is_spanned, is_tried = fit.unseen < UNSEEN, self.arms.count > 0
        wants_repeat = is_spanned & (_repeats(self.arms) < len(fit.arms.shared))
        return is_spanned & self.has_variances, jnp.where(
            wants_repeat & ~is_tried, 0, fit.arms.variance / self.variance
        )


class Contrasts(NamedTuple):
    """The claims of an answer: their `gap`, its `squared_error`, and the part of that which is `shared`, [d, ...]."""

    claims: Claims
    made: PerClaim
    gap: PerClaim
    squared_error: PerClaim
    shared: Array

    @classmethod
    def of(cls, goal: Goal, values: Normal, per_unit: Scalar) -> Self:
        """A claim against an exact copy is no claim."""
        claims = goal.claims(values.mean)
        shared = jax.vmap(claims._contrast)(values.shared)
        error = (shared**2).sum(axis=0) + sum(claims._sides(values.own))
        made = claims.made & (error > _TINY * sum(claims._sides(values.variance)))
        gap = jnp.clip(claims.margins(values.mean) * per_unit, -FARTHEST, FARTHEST)
        return cls(claims, made, gap, jnp.where(made, error, 1), shared)

    def tests(self, seen: Seen, fit: Fit, confidence: Confidence) -> tuple[PerClaim, PerClaim]:
        """Each claim's evidence and its threshold, where the model is exact."""
        arms, evidence = seen.arms, self.gap**2 / (2 * self.squared_error)
        if not confidence.proven:
            if not isinstance(arms.family, KnownVariances):  # as in a t-test
                freedom = jnp.maximum(_repeats(arms), 1)
                evidence = freedom / 2 * jnp.log1p(2 * evidence / freedom)
            threshold = confidence.threshold(arms.family, (), tests=1, size=1, step=arms.step)
            return evidence, jnp.broadcast_to(threshold, evidence.shape)
        # The mixture's precision is that of d pulls spread evenly, in coordinates in which the pulls' own is I.
        shared, identity = fit.arms.shared, jnp.eye(len(self.shared))
        mixing = (shared / seen.variance) @ shared.T * (len(shared) / arms.size)
        mixing += identity * ~shared.any(axis=1)
        volume = (jnp.linalg.slogdet(identity + mixing)[1] - jnp.linalg.slogdet(mixing)[1]) / 2
        widening = 1 + (self.shared * jnp.tensordot(mixing, self.shared, 1)).sum(axis=0) / self.squared_error
        return evidence, widening * (volume - jnp.log(confidence.delta)) / (
            1 - jnp.clip(fit.unseen, 0, UNSEEN)
        )


class Correlated(Known):
    """A pull of one arm also tells of others. `shift` is how far each arm's own mean is from changing the answer."""

    contrasts: Contrasts
    measured: Normal
    variance: PerArm
    shift: PerArm
    is_ready: Flag
    first_gains: PerArm
    is_open: PerArm | bool

    def by_measurement(self, squared_slopes: PerClaim) -> PerArm:
        """The w² with which an independent arm would gain as much: Σ u·Cov(claim, arm)² / (v + Var(arm))."""
        (claims, made, _, error, contrasts), (_, shared, own) = self.contrasts, self.measured
        # A claim's risk goes as the root of its standard error, so that a near copy is not lost beside the others.
        weights = jnp.where(made, squared_slopes * lax.rsqrt(error), 0)
        weighted, flat = weights * contrasts, contrasts.reshape(len(shared), -1)
        covered = (shared * ((weighted.reshape(flat.shape) @ flat.T) @ shared)).sum(axis=0)
        if self.arms.candidates is None:
            spread = jax.vmap(jax.linear_transpose(claims._contrast, own))(weighted)[0]
            covered += own * (2 * (shared * spread).sum(axis=0) + own * claims._by_arm(weights))
        return (
            covered * np.sqrt(_even_error(self.arms)) / (self.variance + self.measured.variance) / self._alone
        )

    def gain(self, squared_influence: PerArm) -> PerArm:
        gains = jnp.where(self.is_open, squared_influence * self._alone, -1)
        return jnp.where(self.is_ready, gains, self.first_gains)

    @property
    def _alone(self) -> PerArm:
        return score(1.0, self.variance, jnp.maximum(self.arms.count, 1))


class Exact(Belief):
    """Weighted least squares. With a `confidence`, it also knows how far each claim is from a stop."""

    prior_weight: float
    confidence: Confidence | None = None

    def seen(self, arms: Arms) -> Seen:
        return tested(arms, self.confidence) if self.confidence else Seen.of(arms, None, self.prior_weight)

    def known(self, state: object, arms: Arms) -> Correlated:
        seen = self.seen(arms)
        return _known(seen, seen.fit(), self.confidence)

    def values(self, arms: Arms) -> Normal:
        """What the answer goes by."""
        return self.seen(arms).fit().named


class Doubt(NamedTuple):
    """What the residuals of the exact model say.

    Attributes:
        trust: The chance that it is exact.
        looseness: The variance of each arm's offset, if it is not.
        surprise: The squared residual of each arm that is nearer to changing the answer than the model says.
    """

    trust: Scalar
    looseness: PerArm
    surprise: PerArm


class Approximate(Belief):
    """Three accounts that start equally likely: the model is exact, all arms are a little off it, or one is far off.

    The residuals weigh them. The first gets a share of the pulls of half its chance, and gives the answer while that
    chance is at least a quarter. The other pulls allow for offsets, and follow up each arm that is nearer to changing
    the answer than the model says.
    """

    prior_weight: float = 24.0

    def seen(self, arms: Arms) -> Seen:
        return Seen.of(arms, None, self.prior_weight)

    def doubt(self, seen: Seen) -> Doubt:
        arms, fit = seen.arms, seen.fit()
        free = jnp.maximum(
            1 - fit.precision * fit.arms.variance, 1e-3
        )  # the share of its noise that a residual keeps
        squares, is_tried = (fit.residual * seen.per_unit) ** 2, arms.count > 0
        excess, weight = fit.precision * squares - is_tried * free, fit.precision * free

        def evidence(ratio: PerArm) -> PerArm:
            """For each residual's having 1 + `ratio` times the variance that noise would give it."""
            return (fit.precision * squares / free * ratio / (1 + ratio) - jnp.log1p(ratio)) / 2

        common = jnp.maximum(excess.sum() / (weight.sum() + _TINY), _even_error(arms) * 0.1**arms.spent)
        scattered, lone = free @ evidence(common * fit.precision), evidence(10 * _even_error(arms) * weight)
        lone -= np.log(arms.size)
        either = jnp.logaddexp(scattered, jax.nn.logsumexp(lone))
        squares = is_tried * squares / jnp.maximum(free, 0.05)
        is_nearer = arms.candidates is None and (fit.residual > 0) != arms.goal.answer(fit.arms.mean)
        return Doubt(jax.nn.sigmoid(-either), common + jnp.exp(lone - either) * squares, is_nearer * squares)

    def known(self, state: object, arms: Arms) -> Correlated:
        """A share of the pulls trusts the model. The others test it, and follow up each surprise."""
        seen = self.seen(arms)
        trust, looseness, surprise = self.doubt(seen)
        is_trusting = (
            arms.step * 40503 & 65535
        ) < 65536 * trust / 2  # multiples of the golden ratio spread them evenly
        known = _known(seen, seen.fit(jnp.where(is_trusting, 0, looseness + surprise)), None)
        tried = (arms.count > 0).sum()
        owes_new_arm = (tried < arms.size) & (2 * tried <= arms.step)
        return known.replace(is_open=~owes_new_arm | (arms.count == 0))

    def values(self, arms: Arms) -> Normal:
        """What the answer goes by: the exact model, until its chance is under a quarter."""
        seen = self.seen(arms)
        trust, looseness, _ = self.doubt(seen)
        return seen.fit(jnp.where(trust < 0.25, looseness, 0)).named


def predicted(arms: Arms) -> PerArm:
    """What each arm's next reward is expected to be, whether or not the model is exact."""
    seen = Approximate().seen(arms)
    return seen.fit(Approximate().doubt(seen).looseness).arms.mean


def tested(arms: Arms, confidence: Confidence) -> Seen:
    """With the variances that a stopping rule may assume."""
    assert arms.design
    if not confidence.proven or (isinstance(arms.family, KnownVariances) and not arms.design.is_logistic):
        return Seen.of(arms)
    if isinstance(arms.family, Bounded) and not arms.design.is_logistic:
        return Seen.of(arms, jnp.asarray(arms.family.high - arms.family.low) ** 2 / 4)
    raise ValueError(
        "no threshold is proven for a logistic model, or for a linear one whose variances are unknown: give "
        'fixed_confidence the variances or the bounds of a linear one, or threshold="heuristic", or use '
        "bandit.linear_varde(), whose stop does not rest on the model"
    )


def is_sure(arms: Arms, confidence: Confidence) -> Flag:
    """Whether, if the model is exact, every claim of its answer has more evidence than its threshold."""
    seen = tested(arms, confidence)
    fit = seen.fit()
    contrasts = Contrasts.of(arms.goal, fit.named, seen.per_unit)
    evidence, threshold = contrasts.tests(seen, fit, confidence)
    return seen.first_gains(fit)[0] & jnp.all(evidence > threshold, where=contrasts.made)


def _known(seen: Seen, fit: Fit, confidence: Confidence | None) -> Correlated:
    arms, goal, progress = seen.arms, seen.arms.goal, None
    is_halved = isinstance(goal, Good) and not confidence  # as in `auto_varde`
    if isinstance(goal, Good) and is_halved:
        goal = goal.replace(epsilon=goal.epsilon / 2)
    contrasts = Contrasts.of(goal, fit.named, seen.per_unit)
    if confidence:
        evidence, threshold = contrasts.tests(seen, fit, confidence)
        progress = Tested(jnp.sqrt(evidence / threshold), jnp.sqrt(2 * jnp.min(threshold)))
    shift = jnp.zeros(arms.size)
    if arms.candidates is None:
        means = fit.arms.mean
        toward, _ = contrasts.claims._nearest(means, contrasts.claims.margins(means), shift)
        shift = jnp.maximum(jnp.sign(toward) * (means + toward - arms.moments.mean), 0) * seen.per_unit
    return Correlated(
        arms,
        arms.spent,
        contrasts.made,
        contrasts.gap * (1 + is_halved),
        contrasts.squared_error,
        progress,
        contrasts,
        fit.arms,
        seen.variance,
        shift,
        *seen.first_gains(fit),
        is_open=True,
        per_unit=seen.per_unit,
    )


def _repeats(arms: Arms) -> Array:
    return jnp.maximum(arms.count - 1, 0).sum()


def _even_error(arms: Arms) -> float:
    """The squared standard error of an arm's own mean, were the budget spread evenly, and at least four to each."""
    return min(arms.size / arms.budget, 0.25)
