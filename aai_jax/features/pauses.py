"""Finds the speech in a recording of any length, and cuts it into sentence-like pieces."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool
from numpy.typing import ArrayLike

from aai_jax.errors import UnusableUtteranceError
from aai_jax.features import front_end
from aai_jax.features.cepstra import HOP, resampled
from aai_jax.features.front_end import SUSTAINED_FRAMES, Powers, ratio, sustained

# Lengths are in frames.
BLOCK = 500
PAUSE = 22  # A shorter silence may be a stop's closure.
REACH = 30  # How far weak sounds extend from a loud one.
CLOSURE = 12  # The longest silence within that reach.
STEADY = 61  # A sound that keeps its level for so long is background, unless it is loud.
NEARBY, LONGEST_BREATH = 301, 80
SHORT_PIECE, LONGEST_JOINED_PAUSE = 100, 60
LONGEST_PIECE = 700

LOUD_DB = 12  # Within this much of the recording's level, any sound counts.
QUIETEST_DB = 45
UNDER_NEARBY_DB = 20
OVER_BACKGROUND_DB = 10
LEAST_CONTRASTS_DB = 12, 5  # Plain and lifted. Rumble wavers in one, and hiss fills the other.

Mask = Bool[np.ndarray, " frame"]


class Span(NamedTuple):
    """Frames from `start` to just before `end`."""

    start: int
    end: int

    @property
    def frames(self) -> slice:
        return slice(self.start, self.end)

    @property
    def length(self) -> int:
        return self.end - self.start

    def widened(self, by: int, within: "Span") -> "Span":
        return Span(max(self.start - by, within.start), min(self.end + by, within.end))


def spans_of(mask: Mask) -> list[Span]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(itertools.starmap(Span, edges.reshape(-1, 2).tolist()))


def mask_of(spans: Sequence[Span], frames: int) -> Mask:
    mask = np.zeros(frames, bool)
    for span in spans:
        mask[span.frames] = True
    return mask


def bridged(spans: Sequence[Span], gap: int) -> list[Span]:
    """Joins neighbours that are under `gap` apart."""
    joined: list[Span] = []
    for span in spans:
        if joined and span.start - joined[-1].end < gap:
            joined[-1] = Span(joined[-1].start, max(span.end, joined[-1].end))
        else:
            joined.append(span)
    return joined


def measure(samples: Any) -> Powers:
    """Of 16 kHz audio, or of anything that gives it in slices."""
    front_end.require_length(len(samples))
    blocks = []
    for start in range(0, len(samples) // HOP + 1, BLOCK):
        before = min(start, 1)
        block = samples[(start - before) * HOP : (start + BLOCK) * HOP]
        blocks.append(np.array(front_end.frame_powers(block))[:, before : before + BLOCK])
    return Powers(*np.concatenate(blocks, axis=1))


def _runs(starts: Mask, offset: int = 0) -> list[Span]:
    return [Span(offset + a, offset + b + SUSTAINED_FRAMES - 1) for a, b in spans_of(starts)]


def _cores(powers: Powers) -> list[Span]:
    """What is surely speech. Only local contrasts decide, so surrounding noise changes nothing."""
    from scipy import ndimage

    plain_level, lifted_level = levels = list(map(front_end.speech_level, powers))
    contrasts = np.divide(levels, list(map(front_end.noise_floor, powers, levels)))
    if (contrasts < list(map(ratio, LEAST_CONTRASTS_DB))).all():
        raise UnusableUtteranceError("the audio holds only noise or a steady tone, and no speech")
    plain, lifted = map(sustained, powers)
    loud = (plain > plain_level / ratio(LOUD_DB)) & (lifted > lifted_level / ratio(LOUD_DB))
    background = ndimage.grey_opening(lifted, STEADY) * ratio(OVER_BACKGROUND_DB)
    stands_out = (lifted > background) & (plain > plain_level / ratio(QUIETEST_DB))
    peak = ndimage.maximum_filter1d(plain, NEARBY)
    for phrase in bridged(spans_of(stands_out), PAUSE):
        if (
            phrase.length > LONGEST_BREATH
        ):  # It may be a quieter talker's, so it sets its own level.
            peak[phrase.frames] = peak[phrase.frames].clip(max=plain[phrase.frames].max())
    return bridged(_runs(loud | (stands_out & (plain > peak / ratio(UNDER_NEARBY_DB)))), PAUSE)


def _with_weak_edges(core: Span, room: Span, powers: Powers) -> Span:
    """Extends it by the threshold that training uses."""
    around = core.widened(REACH, room)
    lifted = powers.lifted[around.frames]
    # If something quieter lies beyond it, the recording's own floor is not speech for that.
    own_floor = powers.lifted[core.widened(CLOSURE, room).frames].min()
    highest = front_end.speech_level(lifted) / ratio(UNDER_NEARBY_DB)
    lowest = min(own_floor * ratio(front_end.OVER_FLOOR_DB), highest)
    heard = _runs(sustained(lifted) > max(front_end.speech_threshold(lifted), lowest), around.start)
    own = [s for s in bridged(heard, CLOSURE) if s.start < core.end and s.end > core.start]
    return Span(own[0].start, own[-1].end) if own else core


def find_speech(powers: Powers) -> list[Span]:
    """The stretches between pauses."""
    cores = _cores(powers)
    walls = [0, *((a.end + b.start) // 2 for a, b in itertools.pairwise(cores)), len(powers.plain)]
    rooms = map(Span, walls, walls[1:])
    return bridged(list(map(_with_weak_edges, cores, rooms, itertools.repeat(powers))), PAUSE)


def _joined(stretches: Sequence[Span], allowed: Mask | None) -> list[Span]:
    """A few words say little by themselves, so they join the nearer neighbour."""
    pieces = list(stretches)
    gaps = [Span(a.end, b.start) for a, b in itertools.pairwise(pieces)]
    by_end, by_start = {p.end: p for p in pieces}, {p.start: p for p in pieces}
    for gap in sorted(gaps, key=lambda gap: gap.length):
        before, after = by_end[gap.start], by_start[gap.end]
        near = gap.length <= LONGEST_JOINED_PAUSE and (allowed is None or allowed[gap.frames].all())
        if near and min(before.length, after.length) < SHORT_PIECE:
            del by_end[gap.start], by_start[gap.end]
            by_start[before.start] = by_end[after.end] = Span(before.start, after.end)
    return sorted(by_start.values())


def _divided(piece: Span, powers: Powers) -> Iterator[Span]:
    start, shortest = piece.start, LONGEST_PIECE // 4
    while piece.end - start > LONGEST_PIECE:
        candidates = powers.plain[
            start + shortest : min(start + LONGEST_PIECE, piece.end - shortest)
        ]
        quietest = np.convolve(candidates, np.ones(CLOSURE), "valid").argmin()
        cut = start + shortest + int(quietest) + CLOSURE // 2
        yield Span(start, cut)
        start = cut
    yield Span(start, piece.end)


def cut(stretches: Sequence[Span], powers: Powers, allowed: Mask | None = None) -> list[Span]:
    """Pieces of about a sentence. Two touch where speech went on too long without a pause."""
    return [part for piece in _joined(stretches, allowed) for part in _divided(piece, powers)]


def pieces(audio: ArrayLike, sample_rate: float) -> list[Span]:
    powers = measure(resampled(audio, sample_rate))
    return cut(find_speech(powers), powers)
