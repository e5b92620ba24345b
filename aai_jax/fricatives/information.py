"""Chi-squared information by least-squares density-ratio estimation (Suzuki et al. 2009).

With r(x, y) = p(x, y) / p(x) p(y), the information is the mean of (r - 1)^2 under p(x) p(y). We
model r - 1 = k(x)' T k(y), where k holds Gaussian kernels less their means, on a grid of centres.
Least squares with a ridge then asks for (G (x) G + ridge) vec T = vec C, where G is the covariance
of k, and C the covariance of k(x) with k(y). In the eigenvectors of G that is a division.

The information does not change under a monotonic map, so each variable is replaced by its normal
scores. All then have the same values in another order, and one G serves every atom and channel.
"""

from statistics import NormalDist

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

CENTRES = np.linspace(-2.5, 2.5, 10)
WIDTHS = np.array([0.4, 0.7, 1.2, 2.0])
RIDGES = np.logspace(-6, 1, 8)
FOLDS = 5
ATOMS_AT_ONCE = 16


def normal_scores(pairs: int) -> Float[np.ndarray, " pair"]:
    return np.array([NormalDist().inv_cdf((rank + 0.5) / pairs) for rank in range(pairs)])


def _basis(pairs: int) -> tuple[Float[np.ndarray, "width pair k"], Float[np.ndarray, "width k"]]:
    """The kernels at each rank, in the eigenvectors of G, and its eigenvalues."""
    kernels = np.exp(
        -0.5 * ((normal_scores(pairs)[:, None] - CENTRES) / WIDTHS[:, None, None]) ** 2
    )
    kernels -= kernels.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(kernels.mT @ kernels / pairs)
    return (kernels @ vectors).astype(np.float32), values.clip(0).astype(np.float32)


def _ranks(values: Float[np.ndarray, "pair column"]) -> Int[np.ndarray, "column fold _"]:
    """Ties fall at random. In order of time they would seem to depend on whatever drifts."""
    pairs, columns = values.shape
    shuffle = np.random.default_rng(columns).permuted(np.indices((columns, pairs))[1], axis=1)
    order = np.take_along_axis(values.T, shuffle, 1).argsort(axis=1)
    ranks = np.empty((columns, pairs), np.int32)
    np.put_along_axis(ranks, np.take_along_axis(shuffle, order, 1), np.arange(pairs), 1)
    return ranks.reshape(columns, FOLDS, -1)


@jax.jit
def _estimate(
    atoms: Int[Array, "atom fold pair"],
    channels: Int[Array, "channel fold pair"],
    basis: Float[Array, "width rank k"],
    eigenvalues: Float[Array, "width k"],
) -> Float[Array, "atom channel"]:
    # Centred within each fold, so that a fold's own marginals do not pass for dependence.
    of_channels = basis[:, channels] - basis[:, channels].mean(axis=3, keepdims=True)
    gram = (eigenvalues[:, :, None] * eigenvalues[:, None, :])[:, None]
    inverse = 1 / (gram + RIDGES.astype(np.float32)[:, None, None])  # [width, ridge, k, k]

    def gain(fitted: Array, scored: Array) -> Array:
        """The information less the squared error of the fitted r, for each width and ridge."""
        fitted, scored = fitted[..., None, :, :], scored[..., None, :, :]
        return jnp.sum(fitted * inverse * (2 * scored - gram * fitted * inverse), axis=(-2, -1))

    def of_atom(ranks: Int[Array, "fold pair"]) -> Float[Array, " channel"]:
        sums = jnp.einsum("wfpk,wcfpl->fcwkl", basis[:, ranks], of_channels, precision="highest")
        held_out = sums / ranks.shape[1]
        others = (held_out.sum(axis=0) - held_out) / (FOLDS - 1)
        return gain(others, held_out).mean(axis=0).max(axis=(1, 2), initial=0)

    return jax.lax.map(of_atom, atoms, batch_size=ATOMS_AT_ONCE)


def chi_squared_information(
    atoms: Float[np.ndarray, "pair atom"], channels: Float[np.ndarray, "pair channel"]
) -> Float[np.ndarray, "atom channel"]:
    """Of every atom with every channel, each with its own cross-validated width and ridge.

    The estimate is that of the held-out pairs, so noise does not count as information.
    Give the pairs in order of time: folds are runs of pairs, since neighbouring frames are alike.
    """
    pairs = len(atoms) // FOLDS * FOLDS
    return np.asarray(_estimate(_ranks(atoms[:pairs]), _ranks(channels[:pairs]), *_basis(pairs)))
