import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, sparse
from scipy.sparse import csgraph

from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.runtime.execution import Control, supervised
from kentron.algorithms.spectral.blocks import pivot_rows
from kentron.algorithms.spectral.eigen import lowest_eigenpairs
from kentron.algorithms.spectral.graph import Affinity, normalised_cut, similarity_graphs
from tests import naive
from tests.samples import blobs, seeds

SHAPES = {
    "components in 2 columns": lambda random: blobs(random, 900, 2, 3, spread=40)[0],
    "components in 12 columns": lambda random: blobs(random, 900, 12, 3, spread=40)[0],
    "a thin strip, which needs multigrid": lambda random: random.random((900, 2)) * [1, 1e-3],
}


def nearest_15(rows):
    return nearest_neighbors(RowSpace(rows, Metric()).between(), 15, skip_self=True)


@settings(max_examples=20)
@given(seeds)
def test_graphs_and_cuts_follow_their_definitions_among_ties(random):
    rows = random.permutation(np.unique(random.integers(0, 12, (90, 2)), axis=0)) * 1.0
    nearest, affinities = nearest_15(rows), [Affinity(15, 7, 8), Affinity(6, 2, 4)]
    labels = np.arange(len(rows), dtype=np.int32) % 3
    for graph, params in zip(similarity_graphs(*nearest, affinities), affinities, strict=True):
        expected = naive.similarity_graph(*nearest, params)
        np.testing.assert_allclose(graph.toarray(), expected, rtol=1e-12)
        assert normalised_cut(graph, labels) == pytest.approx(
            naive.normalised_cut(expected, labels)
        )


@pytest.mark.parametrize("shape", SHAPES)
def test_eigenvalues_equal_a_dense_solvers_also_when_they_repeat(random, shape):
    [graph] = similarity_graphs(*nearest_15(SHAPES[shape](random)), [Affinity(15, 7, 4)])
    expected = np.linalg.eigvalsh(csgraph.laplacian(graph, normed=True).toarray())[:7]
    for form in (graph, graph.toarray()):
        found = lowest_eigenpairs(form, 7, random)
        assert found.converged
        assert found.values == pytest.approx(expected, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize("size", range(9, 14))
def test_cliques_whose_other_eigenvectors_the_filter_may_annihilate(random, size):
    graph = np.kron(np.eye(25), 1 - np.eye(size))
    expected = [0] * 25 + [size / (size - 1)]
    assert lowest_eigenpairs(graph, 26, random).values == pytest.approx(
        expected, rel=1e-5, abs=1e-9
    )


@settings(max_examples=10)
@given(seeds)
def test_eigenvalues_of_a_graph_that_is_nearly_in_pieces(random):
    pieces = random.integers(40, size=500)
    bridges = 10 ** random.uniform(-9, -3, (500, 500)) * (random.random((500, 500)) < 0.002)
    graph = np.triu(np.where(pieces[:, None] == pieces, random.random((500, 500)), bridges), 1)
    graph += graph.T
    expected = np.linalg.eigvalsh(csgraph.laplacian(graph, normed=True))[:9]
    found = lowest_eigenpairs(sparse.csr_array(graph), 9, random)
    assert found.converged
    assert found.values == pytest.approx(expected, rel=1e-4, abs=1e-9)


@settings(max_examples=20)
@given(seeds, st.integers(1, 20))
def test_pivots_are_those_of_a_pivoted_qr(random, count):
    vectors = random.normal(size=(200, count))
    assert (pivot_rows(vectors) == linalg.qr(vectors.T, pivoting=True)[2][:count]).all()


@pytest.mark.parametrize("width", [1, 4])
def test_the_thread_count_does_not_change_an_eigenvector(random, width):
    rows = random.normal(size=(12_000, width))
    [graph] = similarity_graphs(*nearest_15(rows), [Affinity(15, 7, 4)])
    found = []
    for threads in (1, 5):
        with supervised(Control(threads)):
            found.append(lowest_eigenpairs(graph, 4, np.random.default_rng(0)))
    np.testing.assert_equal(*found)
