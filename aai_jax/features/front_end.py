"""From audio to a model's input, the same in training and in use.

Stored models depend on every constant here: changing one needs a new model format version.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from aai_jax.config import FrontEnd
from aai_jax.errors import UnusableUtteranceError
from aai_jax.features.cepstra import HOP, SAMPLE_RATE, Audio, cepstra, resampled

LONGEST_SECONDS = 60
SHORTEST_SPEECH_FRAMES = 10
SPEECH_RMS = 0.05
LOUD_RANGE_DB = 20  # The speech level is the mean of the frames this close to the loudest.
FLOOR_PERCENTILE = 5
OVER_FLOOR_DB = 8
SPEECH_RANGE_DB = (12, 45)  # The threshold lies at least and at most this far under the level.
SUSTAINED_FRAMES = 5  # Shorter sounds are clicks.
DIGITAL_SILENCE_DB = 90

Power = Float[np.ndarray, " frame"]


class Speech(NamedTuple):
    """MFCCs of a whole recording, and the frames from its first speech to just after its last."""

    mfcc: Float[np.ndarray, "frame coefficient"]
    start: int
    end: int


def _ratio(decibels: float) -> float:
    return 10 ** (decibels / 10)


def _without_offset(audio: Audio) -> Audio:
    """Removes DC, and keeps zeros that pad the recording as they are."""
    sounding = audio != 0
    inside = slice(sounding.argmax(), len(audio) - sounding[::-1].argmax())
    centred = audio.copy()
    centred[inside] -= audio[inside].mean()
    return centred


def _frame_power(audio: Audio) -> Power:
    padded = np.pad(audio, HOP // 2, mode="edge")
    return padded[: len(padded) // HOP * HOP].reshape(-1, HOP).var(axis=1)


def _sustained(power: Power) -> Float[np.ndarray, " run"]:
    """The power that is kept up for a few frames, starting at each frame."""
    return sliding_window_view(power, SUSTAINED_FRAMES).min(axis=1)


def _level(power: Power) -> float:
    peak = _sustained(power).max()
    if not peak > 1e-20:
        raise UnusableUtteranceError("the audio is silent")
    return float(np.minimum(power, 2 * peak)[power >= peak / _ratio(LOUD_RANGE_DB)].mean())


def _speech_starts(power: Power) -> Bool[np.ndarray, " run"]:
    level = _level(power)
    floor = np.percentile(power[power > level / _ratio(DIGITAL_SILENCE_DB)], FLOOR_PERCENTILE)
    highest, lowest = (level / _ratio(decibels) for decibels in SPEECH_RANGE_DB)
    return _sustained(power) > np.clip(floor * _ratio(OVER_FLOOR_DB), lowest, highest)


def analyse(audio: ArrayLike, sample_rate: float, settings: FrontEnd) -> Speech:
    """Resamples, removes DC, normalises the speech level, and finds speech from audio alone."""
    samples = resampled(audio, sample_rate)
    if sample_rate < 2 * settings.f_max:
        raise UnusableUtteranceError(
            f"the audio is sampled at {sample_rate:g} Hz, and the features need "
            f"{2 * settings.f_max:g} Hz or more"
        )
    seconds = len(samples) / SAMPLE_RATE
    if seconds > LONGEST_SECONDS:
        raise UnusableUtteranceError(
            f"the audio lasts {seconds:.0f} s; cut it into sentences under {LONGEST_SECONDS} s"
        )
    if len(samples) < SHORTEST_SPEECH_FRAMES * HOP:
        raise UnusableUtteranceError(f"the audio lasts only {seconds:.2f} s")
    samples = _without_offset(samples)
    level = _level(_frame_power(samples))
    # Differencing lifts fricatives out of a room's rumble.
    runs = np.flatnonzero(_speech_starts(_frame_power(np.diff(samples, prepend=samples[:1]))))
    if settings.normalise_level:
        samples *= SPEECH_RMS / level**0.5
    return Speech(cepstra(samples, settings), int(runs[0]), int(runs[-1]) + SUSTAINED_FRAMES)
