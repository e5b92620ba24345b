import numpy as np
import pytest
import threadpoolctl

from aai_jax.fricatives import information
from aai_jax.fricatives.information import chi_squared_information
from tools.benchmarks import textbook

PAIRS, ATOMS = 2000, 48


def gaussians(correlations, seed=0):
    rng, correlations = np.random.default_rng(seed), np.resize(correlations, ATOMS)
    y = rng.normal(size=(PAIRS, 1))
    return correlations * y + np.sqrt(1 - correlations**2) * rng.normal(size=(PAIRS, ATOMS)), y


@pytest.mark.parametrize("seed", range(3))
def test_gaussians_follow_the_closed_form(seed):
    correlations = np.array([0, 0.3, 0.5, 0.7, 0.8, 0.9])
    estimates = chi_squared_information(*gaussians(correlations, seed)).reshape(-1, 6)
    assert estimates[:, 0].max() < 0.01
    assert np.median(estimates[:, 2]) == pytest.approx(0.5**2 / (1 - 0.5**2), rel=0.25)
    assert (np.diff(estimates) > 0).all()


@pytest.mark.parametrize("shape", [np.square, lambda y: np.cos(3 * y)])
def test_a_planted_atom_is_found_though_it_is_uncorrelated(shape):
    atoms, y = gaussians([0.2])
    atoms[:, 17] = shape(y[:, 0]) + 0.7 * np.random.default_rng(1).normal(size=PAIRS)
    assert abs(np.corrcoef(atoms[:, 17], y[:, 0])[0, 1]) < 0.1
    estimates = chi_squared_information(atoms, y)[:, 0]
    assert estimates[17] > 3 * np.delete(estimates, 17).max()


def test_it_equals_solving_the_whole_kronecker_system():
    atoms, y = gaussians([0.6])
    scores = information.normal_scores(PAIRS)
    gains = []
    for width in information.WIDTHS:
        kx, ky = (
            np.exp(
                -0.5 * ((scores[v.argsort().argsort(), None] - information.CENTRES) / width) ** 2
            )
            for v in (atoms[:, 0], y[:, 0])
        )
        gram = np.kron(np.cov(kx.T, bias=True), np.cov(ky.T, bias=True))
        folds = zip(np.split(kx, 5), np.split(ky, 5), strict=True)
        crossed = np.array([np.cov(a.T, b.T, bias=True)[:10, 10:].ravel() for a, b in folds])
        for ridge in information.RIDGES:
            weights = np.linalg.solve(
                gram + ridge * np.eye(100), (crossed.sum(0) - crossed).T / 4
            ).T
            gains.append(np.mean(np.sum(weights * (2 * crossed - weights @ gram), axis=1)))
    assert chi_squared_information(atoms, y)[0, 0] == pytest.approx(max(gains), rel=1e-3)


def test_it_agrees_with_the_textbook_estimator():
    atoms, y = gaussians([0.3, 0.5, 0.7])
    with threadpoolctl.threadpool_limits(1):
        expected = [textbook.chi_squared_information(atoms[:, i], y[:, 0]) for i in range(3)]
    np.testing.assert_allclose(chi_squared_information(atoms, y)[:3, 0], expected, rtol=0.25)


def test_units_and_monotonic_maps_change_nothing():
    atoms, y = gaussians([0.5])
    changed = chi_squared_information(np.exp(atoms), 7 - 1000 * y)
    np.testing.assert_allclose(changed, chi_squared_information(atoms, y), rtol=1e-3)


def test_a_constant_atom_says_nothing_about_a_drifting_channel():
    drift = np.arange(PAIRS, dtype=float)[:, None] % 400
    assert chi_squared_information(np.zeros((PAIRS, ATOMS)), drift).max() < 0.01
