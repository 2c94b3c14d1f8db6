"""Best-policy identification: follow one trajectory in an unknown discounted MDP, then name a policy.

Metrics: `value_gap` (the largest V*(s) − V^π(s) over states), `proximity` (1 less that gap over the largest
V*) and `optimal` (whether the gap is 0). With a negative mean reward, or on request, `relative_gap` (the gap as
a share of its bound). On request, for each pair: `visits`, and `policy` (whether it is in the answer); and for
agents that replan, `replans`.
"""

from varde_jax.mdp.method import History, Method, Planner, Step, Task
from varde_jax.mdp.methods.auto_varde import auto_varde
from varde_jax.mdp.methods.mdp_nas import mdp_nas, o_bpi, ps_mdp_nas
from varde_jax.mdp.methods.mf_bpi import mf_bpi
from varde_jax.mdp.methods.psrl import psrl
from varde_jax.mdp.methods.q_learning import q_learning, q_ucb
from varde_jax.mdp.methods.varde import varde
from varde_jax.mdp.problems.river_swim import forked_river_swim, river_swim
from varde_jax.mdp.problems.tabular import tabular
from varde_jax.mdp.problems.toy_text import from_gymnasium
from varde_jax.mdp.solvers.allocation import solve_allocation

__all__ = [
    "History",
    "Method",
    "Planner",
    "Step",
    "Task",
    "auto_varde",
    "forked_river_swim",
    "from_gymnasium",
    "mdp_nas",
    "mf_bpi",
    "o_bpi",
    "ps_mdp_nas",
    "psrl",
    "q_learning",
    "q_ucb",
    "river_swim",
    "solve_allocation",
    "tabular",
    "varde",
]
