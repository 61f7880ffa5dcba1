import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import is_valid_linkage, linkage
from scipy.spatial.distance import cdist

from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace
from kentron.algorithms.hierarchy import chains, spanning
from kentron.algorithms.hierarchy.closest_pairs import centroid_linkage
from kentron.algorithms.hierarchy.genie import genie
from kentron.algorithms.hierarchy.tree import cut, linkage_matrix
from tests import naive
from tests.samples import same_groups, seeds

LINKAGES = {
    "ward": chains.ward,
    "average": lambda rows: chains.matrix_linkage(cdist(rows, rows), complete=False),
    "complete": lambda rows: chains.matrix_linkage(cdist(rows, rows), complete=True),
    "weighted": lambda rows: chains.matrix_linkage(cdist(rows, rows), False, weighted=True),
    "centroid": lambda rows: centroid_linkage(rows, median=False),
    "median": lambda rows: centroid_linkage(rows, median=True),
    "single": lambda rows: spanning.spanning_tree(RowSpace(rows, Metric())),
}


@pytest.mark.parametrize("method", LINKAGES)
@given(seeds, st.integers(2, 200), st.integers(1, 6), st.sampled_from([0, 1e6]))
def test_merges_equal_scipys(method, random, count, width, offset):
    rows = random.normal(size=(count, width)) + offset
    np.testing.assert_allclose(
        linkage_matrix(LINKAGES[method](rows)), linkage(rows, method), rtol=1e-10
    )


@pytest.mark.parametrize("method", ["ward", "centroid"])
@pytest.mark.parametrize("width", [1, 3, 16, 17])
def test_merges_equal_scipys_while_the_centroids_are_repacked(random, method, width):
    rows = random.standard_t(3, size=(1500, width))
    merges = linkage_matrix(LINKAGES[method](rows))
    np.testing.assert_allclose(merges, linkage(rows, method), rtol=1e-9)


def test_ward_resumes_a_chain_that_is_too_long_for_one_kernel_call():
    rows = np.sqrt(np.arange(1000.0))[:, None]  # each row's nearest is the next one
    np.testing.assert_allclose(linkage_matrix(chains.ward(rows)), linkage(rows, "ward"), rtol=1e-9)


@given(seeds, st.integers(2, 60))
def test_a_spanning_tree_holds_each_rows_nearest_distance(random, count):
    rows = random.integers(0, 9, (count, 2)) * 1.0
    tree = spanning.spanning_tree(RowSpace(rows, Metric()))
    assert tree.nearest_distances() == pytest.approx(np.sort(cdist(rows, rows))[:, 1])


@pytest.mark.parametrize("method", LINKAGES)
@given(seeds)
def test_ties_still_give_a_tree_that_cuts_into_any_k(method, random):
    rows = random.integers(0, 4, (50, 2)) * 0.1
    merges = linkage_matrix(LINKAGES[method](rows))
    assert is_valid_linkage(merges)
    assert (merges[:, 2] > 0).sum() + 1 == len(np.unique(rows, axis=0))
    assert [len(set(cut(merges, k))) for k in range(1, 51)] == list(range(1, 51))


@given(seeds, st.integers(1, 9))
def test_genie_follows_its_definition(random, k):
    rows = random.standard_t(2, size=(60, 2))
    merges = linkage_matrix(genie(spanning.spanning_tree(MatrixSpace(cdist(rows, rows)))))
    assert same_groups(cut(merges, k), naive.genie_labels(cdist(rows, rows), k))


def test_one_huge_value_does_not_affect_wards_other_heights(random):
    rows = random.normal(size=(30, 2))
    heights = chains.ward(np.vstack([rows, [1e200, 0]])).heights
    assert heights[:-1] == pytest.approx(linkage(rows, "ward")[:, 2])
