"""Two floors that any model should beat: the mean, and ridge regression on MFCC windows."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from aai_jax.kernels.convolution import windows
from aai_jax.kernels.lanes import Frames
from aai_jax.models.stage import Batch, Weights

RIDGE_TAPS, RIDGE_SPACING = 11, 2  # 100 ms to either side.
RIDGE_GAP = RIDGE_TAPS // 2 * RIDGE_SPACING
COEFFICIENT_CHOICES = (13, None)
PENALTY_CHOICES = (0.03, 1e-4, 1e-3, 0.003, 0.01, 0.1, 0.3, 1.0)  # For each training frame.
EXACT = jax.lax.Precision.HIGHEST

Gram = Float[np.ndarray, "column column"]  # Columns: the window, a constant, the targets.


def predict_mean(weights: Weights, batch: Batch) -> Frames:
    return jnp.zeros_like(batch.ema)  # Targets are standardised.


def _ridge_inputs(batch: Batch) -> Frames:
    """Windows of MFCCs that are standardised over each utterance, and a constant."""
    lanes = batch.lanes
    centred = batch.speech - lanes.spread(lanes.mean(batch.speech))
    scaled = lanes.mask(centred * lanes.spread(jax.lax.rsqrt(lanes.mean(centred**2) + 1e-6)))
    window = windows(scaled, RIDGE_TAPS, RIDGE_SPACING)
    return jnp.concatenate([window, jnp.ones_like(window[..., :1])], axis=-1)


def predict_ridge(weights: Weights, batch: Batch) -> Frames:
    millimetres = jnp.matmul(_ridge_inputs(batch), weights["ridge"], precision=EXACT)
    statistics = weights["statistics"]
    return (millimetres - statistics["target_mean"]) / statistics["target_scale"]


def ridge_gram(batch: Batch) -> Float[Array, "column column"]:
    """All that a fit needs from a batch whose targets are in mm. Grams add up."""
    columns = batch.lanes.mask(jnp.concatenate([_ridge_inputs(batch), batch.ema], axis=-1))
    rows = columns.reshape(-1, columns.shape[-1])
    return jnp.matmul(rows.T, rows, precision=EXACT)


def _solve(
    gram: Gram, inputs: int, coefficients: int | None, penalty: float
) -> Float[np.ndarray, "input channel"]:
    constant = inputs - 1
    used = np.r_[np.arange(constant).reshape(RIDGE_TAPS, -1)[:, :coefficients].ravel(), constant]
    shrinkage = np.diag((used != constant) * penalty * gram[constant, constant])
    solution = np.zeros((inputs, len(gram) - inputs))
    solution[used] = np.linalg.solve(gram[np.ix_(used, used)] + shrinkage, gram[used, inputs:])
    return solution


def fit_ridge_in_parts(
    grams: Float[np.ndarray, "part column column"],
    training: Bool[np.ndarray, " part"],
    validation: Bool[np.ndarray, " part"],
    present: Bool[np.ndarray, "part channel"],
) -> Float[np.ndarray, "input channel"]:
    """Fits each channel on the parts of a corpus that have it. One that none has stays 0."""
    inputs = grams.shape[-1] - present.shape[1]
    solution = np.zeros((inputs, present.shape[1]), np.float32)
    used = present & (training | validation)[:, None]
    patterns, pattern_of = np.unique(used.T, axis=0, return_inverse=True)
    for number, parts in enumerate(patterns):
        if (parts & training).any():
            channels = np.flatnonzero(pattern_of == number)
            columns = np.r_[:inputs, inputs + channels]
            sums = (grams[parts & role].sum(0) for role in (training, validation))
            first, second = (gram[np.ix_(columns, columns)] for gram in sums)
            solution[:, channels] = fit_ridge(first, second, len(channels))
    return solution


def fit_ridge(
    training: Gram, validation: Gram, channels: int
) -> Float[np.ndarray, "input channel"]:
    """Takes the choices with the least validation error, or with no validation the first ones."""

    def validation_error(solution: Float[np.ndarray, "input channel"]) -> float:
        residual = np.concatenate([solution, -np.eye(channels)])
        return float(np.trace(residual.T @ validation @ residual))

    choices = itertools.product(COEFFICIENT_CHOICES, PENALTY_CHOICES)
    solutions = (_solve(training, len(training) - channels, *choice) for choice in choices)
    return min(solutions, key=validation_error).astype(np.float32)
