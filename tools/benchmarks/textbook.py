"""Least-squares mutual information as Suzuki et al. (2009) state it, in plain NumPy."""

import numpy as np
from jaxtyping import Float

from aai_jax.fricatives.information import FOLDS, RIDGES, WIDTHS

CENTRES = 100  # As many as our grid has.


def chi_squared_information(x: Float[np.ndarray, " pair"], y: Float[np.ndarray, " pair"]) -> float:
    """Kernels sit on random pairs, and every fold, width and ridge solves its own system."""
    centres = np.random.default_rng(0).choice(len(x), CENTRES, replace=False)
    distances = [(v[:, None] - v[centres]) ** 2 / v.var() for v in (x, y)]
    folds, best, estimate = np.array_split(np.arange(len(x)), FOLDS), np.inf, 0.0

    def system(sums: np.ndarray, pairs: int) -> tuple[np.ndarray, np.ndarray]:
        return sums[0] * sums[1] / pairs**2, np.diag(sums[2]) / pairs

    def fit(gram: np.ndarray, mean: np.ndarray, ridge: float) -> np.ndarray:
        return np.linalg.solve(gram + ridge * np.eye(CENTRES), mean)

    for width in WIDTHS:
        of_x, of_y = (np.exp(-0.5 * distance / width**2) for distance in distances)
        sums = np.array(
            [
                [of_x[f].T @ of_x[f], of_y[f].T @ of_y[f], np.diag((of_x[f] * of_y[f]).sum(axis=0))]
                for f in folds
            ]
        )
        total, errors = sums.sum(axis=0), np.zeros(len(RIDGES))
        for own, fold in zip(sums, folds, strict=True):
            training, (gram, mean) = system(total - own, len(x) - len(fold)), system(own, len(fold))
            for index, ridge in enumerate(RIDGES):
                weights = fit(*training, ridge)
                errors[index] += weights @ gram @ weights / 2 - mean @ weights
        if errors.min() < best:
            gram, mean = system(total, len(x))
            best, weights = errors.min(), fit(gram, mean, RIDGES[errors.argmin()])
            estimate = float(2 * mean @ weights - weights @ gram @ weights - 1)
    return estimate
