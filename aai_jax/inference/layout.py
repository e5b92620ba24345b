"""Which frames of a recording the model sees together, and how its outputs are joined."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

from aai_jax.corpus.utterance import Phone
from aai_jax.errors import InputError
from aai_jax.features import pauses
from aai_jax.features.front_end import Powers
from aai_jax.features.pauses import Mask, Span
from aai_jax.protocol.channels import FRAME_RATE

# Lengths are in frames.
SHORTEST_TRUSTED = 40
OVERLAP = 25  # To either side of a cut that found no pause.
SPLICED = 300  # One talker's single words are put end to end, until they are this long.
LATEST_LABEL = 50  # After the end of the audio.


@dataclasses.dataclass(frozen=True)
class Layout:
    utterances: list[list[Span]]  # The model normalises over each of these.
    valid: Mask
    allowed: Mask  # Audio outside it may be another talker's.

    @property
    def lengths(self) -> list[int]:
        return [sum(span.length for span in spans) for spans in self.utterances]

    def with_margins(self, span: Span) -> Span:
        """What its features are computed from."""
        around = span.widened(pauses.REACH, Span(0, len(self.valid)))
        walls = around.start + np.flatnonzero(~self.allowed[around.frames])
        start = walls[walls < span.start].max(initial=around.start - 1) + 1
        return Span(int(start), int(walls[walls >= span.end].min(initial=around.end)))

    def joined(
        self, outputs: Iterable[tuple[int, Float[np.ndarray, "_ column"]]], columns: int
    ) -> Float[np.ndarray, "frame column"]:
        """Overlaps are cross-faded, and pauses are bridged by straight lines."""
        total, weights = np.zeros((len(self.valid), columns), np.float32), np.zeros(len(self.valid))
        for index, output in outputs:
            spans = self.utterances[index]
            parts = np.split(output, np.cumsum([span.length for span in spans[:-1]], dtype=int))
            for span, part in zip(spans, parts, strict=True):
                rising = np.arange(1, span.length + 1, dtype=np.float32)
                fade = np.minimum(np.minimum(rising, rising[::-1]) / (2 * OVERLAP), 1)
                total[span.frames] += fade[:, None] * part
                weights[span.frames] += fade
        known, unknown = np.flatnonzero(weights), np.flatnonzero(weights == 0)
        total[known] /= weights[known, None]
        for column in total.T:
            column[unknown] = np.interp(unknown, known, column[known])
        return total


def _overlapping(pieces: Sequence[Span]) -> list[Span]:
    starts, ends = {piece.start for piece in pieces}, {piece.end for piece in pieces}
    return [Span(a - OVERLAP * (a in ends), b + OVERLAP * (b in starts)) for a, b in pieces]


def _trusting(utterances: list[list[Span]], speech: Mask, allowed: Mask) -> Layout:
    """What is too short is left out, unless there is nothing else."""
    trusted = [u for u in utterances if sum(span.length for span in u) >= SHORTEST_TRUSTED]
    covered = pauses.mask_of([span for spans in trusted for span in spans], len(speech))
    return Layout(trusted or utterances, speech & covered, allowed)


def of_recording(powers: Powers) -> Layout:
    stretches, frames = pauses.find_speech(powers), len(powers.plain)
    if not stretches:
        raise InputError("no speech was found in the audio")
    utterances = [[piece] for piece in _overlapping(pauses.cut(stretches, powers))]
    return _trusting(utterances, pauses.mask_of(stretches, frames), np.ones(frames, bool))


def frames_of(interval: Phone, frames: int) -> Span:
    """Never empty."""
    start = min(max(round(interval.start * FRAME_RATE), 0), frames - 1)
    return Span(start, min(max(round(interval.end * FRAME_RATE), start) + 1, frames))


def labelled_frames(intervals: Sequence[Phone], frames: int) -> Mask:
    spoken = [interval for interval in intervals if interval.is_speech]
    if not spoken:
        raise InputError("no interval is labelled as speech; label some, or choose another tier")
    for label, start, end in spoken:
        if not start <= end <= (frames + LATEST_LABEL) / FRAME_RATE:
            raise InputError(
                f"the interval '{label}' runs from {start:g} to {end:g} s, and the audio lasts "
                f"{(frames - 1) / FRAME_RATE:g} s; give this recording's own labels, in seconds"
            )
    return pauses.mask_of([frames_of(interval, frames) for interval in spoken], frames)


def _with_context(labelled: Mask, powers: Powers) -> Mask:
    """A vowel by itself would be normalised to nothing, so it brings the speech around it."""
    stretches = pauses.bridged(pauses.spans_of(labelled), pauses.CLOSURE)
    allowed = pauses.mask_of(stretches, len(labelled))
    short = pauses.mask_of([s for s in stretches if s.length < pauses.SHORT_PIECE], len(labelled))
    for piece in pauses.cut(pauses.find_speech(powers), powers) if short.any() else ():
        allowed[piece.frames] |= short[piece.frames].any()
    return allowed


def _to_label_edges(stretch: Span, allowed: Mask) -> Span:
    """Training trims at labels too, which know of closures that cannot be heard."""
    padded = np.pad(allowed[max(stretch.start - pauses.CLOSURE, 0) : stretch.start], (1, 0))
    before = int(padded[::-1].argmin())
    after = int(np.pad(allowed[stretch.end : stretch.end + pauses.CLOSURE], (0, 1)).argmin())
    return Span(stretch.start - before % pauses.CLOSURE, stretch.end + after % pauses.CLOSURE)


def _spliced(pieces: Sequence[Span]) -> list[list[Span]]:
    words = [piece for piece in pieces if piece.length < pauses.SHORT_PIECE]
    ends = np.cumsum([word.length for word in words])
    groups: dict[int, list[Span]] = {}
    for word, end in zip(words, ends, strict=True):
        groups.setdefault((end - 1) * max(ends[-1] // SPLICED, 1) // ends[-1], []).append(word)
    return [*groups.values(), *([p] for p in pieces if p.length >= pauses.SHORT_PIECE)]


def of_talker(powers: Powers, intervals: Sequence[Phone]) -> Layout:
    """Only labelled frames are valid."""
    frames = len(powers.plain)
    labelled = labelled_frames(intervals, frames)
    allowed = _with_context(labelled, powers)
    own = Powers(powers.plain * allowed, powers.lifted * allowed)
    found = pauses.mask_of(pauses.find_speech(own), frames) & allowed
    speech = pauses.mask_of([_to_label_edges(s, allowed) for s in pauses.spans_of(found)], frames)
    if not speech.any():
        raise InputError("no speech was found in the labelled intervals")
    pieces = _overlapping(pauses.cut(pauses.spans_of(speech), own, allowed))
    return _trusting(_spliced(pieces), speech & labelled, allowed)
