"""Text files as editors and spreadsheets save them."""

import json
from collections.abc import Iterator
from pathlib import Path

from aai_jax.errors import InputError


def read_lines(path: Path) -> Iterator[str]:
    """UTF-8 or UTF-16, with every kind of line end as `\\n`."""
    with path.open("rb") as stream:
        encoding = json.detect_encoding(stream.read(4))
    try:
        with path.open(encoding=encoding) as lines:
            yield from lines
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8 text.") from error


def read_text(path: Path) -> str:
    return "".join(read_lines(path))
