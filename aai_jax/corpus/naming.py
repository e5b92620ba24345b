"""How a description points at recordings: without regard to case, accents' form or zeros."""

import fnmatch
import re
import unicodedata

from aai_jax.corpus import ema, labels, sound

SUFFIXES = frozenset({*ema.LAB_SUFFIXES, *sound.SUFFIXES, *labels.SUFFIXES, ".txt", ".mat", ".ema"})
WILDCARDS = {
    "**/": "(?:.*/)?",
    "**": ".*",
    "*": "[^/]*",
    "?": "[^/]",
    "{speaker}": "(?P<speaker>[^/]+?)",
    "{session}": "(?P<session>[^/]+?)",
}


def composed(text: str) -> str:
    """macOS stores an accent apart from its letter, and Windows users type backslashes."""
    return unicodedata.normalize("NFC", text).replace("\\", "/")


def parts_of(name: str) -> tuple[str, ...]:
    """Spreadsheets turn sweep 0023 into 23, so the two are alike."""
    text = composed(name).strip().casefold()
    stem, dot, suffix = text.rpartition(".")
    parts = (stem if dot + suffix in SUFFIXES else text).split("/")
    return tuple(part.lstrip("0") or "0" if part.isdecimal() else part for part in parts if part)


def _fits(part: str, wanted: str) -> bool:
    if part.isdecimal() and (span := re.fullmatch(r"(\d+)-(\d+)", wanted)):
        return int(span[1]) <= int(part) <= int(span[2])
    return part == wanted or fnmatch.fnmatchcase(part, wanted)


def points_at(pattern: tuple[str, ...], name: tuple[str, ...]) -> bool:
    """Whether the pattern is a run of the name's parts: a speaker, a folder, a sweep or a range."""
    starts = range(len(name) - len(pattern) + 1)
    return bool(pattern) and any(all(map(_fits, name[start:], pattern)) for start in starts)


def file_pattern(pattern: str) -> re.Pattern[str]:
    """For paths under the corpus's folder. A name that stands twice must be the same twice."""
    pieces = re.split(f"({'|'.join(map(re.escape, WILDCARDS))})", composed(pattern).lower())
    expression = ""
    for piece in pieces:
        again = piece.startswith("{") and piece in WILDCARDS and WILDCARDS[piece] in expression
        expression += f"(?P={piece[1:-1]})" if again else WILDCARDS.get(piece, re.escape(piece))
    return re.compile(expression, re.IGNORECASE)
