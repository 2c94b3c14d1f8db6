"""Bandits that replay recorded outcomes: a pull draws one of its arm's outcomes, with replacement."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from varde_jax.bandit.data.outcomes import Outcomes, read_outcomes
from varde_jax.bandit.goals import Above, Goal, checked_goal
from varde_jax.bandit.problems import MOST_ARMS, Categorical, Discrete
from varde_jax.core import checks, table
from varde_jax.core.pytree import static
from varde_jax.core.random import Stream

SIGNS = {"larger": 1, "smaller": -1}
"""What turns an outcome into a reward, by which outcomes are better."""

_FEW = 16
"""Up to this many distinct outcomes, a table of arms by outcomes is small."""


class Replay(Discrete):
    """A bandit made of recorded outcomes. Where smaller is better, a reward is minus the outcome.

    Attributes:
        names: The name of each arm.
        digest: A hash of the data, by which a study that resumes notices any change.
    """

    names: tuple[str, ...] = static(default=(), kw_only=True)
    digest: str = static(default="", kw_only=True)

    def lowered(self, origin: Any) -> Self:
        # A run has no use for the labels, and without them files of one shape share compiled code.
        return super().lowered(origin).replace(names=(), digest="")


class CategoricalReplay(Replay, Categorical):
    """Few distinct outcomes, such as ratings. All that works on categorical arms works here."""


class ListedReplay(Replay):
    """Many distinct outcomes, listed arm after arm, so that no arm is padded.

    Attributes:
        values: The rewards, ascending within each arm.
        starts: Where each arm's rewards start in `values`, and then their end, [K + 1].
        sizes: The outcomes recorded for each arm, [K].
        cumulative: Each arm's running total of how often its rewards occurred, or None if each stands for one.
        longest: The most entries of any arm, where `cumulative` must be searched.
    """

    starts: Any
    sizes: Any
    cumulative: Any
    stds: Any
    longest: int = static()

    def sample(self, arm: Array, noise: Stream) -> Array:
        index, rank = table.read(self.starts, arm), _scaled(noise.high, table.read(self.sizes, arm))
        if self.cumulative is None:
            return table.read(self.values, index + rank)
        # Bisection for the first entry whose running total passes the rank.
        last, left = table.read(self.starts, arm + 1) - 1, self.longest
        while left > 1:
            half = left // 2
            passed = table.read(self.cumulative, jnp.minimum(index + half - 1, last)) <= rank
            index, left = jnp.where(passed, index + half, index), left - half
        return table.read(self.values, index)

    @property
    def deviations(self) -> Any:
        return self.stds

    @property
    def _rounding_scale(self) -> Any:
        return 4 * self.stds


def _scaled(bits: Array, size: Array) -> Array:
    """⌊bits·size / 2³²⌋. A remainder would favour the low ranks, and so the low rewards, of a long arm."""
    size = size.astype(jnp.uint32)
    (a, b), (c, d) = ((word >> 16, word & 0xFFFF) for word in (bits, size))
    middle = a * d + (b * d >> 16)
    return (a * c + (middle >> 16) + ((b * c + (middle & 0xFFFF)) >> 16)).astype(jnp.int32)


def from_csv(
    path: str | os.PathLike[str],
    *,
    arm: str | None = None,
    outcome: str | None = None,
    count: str | None = None,
    values: Mapping[str, float] | None = None,
    better: Literal["larger", "smaller"] = "larger",
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    goal: Goal | None = None,
) -> Replay:
    """Arms that replay the outcomes in a CSV file: a pull draws one of its arm's, with replacement.

    The file has a row for each outcome, or counts. Arms are numbered in order of first appearance, and the
    result's `names` lists them. The best arm is the one whose recorded outcomes have the best mean. With up to
    16 distinct outcomes the arms are categorical, so `rare_error` and gradients in the probabilities work.

    Args:
        path: A file with a header, of 2 to 10⁶ arms and up to 2·10⁹ outcomes.
        arm: The heading of the arms' names. By default `arm` or a synonym, or the only column left.
        outcome: The heading of the outcomes. By default `outcome` or a synonym, or the only column left.
        count: The heading of a column that says how often each row's outcome occurred. By default `count`,
            if there is one.
        values: What each outcome is worth, such as `{"unfunny": 0, "funny": 1}`. Its keys are the headings of
            columns of counts or, if `outcome` is given, the words in that column.
        better: With `"smaller"` a reward is minus the outcome, so `means` and `sample_means` are negated too.
        delimiter: By default whichever of comma, semicolon, tab and `|` splits the header.
        decimal: The decimal mark. By default the numbers must show it; a doubtful `1,234` is refused.
        encoding: The file's text encoding.
        goal: As in `gaussian`.
    """
    sign = SIGNS[checks.choice("better", better, SIGNS)]
    data = read_outcomes(
        path,
        arm=arm,
        outcome=outcome,
        count=count,
        values=values,
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
    )
    if not 2 <= len(data.names) <= MOST_ARMS:
        raise ValueError(
            f"{path}: a bandit needs 2 to {MOST_ARMS:,} arms, and the file has {len(data.names):,}"
        )
    for empty in np.setdiff1d(np.arange(len(data.names)), data.arms)[:1]:
        raise ValueError(f"{path}: arm {data.names[empty]!r} has no outcomes to replay: all its counts are 0")
    goal = goal_on_outcomes(goal, len(data.names), better)
    return _replay(data._replace(values=sign * data.values + 0.0)).replace(goal=goal)


def goal_on_outcomes(goal: Any, size: int, better: str) -> Goal:
    """A user's goal, unless it would be unclear which way it points."""
    if isinstance(goal, Above) and better == "smaller":
        raise ValueError(
            'above(threshold) with better="smaller" could mean either side: leave better out, and the arms that the '
            "answer omits are those below"
        )
    return checked_goal(goal, size)


def _replay(data: Outcomes) -> Replay:
    order = np.lexsort((data.counts, data.values, data.arms))
    arms, values, counts = data.arms[order], data.values[order], data.counts[order]
    sizes, means, squares, _ = data._replace(arms=arms, values=values, counts=counts).moments()
    digest = hashlib.sha256(np.array([arms, values, counts], "<f8").tobytes()).hexdigest()[:16]
    labels: dict[str, Any] = {"names": data.names, "digest": digest}

    distinct, column = np.unique(values, return_inverse=True)
    if len(distinct) <= _FEW:
        tallies = np.zeros((len(sizes), len(distinct)))
        np.add.at(tallies, (arms, column), counts)
        shares, cumulative = tallies / sizes[:, None], tallies.cumsum(axis=1) / sizes[:, None]
        return CategoricalReplay(means, distinct + np.zeros(shares.shape), shares, cumulative, **labels)

    starts = np.searchsorted(arms, np.arange(len(sizes) + 1)).astype(np.int32)
    running, longest = None, 0
    if counts.max() > 1:
        running = (counts.cumsum() - (sizes.cumsum() - sizes)[arms]).astype(np.int32)
        longest = int(np.diff(starts).max())
    stds = np.sqrt(squares / sizes)
    return ListedReplay(means, values, starts, sizes.astype(np.int32), running, stds, longest, **labels)
