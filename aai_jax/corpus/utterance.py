"""What every reader gives."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np
from jaxtyping import Float

SILENCE_LABELS = frozenset({"", "sp", "sil", "pau", "breath", "#", "h#", "<p:>", "<sil>"})


class Phone(NamedTuple):
    label: str
    start: float  # seconds
    end: float

    @property
    def is_speech(self) -> bool:
        return self.label.strip().lower() not in SILENCE_LABELS


@dataclasses.dataclass(frozen=True, eq=False)
class Utterance:
    """One recording, neither trimmed nor centred. EMA is in mm at 100 Hz, NaN where missing."""

    speaker: str
    name: str
    sentence: str  # Empty where the prompt is not known.
    audio: Float[np.ndarray, " sample"]
    sample_rate: int
    channels: tuple[str, ...]
    ema: Float[np.ndarray, "frame channel"]
    phones: tuple[Phone, ...]
    sentences: tuple[Phone, ...] = ()  # Of a recording that holds several, each with its text.
    curated: bool = False  # One sentence with smooth EMA, so it is neither cut nor low-passed.
    absent: tuple[str, ...] = ()  # Channels whose sensor was not used. They are NaN, and no fault.

    def with_channels(self, channels: tuple[str, ...]) -> "Utterance":
        ema = np.full((len(self.ema), len(channels)), np.nan, np.float32)
        recorded = [name for name in channels if name in self.channels and name not in self.absent]
        for name in recorded:
            ema[:, channels.index(name)] = self.ema[:, self.channels.index(name)]
        absent = tuple(name for name in channels if name not in recorded)
        return dataclasses.replace(self, channels=channels, ema=ema, absent=absent)


class Recording(NamedTuple):
    """An utterance that has been found but not read."""

    speaker: str
    name: str
    files: tuple[Path, ...]
    read: Callable[[], Utterance]
    session: str = ""  # Sensors are glued anew for each, so each has its own origin.
    reading: str = ""  # Whatever decides the utterance, other than the content of the files.


class LeftOut(NamedTuple):
    name: str
    reason: str


def read_with(read: Callable[[], Utterance], channels: tuple[str, ...]) -> Utterance:
    return read().with_channels(channels)


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus(Sequence[Utterance]):
    """Utterances in order of speaker and name, each read when it is asked for."""

    folder: Path
    channels: tuple[str, ...]
    recordings: Sequence[Recording] = dataclasses.field(repr=False)
    left_out: Sequence[LeftOut] = ()
    simulated: bool = False
    accepted: frozenset[tuple[str, str]] = frozenset()  # Checks that need not pass, and for whom.

    def with_channels(self, channels: tuple[str, ...]) -> "Corpus":
        """Those that it lacks are absent, and are masked in losses and scores."""
        if channels == self.channels:
            return self
        recordings = [
            r._replace(
                read=functools.partial(read_with, r.read, channels),
                reading=f"{r.reading} {self.channels}",
            )
            for r in self.recordings
        ]
        return dataclasses.replace(self, channels=channels, recordings=recordings)

    def __len__(self) -> int:
        return len(self.recordings)

    @overload
    def __getitem__(self, index: int) -> Utterance: ...

    @overload
    def __getitem__(self, index: slice) -> "Corpus": ...

    def __getitem__(self, index: int | slice) -> "Utterance | Corpus":
        if isinstance(index, slice):
            return dataclasses.replace(self, recordings=self.recordings[index])
        return self.recordings[index].read()
