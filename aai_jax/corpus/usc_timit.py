"""The EMA part of USC-TIMIT (Narayanan et al. 2014).

`usctimit_ema_f1_001_005.mat` holds five sentences and their audio in MVIEW's form, in mm, with the
first column forward and the second up. Its `.trans` has a row for each phone.
"""

import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aai_jax.corpus import mview
from aai_jax.corpus.pairing import has_name, paired
from aai_jax.corpus.text import read_text
from aai_jax.corpus.tracks import at_frame_rate, side_by_side
from aai_jax.corpus.utterance import Corpus, Phone, Recording, Utterance
from aai_jax.errors import InputError
from aai_jax.protocol.channels import CHANNELS, sensor_and_axis

NAME = re.compile(r"usctimit_ema_[fm]\d+_\d+_\d+")
KNOWN_CHANNELS = CHANNELS
RENAMED = {"TR": "TD"}
# Start, end, phone, word, the sentence's text, which may hold commas, and its number.
ROW = re.compile(r"(-?[\d.]+),\s*(-?[\d.]+),([^,]*)(?:,[^,]*(?:,(.*?)(?:,\s*(\d*))?)?)?")


def _transcript(path: Path, seconds: float) -> tuple[tuple[Phone, ...], tuple[Phone, ...]]:
    """Phones and sentences. Rows that end before they start, or lie past the audio, are dropped."""
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if match := ROW.fullmatch(line.strip()):
            phone = Phone(match[3].strip(), float(match[1]), min(float(match[2]), seconds))
            rows += [(phone, (match[4] or "").strip(' "'), match[5])] * (phone.start < phone.end)
        elif line.strip(", ") and rows:
            raise InputError(f"Line {number} of {path} is not start, end and phone. Correct it.")
    if not rows:
        raise InputError(f"{path} has no rows of start, end and phone between commas. Remove it.")
    sentences = []
    spoken = (row for row in rows if row[0].is_speech and row[1])
    for (text, _), group in itertools.groupby(spoken, key=lambda row: row[1:]):
        own = [row[0] for row in group]
        sentences.append(Phone(text, own[0].start, own[-1].end))
    return tuple(row[0] for row in rows), tuple(sentences)


def _track(entry: np.void | None, axis: str) -> np.ndarray:
    if entry is None or (positions := mview.positions_of(entry)) is None:
        return np.empty(0)
    times = np.arange(len(positions)) / mview.rate_of(entry)  # Near 100 Hz, and not alike in all.
    return at_frame_rate(times, positions[:, ["xz".index(axis)]])[:, 0]


def _read(paths: dict[str, Path], speaker: str, name: str, channels: tuple[str, ...]) -> Utterance:
    entries = mview.read_entries(paths[".mat"])
    audio, rate = mview.sound_of(entries)
    ema = side_by_side(
        [_track(entries.get(RENAMED.get(s, s)), axis) for s, axis in map(sensor_and_axis, channels)]
    )
    labels = _transcript(paths[".trans"], len(audio) / rate) if ".trans" in paths else ((), ())
    return Utterance(speaker, name, "", audio, rate, channels, ema, *labels)


def owns(path: Path) -> bool:
    return has_name(path, NAME, ".mat")


def open_corpus(folder: Path, files: Sequence[Path], channels: tuple[str, ...]) -> Corpus:
    """M3's transcripts are named for the MRI recordings, which they fit, and so find no partner."""
    found, left_out = paired(files, NAME, [".mat"], [".trans", ".wav"])
    recordings = []
    for name, paths in found.items():
        paths.pop(".wav", None)  # The .mat holds the audio too.
        speaker = name.split("_")[2].upper()
        read = functools.partial(_read, paths, speaker, name, channels)
        recordings.append(Recording(speaker, name, tuple(paths.values()), read))
    return Corpus(folder, channels, recordings, left_out)
