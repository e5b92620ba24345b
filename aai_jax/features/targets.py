"""Where targets have their origin, and the statistics that scale a fold's inputs and targets."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from aai_jax.config import Data
from aai_jax.features.prepared import Prepared
from aai_jax.protocol.channels import sensor_and_axis

PerUtterance = Float[np.ndarray, "utterance channel"]

SMALLEST_SCALE = 1e-3


class Origins(NamedTuple):
    """Points in the recordings' own coordinates. Each comes from its own speaker alone."""

    target: PerUtterance  # A target is EMA less this.
    jaw: PerUtterance  # An absolute position is EMA less this.


def find_origins(prepared: Prepared, data: Data) -> Origins:
    means = prepared.moments[:, 0, prepared.coefficients :]
    jaw_columns = [
        prepared.channels.index(f"JAW_{sensor_and_axis(c)[1]}") for c in prepared.channels
    ]
    speaker_mean, running = np.empty_like(means), np.empty_like(means)
    for speaker in np.unique(prepared.speakers):
        own = np.flatnonzero(prepared.speakers == speaker)
        weights = prepared.lengths[own, None]
        sums, frames = (
            np.cumsum(np.insert(v, 0, 0, 0), 0) for v in (means[own] * weights, weights)
        )
        speaker_mean[own] = sums[-1] / frames[-1]
        span = min(data.running_recordings, len(own))
        first = np.clip(np.arange(len(own)) - span // 2, 0, len(own) - span)
        running[own] = (sums[first + span] - sums[first]) / (frames[first + span] - frames[first])
    jaw = speaker_mean[:, jaw_columns]
    return Origins({"speaker_mean": speaker_mean, "jaw": jaw, "running": running}[data.origin], jaw)


def fold_statistics(
    prepared: Prepared, origins: Origins, training: Int[np.ndarray, " training"]
) -> dict[str, Float[np.ndarray, " _"]]:
    """Means and scales over the training frames, and the training speakers' mean posture."""
    weights, split = prepared.lengths[training], prepared.coefficients
    means, variances = prepared.moments[training].swapaxes(0, 1)
    means[:, split:] -= origins.target[training]
    mean = np.average(means, 0, weights)
    scale = np.sqrt(np.average(variances + (means - mean) ** 2, 0, weights)).clip(SMALLEST_SCALE)
    postures, speakers = (origins.target - origins.jaw)[training], prepared.speakers[training]
    statistics = {
        "mfcc_mean": mean[:split],
        "mfcc_scale": scale[:split],
        "target_mean": mean[split:],
        "target_scale": scale[split:],
        "posture": np.mean([postures[speakers == s].mean(0) for s in np.unique(speakers)], axis=0),
    }
    return {name: values.astype(np.float32) for name, values in statistics.items()}
