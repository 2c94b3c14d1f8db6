"""One run of a search method on an environment."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array
from scipy.special import stdtrit

from varde_jax.core import checks, precision
from varde_jax.core.hints import steps
from varde_jax.core.protocol import SHARE, Metric, Problem, Run
from varde_jax.core.pytree import static
from varde_jax.core.random import Stream
from varde_jax.core.types import Numbers, Real, Steps
from varde_jax.engine.chunks import NARROWEST
from varde_jax.stats.tally import Tally
from varde_jax.tree.environment import Environment
from varde_jax.tree.evaluation import Exact, Sampled
from varde_jax.tree.method import Method
from varde_jax.tree.search.rows import EMPTY
from varde_jax.tree.search.storage import ROOT, Tree
from varde_jax.tree.search.trial import SIZE_ADVICE, Faults, Search, check_search

TRIALS, EPISODES = range(2)
"""The counters of a run's independent streams."""

_LEAST_EPISODES = 1000
"""Fewer sampled episodes than this, over all runs, contradict nothing."""


class Optimum(NamedTuple):
    """V* at the root, and for each root action its regret and whether that is more than rounding."""

    value: Real
    regrets: Numbers
    wrong: Numbers


class State(NamedTuple):
    stream: Stream
    tree: Tree
    faults: Faults


class TreeRun(Run):
    """Without an `optimum`, the metrics that compare with it are left out. `policy_value` needs an `evaluation`."""

    goals: ClassVar[dict[str, int]] = {
        "policy_value": 1,
        "root_regret": -1,
        "root_error": -1,
        "estimate_abs_error": -1,
    }
    environment: Environment
    method: Method
    evaluation: Exact | Sampled | None
    optimum: Optimum | None
    budget: int = static()

    @property
    def blurred(self) -> bool:
        if self.optimum is None or checks.is_traced(self.optimum):
            return False
        spread = self.optimum.regrets.max()
        return precision.out_of_range(spread) or not precision.resolves(
            jnp.float32, spread, self.optimum.value
        )

    @property
    def size_advice(self) -> str:
        return SIZE_ADVICE

    def describe(self) -> dict[str, Metric]:
        metrics = {"policy_value": Metric(), "root_estimate": Metric()}
        if self.optimum is not None:
            most = math.inf if checks.is_traced(self.optimum) else float(self.optimum.regrets.max())
            metrics["root_regret"] = Metric(0.0, most)
            metrics["root_error"] = SHARE
            metrics["estimate_abs_error"] = Metric(0.0)
            if isinstance(self.evaluation, Exact) and most < math.inf:
                metrics["policy_value"] = Metric(float(self.evaluation.worst), float(self.optimum.value))
        if self.evaluation is None:  # the first metric is the one that `tune` takes
            del metrics["policy_value"]
            metrics["root_estimate"] = metrics.pop("root_estimate")
        return metrics | {"nodes": Metric(1.0, optional=True)}

    def init(self, stream: Stream) -> State:
        faults = Faults.none()._replace(bad_value=None, bad_prior=None)
        faults = faults if self.environment.is_game else faults._replace(bad_player=None)
        return State(stream, Tree.empty(self.environment, self.method, self.budget), faults)

    def advance(self, state: State, start: Steps, stop: Steps) -> State:
        search = self._search(state)

        def trial(number: Array, before: tuple[Tree, Faults]) -> tuple[Tree, Faults]:
            return search.trial(*before, number)[:2]

        return State(state.stream, *steps(trial, start, stop, (state.tree, state.faults)))

    def metrics(self, state: State, step: Steps) -> dict[str, Array]:
        rows, edges = state.tree.branches(self.method, jnp.int32(ROOT))
        recommended = self.method.recommend(edges.record, rows != EMPTY)
        estimates = self.method.value(edges.record)

        def over_ties(values: Numbers) -> Array:
            return jnp.where(recommended, values, 0).sum() / recommended.sum()

        metrics = {}
        if self.evaluation is not None:
            stream = state.stream.at(EPISODES, step)
            metrics["policy_value"] = self.evaluation.policy_value(
                self.environment, self.method, state.tree, stream
            )
        metrics |= {"root_estimate": over_ties(estimates), "nodes": state.tree.size}
        if self.optimum is not None:
            metrics["root_regret"] = over_ties(self.optimum.regrets)
            metrics["root_error"] = over_ties(self.optimum.wrong)
            metrics["estimate_abs_error"] = over_ties(jnp.abs(estimates - self.optimum.value))
        return metrics

    def seen(self, state: State, step: Any, problem: Problem) -> tuple[dict[str, Any], Problem]:
        records = state.tree.branches(self.method, jnp.int32(ROOT))[1].record
        return self.metrics(state, step) | {"method": records}, problem

    def ahead(self, state: State, step: Steps) -> dict[str, Array]:
        root, returns = self._search(state).at_root(state.tree), state.tree.returns
        sums = {
            "action": self.method.count(root.edges),
            "sampled_return": jnp.stack([returns.total, returns.residue]),
        }
        return self.method.explain(root) | sums

    def told(self, ahead: dict[str, Array], state: State, step: Steps) -> dict[str, Array]:
        root, returns = self._search(state).at_root(state.tree), state.tree.returns
        visits, (total, residue) = self.method.count(root.edges), ahead["sampled_return"]
        return ahead | {
            "action": (visits > ahead["action"]).argmax(),
            "sampled_return": (returns.total - total) + (returns.residue - residue),
            "visits": visits,
            "value": jnp.where(root.tried, self.method.value(root.edges), jnp.nan),
        }

    def axes(self, name: str, count: int) -> tuple[str, ...]:
        return ("actions",) * count

    def _search(self, state: State) -> Search:
        return Search(
            self.environment, self.method, self.environment.start, 0, state.stream.at(TRIALS), self.budget
        )

    def faults(self, state: State) -> dict[str, Array]:
        return state.faults.messages()

    def check_totals(self, tallies: Mapping[str, Tally]) -> None:
        """No policy earns more than the optimal value of its first action, so more shows that value to be false."""
        if self.optimum is None or not isinstance(self.evaluation, Sampled):
            return
        value, regret = tallies["policy_value"], tallies["root_regret"]
        if (runs := value.runs) < 2 or runs * self.evaluation.episodes < _LEAST_EPISODES:
            return
        earned, stated = value.mean[-1], float(self.optimum.value) - regret.mean[-1]
        stderr = sum(math.sqrt(each.deviations[-1] / runs / (runs - 1)) for each in (value, regret))
        rounding = 0.01 * (abs(float(self.optimum.value)) + self.optimum.regrets.max())
        if earned > stated + stdtrit(runs - 1, 1 - 1e-9) * stderr + rounding:
            raise ValueError(
                f"root_values must be the optimal values of the actions at start, but they give {stated:.4g} to "
                f"the recommended actions, whose policies earned {earned:.4g}: correct them, or raise episodes if "
                "the difference is a loss too rare to have been seen"
            )


def make_run(
    environment: Environment,
    method: object,
    budget: int,
    evaluation: Exact | Sampled | None,
    root_values: Numbers | None,
) -> TreeRun:
    """Check a run and build it. `root_values` is Q* at the root, −∞ where illegal, or None if unknown."""
    method = check_search(environment, method, budget, trees=NARROWEST)
    legal = environment.legal(environment.start)
    if not checks.is_traced(legal) and not legal.any():
        raise ValueError("the start state has no legal action, so there is nothing to search")
    optimum = None
    if root_values is not None:
        xp = checks.numerics(root_values)
        regrets = xp.where(root_values > -jnp.inf, root_values.max() - root_values, 0.0)
        optimum = Optimum(root_values.max(), regrets, regrets > 1e-9 * abs(root_values.max()))
    return TreeRun(environment, method, evaluation, optimum, budget)
