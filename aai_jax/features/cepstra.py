"""MFCCs as torchaudio computes them."""

import functools
from collections.abc import Iterator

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
WARP_BREAK_HZ = 5000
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


def warped(hertz: Float[np.ndarray, " _"], slope: float) -> Float[np.ndarray, " _"]:
    """`slope` times the frequency up to 5 kHz, and from there a straight line to 8 kHz.

    A short vocal tract has high formants, and so takes a slope under 1.
    """
    top = SAMPLE_RATE / 2
    return np.interp(hertz, [0, WARP_BREAK_HZ, top], [0, slope * WARP_BREAK_HZ, top])


def mel_edges(settings: FrontEnd) -> Float[np.ndarray, " edge"]:
    return np.geomspace(700 + settings.f_min, 700 + settings.f_max, settings.mel_bands + 2) - 700


def mel_bank(settings: FrontEnd, slope: float = 1.0) -> Float[np.ndarray, "bin band"]:
    """Triangles of height 1, evenly spaced on the HTK mel scale of the warped frequency."""
    edges = mel_edges(settings)
    bins = warped(np.fft.rfftfreq(settings.fft_samples, 1 / SAMPLE_RATE), slope)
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
def cosines(settings: FrontEnd) -> Float[np.ndarray, "band coefficient"]:
    """The orthonormal DCT-II."""
    bands, orders = np.arange(settings.mel_bands), np.arange(settings.coefficients)
    matrix = np.cos(np.pi / len(bands) * np.outer(bands + 0.5, orders))
    return (matrix / np.linalg.norm(matrix, axis=0)).astype(np.float32)


def squared_spectra(audio: Audio, settings: FrontEnd) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of frames under a periodic Hann window. Each bin has two columns: the squares of its
    real and imaginary part. Frame `i` is centred on `i` hundredths of a second."""
    import scipy.fft  # Faster than NumPy's, and not needed once a corpus is cached.

    window = np.hanning(settings.window_samples + 1)[:-1].astype(np.float32)
    padded = np.pad(audio, ((len(window) + 1) // 2, len(window) // 2), mode="reflect")
    frames = sliding_window_view(padded, len(window))[::HOP]
    windowed = np.zeros((BLOCK_FRAMES, settings.fft_samples), np.float32)
    for start in range(0, len(frames), BLOCK_FRAMES):
        block = frames[start : start + BLOCK_FRAMES]
        np.multiply(block, window, out=windowed[: len(block), : len(window)])
        parts = scipy.fft.rfft(windowed[: len(block)]).view(np.float32)
        yield slice(start, start + len(block)), np.square(parts, out=parts)


def cepstra(audio: Audio, settings: FrontEnd) -> Float[np.ndarray, "frame coefficient"]:
    """MFCCs of 16 kHz audio."""
    bank = _bank_in_pieces(settings)
    bands = np.empty((len(audio) // HOP + 1, settings.mel_bands), np.float32)
    for frames, squares in squared_spectra(audio, settings):
        for bins, own, weights in bank:
            np.matmul(squares[:, bins], weights, out=bands[frames, own])
    decibels = 10 * np.log10(np.maximum(bands, 1e-10))
    return np.maximum(decibels, decibels.max() - RANGE_DB) @ cosines(settings)


def mfcc(audio: ArrayLike, sample_rate: float) -> Float[np.ndarray, "frame 40"]:
    """The DP-VAE paper's MFCCs, 100 frames a second, with no normalisation."""
    samples = resampled(audio, sample_rate)
    if not len(samples):
        raise UnusableUtteranceError("the audio is empty")
    return cepstra(samples, PAPER)
