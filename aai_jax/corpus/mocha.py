"""MOCHA-TIMIT (Alan Wrench, Queen Margaret University College).

Sentence 1 of speaker fsew0 is `fsew0_001.ema`, `.wav` and `.lab`. The EMA is an EST track at 500 Hz
in hundredths of a millimetre, with x backward and y up. The audio is NIST SPHERE, or RIFF in some
copies. Every speaker reads the same 460 sentences, which `mocha-timit.txt` lists by number.
"""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from aai_jax.corpus.est import read_track
from aai_jax.corpus.labels import read_labels
from aai_jax.corpus.pairing import has_name, paired
from aai_jax.corpus.sound import read_sound
from aai_jax.corpus.tracks import at_frame_rate
from aai_jax.corpus.utterance import Corpus, LeftOut, Recording, Utterance
from aai_jax.errors import InputError
from aai_jax.protocol.channels import sensor_and_axis

NAME = re.compile(r"(?P<speaker>[fm][a-z]{3}\d)_(?P<sentence>\d{3})")
SUFFIXES = (".ema", ".wav", ".lab")
PROMPTS, PROMPT = "mocha-timit.txt", re.compile(r"^(\d{3})\.?[ \t]+(.*\S)", re.MULTILINE)
CORRUPT = frozenset({"msak0_118", "msak0_268"})
MM_PER_UNIT = 0.01
COILS = {"TR": "td", "TB": "tb", "TT": "tt", "UL": "ul", "LL": "ll", "JAW": "li", "V": "v"}
KNOWN_CHANNELS = [f"{sensor}_{axis}" for sensor in COILS for axis in "xz"]
# The order of the columns in copies that have lost their header.
BANKS = ("ui", "li", "ul", "ll", "tt"), ("tb", "td", "v", "****", "bn")
COLUMNS = tuple(f"{coil}_{axis}" for bank in BANKS for axis in "xy" for coil in bank)


def read_sensors(
    path: Path,
) -> tuple[tuple[str, ...], Float[np.ndarray, " frame"], Float[np.ndarray, "frame coil 2"]]:
    """The coils' names, the times, and x and y in mm, as recorded."""
    names, times, values = read_track(path)
    if not names and values.shape[1] != len(COLUMNS):
        raise InputError(
            f"{path} has no header and {values.shape[1]} channels, where MOCHA-TIMIT has "
            f"{len(COLUMNS)}. Copy it again, or remove it."
        )
    column = {name.lower(): index for index, name in enumerate(names or COLUMNS)}
    coils = [c for bank in BANKS for c in bank if c.isalpha() and {f"{c}_x", f"{c}_y"} <= {*column}]
    pairs = np.array([[column[f"{coil}_{axis}"] for axis in "xy"] for coil in coils], int)
    return tuple(coils), times, values[:, pairs.reshape(-1, 2)] * MM_PER_UNIT


def _read(paths: dict[str, Path], name: str, sentence: str, channels: tuple[str, ...]) -> Utterance:
    coils, times, positions = read_sensors(paths[".ema"])
    tracks = np.full((len(times), len(channels)), np.nan)
    for column, (sensor, axis) in enumerate(map(sensor_and_axis, channels)):
        if COILS[sensor] in coils:
            backward, up = positions[:, coils.index(COILS[sensor])].T
            tracks[:, column] = -backward if axis == "x" else up
    audio, rate = read_sound(paths[".wav"])
    phones = read_labels(paths[".lab"]) if ".lab" in paths else ()
    ema, speaker = at_frame_rate(times, tracks), name.partition("_")[0]
    return Utterance(speaker, name, sentence, audio, rate, channels, ema, phones)


def owns(path: Path) -> bool:
    return has_name(path, NAME, ".ema")


def open_corpus(folder: Path, files: Sequence[Path], channels: tuple[str, ...]) -> Corpus:
    """The utterances among `files`, paired by name in whichever folders they lie."""
    found, left_out = paired(files, NAME, SUFFIXES[:2], SUFFIXES[2:])
    listing = next((path for path in files if path.name.lower() == PROMPTS), None)
    texts = dict(PROMPT.findall(listing.read_text("latin-1"))) if listing else {}
    recordings = []
    for name, paths in found.items():
        speaker, number = name.split("_")
        if name in CORRUPT:
            left_out.append(LeftOut(name, "it is known to be corrupt in MOCHA-TIMIT"))
        else:
            text = texts.get(number, "")
            read = functools.partial(_read, paths, name, text or f"MOCHA {number}", channels)
            recordings.append(Recording(speaker, name, tuple(paths.values()), read, reading=text))
    return Corpus(folder, channels, recordings, left_out)
