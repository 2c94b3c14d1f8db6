import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from varde_jax import mdp
from varde_jax.core.random import Stream
from varde_jax.mdp.methods.posterior import JEFFREYS, UNIFORM, gamma, sample_model


def test_gamma_variables_have_their_law():
    shapes = np.array([0, 0.5, 1, 1.5, 7, 1e6])
    with jax.enable_x64(True):
        draws = np.asarray(jax.jit(gamma)(np.tile(shapes, (20_000, 1)), Stream.from_seed(0))).T
    assert not draws[0].any()
    for shape, column in zip(shapes[1:], draws[1:], strict=True):
        assert stats.kstest(column, stats.gamma(shape).cdf).pvalue > 1e-3


@pytest.mark.parametrize("prior", [UNIFORM, JEFFREYS])
def test_sampled_models_have_the_posteriors_marginals(prior):
    task = mdp.river_swim(4).prepare(mdp.psrl(), 1).task
    visits, rewards, outcomes = np.zeros(8, np.int32), np.zeros(8), np.zeros((8, 3), np.int32)
    visits[3], rewards[3], outcomes[3] = 8, 0.25, (0, 5, 3)  # right, from state 1
    with jax.enable_x64(True):
        draw = jax.vmap(
            lambda stream: sample_model(task, mdp.History(visits, rewards, outcomes), prior, stream)
        )
        models = jax.tree.map(np.asarray, jax.jit(draw)(Stream.from_seed(0).at(jnp.arange(5000))))
    laws = [(models.rewards[:, 1, 1], prior + 2, prior + 6), (models.rewards[:, 0, 0], prior, prior)]
    laws += [(models.kernel[:, 1, 1, x], prior + n, 3 * prior + 8 - n) for x, n in enumerate((0, 5, 3, 0))]
    for draws, a, b in laws:
        assert stats.kstest(draws, stats.beta(a, b).cdf).pvalue > 1e-3
