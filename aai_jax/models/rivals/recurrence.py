"""A bidirectional LSTM that leaves only what must be sequential inside its loops.

Both directions advance in one loop. The inputs are projected before it, and the recurrent weights'
gradient is one product after the backward loop.
"""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from aai_jax.models.padded import Real, Sequences

ACCELERATOR_UNROLL = 4  # There, each turn of a loop costs more than its arithmetic.

Steps = Float[Array, "time 2 utterance _"]  # The second direction runs from the last frame.
Present = Bool[Array, "time 2 utterance 1"]
Recurrent = Float[Array, "2 size gates"]


def _scan(step: Callable[..., Any], first: Any, inputs: Any, *, reverse: bool = False) -> tuple:
    unroll = 1 if jax.default_backend() == "cpu" else ACCELERATOR_UNROLL
    return jax.lax.scan(step, first, inputs, reverse=reverse, unroll=unroll)


def _sigmoid(x: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5  # A CPU takes tanh faster than exp and a division.


def _cell(present: Array, gates: Array, memory: Array) -> tuple[Array, Array]:
    """Padding empties the memory, so the reverse direction starts at the last real frame."""
    enter, forget, candidate, leave = jnp.split(gates.astype(jnp.float32), 4, axis=-1)
    memory = _sigmoid(forget) * memory + _sigmoid(enter) * jnp.tanh(candidate)
    memory = jnp.where(present, memory, 0)
    return (_sigmoid(leave) * jnp.tanh(memory)).astype(gates.dtype), memory


def _forward(projected: Steps, recurrent: Recurrent, present: Present) -> tuple[Steps, tuple]:
    def step(state: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple, tuple]:
        (hidden, memory), (own, real) = state, now
        gates = own + hidden @ recurrent
        state = _cell(real, gates, memory)
        return state, (state[0], gates, memory)

    hidden = jnp.zeros((*projected.shape[1:3], recurrent.shape[1]), projected.dtype)
    _, (outputs, *kept) = _scan(step, (hidden, hidden.astype(jnp.float32)), (projected, present))
    return outputs, (outputs, recurrent, present, *kept)


def _backward(saved: tuple, d_outputs: Steps) -> tuple[Steps, Recurrent, None]:
    outputs, recurrent, present, gates, memories = saved
    transposed = recurrent.swapaxes(1, 2)

    def step(later: tuple[Array, Array], now: tuple[Array, ...]) -> tuple[tuple, Array]:
        (d_gates, d_memory), (d_output, real, *inputs) = later, now
        _, pull_back = jax.vjp(functools.partial(_cell, real), *inputs)
        earlier = pull_back((d_output + d_gates @ transposed, d_memory))
        return earlier, earlier[0]

    nothing = jnp.zeros_like(gates[0]), jnp.zeros_like(memories[0])
    _, d_gates = _scan(step, nothing, (d_outputs, present, gates, memories), reverse=True)
    before = jnp.pad(outputs[:-1], ((1, 0), (0, 0), (0, 0), (0, 0)))
    return d_gates, jnp.einsum("tdus,tdug->dsg", before, d_gates), None


@jax.custom_vjp
def _recur(projected: Steps, recurrent: Recurrent, present: Present) -> Steps:
    return _forward(projected, recurrent, present)[0]


_recur.defvjp(_forward, _backward)


def _both_ways(x: Array) -> Array:
    """From `[utterance, time, _]` to `[time, 2, utterance, _]`."""
    return jnp.stack([x, x[:, ::-1]]).transpose(2, 0, 1, 3)


class BiLstm(nn.Module):
    """Layers of `size` units each way, with the gates in PyTorch's order. Padding gives zeros."""

    size: int
    layers: int = 1

    @nn.compact
    def __call__(self, x: Sequences, real: Real) -> Sequences:
        def uniform(key: Array, shape: tuple[int, ...]) -> Array:
            return jax.random.uniform(key, shape, minval=-1) * self.size**-0.5

        for layer in range(self.layers):
            inputs = x.shape[-1]
            shape = 2, inputs + self.size + 1, 4 * self.size  # Input, recurrent, and the bias.
            weights = self.param(f"layer_{layer}", uniform, shape).astype(x.dtype)
            kernel, recurrent, bias = jnp.split(weights, [inputs, inputs + self.size], axis=1)
            projected = jnp.einsum("tdui,dig->tdug", _both_ways(x), kernel) + bias
            y = _recur(projected, recurrent, _both_ways(real))
            x = jnp.concatenate([y[:, 0], y[::-1, 1]], axis=-1).swapaxes(0, 1)
        return x
