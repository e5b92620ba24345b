"""What inverting gives."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from aai_jax.errors import InputError
from aai_jax.features.tract import tract_variables

HIGHEST_RATE = 2000


def check_rate(rate: float) -> None:
    if not 1 <= rate <= HIGHEST_RATE:
        raise InputError(f"The output rate is {rate:g} Hz. Give one from 1 to {HIGHEST_RATE}.")


@dataclasses.dataclass(frozen=True, eq=False)
class Trajectories:
    """Positions in mm. Frames that are not `valid` only join those that are, without steps."""

    times: Float[np.ndarray, " frame"]
    channels: tuple[str, ...]
    positions: Float[np.ndarray, "frame channel"]
    valid: Bool[np.ndarray, " frame"]
    spread: Float[np.ndarray, "frame channel"] | None = None

    def at_rate(self, rate: float) -> "Trajectories":
        """Read off a smooth curve through the frames. A new frame needs valid ones either side."""
        from scipy.interpolate import PchipInterpolator  # Slow to import.

        check_rate(rate)
        times = np.arange(int(self.times[-1] * rate + 1e-6) + 1) / rate

        def throughout(mask: Bool[np.ndarray, " frame"]) -> Bool[np.ndarray, " new"]:
            return np.interp(times, self.times, mask) > 1 - 1e-6

        def track(values: Float[np.ndarray, " frame"]) -> Float[np.ndarray, " new"]:
            known = np.isfinite(values)
            if known.sum() < 2:
                return np.full(len(times), np.nan, np.float32)
            curve = PchipInterpolator(self.times[known], values[known])
            return np.where(throughout(known), curve(times), np.nan).astype(np.float32)

        def tracks(values: Float[np.ndarray, "frame channel"]) -> Float[np.ndarray, "new channel"]:
            return np.stack([track(column) for column in values.T], axis=1)

        spread = None if self.spread is None else tracks(self.spread)
        valid = throughout(self.valid)
        return Trajectories(times, self.channels, tracks(self.positions), valid, spread)

    def tract_variables(self, palate: Any = None) -> dict[str, Float[np.ndarray, " frame"]]:
        """By name, in mm. The constriction degrees need `palate`: points by x and z."""
        if palate is not None:
            palate = np.asarray(palate, float)
            if palate.shape[1:] != (2,) or len(palate) < 2 or not np.isfinite(palate).all():
                raise InputError("Give the palate as two or more rows of x and z, in mm.")
        return tract_variables(self.positions, self.channels, self.valid, palate)
