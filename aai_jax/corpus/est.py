"""Tracks of the Edinburgh Speech Tools, in which MOCHA-TIMIT and mngu0 keep their EMA.

A text header ends with `EST_Header_End`. Each row then holds a time in seconds, a flag that is 0
for a missing frame, and the channels, as float32 or as text. Some text copies have lost the header.
"""

import io
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from aai_jax.errors import InputError

MAGIC = b"EST_File"
HEADER_END = re.compile(rb"EST_Header_End[ \t]*\r?\n")
BYTE_ORDERS = {"01": "<f4", "10": ">f4"}
LEADING_COLUMNS = 2


class Track(NamedTuple):
    """In the file's own units and axes, and NaN where missing."""

    names: tuple[str, ...]  # Empty if the file has no header.
    times: Float[np.ndarray, " frame"]
    values: Float[np.ndarray, "frame channel"]


def _text_rows(body: bytes) -> Float[np.ndarray, "frame column"]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # About having no rows.
        return np.loadtxt(
            io.StringIO(body.decode("utf-8-sig"), newline=None), ndmin=2, comments=None
        )


def _named_rows(header: bytes, body: bytes) -> tuple[tuple[str, ...], np.ndarray]:
    keys = dict(re.findall(r"^(\w+)[ \t]+(.*?)\s*$", header.decode("latin-1"), re.MULTILINE))
    for key in ("DataType", "NumFrames", "NumChannels"):
        if key not in keys:
            raise ValueError(f"its header has no {key}")
    frames, channels = int(keys["NumFrames"]), int(keys["NumChannels"])
    columns = LEADING_COLUMNS + channels
    if keys["DataType"].lower() == "ascii":
        values = _text_rows(body).ravel()
    elif order := BYTE_ORDERS.get(keys.get("ByteOrder", "")):
        values = np.frombuffer(body, order, len(body) // 4)
    else:
        raise ValueError("its ByteOrder is neither 01 nor 10")
    if frames < 1 or len(values) != frames * columns:
        raise ValueError(
            f"its header claims {frames} rows of {columns} values, and it holds {len(values)}"
        )
    names = tuple(keys.get(f"Channel_{index}", "") for index in range(channels))
    return names, values.reshape(frames, columns).astype(np.float64)


def read_track(path: Path) -> Track:
    content = path.read_bytes()
    try:
        if MAGIC not in content[:16]:
            names, rows = tuple[str, ...](), _text_rows(content)
        elif end := HEADER_END.search(content):
            names, rows = _named_rows(content[: end.start()], content[end.end() :])
        else:
            raise ValueError("its header has no end")
        if len(rows) < 2 or rows.shape[1] <= LEADING_COLUMNS:
            raise ValueError("it has under two rows of time, flag and channels")
        if not (np.isfinite(rows[:, 0]).all() and (np.diff(rows[:, 0]) > 0).all()):
            raise ValueError("the times in its first column do not rise")
    except ValueError as error:
        raise InputError(
            f"{path} is truncated, or not an EST track ({error}). Copy it again, or remove it."
        ) from error
    return Track(names, rows[:, 0], np.where(rows[:, 1:2] == 0, np.nan, rows[:, LEADING_COLUMNS:]))
