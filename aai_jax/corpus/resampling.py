"""From an articulograph's own clock to 100 frames a second, with no shift against the audio."""

import functools

import numpy as np
from jaxtyping import Float

from aai_jax.errors import UnusableUtteranceError
from aai_jax.protocol.channels import FRAME_RATE

ORDER, STOP_HZ, STOP_DB = 8, 40, 40  # Chebyshev II. Run both ways, it takes off 80 dB.
ALIASING_RATE = 1.1 * FRAME_RATE  # Slower tracks are only interpolated.
RATES = (10, 10_000)
LONGEST_STEP = 2.5  # In samples. A longer step of the clock is a gap.


@functools.cache
def _low_pass(rate: int) -> Float[np.ndarray, "section 6"]:
    import scipy.signal  # Slow to import, and not needed once a corpus is cached.

    return scipy.signal.cheby2(ORDER, STOP_DB, STOP_HZ, fs=rate, output="sos")


def _interpolated(
    wanted: Float[np.ndarray, " frame"],
    times: Float[np.ndarray, " sample"],
    values: Float[np.ndarray, "sample channel"],
) -> Float[np.ndarray, "frame channel"]:
    """Bridges missing samples, so that the filter does not spread them."""
    result = np.zeros((len(wanted), values.shape[1]))
    for column, present in enumerate(np.isfinite(values).T):
        if present.any():
            result[:, column] = np.interp(wanted, times[present], values[present, column])
    return result


def at_frame_rate(
    times: Float[np.ndarray, " sample"], values: Float[np.ndarray, "sample channel"]
) -> Float[np.ndarray, "frame channel"]:
    """Frame `i` is at `i` hundredths of a second, and NaN where the track has no sample near it.

    `times` are in seconds and must rise, but need not be even.
    """
    step = float(np.median(np.diff(times))) if len(times) > 1 else np.inf
    if not 1 / RATES[1] <= step <= 1 / RATES[0]:
        raise UnusableUtteranceError(f"its EMA has no rate between {RATES[0]} and {RATES[1]} Hz")
    if times[-1] < 0 or max(times[-1], times[-1] - times[0]) > 10 * len(times) * step + 1:
        raise UnusableUtteranceError(
            f"its EMA runs from {times[0]:g} to {times[-1]:g} s with only {len(times)} samples"
        )
    wanted = np.arange(int(times[-1] * FRAME_RATE + 1e-3) + 1) / FRAME_RATE
    if 1 / step > ALIASING_RATE:
        import scipy.signal

        even = np.linspace(times[0], times[-1], round((times[-1] - times[0]) / step) + 1)
        smooth = scipy.signal.sosfiltfilt(
            _low_pass(round(1 / step)),
            _interpolated(even, times, values),
            axis=0,
            padlen=min(len(even) - 1, round(0.2 / step)),
        )
        frames = _interpolated(wanted, even, smooth)
    else:
        frames = _interpolated(wanted, times, values)
    nearest = np.round(np.interp(wanted, times, np.arange(len(times)))).astype(int)
    near = np.abs(times[nearest] - wanted) <= max(LONGEST_STEP * step, 1 / FRAME_RATE) / 2
    return np.where(near[:, None] & np.isfinite(values[nearest]), frames, np.nan).astype(np.float32)
