"""The Haskins Production Rate Comparison corpus (Tiede et al. 2017).

A file such as `F01/data/F01_B01_S01_R01_N.mat` is named by speaker, block, sentence, repetition
and rate. It holds one MATLAB 5 struct array, with an entry for the audio and for each sensor.
Entries and fields differ in number and order between files, so both are found by name.
"""

import functools
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from isal import isal_zlib
from jaxtyping import Float

from aai_jax.corpus.utterance import Corpus, LeftOut, Phone, Recording, Utterance
from aai_jax.errors import InputError, UnusableUtteranceError
from aai_jax.protocol.channels import FRAME_RATE, SENSORS, channels_of, sensor_and_axis

EXAMPLE = "F01_B01_S01_R01_N.mat"
NAME = re.compile(r"(?P<speaker>[^_]+)_(?P<sentence>B\d+_S\d+)", re.IGNORECASE)
HEADER, COMPRESSED = 128, 15  # Bytes before the first variable, and the tag of a compressed one.
AXES = "xyz"
KNOWN_CHANNELS = channels_of((*SENSORS, "ML", "JAWL"), AXES)


def _inflated(content: bytes) -> bytes:
    """The same MATLAB file without compression. scipy would take twice as long over that."""
    order: Literal["big", "little"] = "big" if content[HEADER - 2 : HEADER] == b"MI" else "little"
    parts, start = [content[:HEADER]], HEADER
    while start < len(content):
        kind, size = (int.from_bytes(content[at : at + 4], order) for at in (start, start + 4))
        element = content[start : start + 8 + size]
        if not size or len(element) < 8 + size:
            raise ValueError("a variable is cut short")
        parts.append(isal_zlib.decompress(element[8:]) if kind == COMPRESSED else element)
        start += len(element)
    return b"".join(parts)


def _entries(path: Path) -> dict[str, np.void]:
    import scipy.io  # Slow to import, and not needed once a corpus is cached.

    content = path.read_bytes()
    if content.startswith(b"MATLAB 7.3"):
        raise InputError(f"{path} is a MATLAB 7.3 file. Save it again with save(..., '-v7').")
    try:
        variables = scipy.io.loadmat(io.BytesIO(_inflated(content)), squeeze_me=True)
    except Exception as error:  # scipy raises many kinds, depending on where the file ends.
        raise InputError(
            f"{path} is truncated or damaged ({error}). Copy it again, or remove it."
        ) from error
    for variable in variables.values():
        fields = variable.dtype.names if isinstance(variable, np.ndarray) else None
        if fields and {"NAME", "SRATE", "SIGNAL"} <= set(fields):
            return {str(entry["NAME"]).strip().upper(): entry for entry in variable.ravel()}
    raise InputError(
        f"{path} is truncated or holds no struct with NAME, SRATE and SIGNAL. "
        "Copy it again, or remove it."
    )


def _rate(entry: np.void) -> float:
    rate = float(entry["SRATE"])  # It loads as uint8 or uint16, which would overflow.
    if not 10 <= rate <= 1e6:
        raise UnusableUtteranceError(f"{entry['NAME']} has a sampling rate of {rate:g} Hz")
    return rate


def _track(entry: np.void | None, axis: str) -> Float[np.ndarray, " frame"]:
    if entry is None or np.ndim(entry["SIGNAL"]) != 2 or entry["SIGNAL"].shape[1] < len(AXES):
        return np.empty(0)
    track, rate = entry["SIGNAL"][:, AXES.index(axis)], _rate(entry)
    if rate == FRAME_RATE:
        return track
    wanted = np.arange(int((len(track) - 1) * FRAME_RATE / rate) + 1) * rate / FRAME_RATE
    return np.interp(wanted, np.arange(len(track)), track)


def _optional(entry: np.void, field: str) -> np.ndarray:
    return np.ravel(entry[field] if field in (entry.dtype.names or ()) else [])


def _read(path: Path, speaker: str, code: str, channels: tuple[str, ...]) -> Utterance:
    entries = _entries(path)
    if "AUDIO" not in entries:
        raise UnusableUtteranceError("the file has no AUDIO entry")
    sound = entries["AUDIO"]
    try:
        tracks = [_track(entries.get(s), axis) for s, axis in map(sensor_and_axis, channels)]
        labels = _optional(sound, "PHONES")
        phones = tuple(Phone(str(p["LABEL"]), *map(float, p["OFFS"])) for p in labels)
        audio, rate = np.asarray(sound["SIGNAL"], np.float32), round(_rate(sound))
    except (TypeError, ValueError, IndexError) as error:
        raise UnusableUtteranceError(f"its fields are not as in HPRC: {error}") from error
    ema = np.full((max(map(len, tracks)), len(tracks)), np.nan, np.float32)
    for column, track in enumerate(tracks):
        ema[: len(track), column] = track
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
            raise InputError(
                f"{recordings[key].files[0]} and {path} are the same recording in two places. "
                "Remove one of them."
            )
        read = functools.partial(_read, path, speaker, match["sentence"].upper(), channels)
        recordings[key] = Recording(speaker, path.stem, (path,), read)
    return Corpus(folder, channels, [recordings[key] for key in sorted(recordings)], left_out)
