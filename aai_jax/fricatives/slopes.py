"""A new speaker's warp, by maximum likelihood from audio alone.

A mixture describes the training speaker's warped cepstra. The estimate is the slope under which it
finds the new speaker's most likely. Cepstra lose their mean, so that a microphone is not taken for
a vocal tract.
"""

import numpy as np
from jaxtyping import Float

from aai_jax.config import fricatives as config
from aai_jax.features.cepstra import cosines
from aai_jax.fricatives.atoms import ANALYSIS, BANDS, Spectra, log_mel
from aai_jax.fricatives.mixture import Mixture, fit_mixture, log_likelihoods

CANDIDATES = np.arange(config.SLOPE_RANGE[0], config.SLOPE_RANGE[1] + 0.005, 0.01).round(2)
VOICE = config.Mixture(components=16, floor=1e-2)
MOST_FRAMES = 4000
LOUD_PERCENTILE, LOUD_RANGE_DB = 99, 25


def evenly_chosen(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


def speech_sample(spectra: Spectra, most: int = MOST_FRAMES) -> Float[np.ndarray, "kept bin"]:
    """Loud frames from all over a recording."""
    power = spectra.sum(axis=1)
    loud = np.flatnonzero(
        power >= np.percentile(power, LOUD_PERCENTILE) / 10 ** (LOUD_RANGE_DB / 10)
    )
    return spectra[loud[evenly_chosen(len(loud), most)]]


def _cepstra(speech: Spectra, *slopes: float) -> Float[np.ndarray, "slope row coefficient"]:
    cepstra = log_mel(speech, *slopes).reshape(-1, BANDS) @ cosines(ANALYSIS)[:, 1:]
    cepstra = cepstra.reshape(len(speech), len(slopes), -1)
    return (cepstra - cepstra.mean(axis=0)).swapaxes(0, 1)


def fit_voice(speech: Spectra, slope: float, seed: int) -> Mixture:
    return fit_mixture(_cepstra(speech, slope)[0], VOICE, seed)


def estimate_slope(voice: Mixture, speech: Spectra) -> float:
    speech = speech[evenly_chosen(len(speech), MOST_FRAMES)]
    cepstra = _cepstra(speech, *CANDIDATES)
    likelihoods = log_likelihoods(voice, np.concatenate(cepstra)).reshape(len(cepstra), -1)
    # The warp's Jacobian. Without it, a slope would gain by merely shrinking the cepstra.
    covariances = cepstra.mT @ cepstra / len(speech) + VOICE.floor * np.eye(cepstra.shape[2])
    volumes = np.linalg.slogdet(covariances).logabsdet / 2
    return float(CANDIDATES[np.argmax(likelihoods.mean(axis=1) + volumes)])
