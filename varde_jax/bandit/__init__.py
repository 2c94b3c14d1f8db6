"""Fixed-budget best-arm identification: spend a budget of pulls, then name the arm with the highest mean.

Metrics: `error` (whether the answer is not a best arm) and `simple_regret` (its gap to the best mean). On
request, for each arm: `pulls`, `sample_means`, `sample_variances`, and `recommended` (whether it is the answer).
"""

from varde_jax.bandit.automatic import auto_varde
from varde_jax.bandit.budget_allocation import ocba
from varde_jax.bandit.challenger import top_two
from varde_jax.bandit.confidence import ucb_e, ugap_e
from varde_jax.bandit.halving import sequential_halving
from varde_jax.bandit.information_value import knowledge_gradient
from varde_jax.bandit.live import Live
from varde_jax.bandit.look_ahead import aoap
from varde_jax.bandit.method import Arms, IndexMethod, Method, Pull, as_run
from varde_jax.bandit.problems import bernoulli, categorical, custom, gaussian
from varde_jax.bandit.rare import rare_error
from varde_jax.bandit.rejects import continuous_rejects, successive_rejects
from varde_jax.bandit.relabelling import per_arm
from varde_jax.bandit.replay import from_csv
from varde_jax.bandit.round_robin import uniform
from varde_jax.bandit.variance_driven import varde
from varde_jax.bandit.variance_halving import sh_ada_var, sh_var

__all__ = [
    "Arms",
    "IndexMethod",
    "Live",
    "Method",
    "Pull",
    "aoap",
    "as_run",
    "auto_varde",
    "bernoulli",
    "categorical",
    "continuous_rejects",
    "custom",
    "from_csv",
    "gaussian",
    "knowledge_gradient",
    "ocba",
    "per_arm",
    "rare_error",
    "sequential_halving",
    "sh_ada_var",
    "sh_var",
    "successive_rejects",
    "top_two",
    "ucb_e",
    "ugap_e",
    "uniform",
    "varde",
]
