import numpy as np
import pytest

from aai_jax import InputError
from aai_jax.corpus.resampling import at_frame_rate


def movement(times):
    return np.stack([10 + 5 * np.sin(2 * np.pi * 4 * times), np.cos(2 * np.pi * 15 * times)], 1)


@pytest.mark.parametrize(("rate", "start"), [(500, 0), (500, 0.002), (250, 0), (400.37, 0.004)])
def test_movement_keeps_its_place_and_size_and_noise_does_not_alias(rate, start):
    times = (start + np.arange(round(2 * rate)) / rate).astype("f4").astype("f8")
    noise = np.sin(2 * np.pi * 45 * times) + np.sin(2 * np.pi * 97 * times)
    frames = at_frame_rate(times, movement(times) + noise[:, None])
    assert len(frames) == int(times[-1] * 100 + 1e-3) + 1
    assert np.isfinite(frames).all()
    expected = movement(np.arange(len(frames)) / 100)
    np.testing.assert_allclose(frames[20:-20], expected[20:-20], atol=0.025)


def test_a_track_at_100_hz_is_unchanged():
    values = np.random.default_rng(0).normal(size=(50, 2))
    np.testing.assert_allclose(at_frame_rate(np.arange(50) / 100, values), values, atol=1e-6)


def test_gaps_stay_where_they_are():
    times = np.arange(1000) / 500
    values = movement(times)
    values[248:303, 0] = np.nan
    kept = (times > 0.019) & ((times < 1.002) | (times > 1.198))
    missing = np.isnan(at_frame_rate(times[kept], values[kept]))
    assert np.flatnonzero(missing[:, 1]).tolist() == [0, 1, *range(101, 120)]
    assert np.flatnonzero(missing[:, 0] & ~missing[:, 1]).tolist() == list(range(50, 61))


@pytest.mark.parametrize("times", [[0], [0, 2, 4], [0, 0.002, 0.004, 1e9]])
def test_an_impossible_clock_is_refused(times):
    with pytest.raises(InputError, match="its EMA"):
        at_frame_rate(np.array(times, float), np.zeros((len(times), 1)))
