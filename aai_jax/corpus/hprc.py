"""The Haskins Production Rate Comparison corpus (Tiede et al. 2017).

A file such as `F01/data/F01_B01_S01_R01_N.mat` is named by speaker, block, sentence, repetition
and rate. It is in MVIEW's form, with columns x forward, y lateral and z up.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from aai_jax.corpus import mview
from aai_jax.corpus.pairing import in_two_places
from aai_jax.corpus.tracks import side_by_side
from aai_jax.corpus.utterance import Corpus, LeftOut, Phone, Recording, Utterance
from aai_jax.errors import UnusableUtteranceError
from aai_jax.protocol.channels import FRAME_RATE, SENSORS, channels_of, sensor_and_axis

EXAMPLE = "F01_B01_S01_R01_N.mat"
NAME = re.compile(r"(?P<speaker>[^_]+)_(?P<sentence>B\d+_S\d+)", re.IGNORECASE)
AXES = "xyz"
KNOWN_CHANNELS = channels_of((*SENSORS, "ML", "JAWL"), AXES)


def owns(path: Path) -> bool:
    return path.suffix.lower() == ".mat" and bool(NAME.match(path.stem))


def _track(entry: np.void | None, axis: str) -> Float[np.ndarray, " frame"]:
    if entry is None or (positions := mview.positions_of(entry)) is None:
        return np.empty(0)
    track, rate = positions[:, AXES.index(axis)], mview.rate_of(entry)
    if rate == FRAME_RATE:
        return track
    wanted = np.arange(int((len(track) - 1) * FRAME_RATE / rate) + 1) * rate / FRAME_RATE
    return np.interp(wanted, np.arange(len(track)), track)


def _optional(entry: np.void, field: str) -> np.ndarray:
    return np.ravel(entry[field] if field in (entry.dtype.names or ()) else [])


def _phones(labels: np.ndarray) -> tuple[Phone, ...]:
    if not len(labels):
        return ()
    starts, ends = np.array(labels["OFFS"].tolist(), float).T.tolist()
    return tuple(map(Phone, map(str, labels["LABEL"]), starts, ends))


def _read(path: Path, speaker: str, code: str, channels: tuple[str, ...]) -> Utterance:
    entries = mview.read_entries(path)
    try:
        (audio, rate), sound = mview.sound_of(entries), entries["AUDIO"]
        tracks = [_track(entries.get(s), axis) for s, axis in map(sensor_and_axis, channels)]
        phones = _phones(_optional(sound, "PHONES"))
    except (TypeError, ValueError, IndexError) as error:
        raise UnusableUtteranceError(f"its fields are not as in HPRC: {error}") from error
    ema = side_by_side(tracks)
    sentence = " ".join(map(str, _optional(sound, "SENTENCE"))).strip() or code
    return Utterance(speaker, path.stem, sentence, audio, rate, channels, ema, phones, curated=True)


def open_corpus(folder: Path, files: Sequence[Path], channels: tuple[str, ...]) -> Corpus:
    """The utterances among `files`, which are all the files under `folder`."""
    recordings: dict[tuple[str, str], Recording] = {}
    left_out = []
    for path in files:
        if path.suffix.lower() != ".mat" or "palate" in path.name.lower():
            continue
        if not (match := NAME.match(path.stem)):
            left_out.append(LeftOut(path.name, f"its name is not like {EXAMPLE}"))
            continue
        speaker = match["speaker"].upper()
        key = speaker, path.stem.upper()
        if key in recordings:
            raise in_two_places(recordings[key].files[0], path)
        read = functools.partial(_read, path, speaker, match["sentence"].upper(), channels)
        recordings[key] = Recording(speaker, path.stem, (path,), read)
    return Corpus(folder, channels, [recordings[key] for key in sorted(recordings)], left_out)
