"""The arms that a pilot's outcomes allow: a draw from their posterior in every run."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from varde_jax.bandit.drawn import Prior
from varde_jax.bandit.goals import Goal, goal_on_outcomes
from varde_jax.bandit.priors import drawn_bernoulli
from varde_jax.bandit.problems import Bandit, Gaussian
from varde_jax.core import sampling
from varde_jax.core.random import own_bits
from varde_jax.core.types import Key
from varde_jax.data.model import Reading
from varde_jax.live.arguments import settings_of
from varde_jax.live.drift import adjusted
from varde_jax.live.posterior import Posterior
from varde_jax.live.record import Record
from varde_jax.live.takeover import read_file, take_over
from varde_jax.live.verdict import evident, standing_doubts


class Piloted(Prior):
    """Normal arms. Each variance is uncertain with some degrees of `freedom`, so each mean has Student's t."""

    means: Any
    stds: Any
    count: Any
    freedom: Any

    def draw(self, key: Key) -> Bandit:
        stream, half = own_bits(key), self.freedom / 2
        stds = self.stds * jnp.sqrt(half / sampling.gamma(stream.at(0), half))
        noise = stream.at(1, jnp.arange(len(half))).normal()
        return Gaussian(self.means + stds / jnp.sqrt(self.count) * noise, stds)


def from_pilot(
    source: object, goal: Goal | None, better: str | None, **options: Any
) -> tuple[Prior, Reading]:
    """The posterior is that of `Live.standings`."""
    if options.get("pair"):
        raise ValueError("a plan from a pilot takes its arms as independent: leave pair out")
    has_order = not options.pop("any_order", False)
    data, block = read_file(source, better, goal, **options)
    if len(data.names) < 2:
        raise ValueError(f"a pilot needs at least 2 arms, and this has {len(data.names)}")
    record = Record.empty(*settings_of(data.names, None, data.reading.better, 0, goal))
    reading = take_over(record, data, block, has_order=has_order)
    rewards, goal = adjusted(record), goal_on_outcomes(goal, len(data.names), reading.better)
    for arm in np.flatnonzero(rewards.count == 0):
        raise ValueError(f"the pilot has no outcome of {data.names[arm]!r}, so it says nothing of that arm")
    for doubt in evident(standing_doubts(record, 0.05)):
        raise ValueError(f"a plan from this pilot would mislead. {doubt}")
    posterior = Posterior.of(
        rewards, is_binary=reading.is_binary and not record.timeline.drifts, sign=record.sign
    )
    if posterior is None:
        raise ValueError("no arm's outcomes vary in the pilot, so it does not show how noisy they are")
    if posterior.freedom is None:
        return drawn_bernoulli(posterior.a, posterior.b, goal=goal), reading
    count = rewards.count.astype(float)
    return Piloted(
        goal, posterior.a, posterior.b * np.sqrt(count), count, posterior.freedom.astype(float)
    ), reading
