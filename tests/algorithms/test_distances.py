import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.silhouette import silhouettes
from tests.samples import seeds, with_missing

SCIPY = [
    (Metric("euclidean"), {"metric": "euclidean"}),
    (Metric("sqeuclidean"), {"metric": "sqeuclidean"}),
    (Metric("manhattan"), {"metric": "cityblock"}),
    (Metric("chebyshev"), {"metric": "chebyshev"}),
    (Metric("cosine"), {"metric": "cosine"}),
    *(
        (Metric("minkowski", r), {"metric": "minkowski", "p": r})
        for r in (1, 1.001, 1.5, 2, 3, 7, 40.5)
    ),
]


@pytest.mark.parametrize(("metric", "theirs"), SCIPY, ids=[str(theirs) for _, theirs in SCIPY])
@given(seeds, st.integers(1, 50), st.sampled_from([1, 2, 9, 200]))
def test_distances_equal_scipys_and_are_exactly_symmetric(metric, theirs, random, count, width):
    rows = random.normal(size=(count, width))
    found = RowSpace(rows, metric).between().matrix()
    np.testing.assert_allclose(found, cdist(rows, rows, **theirs), rtol=1e-12, atol=1e-14)
    assert (found == found.T).all()
    assert not found.diagonal().any()


@pytest.mark.parametrize(("ours", "theirs"), [("jaccard", "jaccard"), ("matching", "hamming")])
@given(seeds, st.sampled_from([1, 5, 64, 65, 300]))
def test_packed_bits_equal_scipys(ours, theirs, random, width):
    rows = random.random((37, width)) < 0.2
    space = RowSpace(rows.astype(float), Metric(ours))
    assert space.packs_bits
    np.testing.assert_allclose(space.between().matrix(), cdist(rows, rows, theirs), rtol=1e-15)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
@pytest.mark.parametrize("metric", [Metric(), Metric("minkowski", 2.5)])
def test_magnitude_does_not_matter(random, metric, scale):
    rows = random.normal(size=(9, 3))
    np.testing.assert_allclose(
        RowSpace(rows * scale, metric).between().matrix() / scale,
        RowSpace(rows, metric).between().matrix(),
        rtol=1e-12,
    )


def test_a_missing_value_costs_the_expected_difference_of_its_column(random):
    rows = with_missing(random, random.normal(size=(3000, 2)) * [1, 10], 0.1)
    rows[:2] = [[0, np.nan], [0, 5]]
    found = RowSpace(rows, Metric().fitted_to(rows, with_missing_costs=True)).between().rows(0, 1)
    assert found[0, :2].tolist() == [0, pytest.approx(10 * 2**0.5, rel=0.1)]


@given(seeds, st.integers(1, 12))
def test_neighbours_are_the_nearest_rows_and_ties_go_to_the_lower_index(random, count):
    rows = random.integers(0, 4, (60, 2)).astype(float)
    expected = cdist(rows, rows) + np.diag(np.full(60, np.inf))
    neighbors, dists = nearest_neighbors(RowSpace(rows, Metric()).between(), count, skip_self=True)
    assert (neighbors == np.argsort(expected, axis=1, kind="stable")[:, :count]).all()
    assert (dists == np.sort(expected, axis=1)[:, :count]).all()


@pytest.mark.parametrize("count", [9, 131, 1100])
def test_silhouettes_equal_scikit_learns(random, count):
    rows = random.normal(size=(count, 3))
    labellings = [np.r_[np.arange(k), random.integers(k - 1, size=count - k)] for k in (2, 3, 7)]
    expected = [
        silhouette_samples(cdist(rows, rows), labels, metric="precomputed") for labels in labellings
    ]
    for space in (RowSpace(rows, Metric()), MatrixSpace(cdist(rows, rows))):
        np.testing.assert_allclose(silhouettes(space, labellings), expected, atol=1e-12)


def test_one_huge_value_does_not_affect_the_other_distances(random):
    rows = random.normal(size=(20, 3))
    expected, rows[0, 0] = cdist(rows[1:], rows[1:]), 1e200
    found = RowSpace(rows, Metric()).between().matrix()
    np.testing.assert_allclose(found[1:, 1:], expected, rtol=1e-14)
    np.testing.assert_allclose(found[0, 1:], 1e200)
