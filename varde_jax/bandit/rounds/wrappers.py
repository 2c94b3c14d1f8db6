"""A method, with a statement of when its outcomes arrive."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from varde_jax.bandit.goals import Goal
from varde_jax.bandit.method import Arms, Method
from varde_jax.core import checks
from varde_jax.core.pytree import scale, static
from varde_jax.core.types import Index, Key, Steps

MOST_DELAY = 10**6
MOST_SIZES = 10**4


class Late(Method):
    """It chooses nothing itself. A bandit's `prepare` gives it a run that plays `method`."""

    method: Method

    @property
    def uses_features(self) -> bool:
        return self.method.uses_features

    def serves(self, goal: Goal) -> bool:
        return self.method.serves(goal)

    def least_budget(self, size: int) -> int:
        return self.method.least_budget(size)

    def is_prompt(self, budget: int) -> bool:
        """Whether every outcome arrives before the next pull."""
        raise NotImplementedError

    def init(self, arms: Arms, key: Key) -> Any:
        raise ValueError(
            "in_rounds and delayed tell a simulation when outcomes arrive, and must be the outermost wrapper: give "
            "Live the method itself, and ask it for batches"
        )


class InRounds(Late):
    """Just one of `rounds`, `pulls` and `sizes` is given. `sizes` are in proportion to the rounds' pulls."""

    rounds: int | None = static()
    pulls: int | None = static()
    sizes: Any = scale()
    fractional: bool = static()

    def count(self, budget: int) -> int:
        """The number of rounds."""
        return -(-budget // self.pulls) if self.pulls else self.rounds or len(self.sizes)

    def is_prompt(self, budget: int) -> bool:
        return self.count(budget) == budget

    def check(self, size: int, budget: int) -> None:
        if self.count(budget) > budget:
            raise ValueError(f"a budget of {budget:,} is too small for {self.count(budget):,} rounds")
        if self.sizes is None or checks.is_traced(self.sizes):
            return
        if not np.any(self.sizes % 1) and self.sizes.sum() != budget:
            raise ValueError(
                f"sizes sum to {self.sizes.sum():,.0f}, but the budget is {budget:,}: make them agree, or give "
                "shares of the budget such as [0.5, 0.25, 0.25]"
            )

    def end(self, rounds: Index, budget: int) -> Index:
        """The pulls made by the end of so many rounds."""
        if self.pulls:
            return jnp.where(rounds < self.count(budget), rounds * self.pulls, budget)
        if self.rounds:
            return rounds * (budget // self.rounds) + jnp.minimum(rounds, budget % self.rounds)
        return self._ends(budget)[rounds]

    def ended(self, step: Steps, budget: int) -> Index:
        """The rounds that are over after `step` pulls."""
        if self.pulls:
            return jnp.where(step < budget, step // self.pulls, self.count(budget))
        if self.rounds:
            size, longer = divmod(budget, self.rounds)
            return jnp.maximum(step // (size + 1), (step - longer) // size)
        return jnp.sum(self._ends(budget)[1:] <= step, dtype=jnp.int32)

    def _ends(self, budget: int) -> Any:
        ends = jnp.round(jnp.cumsum(self.sizes)[:-1] * (budget / jnp.sum(self.sizes))).astype(jnp.int32)
        return jnp.concatenate(
            [jnp.zeros(1, jnp.int32), jnp.minimum(ends, budget), jnp.full(1, budget, jnp.int32)]
        )


class Delayed(Late):
    pulls: int = static()

    def is_prompt(self, budget: int) -> bool:
        return not self.pulls


def in_rounds(
    method: Method,
    *,
    rounds: int | None = None,
    pulls: int | None = None,
    sizes: ArrayLike | None = None,
    fractional: bool = False,
) -> InRounds:
    """A method whose outcomes arrive only at the end of each round. Give one of `rounds`, `pulls` and `sizes`.

    A round is the batch that `Live.ask(n)` would give. Its pending pulls count as made, and as having paid their
    arm's mean. Under `fixed_confidence` the rule is tested after each round. For Gaussian, Bernoulli and categorical
    arms, rounds of over 1,000 pulls are drawn as sums, so their cost hardly grows with their size. The sums have their
    exact law, except that a Gaussian sample's skewness is drawn as a normal number with its exact variance. One round
    is the same as `uniform()`, unless the method uses features, and a round for each pull is the plain method. The
    setting is that of Perchet, Rigollet, Chassang and Snowberg, "Batched bandit problems", Annals of Statistics 2016.

    Args:
        method: Any method that can allow for pending pulls. One that follows a plan of its own is refused.
        rounds: The number of rounds, which share the budget evenly.
        pulls: The pulls of each round, which suits a budget that is only a cap. The last round takes what is left.
        sizes: The pulls of up to 10,000 rounds, which sum to the budget; or their shares of it, which need not be
            normalised. `tune` and `expectation` can move them.
        fractional: Let a `ShareMethod` make fractions of pulls of Gaussian arms, whose true variances it then sees.
            A run's `error` is its chance of ending wrong, given all rounds but the last. That is smooth, so gradients
            pass straight through the rounds. It serves the best arm and `good`, at a fixed budget.

    Returns:
        A method for `simulate`, a study, `expectation` or `tune`.

    >>> from varde_jax import bandit, simulate
    >>> method = in_rounds(bandit.uniform(), sizes=[60, 30, 30])
    >>> result = simulate(bandit.bernoulli([0.6, 0.4]), method, budget=120, runs=8, record=["pulls"])
    >>> result.estimate("pulls").mean
    array([60., 60.])
    """
    if sum(each is not None for each in (rounds, pulls, sizes)) != 1:
        raise ValueError("give just one of rounds, pulls and sizes, as in in_rounds(method, rounds=3)")
    if sizes is not None:
        sizes = checks.array("sizes", sizes, ndim=1, low=0)
        checks.integer("the number of sizes", len(sizes), low=1, high=MOST_SIZES)
        checks.positive("each of sizes", sizes.min())
    return InRounds(
        _checked(method),
        None if rounds is None else checks.integer("rounds", rounds, low=1),
        None if pulls is None else checks.integer("pulls", pulls, low=1),
        sizes,
        checks.flag("fractional", fractional),
    )


def delayed(method: Method, *, pulls: int) -> Delayed:
    """A method whose outcomes each arrive only after so many more pulls have been made.

    A pull is the one that `Live.ask()` would give with those pending. All outcomes arrive before the answer. Under
    `fixed_confidence` the rule is tested at each arrival, and `stopping_time` counts the pulls still pending too.
    The setting is that of Grover and others, "Best arm identification in multi-armed bandits with delayed feedback",
    AISTATS 2018.

    Args:
        method: As in `in_rounds`.
        pulls: The delay, from 0 to 10⁶. As many pulls are pending when the next is chosen.

    Returns:
        A method for `simulate`, a study, `expectation` or `tune`.

    >>> from varde_jax import bandit, simulate
    >>> method = delayed(bandit.uniform(), pulls=30)
    >>> result = simulate(bandit.bernoulli([0.6, 0.4]), method, budget=120, runs=8, record=["pulls"], checkpoints=[50])
    >>> result.curve("pulls").mean  # of those whose outcomes have arrived
    array([[10., 10.],
           [60., 60.]])
    """
    return Delayed(_checked(method), checks.integer("pulls", pulls, low=0, high=MOST_DELAY))


def _checked(method: object) -> Method:
    if not isinstance(method, Method):
        raise ValueError(f"method must be a bandit method, such as bandit.auto_varde(), got {method!r}")
    if isinstance(method, Late):
        raise ValueError("method has rounds or a delay already: call in_rounds or delayed once")
    if method.as_run:
        raise ValueError("as_run only reproduces the paper's experiments, which have no rounds or delay")
    return method
