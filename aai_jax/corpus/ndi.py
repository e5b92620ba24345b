"""Exports of the NDI Wave, in both dialects. Headings repeat, so columns are found by place.

A: a time, two counters, and for each sensor its Id, a status, X, Y, Z and a quaternion.
B: a time, and for each sensor its port, a frame, a state, a quaternion and then X, Y, Z.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aai_jax.corpus.tables import MOST_TITLE_ROWS, Row, Table, number, numbers, read_rows
from aai_jax.corpus.tracks import FARTHEST_MM
from aai_jax.errors import InputError
from aai_jax.protocol.channels import channels_of

STATES = frozenset({"ok", "tool missing", "bad fit", "processing error", "signal too small"})
ID_HEADING = re.compile(r"sensor \d+ id")
X_AFTER_ID, X_AFTER_STATE = 2, 5


def _whole(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Without the last row, if the recorder stopped in the middle of it."""
    for row, following in itertools.pairwise(itertools.chain(rows, [None])):
        if row and (following or len(row[1]) >= width):
            yield row


def _blanked(rows: Iterator[Row], states: list[int]) -> Iterator[Row]:
    for line, cells in rows:
        for at in states:
            if at < len(cells) - X_AFTER_STATE - 2 and cells[at].strip().lower() != "ok":
                cells[at + X_AFTER_STATE : at + X_AFTER_STATE + 3] = "", "", ""
        yield line, cells


def read_wave(path: Path) -> Table | None:
    """None if the file is some other table.

    Sensors are named by the value in their Id cell in dialect A, not by their heading. In B they
    are numbered from 1, left to right.
    """
    rows = read_rows(path)
    for row in itertools.islice(rows, MOST_TITLE_ROWS):
        cells = [cell.strip().lower() for cell in row[1]]
        ids = [at for at, cell in enumerate(cells) if ID_HEADING.fullmatch(cell)]
        states = [at for at, cell in enumerate(cells) if cell in STATES]
        # A column of states in another program's table stands beside no quaternion and position.
        if ids or (states and states[0] == 3 and len(cells) > 10 and number(cells[0]) is not None):
            break
    else:
        return None
    firsts = [at + X_AFTER_ID for at in ids] or [at + X_AFTER_STATE for at in states]
    if not ids:
        rows = _blanked(itertools.chain([row], rows), states)
    columns = [0, *ids, *(first + axis for first in firsts for axis in range(3))]
    values = numbers(path, _whole(rows, firsts[-1] + 3 + 4 * bool(ids)), columns)
    times, cell_ids, positions = np.split(values, [1, 1 + len(ids)], axis=1)
    if not len(times):
        raise InputError(f"{path} has headings but no frames. Export it again, or remove it.")
    names = [f"{n:g}" for n in (np.fmax.reduce(cell_ids) if ids else range(1, len(firsts) + 1))]
    if len(known := [name for name in names if name != "nan"]) > len(set(known)):
        raise InputError(f"{path} gives two sensors the same Id. Export it again, or remove it.")
    positions[np.abs(positions) > FARTHEST_MM**2] = np.nan
    return Table(channels_of(names, "xyz"), positions, times[:, 0])
