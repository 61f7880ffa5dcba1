import numpy as np
import pytest
from hypothesis import given

from kentron.algorithms.gaussian import MAX_CALL_WORK, Gaussian, fit_gaussian, impute_expected
from tests.samples import seeds, with_missing


@given(seeds)
def test_missing_values_take_their_conditional_means(random):
    root = random.normal(size=(6, 6))
    model = Gaussian(random.normal(size=6), root @ root.T + np.eye(6))
    rows, weights = with_missing(random, random.normal(size=(30, 6)), 0.4), random.random(30)
    expected, missing_cov = rows.copy(), np.zeros((6, 6))
    for row, weight in zip(expected, weights, strict=True):
        missing, seen, covariance = np.isnan(row), ~np.isnan(row), model.covariance
        slope = covariance[np.ix_(missing, seen)] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
        row[missing] = model.mean[missing] + slope @ (row[seen] - model.mean[seen])
        missing_cov[np.ix_(missing, missing)] += weight * (
            covariance[np.ix_(missing, missing)] - slope @ covariance[np.ix_(seen, missing)]
        )
    found = impute_expected(rows, model, weights)
    assert found[0] == pytest.approx(expected)
    assert found[1] == pytest.approx(missing_cov)


def test_resuming_a_long_kernel_call_does_not_change_the_result(random):
    rows, weights = with_missing(random, random.normal(size=(800, 200)), 0.95), random.random(800)
    assert (np.isnan(rows[:100]).sum(axis=1) ** 3).sum() > 1.2 * MAX_CALL_WORK  # in each of 8 parts
    model = Gaussian(np.zeros(200), np.eye(200) + 0.3)
    halves = [impute_expected(rows[half::2], model, weights[half::2]) for half in (0, 1)]
    filled, missing_cov = impute_expected(rows, model, weights)
    np.testing.assert_array_equal([filled[::2], filled[1::2]], [halves[0][0], halves[1][0]])
    np.testing.assert_allclose(missing_cov, halves[0][1] + halves[1][1])


def test_em_is_unbiased_when_missingness_depends_on_other_columns(random):
    covariance = np.array([[1, 0.8], [0.8, 1]])
    rows = random.multivariate_normal([0, 0], covariance, 40_000)
    rows[rows[:, 0] > 0.3, 1] = np.nan
    model = fit_gaussian(rows, None)
    assert model.mean == pytest.approx([0, 0], abs=0.03)
    assert model.covariance == pytest.approx(covariance, abs=0.03)
