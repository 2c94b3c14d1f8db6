"""Tables and figures of results."""

from varde_jax.report.best import comparison
from varde_jax.report.budgets import budget_for
from varde_jax.report.ranks import mean_ranks
from varde_jax.report.study import write_report

__all__ = ["budget_for", "comparison", "mean_ranks", "write_report"]
