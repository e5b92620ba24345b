"""RMSE and correlation for each utterance and channel, over real frames only."""

from typing import Protocol, runtime_checkable

import jax.numpy as jnp
from jaxtyping import Array, Float

Trajectories = Float[Array, "*frame channel"]
Scores = Float[Array, "utterance channel"]

STILL_MM = 1e-4  # A smaller deviation is the rounding error of a constant.


@runtime_checkable
class Utterances(Protocol):
    """Knows which frames belong to which utterance."""

    def mean(self, frames: Trajectories) -> Scores: ...

    def spread(self, values: Scores) -> Float[Array, "..."]: ...


def rmse(predicted: Trajectories, measured: Trajectories, utterances: Utterances) -> Scores:
    return jnp.sqrt(utterances.mean((predicted - measured) ** 2))


def pcc(predicted: Trajectories, measured: Trajectories, utterances: Utterances) -> Scores:
    """Pearson's r: 0 for a constant prediction, and NaN where the measurement is constant."""
    a, b = (track - utterances.spread(utterances.mean(track)) for track in (predicted, measured))
    deviation_a, deviation_b = (jnp.sqrt(utterances.mean(track**2)) for track in (a, b))
    r = utterances.mean(a * b) / (deviation_a * deviation_b)
    return jnp.where(deviation_b < STILL_MM, jnp.nan, jnp.where(deviation_a < STILL_MM, 0.0, r))
