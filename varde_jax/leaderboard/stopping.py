"""The leaderboard of stopping times for the best arm, at δ = 0.1."""

from varde_jax import bandit
from varde_jax.leaderboard.entry import Entry
from varde_jax.leaderboard.goal_families import HELD_OUT, stopping_family

METRIC = "stopping_time"

METHODS: dict[str, bandit.Method] = {}

RULES: dict[str, bandit.Method] = {
    "auto_varde": bandit.auto_varde(),
    "track_and_stop": bandit.track_and_stop(),
    "best_challenger": bandit.best_challenger(),
    "t3c": bandit.top_two_thompson(redraws=0),
    "ttei": bandit.ttei(),
    "kl_lucb": bandit.kl_lucb(),
    "uniform": bandit.uniform(),
}

_CAP = 10**6


def suites() -> dict[str, dict[str, Entry]]:
    """30 generated problems on which no setting was chosen: as papers run them, and with the library's defaults."""
    settings: dict[str, dict] = {"heuristic": {"threshold": "heuristic", "variances": "known"}, "proven": {}}
    return {
        suite: {
            name: Entry(
                problem,
                _CAP,
                256,
                {label: bandit.fixed_confidence(rule, delta=0.1, **setting) for label, rule in RULES.items()},
            )
            for name, problem in stopping_family(HELD_OUT).items()
            if setting or "bets" not in name  # whose range is so wide that a proof takes a million pulls
        }
        for suite, setting in settings.items()
    }
