"""Conformer blocks with WavLM's gated relative position bias, and MCAD's Snake branches."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from aai_jax.kernels.noise import Noise, fork
from aai_jax.models.blocks import Linear
from aai_jax.models.padded import Real, Sequences
from aai_jax.models.rivals.layers import Depthwise, SelfAttention, dropout, layer_norm

BUCKETS, FARTHEST = 320, 800
TAPS, EXPANSION = 5, 4
SLOW_SNAKE = 0.2
# The backward pass computes all else again, which halves the memory and costs a CPU no time.
KEPT = jax.checkpoint_policies.dots_with_no_batch_dims_saveable

Bias = Float[Array, "_head _query _key"]


def buckets(offsets: Int[np.ndarray, " offset"]) -> Int[np.ndarray, " offset"]:
    """Of key less query: exact when near, and logarithmic beyond."""
    half, exact, distance = BUCKETS // 2, BUCKETS // 4, np.abs(offsets)
    far = exact + np.log(distance.clip(1) / exact) / np.log(FARTHEST / exact) * (half - exact)
    return (offsets > 0) * half + np.where(distance < exact, distance, far.astype(int)).clip(
        0, half - 1
    )


def position_bias(table: Float[Array, "head bucket"], frames: int) -> Bias:
    """Rows of one vector, each read a place further left. A gather's gradient is far slower."""
    by_offset = table[:, buckets(np.arange(-frames + 1, frames + 1))]
    rows = jnp.tile(by_offset, frames)[:, : frames * (2 * frames - 1)]
    return rows.reshape(len(table), frames, -1)[..., frames - 1 :]


def snake(x: Sequences, frequency: Array | float) -> Sequences:
    exact = x.astype(jnp.float32)
    return (exact + jnp.sin(frequency * exact) ** 2 / frequency).astype(x.dtype)


class _Block(nn.Module):
    with_snakes: bool

    def _feed_forward(self, x: Sequences, noise: Noise | None, name: str) -> Sequences:
        y = Linear(EXPANSION * x.shape[-1], name=f"{name}_hidden")(layer_norm(x, f"{name}_norm"))
        y = Linear(x.shape[-1], name=name)(dropout(nn.swish(y), noise, f"{name}_hidden"))
        return x + dropout(y, noise, name) / 2

    def _attend(self, x: Sequences, real: Real, bias: Bias) -> Sequences:
        x, heads = layer_norm(x, "attention_norm"), len(bias)
        by_head = x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)
        update, reset = jnp.split(nn.sigmoid(Linear(2, name="gates")(by_head)), 2, axis=-1)
        gain = self.param("gate_gain", nn.initializers.ones, (heads, 1, 1)).astype(x.dtype)
        gated = (update * (reset * gain - 1) + 2) * bias
        return SelfAttention(heads, by_head.shape[-1], name="attention")(x, real, gated)

    def _convolve(self, x: Sequences, real: Real, frequency: Array) -> Sequences:
        width = x.shape[-1]
        x = nn.glu(Linear(2 * width, name="expand")(layer_norm(x, "convolution_norm")))

        def branch(name: str, frequency: Array | float) -> Sequences:
            y = nn.swish(Depthwise(TAPS, name=f"{name}_depthwise")(x, real))
            return snake(Linear(width, name=name)(y), frequency)

        if self.with_snakes:
            y = branch("fast", frequency) + branch("slow", SLOW_SNAKE)
        else:
            y = Depthwise(TAPS, name="depthwise")(x, real)
        return Linear(width, name="project")(nn.swish(layer_norm(y, "depthwise_norm")))

    @nn.compact
    def __call__(
        self, x: Sequences, own: tuple[Array, Array], shared: tuple[Real, Bias, Noise | None]
    ) -> tuple[Sequences, Sequences]:
        (number, frequency), (real, bias, noise) = own, shared
        noise = fork(noise, number)
        x = self._feed_forward(x, noise, "first")
        x = x + dropout(self._attend(x, real, bias), noise, "attention")
        x = x + dropout(self._convolve(x, real, frequency), noise, "convolution")
        x = layer_norm(self._feed_forward(x, noise, "second"), "norm")
        return x, x


class Conformer(nn.Module):
    """The first blocks have Snake branches, one block for each of `snakes`."""

    blocks: int
    heads: int
    snakes: tuple[float, ...] = ()

    @nn.compact
    def __call__(
        self, x: Sequences, real: Real, noise: Noise | None
    ) -> tuple[Sequences, Float[Array, "_block _utterance _time _"]]:
        """The last block's output, and every block's."""
        table = self.param("positions", nn.initializers.normal(1.0), (self.heads, BUCKETS))
        bias, outputs = position_bias(table, x.shape[1]).astype(x.dtype), []
        # Under `scan` a stack compiles once, and MCAD has 38 blocks.
        stack = nn.scan(
            nn.remat(_Block, prevent_cse=False, policy=KEPT),
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=(0, nn.broadcast),
        )
        snakes = self.snakes[: self.blocks]
        for name, rates in ("snake", snakes), ("plain", (0.0,) * (self.blocks - len(snakes))):
            if rates:
                own, shared = (jnp.arange(len(rates)), jnp.array(rates)), fork(noise, name)
                x, each = stack(name == "snake", name=name)(x, own, (real, bias, shared))
                outputs.append(each)
        return x, jnp.concatenate(outputs)
