"""Makes other speakers of the training ones, by warping the frequency axis of their MFCCs.

Like vocal tract length perturbation (Jaitly and Hinton 2013), but on cepstra, where a warp is one
small matrix and so can be drawn anew in every step.
"""

import functools
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from aai_jax.kernels.lanes import Frames
from aai_jax.kernels.noise import Noise
from aai_jax.models.stage import Batch

LEVELS = 16  # Of each of a warp's two terms.
POINTS = 128  # On the mel axis, for each matrix's integrals.


@functools.cache
def warps(coefficients: int, amount: float) -> Float[np.ndarray, "warp coefficient coefficient"]:
    """Each reads the mel axis `u`, from 0 to 1, at `u + a sin(pi u) + b sin(2 pi u) / 2`, with `a`
    and `b` up to `amount`. The first term moves all formants, and the second spreads them."""
    points, orders = max(POINTS, 2 * coefficients), np.arange(coefficients)
    axis, levels = (np.arange(points) + 0.5) / points, np.linspace(-amount, amount, LEVELS)
    a, b = (term.reshape(-1, 1) for term in np.meshgrid(levels, levels))
    moved = axis + a * np.sin(np.pi * axis) + b * np.sin(2 * np.pi * axis) / 2
    plain, read = (np.cos(np.pi * u[..., None] * orders) for u in (axis, moved))
    lengths = np.linalg.norm(plain, axis=0)
    return ((read / lengths).mT @ (plain / lengths)).astype(np.float32)


def warped(
    batch: Batch, statistics: Mapping[str, Float[Array, " _"]], amount: float, noise: Noise
) -> Frames:
    """The batch's standardised MFCCs, with a warp drawn for each utterance."""
    mean, scale = statistics["mfcc_mean"], statistics["mfcc_scale"]
    matrices = jnp.asarray(warps(len(mean), amount))
    own = matrices[(noise.keys % len(matrices))[batch.lanes.owner]]
    cepstra = batch.speech * scale + mean
    moved = jnp.einsum("tflk,tlkj->tflj", cepstra, own, precision=jax.lax.Precision.HIGHEST)
    return (moved - mean) / scale
