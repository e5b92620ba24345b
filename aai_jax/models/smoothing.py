"""A low-pass filter for packed batches."""

import functools

import jax.numpy as jnp
import numpy as np

from aai_jax.kernels.convolution import windows
from aai_jax.kernels.lanes import Frames, Lanes


def smoothed(x: Frames, lanes: Lanes, frames: int) -> Frames:
    """The mean of the real frames under a Hann window. It needs a gap of `frames // 2`."""
    taps = np.hanning(frames + 2)[1:-1].tolist()

    def filtered(values: Frames) -> Frames:
        near = jnp.split(windows(lanes.mask(values), frames), frames, axis=-1)
        return functools.reduce(jnp.add, map(jnp.multiply, near, taps))

    return lanes.mask(filtered(x) / filtered(jnp.ones_like(x[..., :1])).clip(taps[0]))
