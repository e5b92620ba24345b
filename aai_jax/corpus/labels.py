"""Labelled intervals, from Praat TextGrids and `.lab` files."""

import re
from collections.abc import Mapping
from pathlib import Path

from aai_jax.corpus.text import read_text
from aai_jax.corpus.utterance import Phone
from aai_jax.errors import InputError

Intervals = tuple[Phone, ...]

SUFFIXES = (".textgrid", ".lab")
PHONE_TIERS = ("phones", "phone", "phonemes", "phoneme", "segments", "segment", "mau")
HTK_UNITS = 10**7  # In a second.
# Whole numbers in this range are milliseconds or samples, and the file does not say which.
UNCLEAR_TIMES = range(100, HTK_UNITS // 10)

_NUMBER = r'"?([-+]?(?:\d+{0}?\d*|{0}\d+)(?:[eE][-+]?\d+)?)"?'
_ROWS = [
    re.compile(rf"{_NUMBER.format(mark)}{gap}{_NUMBER.format(mark)}(?:{gap}(.*))?")
    for gap, mark in ((r"\s+", "[.,]"), (r"\s*;\s*", "[.,]"), (r"\s*,\s*", r"\."))
]
_STATED_SIZES = re.compile(r'"IntervalTier".*\n.*\n.*\n.*\n\D*(\d+)')


def read_tiers(path: Path) -> dict[str, Intervals]:
    """A TextGrid's interval tiers by name, with the empty intervals."""
    from praatio.utilities import textgrid_io

    text = read_text(path)
    head, _, body = re.sub(r"[ \t]*\n(?:[ \t]*\n)*", "\n", text.lstrip()).partition('"TextGrid"\n')
    # praatio counts the header's lines, and reads no exponents, which Praat writes under 0.0001.
    body = re.sub(r"(?m)= (\d[\d.]*e-\d+) *$", lambda time: f"= {float(time[1]):.20f}", body)
    try:
        grid = textgrid_io.parseTextgridStr(f'{head}"TextGrid"\n\n{body}\n', True)
        found = [
            (tier["name"], tuple(Phone(s, float(a), float(b)) for a, b, s in tier["entries"]))
            for tier in grid["tiers"]
            if tier["class"] == "IntervalTier"
        ]
    except Exception as error:  # praatio raises many kinds, depending on where the file ends.
        raise InputError(
            f"{path} is not a whole TextGrid in text form. In Praat, use Save as text file."
        ) from error
    if [len(tier) for _, tier in found] != list(map(int, _STATED_SIZES.findall(body))):
        raise InputError(f"{path} holds fewer intervals than it states. Save it again in Praat.")
    tiers: dict[str, Intervals] = {}
    for number, (name, intervals) in enumerate(found, 1):
        tiers[f"{name} {number}" if name in tiers else name] = intervals
    return tiers


def find_tier(tiers: Mapping[str, Intervals], *names: str) -> Intervals | None:
    """The first of `names` that is a tier, in any letter case."""
    folded = {name.strip().casefold(): intervals for name, intervals in reversed([*tiers.items()])}
    found = (tiers.get(name, folded.get(name.strip().casefold())) for name in names)
    return next((intervals for intervals in found if intervals is not None), None)


def named_tier(path: Path, tiers: Mapping[str, Intervals], *names: str) -> Intervals:
    if (found := find_tier(tiers, *names)) is None:
        raise InputError(
            f"{path} has no interval tier '{names[0]}'. "
            f"Name one of its tiers: {', '.join(tiers) or 'it has none'}."
        )
    return found


def _from_textgrid(path: Path, tier: str | None) -> Intervals:
    tiers = read_tiers(path)
    if tier is None and len(tiers) == 1:
        return next(iter(tiers.values()))
    return named_tier(path, tiers, *([tier] if tier else PHONE_TIERS))


def _rows(path: Path) -> tuple[list[tuple[float, float, str]], bool]:
    """Two numbers and a label for each row, and whether an xlabel header stands above them."""
    rows: list[tuple[float, float, str]] = []
    xlabel = False
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip(" \t;,"):
            continue
        if match := next(filter(None, (row.fullmatch(line.strip()) for row in _ROWS)), None):
            first, second = (float(cell.replace(",", ".")) for cell in match.group(1, 2))
            rows.append((first, second, re.sub(r'^"(.*)"$', r"\1", match[3] or "")))
        elif rows:
            raise InputError(
                f"Line {number} of {path} is '{line[:60]}', not two times and a label. Correct it."
            )
        else:
            xlabel |= line.strip(" \t;,") == "#"
    return rows, xlabel


def _from_lab(path: Path) -> Intervals:
    rows, xlabel = _rows(path)
    if not rows:
        raise InputError(f"{path} holds no timed labels. Give rows of start, end and label.")
    firsts, seconds, labels = zip(*rows, strict=True)
    starts, ends = ((0.0, *firsts[:-1]), firsts) if xlabel else (firsts, seconds)
    unit = 1
    if all(time.is_integer() for time in (*starts, *ends)):
        if int(max(ends)) in UNCLEAR_TIMES:
            raise InputError(
                f"{path} ends at {max(ends):.0f}, which may be milliseconds or samples. "
                "Give its times in seconds."
            )
        if max(ends) >= UNCLEAR_TIMES.stop:
            unit = HTK_UNITS
            labels = tuple(label.partition(" ")[0] for label in labels)  # A score may follow.
    return tuple(Phone(s, a / unit, b / unit) for s, a, b in zip(labels, starts, ends, strict=True))


def read_labels(path: Path, tier: str | None = None) -> Intervals:
    """The intervals of a label file, in seconds, with silences.

    Of a TextGrid: `tier`, or else its only interval tier, or else the one named like "phones".
    Any other file has rows of start, end and label, in seconds or HTK's units; or, under a line
    that is only `#`, rows of end, colour and label.
    """
    return _from_textgrid(path, tier) if path.suffix.lower() == ".textgrid" else _from_lab(path)
