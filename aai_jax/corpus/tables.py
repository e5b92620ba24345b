"""Tables of numbers, as programs and spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from aai_jax.corpus.text import read_text
from aai_jax.errors import InputError

SEPARATORS = "\t;,"
MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none", "-", "--undefined--"})
BLOCK_ROWS = 4096
MOST_TITLE_ROWS = 100

Row = tuple[int, list[str]]  # A line's number and cells.


class Table(NamedTuple):
    """Columns without headings are named by their number, from 1. NaN stands for a missing cell."""

    headings: tuple[str, ...]
    values: Float[np.ndarray, "row column"]
    times: Float[np.ndarray, " row"] | None = None  # In seconds, where the file states them.


def split_rows(path: Path, lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Those that are not blank. A space as the separator stands for any run of spaces."""
    spaced = separator == " "
    reader = csv.reader(
        map(str.strip, lines) if spaced else lines, delimiter=separator, skipinitialspace=spaced
    )
    try:
        yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} of {path} is no table row ({error}).") from error


def read_rows(path: Path) -> Iterator[Row]:
    """The separator is the one in the last lines, where no title or heading can mislead."""
    lines = read_text(path).split("\n")
    last = "".join(itertools.islice(filter(str.strip, reversed(lines)), 2))
    return split_rows(path, lines, next((s for s in SEPARATORS if s in last), " "))


def number(cell: str) -> float | None:
    cell = cell.strip().lower()
    try:
        return np.nan if cell in MISSING else float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return None


def numbers(path: Path, rows: Iterable[Row], columns: Sequence[int]) -> Float[np.ndarray, "_ _"]:
    """Those columns of every row, in blocks, so that the cells are never all held as text."""
    blocks, rows = [np.empty((0, len(columns)))], iter(rows)
    while block := list(itertools.islice(rows, BLOCK_ROWS)):
        for line, cells in block:
            if len(cells) <= max(columns):
                raise InputError(
                    f"Line {line} of {path} has {len(cells)} cells, fewer than the lines above it. "
                    "Copy the file again, or remove the line."
                )
        chosen = [cells[column] or "nan" for _, cells in block for column in columns]
        try:
            values = list(map(float, chosen))
        except ValueError:
            parsed = list(map(number, chosen))
            if None in parsed:
                at = parsed.index(None)
                raise InputError(
                    f"Line {block[at // len(columns)][0]} of {path} holds '{chosen[at][:40]}' "
                    "where a number belongs. Correct it."
                ) from None
            values = [value for value in parsed if value is not None]
        blocks.append(np.reshape(values, (len(block), -1)))
    return np.concatenate(blocks)


def _is_data(cells: list[str], width: int) -> bool:
    values = [number(cell) for cell in cells if cell.strip()]
    found = len(values) - values.count(None)
    return len(cells) >= width and found > len(values) / 2 and found >= min(2, width)


def _width(cells: list[str]) -> int:
    return len(cells) - len([*itertools.takewhile(lambda cell: not cell.strip(), cells[::-1])])


def _fitting(path: Path, rows: Iterable[Row], width: int) -> Iterator[Row]:
    for line, cells in rows:
        if len(cells) > width and _width(cells) > width:
            raise InputError(
                f"Line {line} of {path} has {_width(cells)} cells under {width} columns. If commas "
                "are both its separator and its decimal mark, save it with semicolons."
            )
        yield line, cells


def read_table(path: Path) -> Table:
    """The columns of numbers. Titles above the headings, and columns of text, are passed over."""
    rows = read_rows(path)
    top = list(itertools.islice(rows, MOST_TITLE_ROWS))
    width = min((len(cells) for _, cells in top[-2:]), default=0)
    first = next((at for at, (_, cells) in enumerate(top) if _is_data(cells, width)), None)
    if first is None:
        raise InputError(
            f"{path} holds no rows of numbers. Give a table with a row for each frame."
        )
    sample = top[first][1]
    above = [
        cells for _, cells in top[:first] if 2 * sum(map(bool, cells)) >= max(_width(sample), 3)
    ]
    # Of several rows, such as names over units, the headings are the one with most distinct cells.
    names = max(reversed(above), key=lambda cells: len(set(cells)), default=[])
    names = [re.sub(r"^#\s*", "", name.strip()) for name in names if name != "#"]
    if len(names) == len(sample) - 1 == _width(sample) - 1:  # R gives row names no heading.
        names.insert(0, "")
    names = names or [""] * len(sample)
    body = top[first:]
    columns = [
        column
        for column in range(len(names))
        if any(number(cells[column]) is not None for _, cells in body if column < len(cells))
    ]
    values = numbers(path, _fitting(path, itertools.chain(body, rows), len(names)), columns)
    return Table(tuple(names[column] or str(column + 1) for column in columns), values)
