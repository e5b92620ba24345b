"""Finds the files of each recording in a published corpus, whose names are unique."""

import re
from collections.abc import Sequence
from pathlib import Path

from aai_jax.corpus.utterance import LeftOut
from aai_jax.errors import InputError


def in_two_places(first: Path, second: Path) -> InputError:
    return InputError(
        f"{first} and {second} are the same recording in two places. Remove one of them."
    )


def has_name(path: Path, name: re.Pattern[str], suffix: str) -> bool:
    return path.suffix.lower() == suffix and bool(name.fullmatch(path.stem.lower()))


def paired(
    files: Sequence[Path], name: re.Pattern[str], needed: Sequence[str], optional: Sequence[str]
) -> tuple[dict[str, dict[str, Path]], list[LeftOut]]:
    """By name in lower case and then by suffix, in whichever folders they lie."""
    found: dict[str, dict[str, Path]] = {}
    for path in files:
        stem, suffix = path.stem.lower(), path.suffix.lower()
        if suffix in (*needed, *optional) and name.fullmatch(stem):
            first = found.setdefault(stem, {}).setdefault(suffix, path)
            if first != path:
                raise in_two_places(first, path)
    whole, left_out = {}, []
    for stem, paths in sorted(found.items()):
        if missing := [suffix for suffix in needed if suffix not in paths]:
            left_out.append(LeftOut(stem, f"it has no {' or '.join(missing)} file"))
        else:
            whole[stem] = {s: paths[s] for s in (*needed, *optional) if s in paths}
    return whole, left_out
