"""Sensor tracks as a file holds them, and their way to 100 Hz."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from aai_jax.protocol.channels import FRAME_RATE

FARTHEST_MM = 1000  # No sensor is a metre from the origin, so such values mark missing samples.
ALIAS_HZ, ALIAS_ORDER, ALIAS_DB = 40, 8, 40
MOST_AT_ONCE = 2**19  # Samples. Interpolating takes over ten times their memory.
BRIDGED_SAMPLES = 2.5  # One lost sample is no gap.

Columns = Float[np.ndarray, "_ column"]


@dataclasses.dataclass(frozen=True, eq=False)
class Tracks:
    """One articulograph file, in mm along its own axes, and NaN where a sample is missing."""

    sensors: tuple[str, ...]
    times: Float[np.ndarray, " frame"]  # Seconds into the audio.
    positions: Float[np.ndarray, "frame sensor 3"]


def side_by_side(tracks: Sequence[Float[np.ndarray, " _"]]) -> Columns:
    """Those that are shorter than the longest end in NaN."""
    columns = np.full((max(map(len, tracks)), len(tracks)), np.nan, np.float32)
    for column, track in enumerate(tracks):
        columns[: len(track), column] = track
    return columns


def bridged(times: Float[np.ndarray, " _"], values: Columns) -> Columns:
    """Straight lines across NaN. A column with no value at all stays as it is."""
    filled, missing = values.copy(), np.isnan(values)
    for column in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)):
        present = ~missing[:, column]
        filled[:, column] = np.interp(times, times[present], values[present, column])
    return filled


def zero_phase(sections: Float[np.ndarray, "section 6"], values: Columns, rate: float) -> Columns:
    """Filters forwards and backwards, which shifts nothing against the audio."""
    import scipy.signal  # Slow to import, and not needed once a corpus is cached.

    return scipy.signal.sosfiltfilt(
        sections, values, axis=0, padlen=min(len(values) - 1, round(rate / 5))
    )


@functools.cache
def _against_aliasing(rate: int) -> Float[np.ndarray, "section 6"]:
    import scipy.signal

    return scipy.signal.cheby2(ALIAS_ORDER, ALIAS_DB, ALIAS_HZ, fs=rate, output="sos")


def at_frame_rate(times: Float[np.ndarray, " _"], millimetres: Columns) -> Columns:
    """Frame `i` lies at `i` hundredths of a second, and is NaN inside a gap.

    `times` rise, evenly or not. Faster tracks first pass a Chebyshev II low-pass at 40 Hz.
    """
    import scipy.interpolate

    if len(times) < 3 or times[-1] < 0:
        return np.empty((0, millimetres.shape[1]), np.float32)
    if millimetres.size > MOST_AT_ONCE and millimetres.shape[1] > 1:
        return np.hstack([at_frame_rate(times, track[:, None]) for track in millimetres.T])
    times, step = times.astype(np.float64), float(np.median(np.diff(times)))
    values = np.where(np.abs(millimetres) < FARTHEST_MM, millimetres, np.nan).astype(np.float64)
    factor = max(1, math.ceil(1 / step / FRAME_RATE - 0.05))
    rate = factor * FRAME_RATE
    grid = np.arange(int(times[-1] * rate + 1e-3) + 1) / rate
    curve = scipy.interpolate.Akima1DInterpolator(times, np.nan_to_num(bridged(times, values)))
    even = curve(grid.clip(times[0], times[-1]))
    frames = (zero_phase(_against_aliasing(rate), even, rate) if factor > 1 else even)[::factor]
    for track, present in zip(frames.T, ~np.isnan(values.T), strict=True):
        known = np.r_[-np.inf, times[present], np.inf]
        after = np.searchsorted(known, wanted := grid[::factor])
        distances = np.stack([wanted - known[after - 1], known[after] - wanted])
        track[(distances.sum(0) > BRIDGED_SAMPLES * step) & (distances.min(0) > step / 2)] = np.nan
    return frames.astype(np.float32)
