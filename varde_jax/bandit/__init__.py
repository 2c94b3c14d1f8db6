"""Fixed-budget best-arm identification: spend a budget of pulls, then name the arm with the highest mean.

Metrics: `error` (whether the answer is not a best arm) and `simple_regret` (its gap to the best mean). On
request, for each arm: `pulls`, `sample_means`, `sample_variances`, and `recommended` (whether it is the answer).
"""

from varde_jax.bandit.data.replay import from_csv
from varde_jax.bandit.live.experiment import Live
from varde_jax.bandit.method import Arms, IndexMethod, Method, Pull, as_run
from varde_jax.bandit.methods.aoap import aoap
from varde_jax.bandit.methods.auto_varde import auto_varde
from varde_jax.bandit.methods.continuous_rejects import continuous_rejects
from varde_jax.bandit.methods.knowledge_gradient import knowledge_gradient
from varde_jax.bandit.methods.ocba import ocba
from varde_jax.bandit.methods.sequential_halving import sequential_halving
from varde_jax.bandit.methods.sh_var import sh_ada_var, sh_var
from varde_jax.bandit.methods.successive_rejects import successive_rejects
from varde_jax.bandit.methods.top_two import top_two
from varde_jax.bandit.methods.ucb_e import ucb_e
from varde_jax.bandit.methods.ugap_e import ugap_e
from varde_jax.bandit.methods.uniform import uniform
from varde_jax.bandit.methods.varde import varde
from varde_jax.bandit.problems import bernoulli, categorical, custom, gaussian
from varde_jax.bandit.rare.estimate import rare_error
from varde_jax.bandit.relabelling import per_arm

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
