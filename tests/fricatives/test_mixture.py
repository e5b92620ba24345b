import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from aai_jax.config import fricatives as config
from aai_jax.fricatives.mixture import Mixture, conditional, fit_mixture, log_likelihoods, run_em


def clusters(frames=900, seed=0):
    rng = np.random.default_rng(seed)
    which = rng.integers(4, size=frames)
    shaped = np.einsum(
        "nij,nj->ni", rng.normal(size=(4, 5, 5))[which], rng.normal(size=(frames, 5))
    )
    return 2 * rng.normal(size=(4, 5))[which] + shaped


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("iterations", "tolerance"), [(1, 0), (25, 0), (500, 1e-3)])
def test_em_matches_scikit_learn_from_the_same_start(iterations, tolerance):
    points = clusters()
    start = Mixture(np.full(4, 0.25), points[:4], np.tile(np.eye(5), (4, 1, 1)))
    ours, steps = run_em(points, start, config.Mixture(iterations=iterations, tolerance=tolerance))
    theirs = GaussianMixture(
        4,
        max_iter=iterations,
        tol=tolerance,
        reg_covar=config.Mixture().floor,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=start.covariances,
    ).fit(points)
    assert steps == theirs.n_iter_
    for name, values in ours._asdict().items():
        np.testing.assert_allclose(values, getattr(theirs, f"{name}_"), atol=1e-9)
    np.testing.assert_allclose(log_likelihoods(ours, points), theirs.score_samples(points), 1e-8)
    assert jnp.zeros(1).dtype == "float32"  # The caller's precision is left alone.


def test_the_conditional_moments_are_those_of_the_joint_density():
    points = clusters()
    mixture = fit_mixture(points, config.Mixture(components=4), 0)
    grid = np.linspace(-40, 40, 8001)
    for inputs, mean, variance in zip(
        points[:5, :4], *conditional(mixture, points[:5, :4]), strict=True
    ):
        line = np.column_stack([np.tile(inputs, (len(grid), 1)), grid])
        density = sum(
            w * multivariate_normal(m, c).pdf(line) for w, m, c in zip(*mixture, strict=True)
        )
        assert mean == pytest.approx(np.average(grid, weights=density), abs=1e-6)
        assert variance == pytest.approx(np.average((grid - mean) ** 2, weights=density), rel=1e-6)


@pytest.mark.parametrize(
    ("points", "components"),
    [
        (clusters(2), 1),
        (np.zeros((900, 5)), 4),
        (clusters(3).repeat(300, axis=0), 4),
        (np.vstack([clusters(), np.full((1, 5), 1e4)]), 4),
        (clusters()[:, [0, 0, 1, 1, 1]], 4),
    ],
)
def test_few_or_collapsing_points_give_no_nan(points, components):
    mixture = fit_mixture(points, config.Mixture(components=4), 0)
    assert len(mixture.weights) == components
    mean, variance = conditional(mixture, np.vstack([points[:, :4], np.full((1, 4), -1e3)]))
    assert np.isfinite(mean).all()
    assert (variance > 0).all()


def test_a_thousand_frames_at_the_papers_size_take_fewer_components():
    points = np.random.default_rng(0).normal(size=(1000, 36)).cumsum(axis=0).astype("f4")
    mixture = fit_mixture(points, config.Mixture(), 0)
    assert len(mixture.weights) == 8
    assert np.isfinite(conditional(mixture, points[:, :-1])).all()
