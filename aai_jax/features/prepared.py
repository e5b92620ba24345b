"""A whole corpus as arrays, and its form on disk."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float16, Int, UInt32

from aai_jax.corpus.utterance import Corpus, LeftOut, Recording
from aai_jax.errors import InputError
from aai_jax.features.examples import Example
from aai_jax.protocol.splits import Names, stable_hash

FRAMES, INDEX = "frames.f32", "index.npz"
ARRAYS = ("rows", "moments", "speakers", "names", "sentences")
MEASURED = ("steps", "gaps", "clipped", "contrast")
SYNCED_EXAMPLES = 500


class SslFeatures(NamedTuple):
    """Of every utterance with its margins, end to end at 50 Hz."""

    layers: tuple[Float16[np.ndarray, "row width"], ...]
    first_rows: Int[np.ndarray, " utterance"]
    moments: Float[np.ndarray, "utterance 2 column"]  # The layers side by side.
    digest: str  # Of the speech model's weights.


@dataclasses.dataclass(frozen=True, eq=False)
class Prepared:
    """Every utterance's frames end to end. The columns are MFCCs and then EMA in mm."""

    frames: Float[np.ndarray, "row column"]
    rows: Int[np.ndarray, "utterance 4"]  # Margin start, speech start, speech end, margin end.
    moments: Float[np.ndarray, "utterance 2 column"]
    speakers: Names
    names: Names
    sentences: Names
    channels: tuple[str, ...]
    left_out: tuple[LeftOut, ...]
    simulated: bool
    fingerprint: str  # Of the recordings' names and contents.
    # For each utterance: its "sessions", and what its `Example` has MEASURED.
    details: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    ssl: SslFeatures | None = None
    phones: Int[np.ndarray, " row"] | None = None  # As `phone_codes` gives them.

    @property
    def coefficients(self) -> int:
        return self.frames.shape[1] - len(self.channels)

    @functools.cached_property
    def lengths(self) -> Int[np.ndarray, " utterance"]:
        """Frames of speech."""
        return self.rows[:, 2] - self.rows[:, 1]

    @functools.cached_property
    def present(self) -> Bool[np.ndarray, "utterance channel"]:
        """False where the sensor was not used."""
        return ~np.isnan(self.moments[:, 0, self.coefficients :])

    @functools.cached_property
    def sittings(self) -> dict[tuple[str, str], Int[np.ndarray, " _"]]:
        """The utterances of each speaker and session: those made with one gluing of the sensors."""
        sessions = self.details.get("sessions", np.full(len(self.names), ""))
        found: dict[tuple[str, str], list[int]] = {}
        for index, key in enumerate(zip(self.speakers.tolist(), sessions.tolist(), strict=True)):
            found.setdefault(key, []).append(index)
        return {key: np.array(indices) for key, indices in found.items()}

    def without(self, reasons: Mapping[int, str]) -> "Prepared":
        """Leaves out more utterances, given by index. To a work folder they are then other data."""
        kept = ~np.isin(np.arange(len(self.names)), list(reasons))
        more = (LeftOut(str(self.names[index]), reasons[index]) for index in sorted(reasons))
        return dataclasses.replace(
            self,
            left_out=(*self.left_out, *more),
            fingerprint=f"{self.fingerprint}-{stable_hash(*sorted(reasons)):08x}",
            details={name: values[kept] for name, values in self.details.items()},
            ssl=self.ssl
            and self.ssl._replace(
                first_rows=self.ssl.first_rows[kept], moments=self.ssl.moments[kept]
            ),
            **{name: getattr(self, name)[kept] for name in ARRAYS},
        )

    @functools.cached_property
    def identities(self) -> UInt32[np.ndarray, " utterance"]:
        """Seeds for each utterance's noise. An index would depend on the other speakers."""
        return np.array(list(map(stable_hash, self.speakers, self.names)), np.uint32)


def write_prepared(folder: Path, examples: Iterable[tuple[Recording, Example | LeftOut]]) -> None:
    """Streams frames to disk, so that memory does not grow with them."""
    folder.mkdir()
    index: dict[str, list] = {name: [] for name in (*ARRAYS, *MEASURED, "sessions", "left_out")}
    heard: dict[str, tuple[Recording, str]] = {}
    row, phones = 0, [np.zeros(0, np.int32)]
    with (folder / FRAMES).open("wb") as stream:
        for recording, example in examples:
            if isinstance(example, LeftOut):
                index["left_out"].append(example)
                continue
            twin, name = heard.setdefault(example.audio_digest, (recording, example.name))
            if twin.speaker != recording.speaker:
                first, second = (r.files[0] if r.files else r.name for r in (twin, recording))
                raise InputError(
                    f"{first} and {second} are the same recording under two "
                    f"speakers, {twin.speaker} and {recording.speaker}. Remove the wrong one."
                )
            if name != example.name:
                index["left_out"].append(LeftOut(example.name, f"it is a copy of {name}"))
                continue
            stream.write(example.frames.tobytes())
            if len(heard) % SYNCED_EXAMPLES == 0:  # While the workers are busy, and not after.
                os.fsync(stream.fileno())
            index["rows"].append(np.add(row, [0, example.start, example.end, len(example.frames)]))
            index["moments"].append(example.moments)
            index["speakers"].append(recording.speaker)
            index["names"].append(example.name)
            index["sessions"].append(recording.session)
            for measure in MEASURED:
                index[measure].append(getattr(example, measure))
            index["sentences"].append(example.sentence)
            phones.append(example.phones)
            row += len(example.frames)
    np.savez(folder / INDEX, allow_pickle=False, phones=np.concatenate(phones), **index)


def read_prepared(folder: Path, corpus: Corpus, fingerprint: str) -> Prepared:
    with np.load(folder / INDEX) as stored:
        index = dict(stored)
    left_out = (*corpus.left_out, *(LeftOut(*pair) for pair in index.pop("left_out").tolist()))
    if not len(index["rows"]):
        raise InputError(
            f"No recording in {corpus.folder} can be used. Correct the cause, which for "
            f"{left_out[-1].name} is that {left_out[-1].reason}."
        )
    shape = int(index["rows"][-1, -1]), index["moments"].shape[-1]
    return Prepared(
        frames=np.memmap(folder / FRAMES, np.float32, "r", shape=shape),
        channels=corpus.channels,
        left_out=left_out,
        simulated=corpus.simulated,
        fingerprint=fingerprint,
        phones=index.pop("phones"),
        **{name: index.pop(name) for name in ARRAYS},
        details=index,
    )
