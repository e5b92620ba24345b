"""One articulograph file of any kind, as named columns or as sensors."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from aai_jax.corpus import carstens, mngu0, mocha, mview, ndi
from aai_jax.corpus.tables import Table, read_table
from aai_jax.corpus.text import read_lines
from aai_jax.corpus.tracks import Tracks, side_by_side
from aai_jax.errors import InputError
from aai_jax.protocol.channels import channels_of

AXES = "xyz"
LAB_SUFFIXES = (".pos", ".tsv", ".csv", ".npy")
RATES_HZ = 20, 5000
TIME_HEADING = re.compile(r"(t|times?|seconds)([ _]?[\[(]?s(ec)?[\])]?)?", re.IGNORECASE)
AXIS_HEADING = re.compile(r"(.+?)[ _.-]?([xyz])([ _]?[\[(]?[mc]m[\])]?)?", re.IGNORECASE)
EMPTY_CELLS, NUMBERS = re.compile(r"(?: *[,;\t])+\s*"), re.compile(r"[-+.,;\s\deE]*\d[,;\s]*")


def _from_npy(path: Path) -> Table:
    try:
        stored = np.lib.format.open_memmap(path, "r")  # A header's claim then costs no memory.
    except (ValueError, OverflowError, SyntaxError) as error:
        raise InputError(
            f"{path} is truncated, or not an array of numbers ({error}). Save it again."
        ) from error
    shaped = stored.ndim == 2 or (stored.ndim == 3 and stored.shape[2] in (2, 3))
    if stored.dtype.kind not in "fiu" or not shaped or len(stored) <= stored.shape[1]:
        raise InputError(
            f"{path} holds {stored.dtype} in the shape {stored.shape}. Save numbers as frames by "
            "columns, or as frames by sensors by 2 or 3 axes."
        )
    names = tuple(map(str, range(1, stored.shape[1] + 1)))
    headings = names if stored.ndim == 2 else channels_of(names, AXES[: stored.shape[2]])
    return Table(headings, np.array(stored, float).reshape(len(stored), -1))


def _from_text(path: Path) -> Table:
    if table := ndi.read_wave(path):
        return table
    headings, values, _ = read_table(path)
    named = [name.casefold() for name in headings if AXIS_HEADING.fullmatch(name)]
    if len(set(named)) < len(named):
        raise InputError(
            f"{path} has two columns headed {max(named, key=named.count)}. Rename one."
        )
    at = next((at for at, name in enumerate(headings) if TIME_HEADING.fullmatch(name)), None)
    if at is not None:
        return Table(headings, values, values[:, at])
    for number, pair in enumerate(itertools.pairwise(read_lines(path)), 1):
        if EMPTY_CELLS.fullmatch(pair[0]) and NUMBERS.fullmatch(pair[1]):
            raise InputError(
                f"Line {number} of {path} has only empty cells, and no time column tells whether "
                "it is a lost frame. Remove it, or write NaN in its cells."
            )
    return Table(headings, values)


def _from_mview(path: Path) -> Table:
    entries = mview.read_entries(path)
    found = {name: mview.positions_of(entry) for name, entry in entries.items()}
    sensors = {name: positions for name, positions in found.items() if positions is not None}
    if len(rates := {mview.rate_of(entries[name]) for name in sensors}) != 1:
        raise InputError(f"{path} has no sensors at one rate. Read it with read_corpus.")
    values = side_by_side([track for positions in sensors.values() for track in positions.T])
    return Table(channels_of(sensors, AXES), values, np.arange(len(values)) / rates.pop())


def _from_est(path: Path) -> Table:
    if (table := mngu0.read_columns(path)).headings:
        return table
    coils, times, positions = mocha.read_sensors(path)
    return Table(channels_of(coils, "xy"), positions.reshape(len(times), -1), times)


READERS = {".pos": carstens.read_pos, ".npy": _from_npy, ".mat": _from_mview, ".ema": _from_est}


def read_columns(path: Path) -> Table:
    return READERS.get(path.suffix.lower(), _from_text)(path)


def sensor_columns(headings: Sequence[str]) -> dict[str, dict[str, int]]:
    """For each sensor and axis, the column with a heading like `TT_x`, `TT x [mm]` or `ttX`."""
    sensors: dict[str, dict[str, int]] = {}
    spellings: dict[str, str] = {}
    for column, heading in enumerate(headings):
        if match := AXIS_HEADING.fullmatch(heading):
            name = spellings.setdefault(match[1].casefold(), match[1])
            sensors.setdefault(name, {}).setdefault(match[2].lower(), column)
    return {name: axes for name, axes in sensors.items() if len(axes) > 1 and name != "nan"}


def times_of(table: Table, path: Path, rate: float | None) -> Float[np.ndarray, " row"]:
    """The file's own, or else those that `rate` gives."""
    if table.times is None:
        if rate is None:
            raise InputError(f"{path} has no time column. Give its rate, in Hz.")
        return np.arange(len(table.values)) / rate
    steps = np.diff(table.times)
    if not len(steps) or not (steps > 0).all() or np.isinf(steps).any():
        row = np.argmin(np.r_[steps > 0, False]) + 2
        raise InputError(
            f"The times in {path} have a gap or do not rise at frame {row}. Correct them."
        )
    own = 1 / np.median(steps)
    if not RATES_HZ[0] <= own <= RATES_HZ[1] or abs(table.times[0]) > len(steps) / own + 10:
        raise InputError(
            f"The times in {path} start at {table.times[0]:g} and give {own:.3g} frames a second. "
            "Give them in seconds from the start of the audio."
        )
    if rate is not None and abs(own / rate - 1) > 0.02:
        raise InputError(f"{path} states {own:.1f} Hz, not {rate:g} Hz. Give no rate for it.")
    return table.times


def read_ema(path: str | os.PathLike[str], rate: float | None = None) -> Tracks:
    """One articulograph file. `rate` is for tables and arrays that have no time column."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file '{path}'. Give one articulograph file.")
    table = read_columns(file)
    if not (sensors := sensor_columns(table.headings)):
        raise InputError(f"{path} names no sensors. Give its columns headings like TT_x and TT_z.")
    values = np.c_[table.values, np.full(len(table.values), np.nan)]
    columns = [[axes.get(axis, -1) for axis in AXES] for axes in sensors.values()]
    return Tracks(tuple(sensors), times_of(table, file, rate), values[:, columns])
