import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
import scipy.stats

from aai_jax.kernels.activation import activate
from aai_jax.kernels.noise import Noise, derive
from tests.support.batches import Packed

FRAMES, CHANNELS = 2000, 128
CHANCE = 6.5  # The largest of 500,000 standard normals passes this once in 25,000 tries.
PACKED = Packed([FRAMES], spare_places=0)


@jax.jit
def _masks(member, step, utterance, layer, rate):
    keys = derive(derive(jnp.uint32(member), step), jnp.array([utterance]))
    ones = jnp.ones((PACKED.grid.tiles, 16, 1, CHANNELS))
    noise = Noise(keys, jnp.float32(rate)).fork(layer)
    return activate(ones, jnp.zeros(CHANNELS), None, None, PACKED.lanes, noise)


def masks(member=0, step=0, utterance=0, layer=0, rate=0.3):
    return PACKED.unpack(_masks(member, step, utterance, layer, rate))[0]


def correlations(a, b):
    """In standard errors, at every lag of the flattened masks, and so of frames and channels."""
    a, b = (scipy.stats.zscore(mask.ravel()) for mask in (a, b))
    overlap = len(a) - np.abs(scipy.signal.correlation_lags(len(a), len(b)))
    return np.where(overlap > 1000, scipy.signal.correlate(a, b, method="fft") / overlap**0.5, 0)


@pytest.mark.parametrize("rate", [0.0, 0.05, 0.3, 0.9])
def test_the_rate_is_right_overall_and_in_every_channel_and_place(rate):
    mask = masks(rate=rate)
    assert mask.mean() == pytest.approx(1, abs=0.02)
    dropped = (mask == 0).reshape(-1, 16, CHANNELS)
    for axes in [(0, 1, 2), (0, 1), (0, 2), (1, 2)]:
        means = dropped.mean(axes)
        assert (
            np.abs(means - rate).max() <= 4.5 * (rate * (1 - rate) * means.size / mask.size) ** 0.5
        )


def test_a_mask_is_uncorrelated_with_itself_at_any_lag():
    scores = correlations(masks(), masks())
    assert scores[FRAMES * CHANNELS - 1] > 400
    assert np.abs(np.delete(scores, FRAMES * CHANNELS - 1)).max() < CHANCE


@pytest.mark.parametrize("what", ["member", "step", "utterance", "layer"])
@pytest.mark.parametrize("other", [1, 2, 1024])
def test_masks_are_uncorrelated_with_each_other_at_any_lag(what, other):
    assert np.abs(correlations(masks(), masks(**{what: other}))).max() < CHANCE


def test_latent_noise_is_standard_normal_and_white():
    noise = Noise(jnp.array([7], jnp.uint32), jnp.float32(0))
    [values] = PACKED.unpack(noise.normal(PACKED.lanes, CHANNELS))
    assert scipy.stats.kstest(values.ravel(), "norm").pvalue > 0.001
    assert np.abs(np.delete(correlations(values, values), values.size - 1)).max() < CHANCE


def test_dense_dropout_has_the_rate():
    noise = Noise(derive(jnp.uint32(1), jnp.arange(500)), jnp.float32(0.3))
    dropped = noise.drop(jnp.ones((500, 128)))
    assert (float((dropped == 0).mean()), float(dropped.mean())) == pytest.approx(
        (0.3, 1), abs=0.01
    )
