"""A 5-tap, 128-channel convolution and its weight gradient for Hopper, in Pallas Mosaic GPU.

Activations are `[member, row, 128]` in bfloat16, with row = frame * 8 + lane. One frame is then
8 rows, the step at which `wgmma` can slice shared memory, so all taps read one copy of the input.
The first and last 64 rows must be empty, and hold garbage in the output.

No grid axis may share a name with an axis of the engine's mesh: Mosaic would take the device's
index for it.
"""

from typing import Any

import jax
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jaxtyping import Array, BFloat16, Float32

from aai_jax.kernels.lanes import HOPPER_LANES as LANES
from aai_jax.kernels.lanes import HOPPER_TAPS as TAPS
from aai_jax.kernels.lanes import HOPPER_WIDTH as WIDTH

MULTIPROCESSORS = 132
HALO = (TAPS - 1) * LANES
EDGE = 64
COMPILER_PARAMS = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane)

Rows = BFloat16[Array, "member row 128"]


def _shared(*shape: int) -> Any:
    swizzled = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)
    return plgpu.SMEM(shape, jnp.bfloat16, transforms=swizzled)


def convolve(x: Rows, kernel: BFloat16[Array, "member 5 128 128"]) -> Rows:
    """Weights stay in shared memory. Two warpgroups alternate: one loads while one multiplies."""
    members, rows, _ = x.shape
    step, blocks = 64, max(MULTIPROCESSORS // members, 1)
    stride = 2 * blocks

    def body(x_ref: Any, kernel_ref: Any, y_ref: Any, *scratch: Any) -> None:
        weights, windows, weights_ready, window_ready = scratch
        member, block, group = map(lax.axis_index, ("stacked", "block", "group"))
        first, window = group * blocks + block, windows.at[group]
        count = lax.div(rows // step - first + stride - 1, stride)

        @pl.when(group == 0)
        def load_weights() -> None:
            for tap in range(TAPS):
                plgpu.copy_gmem_to_smem(kernel_ref.at[member, tap], weights.at[tap], weights_ready)

        def fetch(piece: Array) -> None:
            # Counted in frames, so that the compiler can see that the row is aligned.
            frame = jnp.clip(piece * (step // LANES) - TAPS // 2, 0, (rows - step - HALO) // LANES)
            source = x_ref.at[member, pl.ds(frame * LANES, step + HALO)]
            plgpu.copy_gmem_to_smem(source, window, window_ready.at[group])

        def multiply(total: Any) -> Array:
            for tap in range(TAPS):
                plgpu.wgmma(total, window.at[pl.ds(tap * LANES, step)], weights.at[tap])
            return total[...]

        pl.when(count > 0)(lambda: fetch(first))
        plgpu.barrier_wait(weights_ready)

        @pl.loop(0, count)
        def each_piece(index: Array) -> None:
            piece = first + index * stride
            plgpu.barrier_wait(window_ready.at[group])
            y = pl.run_scoped(multiply, plgpu.ACC((step, WIDTH), jnp.float32))
            window[pl.ds(0, step)] = y.astype(jnp.bfloat16)
            plgpu.commit_smem()
            target = y_ref.at[member, pl.ds(piece * step, step)]
            plgpu.copy_smem_to_gmem(window.at[pl.ds(0, step)], target)
            plgpu.wait_smem_to_gmem(0, wait_read_only=True)
            pl.when(index + 1 < count)(lambda: fetch(piece + stride))

    return plgpu.kernel(
        body,
        out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(members, blocks),
        grid_names=("stacked", "block"),
        num_threads=2,
        thread_name="group",
        scratch_types=[
            _shared(TAPS, WIDTH, WIDTH),
            _shared(2, step + HALO, WIDTH),
            plgpu.Barrier(num_arrivals=TAPS),
            plgpu.Barrier(num_barriers=2),
        ],
        compiler_params=COMPILER_PARAMS,
    )(x, kernel)


def kernel_gradient(x: Rows, dy: Rows) -> Float32[Array, "member 5 128 128"]:
    """One warpgroup a tap, and one block for each half of the input channels and share of rows."""
    members, rows, _ = x.shape
    step, stages, half_width = 128, 4, WIDTH // 2
    pieces = (rows - 2 * EDGE) // step
    shares = max(min(MULTIPROCESSORS // (2 * members), pieces), 1)

    def body(x_ref: Any, dy_ref: Any, gradient_ref: Any, *scratch: Any) -> None:
        x_stages, dy_stages, full, empty = scratch
        member, share, half, tap = map(lax.axis_index, ("stacked", "share", "half", "tap"))
        count = lax.div(pieces - share + shares - 1, shares)
        channels = pl.ds(half * half_width, half_width)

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

        accumulator = plgpu.ACC((half_width, WIDTH), jnp.float32)
        gradient_ref[member, share, tap, channels] = pl.run_scoped(multiply, accumulator)

    return plgpu.kernel(
        body,
        out_type=jax.ShapeDtypeStruct((members, shares, TAPS, WIDTH, WIDTH), jnp.float32),
        grid=(members, shares, 2),
        grid_names=("stacked", "share", "half"),
        num_threads=TAPS,
        thread_name="tap",
        scratch_types=[
            _shared(stages, step + HALO, half_width),
            _shared(stages, step, WIDTH),
            plgpu.Barrier(num_arrivals=2, num_barriers=stages),
            plgpu.Barrier(num_arrivals=TAPS, num_barriers=stages),
        ],
        compiler_params=COMPILER_PARAMS,
    )(x, dy).sum(1)
