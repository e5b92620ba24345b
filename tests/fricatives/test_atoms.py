import librosa
import numpy as np
import pytest

from aai_jax.features.cepstra import warped
from aai_jax.fricatives.atoms import (
    ATOMS,
    Contexts,
    adjacent_atoms,
    in_context,
    log_mel,
    power_spectra,
)


def test_unwarped_bands_are_librosas():
    audio = np.random.default_rng(0).normal(0, 0.05, 16037).astype("f4")
    options = {"n_fft": 512, "win_length": 320, "hop_length": 160, "pad_mode": "reflect"}
    bank = {"n_mels": 24, "fmin": 20, "fmax": 8000, "htk": True, "norm": None}
    expected = librosa.feature.melspectrogram(y=audio, sr=16000, **options, **bank)
    np.testing.assert_allclose(log_mel(power_spectra(audio), 1.0), np.log(expected.T), atol=1e-3)


def test_the_warp_breaks_at_5_khz_and_keeps_the_ends():
    hertz = np.array([0.0, 1000, 5000, 6500, 8000])
    np.testing.assert_allclose(warped(hertz, 1.12), [0, 1120, 5600, 6800, 8000])


def tube(centimetres):
    """The first four resonances of a uniform tube, closed at one end."""
    formants = np.array([1, 3, 5, 7]) * 35000 / (4 * centimetres)
    times = np.arange(3200) / 16000
    noise = np.random.default_rng(0).normal(0, 1e-2, len(times))
    return power_spectra(
        (np.sin(2 * np.pi * np.outer(times, formants)).sum(1) + noise).astype("f4")
    )


def test_the_papers_slopes_bring_a_long_and_a_short_tract_together():
    short, long = tube(16 * 0.94), tube(16 * 1.12)

    def distance(short_slope, long_slope):
        return np.abs(log_mel(short, short_slope) - log_mel(long, long_slope)).mean(0).mean()

    assert distance(0.94, 1.12) < distance(1.0, 1.0) / 5
    assert distance(1.12, 0.94) > distance(1.0, 1.0) / 1.5


@pytest.mark.parametrize("seed", range(5))
def test_atoms_run_from_200_ms_before_to_290_ms_after(seed):
    rng = np.random.default_rng(seed)
    energies = rng.normal(size=(rng.integers(5, 400), 24))
    frames = np.unique([0, *rng.integers(len(energies), size=4), len(energies) - 1])
    contexts = Contexts(*in_context(energies, frames))
    expected = energies[(frames[:, None] + np.arange(-20, 30)).clip(0, len(energies) - 1)]
    np.testing.assert_array_equal(contexts.take(np.arange(ATOMS)), expected.reshape(-1, 1200))
    np.testing.assert_array_equal(contexts.take(adjacent_atoms(1)), energies[frames])
    np.testing.assert_array_equal(contexts.take(adjacent_atoms(5))[:, :24], expected[:, 18])
