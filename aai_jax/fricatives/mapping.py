"""From atoms to one channel: scaling, principal components and a joint mixture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from aai_jax.config import fricatives as config
from aai_jax.features.targets import SMALLEST_SCALE
from aai_jax.fricatives.atoms import ATOMS, Contexts
from aai_jax.fricatives.information import chi_squared_information
from aai_jax.fricatives.mixture import Mixture, conditional, fit_mixture
from aai_jax.fricatives.slopes import evenly_chosen

Estimate = Float[np.ndarray, "2 frame"]  # The conditional mean in mm, and its variance.


class Mapping(NamedTuple):
    atoms: Int[np.ndarray, " atom"]
    atom_means: Float[np.ndarray, " atom"]
    projection: Float[np.ndarray, "atom principal"]  # It scales the atoms too.
    target_mean: Float[np.ndarray, ""]
    target_scale: Float[np.ndarray, ""]
    mixture: Mixture

    def estimate(self, contexts: Contexts) -> Estimate:
        inputs = (contexts.take(self.atoms) - self.atom_means) @ self.projection
        mean, variance = conditional(self.mixture, inputs)
        return np.stack(
            [self.target_mean + self.target_scale * mean, self.target_scale**2 * variance]
        )


def relevance(
    contexts: Contexts, targets: Float[np.ndarray, "frame channel"], pairs: int
) -> Float[np.ndarray, "atom channel"]:
    chosen = evenly_chosen(len(targets), pairs)
    return chi_squared_information(contexts.of(chosen).take(np.arange(ATOMS)), targets[chosen])


def most_relevant(information: Float[np.ndarray, " atom"], count: int) -> Int[np.ndarray, " _"]:
    return np.sort(np.argsort(-information, kind="stable")[:count])


def fit_mapping(
    contexts: Contexts,
    target: Float[np.ndarray, " frame"],
    atoms: Int[np.ndarray, " atom"],
    principal_components: int,
    settings: config.Mixture,
    seed: int,
) -> Mapping:
    columns = np.column_stack([contexts.take(atoms), target]).astype(np.float64)
    means, scales = columns.mean(axis=0), columns.std(axis=0).clip(SMALLEST_SCALE)
    inputs, scaled_target = np.split((columns - means) / scales, [-1], axis=1)
    axes = np.linalg.eigh(inputs.T @ inputs).eigenvectors[:, ::-1][:, :principal_components]
    mixture = fit_mixture(np.hstack([inputs @ axes, scaled_target]), settings, seed)
    return Mapping(atoms, means[:-1], axes / scales[:-1, None], means[-1], scales[-1], mixture)


def pooled(estimates: Sequence[Estimate] | Float[np.ndarray, "size 2 frame"]) -> Estimate:
    """The moments of an equal mixture of several mappings."""
    means, variances = np.swapaxes(estimates, 0, 1)
    return np.stack([means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0)])
