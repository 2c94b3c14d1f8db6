"""The Bellman backup of an edge, Q = R + Σ N(u′)/n·V(u′) over its children u′, without reading them.

Where a method reads its children instead, the stored value is R alone and `look_ahead` adds the sum.
"""

from typing import Self

import jax.numpy as jnp
from jax import Array

from varde_jax.core import checks
from varde_jax.core.pytree import Pytree
from varde_jax.tree.method import Children, Visit


class ActionValue(Pytree):
    """Q as a compensated running mean, which does not stall in float32 on values far from zero.

    Attributes:
        value: Q, rounded.
        residue: What the rounding left out.
        frozen_reward: R as it was when the edge was first tried, or None if R is a running mean.
    """

    value: Array
    residue: Array
    frozen_reward: Array | None

    @classmethod
    def empty(cls, frozen: bool) -> Self:
        """The value of an untried edge."""
        return cls(jnp.zeros(()), jnp.zeros(()), jnp.zeros(()) if frozen else None)

    def add(self, count: Array, visit: Visit, child: Array, child_before: Array) -> Self:
        """Q after the edge's `count`-th trial, which moved one child's V from `child_before` to `child`."""
        reward, frozen_reward = visit.reward, None
        if self.frozen_reward is not None:
            reward = frozen_reward = jnp.where(count == 1, visit.expected_reward, self.frozen_reward)
        # The child's earlier arrivals were counted at its old value.
        revision = visit.child_visits * (child - child_before)
        change = (reward + child - self.value + revision) / count + self.residue
        value = self.value + change
        return type(self)(value, change - (value - self.value), frozen_reward)

    def look_ahead(self, children: Children, values: Array) -> Self:
        """Q, from this R and the children's `values`."""
        return self.replace(value=self.value + children.mean(values))


def is_bellman(value_source: str) -> bool:
    """Whether a constructor's `value_source`, checked, asks for Bellman values."""
    return checks.choice("value_source", value_source, ("dp", "mean")) == "dp"


def is_frozen(edge_reward: str) -> bool:
    """Whether a constructor's `edge_reward`, checked, asks for frozen rewards."""
    return checks.choice("edge_reward", edge_reward, ("running", "frozen")) == "frozen"
