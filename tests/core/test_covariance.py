import numpy as np
import pytest

from planetree_rt.core.covariance import WithinClassCovariance, compute_principal_axes


@pytest.mark.parametrize("shape", [(50, 6), (6, 50), (500, 450)])
def test_principal_axes_match_singular_vectors(shape):
    rows = np.random.default_rng(0).normal(size=shape) * 0.7 ** np.arange(shape[1])
    _, singular_values, expected_axes = np.linalg.svd(rows, full_matrices=False)
    variances, axes = compute_principal_axes(rows, 3)
    assert np.allclose(variances, singular_values[:3] ** 2 / len(rows))
    assert np.allclose(np.abs(expected_axes[:3] @ axes), np.eye(3), atol=1e-5)


@pytest.mark.parametrize(("row_count", "scale"), [(50, 1), (3, 1), (50, 0)])
def test_whitening_inverts_regularised_covariance(row_count, scale):
    rng = np.random.default_rng(0)
    residuals = scale * rng.normal(size=(row_count, 6)) @ rng.normal(size=(6, 6))
    deviations = rng.uniform(0.5, 2, 6)
    empirical, target = residuals.T @ residuals / row_count, np.diag(deviations**2)
    covariance = WithinClassCovariance(residuals, deviations)
    for whitening, regularised in [
        (covariance.compute_whitening(0.3), 0.7 * empirical + 0.3 * target),
        (covariance.compute_ridge_whitening(2), empirical + 2 * target),
    ]:
        assert np.allclose(whitening @ whitening.T, np.linalg.inv(regularised))
