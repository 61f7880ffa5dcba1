from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from kentron.algorithms import medoids
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace
from kentron.algorithms.medoids import approximate_medoids, find_medoids
from kentron.algorithms.runtime.execution import Control, supervised
from tests.samples import blobs, seeds


@given(seeds, st.integers(1, 6), st.sampled_from([20, 300]))
def test_no_single_swap_lowers_the_cost(random, k, count):
    rows, weights = random.normal(size=(count, 2)), random.random(count)
    distances = cdist(rows, rows, "cityblock")
    found = find_medoids(RowSpace(rows, Metric("manhattan")), k, weights, 0).rows
    cost = distances[found].min(axis=0) @ weights
    for removed in range(k):
        rest = distances[np.delete(found, removed)].min(axis=0, initial=np.inf)
        assert (np.minimum(distances, rest) @ weights).min() >= cost * (1 - 1e-10)


@given(seeds)
def test_tiny_matrices_get_their_optimum(random):
    rows = random.normal(size=(11, 3))
    distances = cdist(rows, rows)
    best = min(distances[list(chosen)].min(axis=0).sum() for chosen in combinations(range(11), 3))
    found = find_medoids(MatrixSpace(distances), 3, None, 0).rows
    assert distances[found].min(axis=0).sum() == pytest.approx(best)


def test_a_sample_keeps_far_rows(random, monkeypatch):
    monkeypatch.setattr(medoids, "_PASS_WORK", 1)
    rows, truth = blobs(random, 50_000, 2, 3, spread=50)
    rows[123], truth[123] = 1e7, 3
    found = find_medoids(RowSpace(rows, Metric()), 4, None, 0)
    assert found.sample_size < 3000
    assert sorted(truth[found.rows]) == [0, 1, 2, 3]


def test_stored_and_recomputed_distances_agree_at_any_thread_count(random, monkeypatch):
    space = RowSpace(random.normal(size=(1301, 5)), Metric())
    expected = find_medoids(space, 7, None, 0).rows
    monkeypatch.setattr(medoids, "_MAX_MATRIX_ROWS", 0)
    for threads in (1, 3):
        with supervised(Control(threads)):
            assert (find_medoids(space, 7, None, 0).rows == expected).all()


@pytest.mark.parametrize("width", [2, 30])
def test_a_large_clusters_central_row_is_nearly_its_medoid(random, width):
    rows = random.exponential(size=(3000, width))
    [central], distances = approximate_medoids(
        RowSpace(rows, Metric()), np.zeros(3000, np.int32), 1
    )
    matrix = cdist(rows, rows)
    assert distances == pytest.approx(matrix[central])
    assert distances.sum() < 1.02 * matrix.sum(axis=1).min()
