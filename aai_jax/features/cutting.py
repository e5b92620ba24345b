"""Cuts a recording of several sentences into utterances, at its labels or else at its pauses."""

import dataclasses
import itertools

from aai_jax.corpus.utterance import Phone, Utterance
from aai_jax.features import pauses
from aai_jax.protocol.channels import FRAME_RATE

LONGEST_SECONDS = 12  # A longer recording is more than one sentence.
PAUSE_SECONDS = 0.3
MARGIN_SECONDS = 0.3  # Kept to either side, for finding and jittering the edges.


def _between_pauses(phones: tuple[Phone, ...]) -> list[Phone]:
    stretches: list[Phone] = []
    for phone in phones:
        if phone.is_speech and stretches and phone.start - stretches[-1].end < PAUSE_SECONDS:
            stretches[-1] = stretches[-1]._replace(end=phone.end)
        elif phone.is_speech:
            stretches.append(phone._replace(label=""))
    return stretches


def _piece(whole: Utterance, stretch: Phone, earliest: float, latest: float) -> Utterance:
    first = round(max(0, earliest, stretch.start - MARGIN_SECONDS) * FRAME_RATE)
    last = round(min(latest, stretch.end + MARGIN_SECONDS) * FRAME_RATE)
    offset = first / FRAME_RATE
    samples = (frame * whole.sample_rate // FRAME_RATE for frame in (first, last))
    return dataclasses.replace(
        whole,
        name=f"{whole.name}@{stretch.start:07.2f}s",
        sentence=stretch.label or whole.sentence,
        audio=whole.audio[slice(*samples)],
        ema=whole.ema[first:last],
        phones=tuple(
            Phone(label, start - offset, end - offset)
            for label, start, end in whole.phones
            if stretch.start <= (start + end) / 2 < stretch.end
        ),
        sentences=(),
    )


def utterances_of(whole: Utterance) -> list[Utterance]:
    """Pieces are named by the recording and the second at which they start."""
    stretches = sorted((s for s in whole.sentences if s.is_speech), key=lambda s: s.start)
    seconds = len(whole.audio) / whole.sample_rate
    if not stretches and not whole.curated and seconds > LONGEST_SECONDS:
        stretches = _between_pauses(whole.phones) or [
            Phone("", start / FRAME_RATE, end / FRAME_RATE)
            for start, end in pauses.pieces(whole.audio, whole.sample_rate)
        ]
    if not stretches:
        return [whole]
    # Neighbours share no frame, as they may fall on different sides of a split.
    walls = [0, *((a.end + b.start) / 2 for a, b in itertools.pairwise(stretches)), seconds]
    return list(map(_piece, itertools.repeat(whole), stretches, walls, walls[1:]))
