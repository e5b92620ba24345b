"""Systems with a closed form: the mean, ridge regression on windows, and the linear head."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from aai_jax.kernels.convolution import windows
from aai_jax.kernels.lanes import Frames
from aai_jax.models.smoothing import smoothed
from aai_jax.models.stage import Batch, Weights

PENALTY_CHOICES = (0.03, 1e-4, 1e-3, 0.003, 0.01, 0.1, 0.3, 1.0)  # For each training frame.
EXACT = jax.lax.Precision.HIGHEST

Gram = Float[np.ndarray, "column column"]  # Columns: the window, a constant, the targets.


@dataclasses.dataclass(frozen=True)
class Regression:
    """What a linear map reads: features that are standardised over each utterance."""

    taps: int = 1
    spacing: int = 1
    coefficient_choices: tuple[int | None, ...] = (None,)  # How many of the first to use.
    smoothing_frames: int = 1  # A Hann window this long is run over the features.

    @property
    def gap(self) -> int:
        return max(self.taps // 2 * self.spacing, self.smoothing_frames // 2)

    def on_ssl(self) -> "Regression":
        """Each frame has context of its own, and a window would make gigabytes of Gram matrix."""
        return Regression(smoothing_frames=self.smoothing_frames)

    def inputs(self, batch: Batch) -> Frames:
        """They end in a constant."""
        lanes = batch.lanes
        centred = batch.speech - lanes.spread(lanes.mean(batch.speech))
        scaled = lanes.mask(centred * lanes.spread(jax.lax.rsqrt(lanes.mean(centred**2) + 1e-6)))
        if self.smoothing_frames > 1:
            scaled = smoothed(scaled, lanes, self.smoothing_frames)
        window = windows(scaled, self.taps, self.spacing)
        return jnp.concatenate([window, jnp.ones_like(window[..., :1])], axis=-1)


RIDGE = Regression(taps=11, spacing=2, coefficient_choices=(13, None))  # 100 ms to either side.
LINEAR = Regression(smoothing_frames=9)  # Half the amplitude at 10 Hz.


def predict_mean(weights: Weights, batch: Batch) -> Frames:
    return jnp.zeros_like(batch.ema)  # Targets are standardised.


def predict_ridge(weights: Weights, batch: Batch, regression: Regression = RIDGE) -> Frames:
    millimetres = jnp.matmul(regression.inputs(batch), weights["ridge"], precision=EXACT)
    statistics = weights["statistics"]
    return (millimetres - statistics["target_mean"]) / statistics["target_scale"]


def ridge_gram(batch: Batch, regression: Regression = RIDGE) -> Float[Array, "column column"]:
    """All that a fit needs from a batch whose targets are in mm. Grams add up."""
    columns = batch.lanes.mask(jnp.concatenate([regression.inputs(batch), batch.ema], axis=-1))
    rows = columns.reshape(-1, columns.shape[-1])
    return jnp.matmul(rows.T, rows, precision=EXACT)


def _solve(
    gram: Gram, inputs: int, taps: int, coefficients: int | None, penalty: float
) -> Float[np.ndarray, "input channel"]:
    constant = inputs - 1
    used = np.r_[np.arange(constant).reshape(taps, -1)[:, :coefficients].ravel(), constant]
    shrinkage = np.diag((used != constant) * penalty * gram[constant, constant])
    solution = np.zeros((inputs, len(gram) - inputs))
    solution[used] = np.linalg.solve(gram[np.ix_(used, used)] + shrinkage, gram[used, inputs:])
    return solution


def fit_ridge_in_parts(
    grams: Float[np.ndarray, "part column column"],
    training: Bool[np.ndarray, " part"],
    validation: Bool[np.ndarray, " part"],
    present: Bool[np.ndarray, "part channel"],
    regression: Regression = RIDGE,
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
            solution[:, channels] = fit_ridge(first, second, len(channels), regression)
    return solution


def fit_ridge(
    training: Gram, validation: Gram, channels: int, regression: Regression = RIDGE
) -> Float[np.ndarray, "input channel"]:
    """Takes the choices with the least validation error, or with no validation the first ones."""

    def validation_error(solution: Float[np.ndarray, "input channel"]) -> float:
        residual = np.concatenate([solution, -np.eye(channels)])
        return float(np.trace(residual.T @ validation @ residual))

    choices = itertools.product([regression.taps], regression.coefficient_choices, PENALTY_CHOICES)
    solutions = (_solve(training, len(training) - channels, *choice) for choice in choices)
    return min(solutions, key=validation_error).astype(np.float32)
