"""A 5-tap convolution of 64 or 128 channels and its weight gradient, in Pallas Mosaic GPU.

Activations are `[member, row, channel]` in bfloat16, with row = frame * 8 + lane. One frame is
8 rows, the step at which `wgmma` can slice shared memory, so all taps read one copy of the input.
The first and last 64 rows must be empty, and hold garbage in the output.

No grid axis may share a name with an axis of the engine's mesh: Mosaic would take the device's
index for it.
"""

import functools
from typing import Any

import jax
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jaxtyping import Array, BFloat16, Float32

from aai_jax.kernels.lanes import HOPPER_LANES as LANES
from aai_jax.kernels.lanes import HOPPER_TAPS as TAPS

MULTIPROCESSORS = 132
HALO = (TAPS - 1) * LANES
EDGE = 64
COMPILER_PARAMS = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane)

Rows = BFloat16[Array, "member row channel"]


def _shared(*shape: int) -> Any:
    swizzled = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)
    return plgpu.SMEM(shape, jnp.bfloat16, transforms=swizzled)


def convolve(x: Rows, kernel: BFloat16[Array, "member 5 in out"], onto: Rows | None = None) -> Rows:
    """Weights stay in shared memory. Two warpgroups take half a tile each, and take turns: one
    stores and loads while the other multiplies. The result is added to `onto`, in place."""
    if onto is not None and jax.__version_info__ < (0, 11):  # Its kernels cannot write in place.
        return convolve(x, kernel) + onto
    members, rows, width = x.shape
    step, tiles = 64, rows // 128
    blocks = min(max(MULTIPROCESSORS // members, 1), tiles)

    def body(x_ref: Any, kernel_ref: Any, y_ref: Any, *scratch: Any) -> None:
        weights, windows, staging, weights_ready, window_ready, may_multiply, may_stage = scratch
        member, block, group = map(lax.axis_index, ("stacked", "block", "group"))
        window, count = windows.at[group], lax.div(tiles - block + blocks - 1, blocks)

        def piece(index: Array | int) -> Array:
            """From the last: the sweep before wrote those last, so the L2 cache holds them."""
            return 2 * (tiles - 1 - block - index * blocks) + group

        def source(index: Array | int) -> Any:
            # Counted in frames, so that the compiler can see that the row is aligned.
            frame = piece(index) * (step // LANES) - TAPS // 2
            frame = jnp.clip(frame, 0, (rows - step - HALO) // LANES)
            return x_ref.at[member, pl.ds(frame * LANES, step + HALO)]

        def fetch(index: Array | int) -> None:
            plgpu.copy_gmem_to_smem(source(index), window, window_ready.at[group])
            pl.when(index + 1 < count)(lambda: plgpu.async_prefetch(source(index + 1)))

        fetch(0)

        @pl.when(group == 0)
        def load_weights() -> None:
            for tap in range(TAPS):
                plgpu.copy_gmem_to_smem(kernel_ref.at[member, tap], weights.at[tap], weights_ready)

        plgpu.barrier_wait(weights_ready)

        @pl.loop(0, count)
        def each_piece(index: Array) -> None:
            turn = 2 * index + group

            def await_turn(barriers: Any) -> None:
                pl.when(turn > 0)(lambda: plgpu.barrier_wait(barriers.at[group]))

            def pass_turn(barriers: Any) -> None:
                pl.when(turn + 1 < 2 * count)(lambda: plgpu.barrier_arrive(barriers.at[1 - group]))

            def multiply(total: Any) -> Array:
                for tap in range(TAPS):
                    plgpu.wgmma(total, window.at[pl.ds(tap * LANES, step)], weights.at[tap])
                pass_turn(may_multiply)
                return total[...]

            plgpu.barrier_wait(window_ready.at[group])
            await_turn(may_multiply)
            y = pl.run_scoped(multiply, plgpu.ACC((step, width), jnp.float32))
            pl.when(index + 1 < count)(lambda: fetch(index + 1))
            await_turn(may_stage)
            staging[...] = y.astype(jnp.bfloat16)
            plgpu.commit_smem()
            target = y_ref.at[member, pl.ds(piece(index) * step, step)]
            plgpu.copy_smem_to_gmem(staging, target, reduction_op=None if onto is None else "add")
            plgpu.wait_smem_to_gmem(0, wait_read_only=True)
            pass_turn(may_stage)

    launch = functools.partial(
        plgpu.kernel,
        body,
        grid=(members, blocks),
        grid_names=("stacked", "block"),
        num_threads=2,
        thread_name="group",
        scratch_types=[
            _shared(TAPS, width, width),
            _shared(2, step + HALO, width),
            _shared(step, width),
            plgpu.Barrier(num_arrivals=TAPS),
            *[plgpu.Barrier(num_barriers=2)] * 3,
        ],
        compiler_params=COMPILER_PARAMS,
        kernel_name="convolve",
    )
    if onto is None:
        return launch(out_type=jax.ShapeDtypeStruct(x.shape, x.dtype))(x, kernel)
    return pl.run_state(lambda y_ref: launch()(x, kernel, y_ref) or None)(onto)


def kernel_gradient(x: Rows, dy: Rows) -> Float32[Array, "member 5 in out"]:
    """One warpgroup a tap, and one block for each 64 input channels and share of rows."""
    members, rows, width = x.shape
    step, stages, part_width, parts = 128, 4, 64, width // 64
    pieces = (rows - 2 * EDGE) // step
    shares = max(min(MULTIPROCESSORS // (parts * members), pieces), 1)

    def body(x_ref: Any, dy_ref: Any, gradient_ref: Any, *scratch: Any) -> None:
        x_stages, dy_stages, full, empty = scratch
        member, share, part, tap = map(lax.axis_index, ("stacked", "share", "part", "tap"))
        count = lax.div(pieces - share + shares - 1, shares)
        channels = pl.ds(part * part_width, part_width)

        def fetch(index: Array) -> None:
            stage, start = lax.rem(index, stages), (share + index * shares) * step + EDGE
            x_source = x_ref.at[member, pl.ds(start - HALO // 2, step + HALO), channels]
            dy_source = dy_ref.at[member, pl.ds(start, step)]
            plgpu.copy_gmem_to_smem(x_source, x_stages.at[stage], full.at[stage])
            plgpu.copy_gmem_to_smem(dy_source, dy_stages.at[stage], full.at[stage])

        # The first warpgroup also loads: a sixth would leave too few registers for wgmma.
        @pl.when(tap == 0)
        def fill_stages() -> None:
            pl.loop(0, jnp.minimum(stages, count))(fetch)

        def multiply(total: Any) -> Array:
            @pl.loop(0, count)
            def each_piece(index: Array) -> None:
                stage = lax.rem(index, stages)
                plgpu.barrier_wait(full.at[stage])
                shifted = x_stages.at[stage, pl.ds(tap * LANES, step)]
                plgpu.wgmma(total, shifted.transpose((1, 0)), dy_stages.at[stage])

                @pl.when((tap == 0) & (index > 0) & (index - 1 + stages < count))
                def refill_previous_stage() -> None:
                    plgpu.barrier_wait(empty.at[lax.rem(index - 1, stages)])
                    fetch(index - 1 + stages)

                plgpu.wgmma_wait(0)
                pl.when(index + stages < count)(lambda: plgpu.barrier_arrive(empty.at[stage]))

            return total[...]

        accumulator = plgpu.ACC((part_width, width), jnp.float32)
        gradient_ref[member, share, tap, channels] = pl.run_scoped(multiply, accumulator)

    return plgpu.kernel(
        body,
        out_type=jax.ShapeDtypeStruct((members, shares, TAPS, width, width), jnp.float32),
        grid=(members, shares, parts),
        grid_names=("stacked", "share", "part"),
        num_threads=TAPS,
        thread_name="tap",
        scratch_types=[
            _shared(stages, step + HALO, part_width),
            _shared(stages, step, width),
            plgpu.Barrier(num_arrivals=2, num_barriers=stages),
            plgpu.Barrier(num_arrivals=TAPS, num_barriers=stages),
        ],
        compiler_params=COMPILER_PARAMS,
        kernel_name="kernel_gradient",
    )(x, dy).sum(1)
