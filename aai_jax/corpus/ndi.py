"""Exports of the NDI Wave, in both dialects. Headings repeat, so columns are found by place.

A: a time, two counters, and for each sensor its Id, a status, X, Y, Z and a quaternion.
B: a time, and for each sensor its port, a frame, a state, a quaternion and then X, Y, Z.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from aai_jax.corpus.tables import Row, Sheet, Table, number
from aai_jax.errors import InputError
from aai_jax.protocol.channels import channels_of

STATES = frozenset({"ok", "tool missing", "bad fit", "processing error", "signal too small"})
ID_HEADING = re.compile(r"sensor \d+ id")
X_AFTER_ID, X_AFTER_STATE = 2, 5
MISSING_UNDER = -1e28
CURE = "Export it again, or remove it."


def _whole(sheet: Sheet, rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Without the last row, if the recorder stopped in the middle of it."""
    for row, following in itertools.pairwise(itertools.chain(rows, [None])):
        if row and (following or len(sheet.cells(row)) >= width):
            yield row


def _is_ok(state: str) -> float:
    return float(state.strip().lower() == "ok")


def _dialect_a(sheet: Sheet, start: int, ids: list[int]) -> Table:
    columns = [0, *ids, *(at + X_AFTER_ID + axis for at in ids for axis in range(3))]
    values = sheet.numbers(_whole(sheet, sheet.rows(start), columns[-1] + 2), columns)
    if not len(values):
        raise InputError(f"{sheet.path} has headings but no frames. {CURE}")
    times, cell_ids, positions = np.split(values, [1, 1 + len(ids)], axis=1)
    names = [f"{value:g}" for value in np.fmax.reduce(cell_ids)]
    if len(known := [name for name in names if name != "nan"]) > len(set(known)):
        raise InputError(f"{sheet.path} gives two sensors the same Id. {CURE}")
    return Table(channels_of(names, "xyz"), positions, times[:, 0])


def _dialect_b(sheet: Sheet, start: int, states: list[int]) -> Table:
    columns = [0, *states, *(at + X_AFTER_STATE + axis for at in states for axis in range(3))]
    rows = _whole(sheet, sheet.rows(start), columns[-1] + 1)
    values = sheet.numbers(rows, columns, dict.fromkeys(states, _is_ok))
    times, ok, positions = np.split(values, [1, 1 + len(states)], axis=1)
    positions[(ok == 0).repeat(3, axis=1) | (positions < MISSING_UNDER)] = np.nan
    names = map(str, range(1, len(states) + 1))
    return Table(channels_of(names, "xyz"), positions, times[:, 0])


def read_wave(path: Path) -> Table | None:
    """None if the file is some other table.

    Sensors are named by the value in their Id cell in dialect A, not by their heading. In B they
    are numbered from 1, left to right.
    """
    sheet = Sheet(path)
    for start, row in enumerate(sheet.top):
        cells = [cell.lower() for cell in sheet.cells(row)]
        if ids := [at for at, cell in enumerate(cells) if ID_HEADING.fullmatch(cell)]:
            return _dialect_a(sheet, start + 1, ids)
        # B's headings can be absent, so its first frame gives the layout.
        states = [at for at, cell in enumerate(cells) if cell in STATES]
        if states[:1] == [3] and len(cells) > 10 and number(cells[1]) is None:
            return _dialect_b(sheet, start, states)
    return None
