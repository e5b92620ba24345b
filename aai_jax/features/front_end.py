"""From audio to a model's input, the same in training and in use.

Stored models depend on every constant here: changing one needs a new model format version.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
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


class Powers(NamedTuple):
    """Of each frame. `lifted` is after differencing, which lifts fricatives out of rumble."""

    plain: Power
    lifted: Power


def ratio(decibels: float) -> float:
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


def _lifted_power(audio: Audio) -> Power:
    return _frame_power(np.diff(audio, prepend=audio[:1]))


def frame_powers(audio: Audio) -> Powers:
    return Powers(_frame_power(audio), _lifted_power(audio))


def sustained(power: Power) -> Float[np.ndarray, " run"]:
    """The power that is kept up for a few frames, starting at each frame."""
    runs = len(power) - SUSTAINED_FRAMES + 1
    return np.min([power[shift : shift + runs] for shift in range(SUSTAINED_FRAMES)], axis=0)


def speech_level(power: Power) -> float:
    peak = sustained(power).max()
    if not peak > 1e-20:
        raise UnusableUtteranceError("the audio is silent")
    return float(np.minimum(power, 2 * peak)[power >= peak / ratio(LOUD_RANGE_DB)].mean())


def noise_floor(power: Power, level: float) -> float:
    return float(np.percentile(power[power > level / ratio(DIGITAL_SILENCE_DB)], FLOOR_PERCENTILE))


def speech_threshold(power: Power) -> float:
    level = speech_level(power)
    highest, lowest = (level / ratio(decibels) for decibels in SPEECH_RANGE_DB)
    return min(max(noise_floor(power, level) * ratio(OVER_FLOOR_DB), lowest), highest)


def require_length(samples: int) -> None:
    if samples < SHORTEST_SPEECH_FRAMES * HOP:
        raise UnusableUtteranceError(f"the audio lasts only {samples / SAMPLE_RATE:.2f} s")


def _centred(audio: ArrayLike, sample_rate: float, highest_hz: float) -> Audio:
    samples = resampled(audio, sample_rate)
    if sample_rate < 2 * highest_hz:
        raise UnusableUtteranceError(
            f"the audio is sampled at {sample_rate:g} Hz, and the features need "
            f"{2 * highest_hz:g} Hz or more"
        )
    require_length(len(samples))
    return _without_offset(samples)


def _gain(power: Power) -> float:
    return SPEECH_RMS / speech_level(power) ** 0.5


def levelled(audio: ArrayLike, sample_rate: float, highest_hz: float) -> Audio:
    """At 16 kHz, without DC, and with its speech at a fixed level."""
    samples = _centred(audio, sample_rate, highest_hz)
    return samples * _gain(_frame_power(samples))


def excerpt_features(
    samples: Audio, power: Power, frames: slice, settings: FrontEnd
) -> Float[np.ndarray, "wanted coefficient"]:
    """What `analyse` gives for those frames of 16 kHz audio, whose frames' power is known."""
    gain = _gain(power) if settings.normalise_level else 1.0
    reach = settings.window_samples // (2 * HOP) + 1
    first = max(frames.start - reach, 0)
    needed = _without_offset(samples)[first * HOP : (frames.stop + reach) * HOP]
    return cepstra(needed * gain, settings)[frames.start - first : frames.stop - first]


def _heard_span(samples: Audio) -> tuple[int, int]:
    lifted = _lifted_power(samples)
    runs = np.flatnonzero(sustained(lifted) > speech_threshold(lifted))
    return int(runs[0]), int(runs[-1]) + SUSTAINED_FRAMES


def analyse(
    audio: ArrayLike, sample_rate: float, settings: FrontEnd, span: tuple[int, int] | None = None
) -> Speech:
    """Resamples, removes DC, normalises the speech level, and finds speech unless it is given."""
    samples = _centred(audio, sample_rate, settings.f_max)
    seconds = len(samples) / SAMPLE_RATE
    if seconds > LONGEST_SECONDS:
        raise UnusableUtteranceError(
            f"the audio lasts {seconds:.0f} s; cut it into sentences under {LONGEST_SECONDS} s"
        )
    gain, span = _gain(_frame_power(samples)), span or _heard_span(samples)
    if settings.normalise_level:
        samples *= gain
    return Speech(cepstra(samples, settings), *span)
