"""Everything that follows a convolution, with its gradient written by hand.

    y = dropout(norm(relu(x + bias))) + skip    on real frames, and zero elsewhere

`skip` must be zero on empty frames. Only `x` and two moments are kept for the backward pass,
which computes the rest again as it goes.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from aai_jax.kernels.lanes import Frames, Lanes, PerUtterance
from aai_jax.kernels.noise import Noise
from aai_jax.kernels.sweep import At, Row, Sweep, Walk

EPSILON = 1e-5

Bias = Float[Array, " channel"]


class Norm(struct.PyTreeNode):
    """`gain * (x - mean) / sigma + shift` over each utterance (Eq. 2; without a style, Eq. 1)."""

    style: dict[str, PerUtterance] = struct.field(default_factory=dict)  # "gain" and "shift".
    variance_power: float = struct.field(pytree_node=False, default=0.5)


def _scale(variance: Row, power: float) -> Row:
    return jax.lax.rsqrt(variance) if power == 0.5 else 1.0 / variance


def _active(at: At, bias: Row) -> Array:
    return jnp.maximum(at.frames["x"] + bias, 0.0)


def _with_skip(at: At, y: Array) -> list[Array]:
    y = jnp.where(at.kept, y, 0.0)
    return [y + at.frames["skip"] if "skip" in at.frames else y]


def _passed(at: At) -> Array:
    return jnp.where(at.kept, at.frames["dy"], 0.0)


def _through_relu(at: At, biased: Array, d_active: Array) -> list[Array]:
    """The gradient of `x`, and what sums to that of the bias."""
    floor = jnp.where(at.real, 0.0, jnp.inf)  # One choice for a frame, not one for each channel.
    return [jnp.where(biased > floor, d_active, 0.0)] * 2


def _plain(walk: Walk, bias: Row) -> list[Row]:
    return walk.write(lambda at, bias: _with_skip(at, _active(at, bias) * walk.boost), bias=bias)


def _plain_gradient(walk: Walk, bias: Row) -> list[Row]:
    def d_input(at: At, bias: Row) -> list[Array]:
        return _through_relu(at, at.frames["x"] + bias, _passed(at) * walk.boost)

    return walk.write(d_input, bias=bias)


def _normalised(walk: Walk, power: float, bias: Row, **style: Row) -> list[Row]:
    def moments(at: At, bias: Row) -> list[Array]:
        active = jnp.where(at.real, _active(at, bias), 0.0)
        return [active, active * active]

    def output(at: At, bias: Row, slope: Row, intercept: Row) -> list[Array]:
        return _with_skip(at, _active(at, bias) * slope + intercept)

    mean, square = (total / walk.count for total in walk.total(moments, bias=bias))
    variance = jnp.maximum(square - mean * mean, 0.0) + EPSILON
    slope = style.get("gain", 1.0) * _scale(variance, power)
    intercept = style.get("shift", 0.0) - mean * slope
    walk.write(output, bias=bias, slope=walk.boost * slope, intercept=walk.boost * intercept)
    return [mean, variance]


def _normalised_gradient(
    walk: Walk, power: float, bias: Row, mean: Row, variance: Row, **style: Row
) -> list[Row]:
    def d_line(at: At, bias: Row) -> list[Array]:
        return [_passed(at) * _active(at, bias), _passed(at)]

    def d_input(at: At, bias: Row, slope: Row, constant: Row, linear: Row) -> list[Array]:
        biased = at.frames["x"] + bias
        return _through_relu(at, biased, _passed(at) * slope + (biased * linear + constant))

    d_slope, d_shift = (walk.boost * total for total in walk.total(d_line, bias=bias))
    gain, scale = style.get("gain", 1.0), _scale(variance, power)
    d_gain = scale * (d_slope - mean * d_shift)
    linear = -2.0 * power * gain * d_gain / (variance * walk.count)  # Through the variance.
    constant = -(gain * scale * d_shift / walk.count + mean * linear)  # And through the mean.
    slope = walk.boost * gain * scale
    [d_bias] = walk.write(d_input, bias=bias, slope=slope, constant=constant, linear=linear)
    return [d_bias, d_gain, d_shift] if style else [d_bias]


def _forward(
    x: Frames, bias: Bias, norm: Norm | None, skip: Frames | None, lanes: Lanes, noise: Noise | None
) -> tuple[Frames, Any]:
    sweep = Sweep(_plain, 0) if norm is None else Sweep(_normalised, 2, (norm.variance_power,))
    frames = {"x": x} if skip is None else {"x": x, "skip": skip}
    rows = {"bias": bias} if norm is None else {"bias": bias, **norm.style}
    y, moments = sweep(lanes, noise, frames, rows)
    rows |= dict(zip(("mean", "variance"), moments, strict=False))
    return y, (x, rows, norm, None if skip is None else (), lanes, noise)


def _backward(saved: Any, dy: Frames) -> tuple[Any, ...]:
    x, rows, norm, had_skip, lanes, noise = saved
    sweep = Sweep(_plain_gradient, 1)
    if norm is not None:
        sweep = Sweep(_normalised_gradient, 1 + len(norm.style), (norm.variance_power,))
    dx, (d_bias, *d_style) = sweep(lanes, noise, {"x": x, "dy": dy}, rows)
    d_norm = norm and norm.replace(style=dict(zip(("gain", "shift"), d_style, strict=False)))
    return dx, d_bias.sum(0), d_norm, None if had_skip is None else dy, None, None


@jax.custom_vjp
def activate(
    x: Frames, bias: Bias, norm: Norm | None, skip: Frames | None, lanes: Lanes, noise: Noise | None
) -> Frames:
    return _forward(x, bias, norm, skip, lanes, noise)[0]


activate.defvjp(_forward, _backward)
