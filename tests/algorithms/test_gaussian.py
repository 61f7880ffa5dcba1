import numpy as np
import pytest
from hypothesis import given

from kentron.algorithms.gaussian import Gaussian, expect, fit_gaussian
from tests.samples import seeds, with_gaps


@given(seeds)
def test_gaps_take_their_conditional_means(random):
    root = random.normal(size=(6, 6))
    model = Gaussian(random.normal(size=6), root @ root.T + np.eye(6))
    rows, weights = with_gaps(random, random.normal(size=(30, 6)), 0.4), random.random(30)
    expected, uncertainty = rows.copy(), np.zeros((6, 6))
    for row, weight in zip(expected, weights, strict=True):
        gap, seen, covariance = np.isnan(row), ~np.isnan(row), model.covariance
        slope = covariance[np.ix_(gap, seen)] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
        row[gap] = model.mean[gap] + slope @ (row[seen] - model.mean[seen])
        uncertainty[np.ix_(gap, gap)] += weight * (
            covariance[np.ix_(gap, gap)] - slope @ covariance[np.ix_(seen, gap)]
        )
    found = expect(rows, model, weights)
    assert found[0] == pytest.approx(expected)
    assert found[1] == pytest.approx(uncertainty)


def test_em_is_not_misled_by_gaps_that_depend_on_other_columns(random):
    covariance = np.array([[1, 0.8], [0.8, 1]])
    rows = random.multivariate_normal([0, 0], covariance, 40_000)
    rows[rows[:, 0] > 0.3, 1] = np.nan
    model = fit_gaussian(rows, None)
    assert model.mean == pytest.approx([0, 0], abs=0.03)
    assert model.covariance == pytest.approx(covariance, abs=0.03)
