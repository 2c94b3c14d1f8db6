"""The figures of docs/games.md: `python -m experiments.games [solved] [rivals] [kept]`. It needs pgx and mctx.

Rivals are tuned on other seeds than are reported. Time is the process's CPU time on one core, without compilation.
"""

import itertools
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import stdtrit

from experiments.speed.timing import machine, use_cores
from varde_jax import tree
from varde_jax.tree.problems.tabular import Tabular

REPORTED, TUNING = 0, 1000
"""The seeds."""

TRIALS, GAMES = 1000, 400
say = partial(print, flush=True)


def interval(values: np.ndarray) -> str:
    """The mean, and the half-width of its 95% interval."""
    half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5
    return f"{values.mean():.3g} ± {half:.2g}"


def solved() -> None:
    """One search from every position of three games. The other methods are not tuned."""
    from experiments import small_games

    soft = {"temperature": 0.1, "epsilon": 2.0, "transpositions": True}
    others = {
        "varde": tree.varde(temperature=0.5, transpositions=True),
        "uct": tree.uct(c=1.0, value_source="dp", transpositions=True),
        **{name: getattr(tree, name)(**soft) for name in ("bts", "dents", "ments", "rents", "tents")},
    }
    searches = [("auto_varde", tree.auto_varde(), budget) for budget in (1000, 3000, 10_000)]
    searches += [(name, method, 3000) for name, method in others.items()]
    for make in small_games.nim, small_games.tic_tac_toe, small_games.pig:
        game = make()
        for name, method, budget in searches + [("auto_varde", tree.auto_varde(), 50_000)] * (
            make is small_games.pig
        ):
            regrets = game.regrets(method, budget, REPORTED)
            wrong = f"{(regrets > 1e-9).sum()} of {len(regrets)} moves are wrong, the worst by {regrets.max():.2g}"
            say(f"{make.__name__}, {name}, {budget} trials: {wrong}; regret {interval(regrets)}")


def best_setting(score: Callable[[float], float], first: float) -> float:
    """The setting with the least score among `first` times powers of two. Both its neighbours are tried too."""
    scores = {first: score(first)}
    while True:
        best = min(scores, key=scores.__getitem__)
        untried = [each for each in (best / 2, best * 2) if each not in scores]
        if not untried:
            return best
        scores |= {each: score(each) for each in untried}


def rivals() -> None:
    """`auto_varde` at Connect Four, against the setting of each rival that does best against it."""
    from experiments.connect_four import Mctx, Ours, Outcome, Value, match, open_lines, rollout

    def given_equal_time(ours: Ours, rival: Ours | Mctx) -> Ours | Mctx:
        """The rival with as many trials as take it 0 to 10% longer, or a little more if timings are too rough."""
        too_few, enough = 0, None
        while enough is None or enough > 1.03 * too_few:
            mine, theirs = match(ours, rival, games=200, seed=TUNING).seconds
            if mine <= theirs < 1.1 * mine:
                return rival
            too_few, enough = (rival.trials, enough) if theirs < mine else (too_few, rival.trials)
            # The time of mctx grows faster than its trials, so a step in proportion would overshoot.
            trials = rival.trials * (1.1 * mine / theirs) ** 0.5 if enough is None else (too_few + enough) / 2
            rival = replace(rival, trials=round(trials))
        return replace(rival, trials=enough)

    def tuned(ours: Ours, kinds: dict[str, tuple[Callable[[float], Ours | Mctx], float]]) -> Ours | Mctx:
        @cache
        def played(kind: str, c: float) -> Outcome:
            outcome = match(ours, kinds[kind][0](c), games=GAMES, seed=TUNING)
            say(f"  tuning, against {kind}, c={c}: {outcome}")
            return outcome

        def score(kind: str, c: float) -> float:
            return played(kind, c).points.mean()

        bests = [(kind, best_setting(partial(score, kind), first)) for kind, (_, first) in kinds.items()]
        kind, c = min(bests, key=lambda each: score(*each))
        say(f"  chosen: {kind}, c={c}")
        return kinds[kind][0](c)

    def uct(value: Value, options: dict[str, Any], c: float) -> Ours:
        return Ours(tree.uct(c=c, epsilon=0, **options), value, TRIALS)

    shared = {"transpositions": True}
    for value, weight in (open_lines, 0.32), (rollout, 1.0):
        ours = Ours(tree.auto_varde(), value, TRIALS)
        families = {
            "UCT": {
                f"uct({options})": (partial(uct, value, options), weight)
                for options in ({}, shared, shared | {"value_source": "dp"})
            },
            "mctx": {
                kind: (partial(Mctx, kind, value=value, trials=timed.trials), first)
                for kind, first in (("gumbel", 0.025), ("muzero", 2.5))
                for timed in [given_equal_time(ours, Mctx(kind, first, value, 200))]
            },
        }
        for name, kinds in families.items():
            best = tuned(ours, kinds)
            for rival in given_equal_time(ours, best), replace(best, trials=TRIALS):
                outcome = match(ours, rival, games=GAMES, seed=REPORTED)
                say(f"{value.__name__}, against {name} with {rival.trials} trials: {outcome}")


def regrets(problem: Tabular, budget: int, *, keeps: bool, episodes: int) -> np.ndarray:
    """The sum over each episode of what its moves lose, by the optimal values. Its mean is V* less the mean return."""
    method, optimal, losses = tree.auto_varde(), np.zeros(problem.states), []
    for depth in reversed(range(problem.horizon)):
        future = (problem.probabilities * optimal[problem.successors]).sum(axis=2)
        values = np.where(
            problem.allowed, problem.discount**depth * problem.expected_rewards + future, -np.inf
        )
        optimal = np.where(problem.allowed.any(axis=1), values.max(axis=1), 0)
        losses.insert(0, np.where(problem.allowed, optimal[:, None] - values, 0))

    def move(carry: tuple[Array, object], given: tuple[Array, Array, Array]) -> tuple[object, object]:
        (state, memory), (depth, loss, keys) = carry, given
        options = {"state": state, "depth": depth, "memory": memory, "backend": "auto"}
        found = tree.plan(problem, method, budget=budget, key=keys[0], **options)
        after = problem.step(keys[1], state, found.action)[0]
        return (after, found.memory), (loss[state, found.action], found._replace(memory=None))

    def episode(key: Array) -> tuple[Array, tree.Plan]:
        first = problem.start, tree.memory(problem, method, budget=budget) if keeps else None
        keys = jax.random.split(key, (problem.horizon, 2))
        return lax.scan(move, first, (jnp.arange(problem.horizon), jnp.array(losses), keys))[1]

    keys = jax.random.split(jax.random.key(REPORTED), episodes)
    lost, plans = jax.jit(partial(lax.map, episode, batch_size=16))(keys)
    plans.check()
    return np.asarray(lost, float).sum(axis=1)


def kept() -> None:
    """Two thirds of the trials with the subtree kept, against all of them without."""
    from experiments.connect_four import Ours, match, open_lines, rollout

    for value, keeps in itertools.product((open_lines, rollout), (True, False)):
        fresh = Ours(tree.auto_varde(), value, TRIALS)
        outcome = match(
            replace(fresh, trials=2 * TRIALS // 3, keeps=keeps), fresh, games=5 * GAMES, seed=REPORTED
        )
        say(
            f"Connect Four, {value.__name__}, {2 * TRIALS // 3} trials, keeps={keeps}, against {TRIALS}: {outcome}"
        )
    for name, problem in ("Frozen Lake", tree.frozen_lake()), ("Sailing", tree.sailing(horizon=20)):
        full, short, keeping = (
            regrets(problem, budget, keeps=keeps, episodes=400)
            for budget, keeps in ((300, False), (200, False), (200, True))
        )
        say(
            f"{name}, regret: 300 trials {interval(full)}; 200 {interval(short)}; 200 kept {interval(keeping)}"
        )
        say(f"  200 kept less 300: {interval(keeping - full)}")


if __name__ == "__main__":
    use_cores(1)
    say(machine())
    for part in solved, rivals, kept:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
