"""Where targets have their origin, and the statistics that scale a fold's inputs and targets."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real

from aai_jax.config import Data
from aai_jax.errors import InputError
from aai_jax.features.prepared import Prepared
from aai_jax.protocol.channels import sensor_and_axis

PerUtterance = Float[np.ndarray, "utterance channel"]

SMALLEST_SCALE = 1e-3
ANCHORS = ("JAW", "LL", "UL", "TT")  # Nearest to the jaw first.


class Origins(NamedTuple):
    """Points in the recordings' own coordinates. Each comes from its own speaker alone."""

    target: PerUtterance  # A target is EMA less this.
    jaw: PerUtterance  # An absolute position is EMA less this.
    anchor: str = "JAW"  # The sensor that stands for the jaw.


def _mean(
    values: Float[np.ndarray, "row column"], weights: Real[np.ndarray, "row weight"]
) -> Float[np.ndarray, " column"]:
    """0 where nothing weighs."""
    return (values * weights).sum(0) / weights.sum(0).clip(1)


def _pooled(
    means: Float[np.ndarray, "row column"],
    variances: Float[np.ndarray, "row column"],
    weights: Real[np.ndarray, "row weight"],
) -> tuple[Float[np.ndarray, " column"], Float[np.ndarray, " column"]]:
    """The mean and deviation of all the rows' frames together."""
    mean = _mean(means, weights)
    return mean, np.sqrt(_mean(variances + (means - mean) ** 2, weights)).clip(SMALLEST_SCALE)


def running_mean(
    means: Float[np.ndarray, "row column"], weights: Real[np.ndarray, "row weight"], span: int
) -> Float[np.ndarray, "row column"]:
    """Over `span` rows around each, weighted by counts of frames; over all where those are 0."""
    sums, frames = (np.cumsum(np.insert(v, 0, 0, 0), 0) for v in (means * weights, weights))
    span = min(span, len(means))
    first = np.clip(np.arange(len(means)) - span // 2, 0, len(means) - span)
    counts = frames[first + span] - frames[first]
    near = (sums[first + span] - sums[first]) / counts.clip(1)
    return np.where(counts > 0, near, _mean(means, weights))


def _anchor(prepared: Prepared, wanted: str) -> tuple[str, list[int]]:
    """A sensor that every utterance has, and its column for each channel's axis."""
    sensors, axes = zip(*map(sensor_and_axis, prepared.channels), strict=True)
    shared = np.array(prepared.channels)[prepared.present.all(axis=0)]
    for sensor in (wanted, *ANCHORS, *sensors):
        if all(f"{sensor}_{axis}" in shared for axis in axes):
            return sensor, [prepared.channels.index(f"{sensor}_{axis}") for axis in axes]
    raise InputError(
        "No sensor is in all the recordings, so their positions have no common origin. "
        "Give corpora that share a sensor."
    )


def find_origins(
    prepared: Prepared, data: Data, without: Int[np.ndarray, " _"] | None = None
) -> Origins:
    """Utterances in `without` enter a mean only where a recording day has no others."""
    means = np.nan_to_num(prepared.moments[:, 0, prepared.coefficients :])
    counted = ~np.isin(np.arange(len(means)), [] if without is None else without)
    speaker_mean, running = np.empty_like(means), np.empty_like(means)
    for own in prepared.sittings.values():
        weights = prepared.lengths[own, None] * prepared.present[own]
        if counted[own].any():
            weights = weights * counted[own, None]
        speaker_mean[own] = running_mean(means[own], weights, len(own))
        running[own] = running_mean(means[own], weights, data.running_recordings)
    anchor, columns = _anchor(prepared, data.anchor)
    jaw = speaker_mean[:, columns]
    target = {"speaker_mean": speaker_mean, "jaw": jaw, "running": running}[data.origin]
    return Origins(target, jaw, anchor)


def fold_statistics(
    prepared: Prepared, origins: Origins, training: Int[np.ndarray, " training"]
) -> dict[str, Float[np.ndarray, " _"]]:
    """Means and scales over the training frames, and the training speakers' mean posture.

    A channel counts only where it was recorded. One that never was has mean 0 and scale 1.
    """
    split, present = prepared.coefficients, prepared.present[training]
    weights = prepared.lengths[training, None] * ~np.isnan(prepared.moments[training, 0])
    means, variances = np.nan_to_num(prepared.moments[training]).swapaxes(0, 1)
    means[:, split:] -= origins.target[training]
    mean, scale = _pooled(means, variances, weights)
    postures, speakers = (origins.target - origins.jaw)[training], prepared.speakers[training]
    owners = [speakers == speaker for speaker in np.unique(speakers)]
    statistics = {
        "mfcc_mean": mean[:split],
        "mfcc_scale": scale[:split],
        "target_mean": mean[split:],
        "target_scale": np.where(present.any(axis=0), scale[split:], 1),
        "posture": _mean(
            np.stack([_mean(postures[own], 1 * present[own]) for own in owners]),
            np.stack([1 * present[own].any(axis=0) for own in owners]),
        ),
    }
    return {name: values.astype(np.float32) for name, values in statistics.items()}


def ssl_statistics(
    prepared: Prepared, training: Int[np.ndarray, " training"]
) -> dict[str, Float[np.ndarray, " _"]]:
    """Weights whose statistics hold these read self-supervised features."""
    assert prepared.ssl is not None
    means, variances = prepared.ssl.moments[training].swapaxes(0, 1)
    mean, scale = _pooled(means, variances, prepared.lengths[training, None])
    return {"ssl_mean": mean.astype(np.float32), "ssl_scale": scale.astype(np.float32)}
