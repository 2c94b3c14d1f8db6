"""Tables and figures of results."""

from varde_jax.report.study import write_report

__all__ = ["write_report"]
