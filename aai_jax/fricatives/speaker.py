"""One speaker's fricative frames: their spectra in context, and their normalised EMA."""

import dataclasses
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from aai_jax.corpus.tracks import FARTHEST_MM
from aai_jax.corpus.utterance import LeftOut, Recording, Utterance
from aai_jax.errors import UnusableUtteranceError
from aai_jax.features.cutting import utterances_of
from aai_jax.features.examples import sentence_key
from aai_jax.features.front_end import levelled
from aai_jax.features.phones import frames_within
from aai_jax.features.targets import ANCHORS, running_mean
from aai_jax.fricatives import slopes
from aai_jax.fricatives.atoms import ANALYSIS, Contexts, Spectra, in_context, log_mel, power_spectra
from aai_jax.fricatives.phones import CRITICAL, fricative_of_frames

SENSORS = tuple(dict.fromkeys((*CRITICAL, *ANCHORS)))  # The critical ones first.
SPEECH_FRAMES_AN_UTTERANCE = 50


class _Take(NamedTuple):
    """What is kept of one utterance."""

    spectra: Spectra
    starts: Int[np.ndarray, " frame"]
    fricatives: Int[np.ndarray, " frame"]
    positions: Float[np.ndarray, "frame column"]
    means: Float[np.ndarray, " column"]  # Over all the speech, and so are the counts.
    counts: Int[np.ndarray, " column"]
    speech: Spectra
    sentence: str
    session: str


@dataclasses.dataclass(frozen=True, eq=False)
class Speaker:
    """Frames are in the order of the recordings."""

    name: str
    spectra: Spectra
    starts: Int[np.ndarray, " frame"]
    fricatives: Int[np.ndarray, " frame"]
    sentences: Shaped[np.ndarray, " frame"]
    targets: dict[str, Float[np.ndarray, "frame 2"]]  # By sensor: mm from the running mean, or NaN.
    postures: dict[str, Float[np.ndarray, " 2"]]  # The mean position, from the anchor's.
    anchor: str
    speech: Float[np.ndarray, "sampled bin"]  # Chosen from the audio alone.
    utterances: int

    def contexts(self, slope: float) -> Contexts:
        return Contexts(log_mel(self.spectra, slope), self.starts)

    def frames_of(self, sensor: str) -> Int[np.ndarray, " _"]:
        """Those for which the sensor is critical, and was recorded."""
        critical = np.isin(self.fricatives, CRITICAL[sensor])
        return np.flatnonzero(critical & np.isfinite(self.targets[sensor]).all(axis=1))


def _positions(utterance: Utterance, frames: int) -> Float[np.ndarray, "frame sensor 2"]:
    """NaN wherever a sensor is absent or missing."""
    positions, ema = np.full((frames, len(SENSORS), 2), np.nan), utterance.ema[:frames]
    for index, sensor in enumerate(SENSORS):
        if {f"{sensor}_x", f"{sensor}_z"} <= set(utterance.channels):
            track = ema[:, [utterance.channels.index(f"{sensor}_{axis}") for axis in "xz"]]
            present = np.flatnonzero((np.abs(track) < FARTHEST_MM).all(axis=1))
            positions[present, index] = track[present]
    return positions


def _take(utterance: Utterance, session: str) -> _Take:
    spoken = [phone for phone in utterance.phones if phone.is_speech]
    if not spoken:
        raise UnusableUtteranceError("it has no phone labels")
    spectra = power_spectra(levelled(utterance.audio, utterance.sample_rate, ANALYSIS.f_max))
    end = max(phone.end for phone in spoken)
    positions = _positions(utterance, len(spectra)).reshape(len(spectra), -1)
    speech = positions[frames_within(spoken[0]._replace(end=end), len(spectra))]
    counts = np.isfinite(speech).sum(axis=0)
    fricatives = fricative_of_frames(utterance.phones, len(spectra))
    frames = np.flatnonzero(fricatives >= 0)
    return _Take(
        *in_context(spectra, frames),
        fricatives[frames],
        positions[frames],
        np.nansum(speech, axis=0) / counts.clip(1),
        counts,
        slopes.speech_sample(spectra, SPEECH_FRAMES_AN_UTTERANCE),
        sentence_key(utterance),
        session,
    )


def _joined(name: str, takes: Sequence[_Take], span: int) -> Speaker:
    means, counts = np.stack([t.means for t in takes]), np.stack([t.counts for t in takes])
    sessions, drifting = np.array([take.session for take in takes]), np.empty_like(means)
    for own in (sessions == session for session in np.unique(sessions)):
        drifting[own] = running_mean(means[own], counts[own], span)
    lengths = [len(take.starts) for take in takes]
    targets = np.concatenate([take.positions for take in takes]) - drifting.repeat(lengths, axis=0)
    overall = running_mean(means, counts, len(takes))[0].reshape(-1, 2)
    anchor = next(sensor for sensor in ANCHORS if counts[:, 2 * SENSORS.index(sensor)].any())
    first_rows = np.cumsum([0, *(len(take.spectra) for take in takes[:-1])])
    speech = np.concatenate([take.speech for take in takes])
    return Speaker(
        name,
        np.concatenate([take.spectra for take in takes]),
        np.concatenate([take.starts for take in takes]) + first_rows.repeat(lengths),
        np.concatenate([take.fricatives for take in takes]),
        np.repeat([take.sentence for take in takes], lengths),
        {sensor: targets[:, 2 * i : 2 * i + 2] for i, sensor in enumerate(CRITICAL)},
        {sensor: overall[i] - overall[SENSORS.index(anchor)] for i, sensor in enumerate(CRITICAL)},
        anchor,
        speech[slopes.evenly_chosen(len(speech), slopes.MOST_FRAMES)],
        len(takes),
    )


def read_speaker(
    recordings: Sequence[Recording],
    span: int,
    skipped: Container[str] = (),
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[Speaker | None, list[LeftOut]]:
    """None if no utterance is usable. Richmond's slowly varying mean is over `span` utterances."""
    takes, left_out = [], []
    for done, recording in enumerate(recordings, 1):
        for utterance in () if recording.name in skipped else utterances_of(recording.read()):
            try:
                if utterance.name not in skipped:
                    takes.append(_take(utterance, recording.session))
            except UnusableUtteranceError as error:
                left_out.append(LeftOut(utterance.name, str(error)))
        progress(done / len(recordings))
    return _joined(recordings[0].speaker, takes, span) if takes else None, left_out
