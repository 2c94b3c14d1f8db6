"""Made-up runs, in the forms that the statistics take."""

import numpy as np
import pytest

from varde_jax.core.protocol import SHARE
from varde_jax.engine.result import Result
from varde_jax.stats.significance import Sample
from varde_jax.stats.tally import Tally


def result_of(values, metric=SHARE):
    return Result(0, (1,), {"x": metric}, {"x": Tally.of(np.asarray(values, float)[:, None])})


def sample_of(values, metric=SHARE):
    result = result_of(values, metric)
    return Sample(result._tally("x"), metric, result.estimate("x"))


def sizes(quick, full):
    """A number of repeats, and a larger one for `--full`."""
    return pytest.mark.parametrize("repeats", [quick, pytest.param(full, marks=pytest.mark.full)])


def margin(share, repeats):
    """Three standard errors of a share."""
    return 3 * np.sqrt(share * (1 - share) / repeats)
