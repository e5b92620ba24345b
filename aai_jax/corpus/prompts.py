"""A lab's list of what was said in each sweep."""

import collections
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from aai_jax.corpus.naming import parts_of
from aai_jax.corpus.tables import SEPARATORS, split_cells
from aai_jax.corpus.text import read_text
from aai_jax.errors import InputError

Prompts = Mapping[tuple[str, ...], str]

NAME_HEADINGS = ("sweep", "file", "filename", "recording", "name", "trial")
TEXT_HEADINGS = ("prompt", "sentence", "text")
FOLDER_HEADINGS = ("speaker", "session")


def keyed(pairs: Iterable[tuple[str, str]], path: Path) -> Prompts:
    prompts: dict[tuple[str, ...], str] = {}
    for name, text in pairs:
        if prompts.setdefault(parts_of(name), text.strip()) != text.strip():
            raise InputError(
                f"{path} gives {name} two prompts. If they are two speakers' or days', write the "
                f"folder too, as in anna/{name}."
            )
    return prompts


def read_prompts(path: Path) -> Prompts:
    """Rows of a sweep's name and its prompt; or any columns, under headings that say which."""
    lines = read_text(path).split("\n")
    firsts = (re.search(f"[{SEPARATORS}]", line) for line in lines)
    counts = collections.Counter(found[0] for found in firsts if found)
    separator = max(counts, key=counts.__getitem__, default=" ")
    if 2 * counts[separator] <= sum(bool(line.strip()) for line in lines) - 1:
        separator = " "  # The few commas are the prompts' own.
    rows = [cells for cells in split_cells(path, lines, separator) if any(cells)]
    for at, row in enumerate(rows):
        headings = [cell.casefold() for cell in row]
        name, text = (
            next((headings.index(h) for h in choices if h in headings), None)
            for choices in (NAME_HEADINGS, TEXT_HEADINGS)
        )
        if name is not None and text is not None:
            places = [headings.index(h) for h in FOLDER_HEADINGS if h in headings] + [name]
            end = None if text == len(row) - 1 else text + 1  # The last may hold bare separators.
            body = (cells for cells in rows[at + 1 :] if len(cells) > max(*places, text))
            pairs = (("/".join(c[p] for p in places), " ".join(c[text:end])) for c in body)
            return keyed(pairs, path)
    rows = [row for row in rows if any(row[1:])]
    if separator != " " and len(rows) > 1 and all(any(row[2:]) for row in rows):
        raise InputError(f"{path} has over two columns. Head two of them sweep and prompt.")
    return keyed(((row[0], " ".join(row[1:])) for row in rows), path)


def prompt_for(prompts: Prompts, speaker: str, name: str) -> str:
    """The entry that names the recording most fully, or nothing."""
    parts = parts_of(name)
    tails = [parts[start:] for start in range(len(parts))]
    keys = (*((*parts_of(speaker), *tail) for tail in tails), *tails)
    return next((prompts[key] for key in keys if key in prompts), "")
