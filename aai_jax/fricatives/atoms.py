"""Time-frequency atoms: the log energies of 24 warped mel bands, in 50 frames around a frame.

Atom `a` is band `a % 24` at `a // 24 - 20` frames from the present one. Stored models depend on
every constant here.
"""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from aai_jax.config import FrontEnd
from aai_jax.features.cepstra import HOP, Audio, mel_bank, squared_spectra

BANDS, BEFORE, CONTEXT = 24, 20, 50
ATOMS = BANDS * CONTEXT
ANALYSIS = FrontEnd(
    coefficients=13, mel_bands=BANDS, window_samples=320, fft_samples=512, f_min=20, f_max=8000
)
QUIETEST = 1e-7  # About 70 dB under a band of levelled speech.

Spectra = Float[np.ndarray, "row bin"]


def power_spectra(audio: Audio) -> Spectra:
    """They are kept in place of bands, so that another warp costs one product."""
    spectra = np.empty((len(audio) // HOP + 1, ANALYSIS.fft_samples // 2 + 1), np.float32)
    for frames, squares in squared_spectra(audio, ANALYSIS):
        np.add(squares[:, ::2], squares[:, 1::2], out=spectra[frames])
    return spectra


@functools.lru_cache(maxsize=256)
def _bank(slope: float) -> Float[np.ndarray, "bin band"]:
    return mel_bank(ANALYSIS, slope).astype(np.float32)


def log_mel(spectra: Spectra, *slopes: float) -> Float[np.ndarray, "row band"]:
    """Each slope's bands, side by side."""
    return np.log(spectra @ np.hstack([_bank(slope) for slope in slopes]) + QUIETEST)


def in_context(
    spectra: Spectra, frames: Int[np.ndarray, " frame"]
) -> tuple[Float[np.ndarray, "kept bin"], Int[np.ndarray, " frame"]]:
    """The rows that those frames' atoms read, and where each frame's context starts among them.

    Beyond the recording's ends, its first and last row are held.
    """
    wanted = np.zeros(len(spectra) + CONTEXT, bool)
    wanted[frames[:, None] + np.arange(CONTEXT)] = True
    rows = np.flatnonzero(wanted)
    return spectra[(rows - BEFORE).clip(0, len(spectra) - 1)], np.searchsorted(rows, frames)


class Contexts(NamedTuple):
    """The atoms of some frames. They overlap, so only those that are asked for are copied."""

    energies: Float[np.ndarray, "row band"]
    starts: Int[np.ndarray, " frame"]

    def of(self, frames: np.ndarray) -> "Contexts":
        return Contexts(self.energies, self.starts[frames])

    def take(self, atoms: Int[np.ndarray, " atom"]) -> Float[np.ndarray, "frame atom"]:
        return self.energies.ravel()[self.starts[:, None] * BANDS + atoms]


def adjacent_atoms(frames: int) -> Int[np.ndarray, " atom"]:
    """Every band of an odd number of frames around the present one."""
    return np.arange((BEFORE - frames // 2) * BANDS, (BEFORE + frames // 2 + 1) * BANDS)
