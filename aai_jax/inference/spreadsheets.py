"""CSV files in which text stays text."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from aai_jax import files

# A spreadsheet would compute these. Labels such as SAMPA's @U can compute nothing, and are kept.
FORMULA = re.compile(r"\s*(=|[-+@](?![\w:@]*$))")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if FORMULA.match(value) else value
    if isinstance(value, float):
        return round(value, 6) if math.isfinite(value) else ""
    return int(value) if isinstance(value, bool) else value


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A missing value is an empty cell."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    with (
        files.atomically(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="replace") as stream,
    ):
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_cell, headings))
        writer.writerows([_cell(row.get(heading)) for heading in headings] for row in rows)
