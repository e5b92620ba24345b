"""Finds a recording's labels, and measures each labelled interval."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aai_jax.corpus.utterance import Phone
from aai_jax.errors import InputError
from aai_jax.inference.formats import Output
from aai_jax.inference.layout import frames_of

TABLE = "intervals.csv"


class LabelFinder:
    """Looks beside the audio, or in `place`: a folder, or the one file."""

    def __init__(self, place: Path | None, suffixes: Sequence[str]) -> None:
        self._place, self._suffixes = place, suffixes
        self._listing = functools.cache(self._list)

    @staticmethod
    def _list(folder: Path) -> dict[str, Path]:
        return {path.name.casefold(): path for path in folder.glob("*")}

    def find(self, audio: Path, subfolder: Path) -> Path:
        if self._place and not self._place.is_dir():
            return self._place
        folders = [self._place / subfolder, self._place] if self._place else [audio.parent]
        for folder in folders:
            for suffix in self._suffixes:
                if path := self._listing(folder).get((audio.stem + suffix).casefold()):
                    return path
        raise InputError(
            f"there is no {audio.stem}{self._suffixes[0]} in {folders[-1]}; "
            "put it there, or say where it is with --textgrid"
        )


def measure(intervals: Sequence[Phone], output: Output) -> list[dict[str, Any]]:
    """For each column at 100 Hz, its mean over the valid frames and its value at the midpoint."""
    columns, valid = output.columns, output.trajectories.valid
    del columns["valid"]
    values = np.where(valid[:, None], np.stack(list(columns.values()), axis=1), np.nan)
    rows = []
    for interval in (interval for interval in intervals if interval.is_speech):
        label, start, end = interval
        frames = frames_of(interval, len(valid))
        middle = min(max((start + end) / 2 * output.rate, frames.start), frames.end - 1)
        before, after = values[int(middle)], values[int(np.ceil(middle))]
        own = values[frames.frames]
        with np.errstate(invalid="ignore"):
            means = np.nansum(own, axis=0) / np.isfinite(own).sum(axis=0)
        row = {"label": label, "start": start, "end": end, "duration": end - start}
        row["valid_share"] = float(valid[frames.frames].mean())
        for kind, found in {"mid": before + middle % 1 * (after - before), "mean": means}.items():
            for name, value in zip(columns, found.tolist(), strict=True):
                row[f"{name}_{kind}"] = round(value, 3) if np.isfinite(value) else None
        rows.append(row)
    return rows
