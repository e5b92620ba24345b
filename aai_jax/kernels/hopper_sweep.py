"""A `Sweep` on Hopper: one block for each utterance, with its tiles in a ring in shared memory.

The first pass goes forwards and a second one backwards, so it starts on the tiles that are still
in the ring, and finds the others in the L2 cache.
"""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jaxtyping import Array, BFloat16, Int

from aai_jax.kernels.hopper_convolution import COMPILER_PARAMS
from aai_jax.kernels.lanes import HOPPER_WIDTHS, TILE
from aai_jax.kernels.noise import Noise, survives
from aai_jax.kernels.sweep import At, Row, Sweep

LOAD_TAKES_AN_INDEX = "idx" in inspect.signature(plgpu.load).parameters  # Before JAX 0.12.
RING = 8  # Tiles. Three blocks then fit a multiprocessor, as they do by their registers.


def _layout(channels: int) -> Any:
    """A warp takes a whole frame, so a thread needs the rows of only a few channels."""
    tiling = plgpu.Tiling(((4, channels), (channels // 32,)))
    return plgpu.Layout.TILED(tiling, warp_dims=(-3,), lane_dims=(-2,), vector_dim=-1)


def _load(ref: Any, layout: Any) -> Array:
    whole: list[Any] = [()] if LOAD_TAKES_AN_INDEX else []
    return plgpu.load(ref, *whole, layout=layout, optimized=False)


class _OneUtterance:
    """`window(ref, tile)` is where a tile of this block's channels lies in an array of frames."""

    def __init__(
        self,
        sources: dict[str, Any],
        target: Any,
        window: Callable[[Any, Array], Any],
        ring: Any,
        arrived: Any,
        length: Array,
        dropout: Callable[[Array], Array] | None,
        boost: Any,
    ) -> None:
        self._sources, self._target, self._window = sources, target, window
        self._ring, self._arrived, self._length, self._dropout = ring, arrived, length, dropout
        self._shape, self._backwards = ring.shape[2:], False
        self._layout = _layout(self._shape[1])
        self.tiles = lax.div(length + TILE - 1, TILE)
        self.count, self.boost = jnp.maximum(length, 1).astype(jnp.float32), boost
        pl.loop(0, jnp.minimum(self.tiles, RING))(self._fetch)

    def _fetch(self, tile: Array) -> None:
        slot = lax.rem(tile, RING)
        for index, source in enumerate(self._sources.values()):
            into, barrier = self._ring.at[index, slot], self._arrived.at[slot]
            plgpu.copy_gmem_to_smem(self._window(source, tile), into, barrier)

    def filled(self, value: Any, dtype: Any = jnp.float32) -> Array:
        return plgpu.layout_cast(jnp.full(self._shape, value, dtype), self._layout)

    def _take(self, tile: Array, step: Array) -> At:
        slot = lax.rem(tile, RING)
        awaited = step >= RING if self._backwards else True
        pl.when(awaited)(lambda: plgpu.barrier_wait(self._arrived.at[slot]))
        frames = {
            name: _load(self._ring.at[index, slot], self._layout).astype(jnp.float32)
            for index, name in enumerate(self._sources)
        }
        successor = tile - RING if self._backwards else tile + RING
        pl.when(step + RING < self.tiles)(lambda: self._fetch(successor))
        place = plgpu.broadcasted_iota(jnp.int32, self._shape, 0, layout=self._layout)
        real = place < self._length - tile * TILE
        return At(frames, real, real & self._dropout(tile) if self._dropout else real)

    def _pass(
        self, function: Callable[..., list[Array]], rows: dict[str, Row], writes: int
    ) -> list[Row]:
        spread = {
            name: plgpu.layout_cast(lax.broadcast_in_dim(row, self._shape, (1,)), self._layout)
            for name, row in rows.items()
        }

        def each_tile(step: Array, totals: list[Array]) -> list[Array]:
            tile = self.tiles - 1 - step if self._backwards else step
            results = function(self._take(tile, step), **spread)
            if writes:
                self._window(self._target, tile)[...] = results[0].astype(jnp.bfloat16)
            return [total + part for total, part in zip(totals, results[writes:], strict=True)]

        like = jax.ShapeDtypeStruct(self._shape, jnp.float32)
        mask = jax.ShapeDtypeStruct(self._shape, bool)
        at = At(dict.fromkeys(self._sources, like), mask, mask)  # type: ignore[arg-type]
        sums = len(jax.eval_shape(function, at, **dict.fromkeys(rows, like))) - writes
        totals = lax.fori_loop(0, self.tiles, each_tile, [self.filled(0)] * sums)
        self._backwards = True
        return [total.sum(0) for total in totals]

    def total(self, function: Callable[..., list[Array]], **rows: Row) -> list[Row]:
        return self._pass(function, rows, writes=0)

    def write(self, function: Callable[..., list[Array]], **rows: Row) -> list[Row]:
        return self._pass(function, rows, writes=1)


def sweep(
    program: Sweep,
    runs: Int[Array, "member run 4"],
    noise: Noise | None,
    frames: dict[str, BFloat16[Array, "member tile 16 lane channel"]],
    rows: dict[str, Array],
    lengths: Int[Array, "member utterance"],
) -> tuple[Array, list[Array]]:
    """All arguments have a leading axis of members."""
    members, tiles, _, lanes, width = shape = next(iter(frames.values())).shape
    channels, utterances = max(own for own in HOPPER_WIDTHS if width % own == 0), lengths.shape[1]
    layout, flat = _layout(channels), (members, tiles * TILE, lanes * width)
    chance = () if noise is None else (noise.keys, noise.threshold, noise.boost)
    operands, structure = jax.tree.flatten(
        (runs, chance, {name: x.reshape(flat) for name, x in frames.items()}, rows)
    )

    def body(*refs: Any) -> None:
        runs, chance, sources, rows = jax.tree.unflatten(structure, refs[: len(operands)])
        target, *results, ring, arrived = refs[len(operands) :]
        run, member, part = map(lax.axis_index, ("run", "stacked", "part"))
        lane, first_tile, span, length = (runs[member, run, column] for column in range(4))
        own, utterance = pl.ds(part * channels, channels), jnp.minimum(run, utterances - 1)

        def window(ref: Any, tile: Array) -> Any:
            columns = pl.ds((lane * (width // channels) + part) * channels, channels)
            return ref.at[member, pl.ds((first_tile + tile) * TILE, TILE), columns]

        def row(ref: Any) -> Any:
            return ref.at[member, utterance, own] if ref.ndim == 3 else ref.at[member, own]

        dropout, boost = None, 1.0
        if chance:
            key, threshold, boost = chance[0][member, utterance], *(r[member] for r in chance[1:])
            place, channel = (
                plgpu.broadcasted_iota(jnp.uint32, (TILE, channels), axis, layout=layout)
                for axis in range(2)
            )
            counter = place * width + channel + (part * channels).astype(jnp.uint32)

            def dropout(tile: Array) -> Array:
                return survives(key, counter, tile, threshold)

        walk = _OneUtterance(sources, target, window, ring, arrived, length, dropout, boost)

        @pl.loop(walk.tiles, span)
        def clear_empty_tile(tile: Array) -> None:
            window(target, tile)[...] = walk.filled(0, jnp.bfloat16)

        @pl.when(run < utterances)
        def compute() -> None:
            loaded = {name: _load(row(ref), layout.reduce(0)) for name, ref in rows.items()}
            values = program.program(walk, *program.options, **loaded)
            for ref, value in zip(results, values, strict=True):
                row(ref)[...] = value

    result = jax.ShapeDtypeStruct((members, utterances, width), jnp.float32)
    written, *results = plgpu.kernel(
        body,
        out_type=[jax.ShapeDtypeStruct(flat, jnp.bfloat16), *[result] * program.results],
        grid=(runs.shape[1], members, width // channels),
        grid_names=("run", "stacked", "part"),
        scratch_types=[
            plgpu.SMEM((len(frames), RING, TILE, channels), jnp.bfloat16),
            plgpu.Barrier(num_arrivals=len(frames), num_barriers=RING),
        ],
        compiler_params=COMPILER_PARAMS,
        kernel_name=program.program.__name__.strip("_"),
    )(*operands)
    return written.reshape(shape), results
