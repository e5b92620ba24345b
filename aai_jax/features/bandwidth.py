"""How high a recording's speech reaches, whatever rate it has been resampled to."""

import numpy as np
from jaxtyping import Float

from aai_jax.config import FrontEnd

GROUPS = 16
TELEPHONE_HZ = (1000, 3400)  # Every recording of speech has these.
CLIPPED_DB, STEADY_DB = 0.5, 2.0  # Deviations over time: at the features' floor, and of noise.
FAINT_DB = 20


def _spectra(mfcc: Float[np.ndarray, "frame coefficient"], settings: FrontEnd) -> np.ndarray:
    import scipy.fft

    bands = scipy.fft.idct(mfcc, n=settings.mel_bands, norm="ortho")
    groups = np.array_split(bands, min(GROUPS, settings.mel_bands), axis=1)
    return np.stack([group.mean(axis=1) for group in groups], axis=1)


def bandwidth_hz(mfcc: Float[np.ndarray, "frame coefficient"], settings: FrontEnd) -> float:
    """Above it the spectrum does not move with the speech. One frame stands for a mean spectrum."""
    spectra = _spectra(mfcc, settings)
    edges = np.geomspace(700 + settings.f_min, 700 + settings.f_max, spectra.shape[1] + 1) - 700
    mean, deviation = spectra.mean(axis=0), spectra.std(axis=0)
    middle = (edges[1:] > TELEPHONE_HZ[0]) & (edges[:-1] < TELEPHONE_HZ[1])
    if not middle.any():
        return settings.f_max
    empty = (deviation < STEADY_DB) & (mean < mean[middle].mean() - FAINT_DB)
    if deviation[middle].mean() > STEADY_DB:
        empty |= deviation < CLIPPED_DB
    return float(edges[1:][~empty].max())
