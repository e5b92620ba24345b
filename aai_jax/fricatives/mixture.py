"""A Gaussian mixture with full covariances: its fit by EM, and regression with it (Eq. 4-10).

A component's log density is linear in the products of a point's coordinates, and its new mean and
covariance are sums of the same products. With those computed once, a step of EM is two matrix
products. Their terms cancel, so all of it is in float64.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from aai_jax.config import fricatives as config

FRAMES_A_DIMENSION = 3  # That each component should have, on average.
K_MEANS_STEPS = 10
BLOCK = 256
NO_FRAMES = 1e-14  # The mass of a component that has lost every frame.

Points = Float[np.ndarray, "frame dimension"]
Products = Float[Array, "frame product"]


class Mixture(NamedTuple):
    weights: Float[Array | np.ndarray, " component"]
    means: Float[Array | np.ndarray, "component dimension"]
    covariances: Float[Array | np.ndarray, "component dimension dimension"]


@contextlib.contextmanager
def _in_float64() -> Iterator[None]:
    device = jax.local_devices(backend="cpu")[0] if jax.default_backend() == "tpu" else None
    with jax.enable_x64(True), jax.default_device(device):
        yield


def _with_ones(points: Points, rows: int) -> Float[np.ndarray, "row _"]:
    """A column of ones, then the points. The rows that pad them are zero, and so weigh nothing."""
    padded = np.zeros((rows, points.shape[1] + 1))
    padded[: len(points), 0], padded[: len(points), 1:] = 1, points
    return padded


def _rounded_up(frames: int) -> int:
    """To one of a few sizes, so that similar sets of frames share a compiled program."""
    step = max(4 * BLOCK, 1 << max(0, frames.bit_length() - 4))
    return -(-frames // step) * step


def _products(rows: Float[Array, "frame _"]) -> Products:
    first, second = np.triu_indices(rows.shape[1])
    return rows[:, first] * rows[:, second]


@jax.jit
def _coefficients(mixture: Mixture) -> Float[Array, "component product"]:
    """Times a point's products, they give the log of each component's weight and density."""
    size = mixture.means.shape[1]
    first, second = np.triu_indices(size + 1)

    # Cholesky's elimination, with the solve beside it. LAPACK's can deadlock JAX 0.10 when batched,
    # and its threads took longer than all the rest on a busy machine.
    def eliminate(system: Array, index: Array) -> tuple[Array, tuple[Array, Array]]:
        pivot = system[:, index, index]
        row = system[:, index] / jnp.sqrt(pivot)[:, None]
        return system - row[:, :size, None] * row[:, None], (row[:, size:], pivot)

    identity = jnp.broadcast_to(jnp.eye(size), mixture.covariances.shape)
    system = jnp.concatenate([mixture.covariances, -mixture.means[..., None], identity], axis=2)
    whitening, pivots = jax.lax.scan(eliminate, system, jnp.arange(size))[1]
    form = jnp.einsum("dki,dkj->kij", whitening, whitening)[:, first, second]
    constant = jnp.log(mixture.weights) - jnp.log(2 * np.pi * pivots).sum(axis=0) / 2
    return (form * np.where(first == second, -0.5, -1)).at[:, 0].add(constant)


def _maximise(transposed: Array, shares: Array, size: int, floor: float | Array) -> Mixture:
    place = np.zeros((size + 1, size + 1), int)
    place[np.triu_indices(size + 1)] = np.arange(len(transposed))
    sums = jnp.moveaxis((transposed @ shares)[np.maximum(place, place.T)], 2, 0)
    mass = sums[:, 0, 0] + NO_FRAMES
    means, squares = sums[:, 0, 1:] / mass[:, None], sums[:, 1:, 1:] / mass[:, None, None]
    covariances = squares - means[:, :, None] * means[:, None, :] + floor * jnp.eye(size)
    return Mixture(mass / mass.sum(), means, covariances)


@jax.jit
def _layouts(rows: Array) -> tuple[Products, Float[Array, "product frame"]]:
    """On a CPU, each of a step's two matrix products is twice as fast with its own layout. Inside
    the program of `_em`, XLA would make one of them again at every step."""
    blocks = jax.lax.map(_products, rows.reshape(-1, BLOCK, rows.shape[1]))
    pairs, columns = np.triu_indices(rows.shape[1]), rows.T
    transposed = jax.lax.map(lambda pair: columns[pair[0]] * columns[pair[1]], pairs)
    return blocks.reshape(len(rows), -1), transposed


@jax.jit
def _em(
    rows: Array,
    layouts: tuple[Array, Array],
    start: Mixture | Array,
    iterations: int,
    tolerance: float,
    floor: float,
) -> tuple[Mixture, Array]:
    """`start` is a mixture, or the centres from which k-means finds one."""
    real, size, (products, transposed) = rows[:, 0], rows.shape[1] - 1, layouts
    if not isinstance(start, Mixture):
        start = _maximise(transposed, _k_means(rows, start), size, floor)

    def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
        mixture, steps, before, _ = state
        joint = products @ _coefficients(mixture).T
        total = jax.nn.logsumexp(joint, axis=1)
        likelihood = total @ real / real.sum()
        mixture = _maximise(transposed, jnp.exp(joint - total[:, None]), size, floor)
        return mixture, steps + 1, likelihood, jnp.abs(likelihood - before)

    def unfinished(state: tuple[Any, ...]) -> Array:
        return (state[1] < iterations) & (state[3] >= tolerance)

    return jax.lax.while_loop(unfinished, step, (start, jnp.array(0), -jnp.inf, jnp.inf))[:2]


def _k_means(rows: Array, centres: Array) -> Float[Array, "frame component"]:
    def members(centres: Array) -> Array:
        nearness = rows[:, 1:] @ centres.T - 0.5 * jnp.sum(centres**2, axis=1)
        return jax.nn.one_hot(nearness.argmax(axis=1), len(centres))

    def step(_: int, centres: Array) -> Array:
        sums = members(centres).T @ rows
        return jnp.where(sums[:, :1] > 0, sums[:, 1:] / sums[:, :1], centres)

    return members(jax.lax.fori_loop(0, K_MEANS_STEPS, step, centres))


def run_em(
    points: Points, start: Mixture | Float[np.ndarray, "component _"], settings: config.Mixture
) -> tuple[Mixture, int]:
    """The mixture, and the steps that it took."""
    rows = _with_ones(points, _rounded_up(len(points)))
    with _in_float64():
        limits = settings.iterations, settings.tolerance, settings.floor
        mixture, steps = _em(rows, _layouts(rows), start, *limits)
        return jax.device_get(mixture), int(steps)


def fit_mixture(points: Points, settings: config.Mixture, seed: int) -> Mixture:
    """The number of components is halved until the points are enough for them."""
    components = settings.components
    while components > 1 and len(points) < components * FRAMES_A_DIMENSION * points.shape[1]:
        components //= 2
    centres = np.random.default_rng(seed).choice(points, components, replace=False)
    return run_em(points, centres.astype(np.float64), settings)[0]


def _in_blocks(function: Callable[..., Array], mixture: Mixture, points: Points) -> np.ndarray:
    """One compiled program serves any number of points, in little memory."""
    blocks = max(1, -(-len(points) // BLOCK))
    rows = _with_ones(points, blocks * BLOCK).reshape(blocks, BLOCK, -1)
    with _in_float64():
        given = slice(points.shape[1])
        marginal = mixture.means[:, given], mixture.covariances[:, given, given]
        bound = functools.partial(function, _coefficients(Mixture(mixture.weights, *marginal)))
        return np.concatenate([bound(block) for block in rows])[: len(points)]


@jax.jit
def _likelihoods(coefficients: Array, rows: Array) -> Float[Array, " frame"]:
    return jax.nn.logsumexp(_products(rows) @ coefficients.T, axis=1)


def log_likelihoods(mixture: Mixture, points: Points) -> Float[np.ndarray, " frame"]:
    return _in_blocks(_likelihoods, mixture, points)


@jax.jit
def _moments(lines: Array, residuals: Array, coefficients: Array, rows: Array) -> Array:
    shares, means = jax.nn.softmax(_products(rows) @ coefficients.T), rows @ lines.T
    mean = jnp.sum(shares * means, axis=1, keepdims=True)
    variance = jnp.sum(shares * (residuals + (means - mean) ** 2), axis=1, keepdims=True)
    return jnp.hstack([mean, variance])


def conditional(mixture: Mixture, inputs: Points) -> Float[np.ndarray, "2 frame"]:
    """The mean and the variance of the mixture's last dimension, given the others."""
    last = np.linalg.inv(mixture.covariances)[:, -1]
    gradients, residuals = -last[:, :-1] / last[:, -1:], 1 / last[:, -1]
    intercepts = mixture.means[:, -1] - np.sum(gradients * mixture.means[:, :-1], axis=1)
    lines = np.column_stack([intercepts, gradients])
    return _in_blocks(functools.partial(_moments, lines, residuals), mixture, inputs).T
