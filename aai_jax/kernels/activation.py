"""Everything that follows a convolution, with its gradient written by hand.

    y = dropout(norm(relu(x + bias))) + skip    on real frames, and skip alone elsewhere

Only `x` is kept for the backward pass, which computes the rest again as it goes.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from aai_jax.kernels.lanes import Frames, Lanes, PerUtterance
from aai_jax.kernels.noise import Noise, kept
from aai_jax.kernels.sweep import Sweep

EPSILON = 1e-5

Bias = Float[Array, " channel"]
Place = Array | int


class Norm(struct.PyTreeNode):
    """`gain * (x - mean) / sigma + shift` over each utterance (Eq. 2; by default Eq. 1)."""

    gain: PerUtterance | float = 1.0
    shift: PerUtterance | float = 0.0
    variance_power: float = struct.field(pytree_node=False, default=0.5)


def _line(
    counts: PerUtterance, norm: Norm, total: PerUtterance, squares: PerUtterance
) -> tuple[PerUtterance, PerUtterance]:
    """The norm as a slope and an intercept."""
    mean = total / counts
    variance = jnp.maximum(squares / counts - mean**2, 0)
    slope = norm.gain * jax.lax.rsqrt(variance + EPSILON) ** round(2 * norm.variance_power)
    return slope, norm.shift - mean * slope


def _rectified(place: Place, x: Array, bias: Array, filled: Array) -> Array:
    return jnp.where(filled > place, jnp.maximum(x + bias, 0.0), 0.0)


def _dropped(place: Place, counter: Array, value: Array, filled: Array, **dropout: Array) -> Array:
    if not dropout:
        return jnp.where(filled > place, value, 0.0)
    survives = (filled > place) & kept(dropout["key"], counter, dropout["threshold"])
    return jnp.where(survives, value * dropout["boost"], 0.0)


@functools.partial(Sweep, writes=False, sums=2)
def _moments(place: Place, counter: Array, **operands: Array) -> tuple[None, Array, Array]:
    active = _rectified(place, **operands)
    return None, active, active * active


@functools.partial(Sweep, writes=True, sums=0)
def _output(
    place: Place,
    counter: Array,
    x: Array,
    bias: Array,
    slope: Array | None = None,
    intercept: Array | None = None,
    skip: Array | None = None,
    **mask: Array,
) -> tuple[Array]:
    y = jnp.maximum(x + bias, 0.0)
    if slope is not None and intercept is not None:
        y = y * slope + intercept
    y = _dropped(place, counter, y, **mask)
    return (y if skip is None else y + skip,)


@functools.partial(Sweep, writes=False, sums=2)
def _line_gradient(
    place: Place, counter: Array, x: Array, bias: Array, dy: Array, **mask: Array
) -> tuple[None, Array, Array]:
    passed = _dropped(place, counter, dy, **mask)
    return None, passed * _rectified(place, x, bias, mask["filled"]), passed


@functools.partial(Sweep, writes=True, sums=1)
def _input_gradient(
    place: Place,
    counter: Array,
    x: Array,
    bias: Array,
    dy: Array,
    slope: Array | None = None,
    through_total: Array | None = None,
    through_squares: Array | None = None,
    **mask: Array,
) -> tuple[Array, Array]:
    active, dx = _rectified(place, x, bias, mask["filled"]), _dropped(place, counter, dy, **mask)
    if slope is not None and through_total is not None and through_squares is not None:
        dx = dx * slope + through_total + 2.0 * active * through_squares
    dx = jnp.where(active > 0.0, dx, 0.0)
    return dx, dx


def _mask_operands(lanes: Lanes, noise: Noise | None) -> dict[str, Array]:
    if noise is None:
        return {"filled": lanes.filled}
    key = noise.tile_keys(lanes)
    return {"filled": lanes.filled, "key": key, "threshold": noise.threshold, "boost": noise.boost}


def _forward(
    x: Frames, bias: Bias, norm: Norm | None, skip: Frames | None, lanes: Lanes, noise: Noise | None
) -> tuple[Frames, Any]:
    mask, moments = _mask_operands(lanes, noise), None
    extras = {} if skip is None else {"skip": skip}
    if norm is not None:
        sums = _moments(lanes.compute, x, bias=bias, filled=lanes.filled)
        moments = [lanes.total_of_tiles(tile_sums) for tile_sums in sums]
        slope, intercept = _line(lanes.counts, norm, *moments)
        extras |= {"slope": slope[lanes.owner], "intercept": intercept[lanes.owner]}
    [y] = _output(lanes.compute, x, bias=bias, **mask, **extras)
    return y, (x, bias, norm, None if skip is None else (), lanes, mask, moments)


def _backward(saved: Any, dy: Frames) -> tuple[Any, ...]:
    x, bias, norm, had_skip, lanes, mask, moments = saved
    extras, d_norm = {}, None
    if norm is not None:
        sums = _line_gradient(lanes.compute, x, bias=bias, dy=dy, **mask)
        (slope, _), pull_back = jax.vjp(functools.partial(_line, lanes.counts), norm, *moments)
        d_norm, d_total, d_squares = pull_back(tuple(map(lanes.total_of_tiles, sums)))
        tables = {"slope": slope, "through_total": d_total, "through_squares": d_squares}
        extras = {name: table[lanes.owner] for name, table in tables.items()}
    dx, d_bias = _input_gradient(lanes.compute, x, bias=bias, dy=dy, **mask, **extras)
    return dx, d_bias.sum((0, 1)), d_norm, None if had_skip is None else dy, None, None


@jax.custom_vjp
def activate(
    x: Frames, bias: Bias, norm: Norm | None, skip: Frames | None, lanes: Lanes, noise: Noise | None
) -> Frames:
    return _forward(x, bias, norm, skip, lanes, noise)[0]


activate.defvjp(_forward, _backward)
