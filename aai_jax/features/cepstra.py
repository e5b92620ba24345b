"""MFCCs as torchaudio computes them."""

import functools

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from aai_jax.config import FrontEnd
from aai_jax.errors import UnusableUtteranceError
from aai_jax.protocol.channels import FRAME_RATE

SAMPLE_RATE = 16000
HOP = SAMPLE_RATE // FRAME_RATE
RANGE_DB = 80
PIECE_BANDS = 16
BLOCK_FRAMES = 64  # So few spectra stay in the processor's cache.
PAPER = FrontEnd(f_max=8000)

Audio = Float[np.ndarray, " sample"]


def resampled(audio: ArrayLike, sample_rate: float) -> Audio:
    """One finite channel as float32 at 16 kHz. Integers are scaled to lie within 1."""
    samples = np.squeeze(audio)
    if samples.ndim != 1:
        raise UnusableUtteranceError(f"the audio has shape {np.shape(audio)}; give one channel")
    if samples.dtype.kind in "iu":
        limits = np.iinfo(samples.dtype)
        samples = (samples - float(limits.min)) / (2.0 ** (limits.bits - 1)) - 1
    samples = samples.astype(np.float32, copy=False)
    if not np.isfinite(samples).all():
        raise UnusableUtteranceError("the audio holds NaN or infinite samples")
    if not 1000 <= sample_rate <= 1e6:
        raise UnusableUtteranceError(f"the sample rate is {sample_rate}; give it in Hz")
    if sample_rate == SAMPLE_RATE:
        return samples
    import soxr  # Training from prepared arrays needs no audio library.

    return soxr.resample(samples, float(sample_rate), SAMPLE_RATE, "HQ")


def mel_bank(settings: FrontEnd) -> Float[np.ndarray, "bin band"]:
    """Triangles of height 1, evenly spaced on the HTK mel scale."""
    edges = np.geomspace(700 + settings.f_min, 700 + settings.f_max, settings.mel_bands + 2) - 700
    bins = np.fft.rfftfreq(settings.fft_samples, 1 / SAMPLE_RATE)
    triangles = [np.interp(bins, corners, [0, 1, 0]) for corners in sliding_window_view(edges, 3)]
    return np.stack(triangles, axis=1)


@functools.cache
def _bank_in_pieces(settings: FrontEnd) -> list[tuple[slice, slice, Float[np.ndarray, "_ _"]]]:
    """The bank is mostly zeros, so each run of bands reads only its own bins. Every weight stands
    twice, for a bin's real and imaginary part."""
    bank, pieces = mel_bank(settings).repeat(2, axis=0).astype(np.float32), []
    for first in range(0, settings.mel_bands, PIECE_BANDS):
        bands = slice(first, first + PIECE_BANDS)
        used = np.count_nonzero(bank[:, bands], axis=1) > 0
        bins = slice(used.argmax(), len(used) - used[::-1].argmax())
        pieces.append((bins, bands, bank[bins, bands].copy()))
    return pieces


@functools.cache
def _matrices(settings: FrontEnd) -> tuple[np.ndarray, ...]:
    """The periodic Hann window and the orthonormal DCT-II."""
    bands, orders = np.arange(settings.mel_bands), np.arange(settings.coefficients)
    cosines = np.cos(np.pi / len(bands) * np.outer(bands + 0.5, orders))
    cosines /= np.linalg.norm(cosines, axis=0)
    window = np.hanning(settings.window_samples + 1)[:-1]
    return tuple(matrix.astype(np.float32) for matrix in (window, cosines))


def cepstra(audio: Audio, settings: FrontEnd) -> Float[np.ndarray, "frame coefficient"]:
    """MFCCs of 16 kHz audio. Frame `i` is centred on `i` hundredths of a second."""
    import scipy.fft  # Faster than NumPy's, and not needed once a corpus is cached.

    (window, cosines), bank = _matrices(settings), _bank_in_pieces(settings)
    padded = np.pad(audio, ((len(window) + 1) // 2, len(window) // 2), mode="reflect")
    frames = sliding_window_view(padded, len(window))[::HOP]
    bands = np.empty((len(frames), settings.mel_bands), np.float32)
    windowed = np.zeros((BLOCK_FRAMES, settings.fft_samples), np.float32)
    for start in range(0, len(frames), BLOCK_FRAMES):
        block = frames[start : start + BLOCK_FRAMES]
        np.multiply(block, window, out=windowed[: len(block), : len(window)])
        squares = np.square(scipy.fft.rfft(windowed[: len(block)]).view(np.float32))
        for bins, own, weights in bank:
            np.matmul(squares[:, bins], weights, out=bands[start : start + len(block), own])
    decibels = 10 * np.log10(np.maximum(bands, 1e-10))
    return np.maximum(decibels, decibels.max() - RANGE_DB) @ cosines


def mfcc(audio: ArrayLike, sample_rate: float) -> Float[np.ndarray, "frame 40"]:
    """The DP-VAE paper's MFCCs, 100 frames a second, with no normalisation."""
    samples = resampled(audio, sample_rate)
    if not len(samples):
        raise UnusableUtteranceError("the audio is empty")
    return cepstra(samples, PAPER)
