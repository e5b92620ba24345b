"""Maps a plain `jnp` function over a batch's frames, in one pass through memory.

The function takes the frame's place in its tile, a counter of frame and channel within the tile,
and the operands by name. It returns a frame to write or None, and then values to sum over each
tile. Operands are scalars, `[channel]`, `[tile, lane]`, `[tile, lane, channel]` or frames.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array

from aai_jax.kernels.lanes import TILE, Compute, Frames
from aai_jax.kernels.members import one_launch
from aai_jax.kernels.noise import tile_counter


@dataclasses.dataclass(frozen=True)
class Sweep:
    function: Callable[..., tuple[Array | None, ...]]
    writes: bool
    sums: int

    def __call__(self, compute: Compute, x: Frames, **operands: Array) -> list[Array]:
        """The written frames, if any, and then the float32 sums as `[tile, lane, channel]`."""
        operands["x"] = x
        if compute.uses_hopper_kernels(x):
            return _on_hopper(self)(operands)
        place = jnp.arange(TILE)[:, None, None]
        broadcast = {name: _against_frames(operand) for name, operand in operands.items()}
        written, *summands = self.function(place, tile_counter(x.shape[-1]), **broadcast)
        frames = [] if written is None else [written.astype(x.dtype)]
        return frames + [compute.sum_tiles(summand) for summand in summands if summand is not None]


def _against_frames(operand: Array) -> Array:
    match operand.ndim:
        case 2:
            return operand[:, None, :, None]
        case 3:
            return operand[:, None]
        case 4:
            return operand.astype(jnp.float32)
    return operand


@functools.cache
def _on_hopper(sweep: Sweep) -> Callable[[dict[str, Array]], list[Array]]:
    from aai_jax.kernels import hopper_sweep  # Mosaic GPU is slow to import.

    kernel = functools.partial(hopper_sweep.sweep, sweep.function, sweep.writes, sweep.sums)
    return one_launch(kernel)
