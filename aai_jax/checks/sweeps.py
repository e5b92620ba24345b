"""Faults of single utterances, judged against the same sitting's others."""

from collections.abc import Iterator

import numpy as np

from aai_jax.checks import layout
from aai_jax.checks.findings import Fault, Sitting
from aai_jax.protocol.channels import TONGUE_SENSORS

Faults = Iterator[tuple[int, Fault]]  # By place in the sitting.

STILL_TONGUE_MM, STILL_MM = 0.4, 0.12  # A lip or the jaw may move little in speech.
STILL_SHARE = 0.25  # Of the sitting's usual movement.
LEAST_CONTRAST_DB = 6
ASTRAY_MM, ASTRAY_DEVIATIONS = 8, 5
WILD_MM, WILD_FACTOR = 8, 3
JUMP_FACTOR, JUMP_MM = 2.5, (6, 10)  # In one frame. A fast tongue tip covers about 5 mm.
CLIPPED_SHARES = 0.001, 0.01  # To warn, and to leave out.
MOST_FILLED_SHARE = 0.3


def still_limits(sitting: Sitting) -> np.ndarray:
    return np.where(np.isin(sitting.sensors, TONGUE_SENSORS), STILL_TONGUE_MM, STILL_MM)


def _not_speech(sitting: Sitting) -> Faults:
    movement, tongue = sitting.movement, np.isin(sitting.sensors, TONGUE_SENSORS)
    resting = movement < STILL_SHARE * np.median(movement, axis=0)
    quiet = sitting.detail("contrast") < LEAST_CONTRAST_DB
    for at in np.flatnonzero(resting.any(axis=1) | quiet).tolist():
        if resting[at].all():
            yield at, Fault("no-speech", "no sensor moves, as in a bite-plane sweep")
        elif (~tongue).sum() > 1 and resting[at, ~tongue].all():
            yield at, Fault("no-speech", "only the tongue moves, as in a palate trace")
        elif quiet[at]:
            text = "its audio is steady noise with no speech, as in a palate trace"
            yield at, Fault("no-speech", text)


def _flat(sitting: Sitting) -> Faults:
    flat = sitting.movement < still_limits(sitting)
    for at, sensor in np.argwhere(flat & (np.median(flat, axis=0) <= 0.5)).tolist():
        moved = sitting.movement[at, sensor]
        yield at, Fault("flat", f"sensor {sitting.sensors[sensor]} is flat, moving {moved:.2f} mm")


def astray(sitting: Sitting) -> Faults:
    distances = np.linalg.norm(sitting.means - np.median(sitting.means, axis=0), axis=-1)
    far = distances > np.maximum(ASTRAY_MM, ASTRAY_DEVIATIONS * np.median(distances, axis=0))
    for at in np.flatnonzero(far.any(axis=1)).tolist():
        points = layout.points_of(sitting.sensors, sitting.means[at])
        fault = layout.units_fault(points, sitting.movement[at].max()) or layout.layout_fault(
            points
        )
        worst = (distances[at] * far[at]).argmax()
        where = f"{distances[at, worst]:.0f} mm from where the speaker's other recordings have"
        if fault and fault.check != "layout" and far[at].sum() > 1:
            yield at, fault
        elif far[at].all() and len(far[at]) > 1:
            yield at, Fault("head", f"the head has moved, {where} it")
        else:
            text = f"sensor {sitting.sensors[worst]} seems detached, lying {where} it"
            yield at, Fault("detached", text)


def _jumps(sitting: Sitting) -> Faults:
    steps = sitting.detail("steps")[:, sitting.columns].max(axis=-1)
    limits = np.clip(JUMP_FACTOR * np.median(steps, axis=0), *JUMP_MM)
    for at, sensor in np.argwhere(steps > limits).tolist():
        text = f"sensor {sitting.sensors[sensor]} jumps by {steps[at, sensor]:.0f} mm in 10 ms"
        yield at, Fault("jumps", text)


def _wild(sitting: Sitting) -> Faults:
    limits = np.maximum(WILD_MM, WILD_FACTOR * np.median(sitting.movement, axis=0))
    for at, sensor in np.argwhere(sitting.movement > limits).tolist():
        moved = sitting.movement[at, sensor]
        text = f"sensor {sitting.sensors[sensor]} seems detached, swinging by {moved:.0f} mm"
        yield at, Fault("detached", text)


def _gaps(sitting: Sitting) -> Faults:
    shares = sitting.detail("gaps")[:, sitting.columns].max(axis=-1)
    for at in np.flatnonzero(shares.any(axis=1)).tolist():
        if shares[at].max() > MOST_FILLED_SHARE:
            sensor = sitting.sensors[shares[at].argmax()]
            yield at, Fault("gaps", f"sensor {sensor} has gaps in {shares[at].max():.0%} of it")
        else:
            yield at, Fault("gaps", "short gaps were interpolated", grave=False)


def _clipped(sitting: Sitting) -> Faults:
    shares = sitting.detail("clipped")
    for at in np.flatnonzero(shares > CLIPPED_SHARES[0]).tolist():
        if shares[at] > CLIPPED_SHARES[1]:
            yield at, Fault("clipped", f"{shares[at]:.0%} of its audio is clipped")
        else:
            yield at, Fault("clipped", "the audio is slightly clipped", grave=False)


def faults(sitting: Sitting) -> Faults:
    """An utterance's first fault is the one that best explains it."""
    strays = list(astray(sitting))
    yield from (stray for stray in strays if stray[1].check == "units")
    yield from _not_speech(sitting)
    yield from strays
    for check in (_flat, _jumps, _wild, _gaps, _clipped):
        yield from check(sitting)
