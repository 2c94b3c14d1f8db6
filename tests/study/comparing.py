from dataclasses import astuple

import numpy as np


def assert_same_study(first, second):
    """The same cells, with the same sums to the last bit."""
    assert [labels for labels, _ in first] == [labels for labels, _ in second] != []
    for (_, ours), (_, theirs) in zip(first, second, strict=True):
        assert (ours.runs, ours.metrics, ours.checkpoints) == (
            theirs.runs,
            theirs.metrics,
            theirs.checkpoints,
        )
        assert ours._metrics == theirs._metrics
        for name in ours.metrics:
            np.testing.assert_equal(astuple(ours._tallies[name]), astuple(theirs._tallies[name]))
