"""A whole corpus as arrays, and its form on disk."""

import dataclasses
import functools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int, UInt32

from aai_jax.corpus.utterance import Corpus, LeftOut, Recording
from aai_jax.errors import InputError
from aai_jax.features.examples import Example
from aai_jax.protocol.splits import Names, stable_hash

FRAMES, INDEX = "frames.f32", "index.npz"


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

    @property
    def coefficients(self) -> int:
        return self.frames.shape[1] - len(self.channels)

    @functools.cached_property
    def lengths(self) -> Int[np.ndarray, " utterance"]:
        """Frames of speech."""
        return self.rows[:, 2] - self.rows[:, 1]

    @functools.cached_property
    def identities(self) -> UInt32[np.ndarray, " utterance"]:
        """Seeds for each utterance's noise. An index would depend on the other speakers."""
        return np.array(list(map(stable_hash, self.speakers, self.names)), np.uint32)


def write_prepared(folder: Path, examples: Iterable[tuple[Recording, Example | LeftOut]]) -> None:
    """Streams frames to disk, so that memory does not grow with them."""
    folder.mkdir()
    index: dict[str, list] = {
        name: [] for name in ("rows", "moments", "speakers", "names", "sentences", "left_out")
    }
    heard: dict[str, Recording] = {}
    row = 0
    with (folder / FRAMES).open("wb") as stream:
        for recording, example in examples:
            if isinstance(example, LeftOut):
                index["left_out"].append(example)
                continue
            twin = heard.setdefault(example.audio_digest, recording)
            if twin.speaker != recording.speaker:
                raise InputError(
                    f"{twin.files[0]} and {recording.files[0]} are the same recording under two "
                    f"speakers, {twin.speaker} and {recording.speaker}. Remove the wrong one."
                )
            if twin is not recording:
                index["left_out"].append(LeftOut(recording.name, f"it is a copy of {twin.name}"))
                continue
            stream.write(example.frames.tobytes())
            index["rows"].append(np.add(row, [0, example.start, example.end, len(example.frames)]))
            index["moments"].append(example.moments)
            index["speakers"].append(recording.speaker)
            index["names"].append(recording.name)
            index["sentences"].append(example.sentence)
            row += len(example.frames)
    np.savez(folder / INDEX, allow_pickle=False, **index)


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
        **index,
    )
