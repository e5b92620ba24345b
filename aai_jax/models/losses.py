"""Loss terms as sums and counts, so that they can be pooled over batches before dividing."""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from aai_jax.kernels.lanes import Frames, Lanes, PerUtterance

Distance = Literal["l1", "l2"]


class Term(NamedTuple):
    """One entry for each utterance. The loss is the sum of `total` over the sum of `weight`."""

    total: Float[Array, "*batch utterance"]
    weight: Float[Array, "*batch utterance"]


def _over_frames(values: Float[Array, "tile 16 lane"], lanes: Lanes) -> Term:
    return Term(lanes.total(values[..., None])[:, 0], lanes.lengths.astype(jnp.float32))


def _norm(a: Array, b: Array, distance: Distance) -> Array:
    difference = a.astype(jnp.float32) - b.astype(jnp.float32)
    if distance == "l1":
        return jnp.abs(difference).sum(-1)
    return jnp.sqrt((difference**2).sum(-1) + 1e-12)  # The root's gradient is infinite at 0.


def frame_distance(a: Frames, b: Frames, lanes: Lanes, distance: Distance) -> Term:
    """Eq. 4, 7 and 9."""
    return _over_frames(_norm(a, b, distance), lanes)


def utterance_distance(a: PerUtterance, b: PerUtterance, lanes: Lanes, distance: Distance) -> Term:
    """Eq. 8."""
    real = lanes.lengths > 0
    return Term(jnp.where(real, _norm(a, b, distance), 0), real.astype(jnp.float32))


def kl_divergence(mean: Frames, log_variance: Frames, lanes: Lanes) -> Term:
    """Eq. 5, which is twice the divergence in nats."""
    mean, log_variance = mean.astype(jnp.float32), log_variance.astype(jnp.float32)
    return _over_frames((jnp.exp(log_variance) + mean**2 - 1 - log_variance).sum(-1), lanes)


def squared_error(a: Frames, b: Frames, lanes: Lanes) -> Term:
    return _over_frames(((a - b) ** 2).mean(-1), lanes)


def lack_of_correlation(a: Frames, b: Frames, lanes: Lanes) -> Term:
    """1 less Pearson's r, added over an utterance's channels. A still channel has no gradient."""
    a, b = (track - lanes.spread(lanes.mean(track)) for track in (a, b))
    r = lanes.mean(a * b) / jnp.sqrt(lanes.mean(a**2) * lanes.mean(b**2) + 1e-12)
    real = (lanes.lengths > 0).astype(jnp.float32)
    return Term(real * (1 - r).sum(-1), real)
