"""What every reader gives."""

import dataclasses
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


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus(Sequence[Utterance]):
    """Utterances in order of speaker and name, each read when it is asked for."""

    folder: Path
    channels: tuple[str, ...]
    recordings: Sequence[Recording] = dataclasses.field(repr=False)
    left_out: Sequence[LeftOut] = ()
    simulated: bool = False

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
