"""Tract variables: the lips' opening, and where and how closely the tongue nears the palate."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from aai_jax.protocol.channels import TONGUE_SENSORS, channels_of, sensors_of

Points = Float[np.ndarray, "_ 2"]  # x and z, in mm.


def _distance_to_line(points: Points, corners: Points) -> Float[np.ndarray, " _"]:
    """To the nearest point on any segment, a segment at a time to bound memory."""
    places, line = points @ [1, 1j], np.sort(np.unique(corners @ [1, 1j]))
    nearest = np.abs(places - line[0])
    for start, step in zip(line, np.diff(line), strict=False):
        along = ((places - start) / step).real.clip(0, 1)
        nearest = np.minimum(nearest, np.abs(places - start - along * step))
    return nearest


def tract_variables(
    positions: Float[np.ndarray, "frame channel"],
    channels: Sequence[str],
    speech: Bool[np.ndarray, " frame"],
    palate: Points | None = None,
) -> dict[str, Float[np.ndarray, " frame"]]:
    """Those that the channels allow, in mm. Medians are over the frames of `speech`."""
    at = {
        sensor: positions[:, [channels.index(name) for name in channels_of([sensor])]]
        for sensor in sensors_of(channels)
        if set(channels_of([sensor])) <= set(channels)
    }

    def advance(sensor: str) -> Float[np.ndarray, " frame"]:
        forward = at[sensor][:, 0]
        return forward - np.nanmedian(forward[speech] if speech.any() else forward)

    found = {}
    if {"UL", "LL"} <= set(at):
        found["LA"] = np.linalg.norm(at["UL"] - at["LL"], axis=1)
    if "LL" in at:
        found["LP"] = advance("LL")
    if {"UL", "JAW"} <= set(at):
        found["JA"] = np.linalg.norm(at["UL"] - at["JAW"], axis=1)
    for sensor in (sensor for sensor in reversed(TONGUE_SENSORS) if sensor in at):
        found[f"{sensor}CL"] = -advance(sensor)
        if palate is not None:
            found[f"{sensor}CD"] = _distance_to_line(at[sensor], palate)
    return found
