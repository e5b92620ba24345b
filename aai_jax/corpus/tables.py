"""Tables of numbers, as programs and spreadsheets save them."""

import contextlib
import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from aai_jax.corpus.text import read_lines
from aai_jax.errors import InputError

SEPARATORS = "\t;,"
MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none", "--undefined--"})
BLOCK_ROWS = 4096
MOST_TITLE_ROWS = 100

Row = tuple[int, str]  # A line's number and text.
Converters = Mapping[int | str, Callable[[str], float]]


class Table(NamedTuple):
    """Columns without headings are named by their number, from 1. NaN stands for a missing cell."""

    headings: tuple[str, ...]
    values: Float[np.ndarray, "row column"]
    times: Float[np.ndarray, " row"] | None = None  # In seconds, where the file states them.


def split_cells(path: Path, lines: Iterable[str], separator: str) -> list[list[str]]:
    """A space as the separator stands for any run of spaces."""
    spaced = separator == " "
    rows = map(str.strip, lines) if spaced else lines
    try:
        found = csv.reader(rows, delimiter=separator, skipinitialspace=spaced)
        return [[cell.strip() for cell in cells] for cells in found]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as CSV.") from error


def number(cell: str) -> float | None:
    text = cell.lower().replace(",", ".").replace("\u2212", "-")
    try:
        return np.nan if text in MISSING else float(text)
    except ValueError:
        return None


class Sheet:
    """A text file of rows, which is never held whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.top = list(itertools.islice(self.rows(), MOST_TITLE_ROWS))
        last = "".join(line for _, line in self.top[-2:])  # No title or heading misleads there.
        self.separator = next((s for s in SEPARATORS if s in last), " ")

    def rows(self, start: int = 0) -> Iterator[Row]:
        """Those that are not blank, from the `start`-th of them on."""
        numbered = enumerate(read_lines(self.path), 1)
        return itertools.islice((r for r in numbered if r[1].strip(' \t;,"\n')), start, None)

    def cells(self, row: Row) -> list[str]:
        return split_cells(self.path, [row[1]], self.separator)[0]

    def _plain(
        self, block: list[Row], columns: Sequence[int], converters: Converters
    ) -> np.ndarray:
        """NumPy's parser, which is several times as fast, but takes plain numbers only."""
        text, gap = "".join(line for _, line in block), self.separator
        if '"' in text:
            raise ValueError("a quoted cell may hold the separator")
        if gap != ",":
            text = text.replace(",", ".")
        if gap != " ":  # Twice, as neighbouring empty cells share a separator.
            text = text.replace(2 * gap, f"{gap}nan{gap}").replace(2 * gap, f"{gap}nan{gap}")
            text = text.replace(f"{gap}\n", f"{gap}nan\n")
        return np.loadtxt(
            text.split("\n"),
            delimiter=gap.strip(" ") or None,
            comments=None,
            usecols=columns,
            converters=converters or None,
            ndmin=2,
        )

    def _careful(self, row: Row, columns: Sequence[int], converters: Converters) -> Iterator[float]:
        if len(cells := self.cells(row)) <= max(columns):
            raise InputError(
                f"Line {row[0]} of {self.path} has {len(cells)} cells, and {max(columns) + 1} are "
                "needed. Copy the file again, or remove the line."
            )
        for column in columns:
            if (value := converters.get(column, number)(cells[column])) is None:
                raise InputError(
                    f"Line {row[0]} of {self.path} holds '{cells[column][:40]}' where a number "
                    "belongs. Correct it."
                )
            yield value

    def _block(
        self, block: list[Row], columns: Sequence[int], converters: Converters
    ) -> np.ndarray:
        with contextlib.suppress(ValueError):
            return self._plain(block, columns, converters)
        return np.array([list(self._careful(row, columns, converters)) for row in block])

    def numbers(
        self, rows: Iterator[Row], columns: Sequence[int], converters: Converters | None = None
    ) -> Float[np.ndarray, "row column"]:
        blocks = [np.empty((0, len(columns)))]
        while block := list(itertools.islice(rows, BLOCK_ROWS)):
            blocks.append(self._block(block, columns, converters or {}))
        return np.concatenate(blocks)


def _is_data(cells: list[str], width: int) -> bool:
    values = [number(cell) for cell in cells if cell]
    found = len(values) - values.count(None)
    return len(cells) >= width and 2 * found >= max(len(values), 1)


def _is_text(cell: str) -> bool:
    return number(cell) is None and any(map(str.isalpha, cell))


def _width(cells: list[str]) -> int:
    return max((at for at, cell in enumerate(cells, 1) if cell), default=0)


def _fitting(sheet: Sheet, rows: Iterable[Row], width: int) -> Iterator[Row]:
    for row in rows:
        if row[1].count(sheet.separator) >= width and (own := _width(sheet.cells(row))) > width:
            raise InputError(
                f"Line {row[0]} of {sheet.path} has {own} cells under {width} columns. If commas "
                "are both its separator and its decimal mark, save it with semicolons."
            )
        yield row


def _headings(above: list[list[str]], sample: list[str]) -> list[str]:
    """Of several rows, such as names over units, they are the one with most distinct cells."""
    wide = [cells for cells in above if 2 * sum(map(bool, cells)) >= max(_width(sample), 3)]
    names = max(reversed(wide), key=lambda cells: len(set(cells)), default=[""] * len(sample))
    names = [re.sub(r"^#\s*", "", name) for name in names if name != "#"]
    unheaded_row_names = len(names) + 1 == len(sample) == _width(sample)  # As R writes them.
    return [""] * unheaded_row_names + names


def read_table(path: Path) -> Table:
    """The columns of numbers. Titles above the headings, and columns of text, are passed over."""
    sheet = Sheet(path)
    top = list(map(sheet.cells, sheet.top))
    width = min(map(len, top[-2:]), default=0)
    first = next((at for at, cells in enumerate(top) if _is_data(cells, width)), None)
    if first is None:
        raise InputError(
            f"{path} holds no rows of numbers. Give a table with a row for each frame."
        )
    names = _headings(top[:first], top[first])
    columns = [
        column
        for column in range(len(names))
        if not all(_is_text(cells[column]) for cells in top[first:] if column < len(cells))
    ]
    values = sheet.numbers(_fitting(sheet, sheet.rows(first), len(names)), columns)
    return Table(tuple(names[column] or str(column + 1) for column in columns), values)
