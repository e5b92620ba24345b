"""One utterance as aligned, finite MFCC and EMA frames."""

import hashlib
import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from aai_jax.config import Data, FrontEnd
from aai_jax.corpus.utterance import SILENCE_LABELS, Utterance
from aai_jax.errors import UnusableUtteranceError
from aai_jax.features.front_end import SHORTEST_SPEECH_FRAMES, analyse
from aai_jax.protocol.channels import FRAME_RATE, sensor_and_axis

FARTHEST_MM = 1000  # No sensor is a metre from the origin, so such values mark missing samples.
LONGEST_MISMATCH_FRAMES = 20  # Speech may outlast the EMA by this much.


class Example(NamedTuple):
    """MFCC and EMA columns side by side: the speech, and a margin for jittering its edges."""

    frames: Float[np.ndarray, "frame column"]
    start: int
    end: int
    moments: Float[np.ndarray, "2 column"]  # Mean and variance over the speech.
    sentence: str
    audio_digest: str


def _labelled_speech(utterance: Utterance) -> tuple[int, int] | None:
    spoken = [p for p in utterance.phones if p.label.strip().lower() not in SILENCE_LABELS]
    if not spoken or not np.isfinite([spoken[0].start, spoken[-1].end]).all():
        return None
    return max(0, round(spoken[0].start * FRAME_RATE)), round(spoken[-1].end * FRAME_RATE) + 1


def _fill_gaps(
    ema: Float[np.ndarray, "frame channel"], longest: int
) -> tuple[Float[np.ndarray, "frame channel"], Bool[np.ndarray, "frame channel"]]:
    """Interpolates every gap, and marks the samples of those that are too long to trust."""
    missing = ~(np.abs(ema) < FARTHEST_MM)
    filled, lost, frames = ema.copy(), missing.copy(), np.arange(len(ema))
    for column in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)):
        present = ~missing[:, column]
        filled[:, column] = np.interp(frames, frames[present], ema[present, column])
        gap = np.cumsum(present)
        lost[:, column] &= np.bincount(gap, ~present)[gap] > longest
    return filled, lost


def _check_sensors(
    ema: Float[np.ndarray, "frame channel"],
    lost: Bool[np.ndarray, "frame channel"],
    channels: tuple[str, ...],
) -> None:
    sensors = np.array([sensor_and_axis(channel)[0] for channel in channels])
    if lost.any():
        worst = lost.sum(axis=0).argmax()
        seconds = lost[:, worst].sum() / FRAME_RATE
        raise UnusableUtteranceError(
            f"sensor {sensors[worst]} is missing for {seconds:.2f} s of the speech"
        )
    if still := sorted(set(sensors) - set(sensors[np.ptp(ema, axis=0) > 0])):
        raise UnusableUtteranceError(f"sensor {still[0]} does not move")


def make_example(utterance: Utterance, front_end: FrontEnd, data: Data) -> Example:
    """Raises `UnusableUtteranceError`, with the reason, for one that cannot be trained on."""
    mfcc, start, end = analyse(utterance.audio, utterance.sample_rate, front_end)
    if data.trim == "labels":
        start, end = _labelled_speech(utterance) or (start, end)
    available = min(len(mfcc), len(utterance.ema))
    if end > available + LONGEST_MISMATCH_FRAMES:
        raise UnusableUtteranceError(
            f"the speech ends at {end / FRAME_RATE:.2f} s, "
            f"but audio or EMA ends at {available / FRAME_RATE:.2f} s"
        )
    end = min(end, available)
    if end - start < SHORTEST_SPEECH_FRAMES:
        raise UnusableUtteranceError(f"it has under {SHORTEST_SPEECH_FRAMES} frames of speech")
    ema, lost = _fill_gaps(utterance.ema[:available], data.longest_gap_frames)
    _check_sensors(ema[start:end], lost[start:end], utterance.channels)

    walls = np.r_[-1, np.flatnonzero(lost.any(axis=1)), available]
    first = max(start - data.edge_jitter_frames, int(walls[walls < start].max()) + 1)
    last = min(end + data.edge_jitter_frames, int(walls[walls >= end].min()))
    frames = np.concatenate([mfcc[first:last], ema[first:last]], axis=1, dtype=np.float32)
    speech = frames[start - first : end - first].astype(np.float64)
    return Example(
        frames,
        start - first,
        end - first,
        np.stack([speech.mean(axis=0), speech.var(axis=0)]),
        sentence=" ".join(re.findall(r"\w+", utterance.sentence.casefold().replace("'", ""))),
        audio_digest=hashlib.sha256(utterance.audio.tobytes()).hexdigest(),
    )
