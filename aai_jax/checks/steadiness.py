"""Movement that is not speech: of the whole head, and of a sensor over a sitting."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from aai_jax.checks.findings import Fault, Sitting

HEAD_MM = 1.3, 2.0  # To warn, and to stop.
DRIFT_MM = 4, 12
DRIFT_UTTERANCES = 21
FEWEST_UTTERANCES = 10


def _common_mm(positions: Float[np.ndarray, "row sensor 2"]) -> float:
    """What all sensors share adds to the covariance of every pair. Speech leaves some pair out."""
    least = [np.cov(positions[..., axis].T).min() for axis in range(2)]
    return float(np.sqrt(max(0, *least)))


def head_fault(sitting: Sitting) -> Fault | None:
    if len(sitting.sensors) < 3 or not {"UL", "LL", "JAW"} & {*sitting.sensors}:
        return None
    enough = len(sitting.utterances) >= FEWEST_UTTERANCES
    common = max(_common_mm(sitting.cloud), _common_mm(sitting.means) if enough else 0)
    slack = 1 if "UL" in sitting.sensors else 2  # All the others ride on the jaw.
    if common < slack * HEAD_MM[0]:
        return None
    text = (
        f"all sensors move together by {common:.1f} mm, as with uncorrected head movement. Give "
        "head-corrected files; or, if these are several days' recordings, make each day a session"
    )
    return Fault("head", text, common > slack * HEAD_MM[1])


def drift(sitting: Sitting) -> Float[np.ndarray, "window sensor 2"]:
    """A running median of the utterances' means, from the sitting's median."""
    span = min(DRIFT_UTTERANCES, len(sitting.utterances))
    smooth = np.median(sliding_window_view(sitting.means, span, axis=0), axis=-1)
    return smooth - np.median(sitting.means, axis=0)


def drift_faults(sitting: Sitting) -> Iterator[Fault]:
    for sensor, track in zip(sitting.sensors, drift(sitting).swapaxes(0, 1), strict=True):
        if (moved := float(np.linalg.norm(np.ptp(track, axis=0)))) > DRIFT_MM[0]:
            fastest = np.linalg.norm(np.diff(track, axis=0), axis=-1).argmax()
            text = (
                f"sensor {sensor} drifts by {moved:.0f} mm, most near "
                f"{sitting.names[fastest + DRIFT_UTTERANCES // 2 + 1]}. If it became detached or "
                "was glued again, leave those recordings out or start a session there; slow drift "
                "is removed by --config.data.origin=running"
            )
            yield Fault("drift", text, moved > DRIFT_MM[1])
