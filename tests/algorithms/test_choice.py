"""The parts of the choice of k, against slow twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from kentron.algorithms.choice.candidates import measure
from kentron.algorithms.choice.screening import ScreenedRows
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.principal_coordinates import principal_coordinates
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.smoothing import smoothed
from kentron.algorithms.matrix.rows import take_rows
from tests.samples import blobs, seeds


@given(seeds, st.integers(2, 5))
def test_the_silhouette_is_that_of_root_mean_square_distances(random, k):
    rows, groups = blobs(random, 40, 3, k, spread=2)
    squares, silhouettes = cdist(rows, rows, "sqeuclidean"), []
    for row, own in enumerate(groups):
        means = [
            squares[row, groups == g].sum() / ((groups == g).sum() - (g == own)) for g in range(k)
        ]
        inside, outside = np.sqrt(means.pop(own)), np.sqrt(min(means))
        silhouettes.append((outside - inside) / max(inside, outside))
    found = measure(k, rows, np.ones(40), groups.astype(np.int32))
    assert found.silhouette == pytest.approx(np.mean(silhouettes))


@given(seeds, st.sampled_from([5, 400]))
def test_principal_coordinates_keep_euclidean_distances(random, count):
    rows = random.normal(size=(count, 2))
    placed = principal_coordinates(RowSpace(rows, Metric()), np.arange(count))
    found, expected = pdist(placed), pdist(rows)
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=1e-6)


@given(seeds)
def test_a_smoothed_row_is_the_direction_of_its_six_nearest(random):
    rows = random.normal(size=(30, 8))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    sums = rows[cdist(rows, rows).argsort(axis=1)[:, :6]].sum(axis=1)
    found = take_rows(smoothed(Points(rows, None, spherical=True)).rows, np.arange(30))
    np.testing.assert_allclose(found, sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-6)


def test_screening_drops_copies_and_a_far_row_but_not_a_far_group(random):
    rows = np.vstack([random.normal(size=(100, 3)), random.normal(40, 1, (6, 3)), [[-500, 0, 0]]])
    assert ScreenedRows(np.tile(rows, (3, 1))).kept.tolist() == list(range(106))


def test_screening_keeps_equal_ratings(random):
    assert len(ScreenedRows(random.integers(1, 6, (300, 2)).astype(float)).kept) == 300
