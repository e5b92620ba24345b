"""`sweep` on Hopper. A frame of 8 lanes by 128 channels is one 16-byte load for each thread."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
from jaxtyping import Array

from aai_jax.kernels.hopper_convolution import COMPILER_PARAMS, LANES, WIDTH
from aai_jax.kernels.lanes import TILE

ROW = LANES * WIDTH
LAYOUT = plgpu.Layout.WG_STRIDED((ROW,), vec_size=8)
LOAD_TAKES_AN_INDEX = "idx" in inspect.signature(plgpu.load).parameters  # Before JAX 0.12.
FRAMES_IN_FLIGHT = 4
SCALAR, PER_CHANNEL, PER_LANE, PER_TILE, PER_FRAME = range(5)  # An operand's rank.


def _flatten(operand: Array) -> Array:
    """Joins lane and channel into the row that a warpgroup loads."""
    rank = operand.ndim - 1
    if rank == PER_CHANNEL:
        return jnp.tile(operand, LANES)
    return operand.reshape(*operand.shape[:-2], ROW) if rank >= PER_TILE else operand


def _row(ref: Any) -> Array:
    whole: list[Any] = [()] if LOAD_TAKES_AN_INDEX else []
    return plgpu.load(ref, *whole, layout=LAYOUT, optimized=False)


def _constant(ref: Any, rank: int, member: Array, tile: Array, position: Array) -> Array:
    if rank == SCALAR:
        return ref[member]
    if rank == PER_LANE:
        row = ref[member, tile, 0]
        for lane in range(1, LANES):
            row = jnp.where(position >= lane * WIDTH, ref[member, tile, lane], row)
        return row
    return _row(ref.at[member] if rank == PER_CHANNEL else ref.at[member, tile])


def sweep(
    function: Callable[..., tuple[Array | None, ...]],
    writes: bool,
    sums: int,
    operands: dict[str, Array],
) -> list[Array]:
    """One block for each member and tile. Operands have a leading axis of members."""
    ranks = {name: operand.ndim - 1 for name, operand in operands.items()}
    varying = [name for name in operands if ranks[name] == PER_FRAME]
    members, tiles = operands[varying[0]].shape[:2]

    def body(*all_refs: Any) -> None:
        refs, outputs = dict(zip(operands, all_refs, strict=False)), all_refs[len(operands) :]
        member, tile = jax.lax.axis_index("stacked"), jax.lax.axis_index("tile")
        position = plgpu.broadcasted_iota(jnp.uint32, (ROW,), 0, layout=LAYOUT)
        channel = position & (WIDTH - 1)
        constants = {
            name: _constant(ref, ranks[name], member, tile, position)
            for name, ref in refs.items()
            if name not in varying
        }
        totals: list[Any] = [0.0] * sums
        for first in range(0, TILE, FRAMES_IN_FLIGHT):
            loaded = {
                frame: {name: _row(refs[name].at[member, tile, frame]) for name in varying}
                for frame in range(first, first + FRAMES_IN_FLIGHT)
            }
            for frame, rows in loaded.items():
                rows = {name: row.astype(jnp.float32) for name, row in rows.items()}
                written, *summands = function(frame, channel + frame * WIDTH, **rows, **constants)
                totals = [total + summand for total, summand in zip(totals, summands, strict=True)]
                if written is not None:
                    outputs[0][member, tile, frame] = written.astype(jnp.bfloat16)
        for ref, total in zip(outputs[writes:], totals, strict=True):
            ref[member, tile] = total

    frames = jax.ShapeDtypeStruct((members, tiles, TILE, ROW), jnp.bfloat16)
    tile_sums = jax.ShapeDtypeStruct((members, tiles, ROW), jnp.float32)
    results = plgpu.kernel(
        body,
        out_type=[frames] * writes + [tile_sums] * sums,
        grid=(members, tiles),
        grid_names=("stacked", "tile"),
        compiler_params=COMPILER_PARAMS,
    )(*map(_flatten, operands.values()))
    return [result.reshape(*result.shape[:-1], LANES, WIDTH) for result in results]
