import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kentron.algorithms import neighbors
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace
from kentron.algorithms.hierarchy import spanning
from kentron.algorithms.neighbors import best_index, nearest_neighbors
from kentron.algorithms.neighbors.cells import cell_order
from kentron.algorithms.neighbors.kd_tree import KdTree
from kentron.algorithms.neighbors.screen import Screen
from kentron.algorithms.runtime.execution import Control, supervised
from tests.samples import HARDSHIPS, blobs, seeds

DISTORTIONS = {name: distort for name, distort in HARDSHIPS.items() if "gaps" not in name} | {
    "tenths": lambda random, rows: np.round(rows / 8) * 0.1,
    "copies": lambda random, rows: rows[random.integers(len(rows) // 40 + 1, size=len(rows))],
}
INDEXES = [
    *((KdTree, name) for name in ("euclidean", "manhattan", "chebyshev", "cosine")),
    *((Screen, name) for name in ("euclidean", "sqeuclidean", "cosine")),
]


@st.composite
def distorted_rows(draw):
    random, distort = draw(seeds), DISTORTIONS[draw(st.sampled_from(list(DISTORTIONS)))]
    count = draw(st.sampled_from([4, 17, 64, 257, 700]))
    rows = distort(random, blobs(random, count, draw(st.sampled_from([1, 2, 5, 30])), 5)[0])
    rows[~rows.any(axis=1)] = 1  # cosine is undefined for a row of zeros
    return rows


@pytest.mark.parametrize(("index", "metric"), INDEXES)
@settings(max_examples=30)
@given(distorted_rows(), st.sampled_from([1, 3, 8, 20, 140]), st.booleans())
def test_an_index_finds_what_sorting_would(index, metric, rows, count, has_queries):
    if has_queries:
        distances = RowSpace(rows[::2], Metric(metric), rows[1::2]).from_queries()
    else:
        distances = RowSpace(rows, Metric(metric)).between()
    matrix, count = distances.matrix(), min(count, distances.width - 1)
    if not has_queries:
        np.fill_diagonal(matrix, np.inf)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbors, "best_index", lambda *_: index(distances))
        found, dists = nearest_neighbors(distances, count, skip_self=not has_queries)
    assert (found == np.argsort(matrix, axis=1, kind="stable")[:, :count]).all()
    assert (dists == np.sort(matrix, axis=1)[:, :count]).all()


@pytest.mark.parametrize(("index", "metric"), INDEXES[::2])
@settings(max_examples=25)
@given(distorted_rows())
def test_boruvka_and_prim_find_the_same_tree(index, metric, rows):
    space = RowSpace(rows, Metric(metric))
    expected = spanning.spanning_tree(MatrixSpace(space.between().matrix()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spanning, "best_index", lambda distances, _: index(distances))
        np.testing.assert_equal(spanning.spanning_tree(space), expected)


@pytest.mark.parametrize(("width", "index"), [(2, KdTree), (64, Screen)])
def test_many_rows_get_the_index_that_suits_them_at_any_thread_count(random, width, index):
    distances = RowSpace(random.normal(size=(5000, width)).round(1), Metric()).between()
    assert isinstance(best_index(distances, 5), index)
    block = distances.rows(0, 300)
    for threads in (1, 7):
        with supervised(Control(threads)):
            found, _ = nearest_neighbors(distances, 5, skip_self=False)
        assert (found[:300] == np.argsort(block, axis=1, kind="stable")[:, :5]).all()


def test_identical_infinite_rows_still_get_a_cell_order():
    assert sorted(cell_order(np.full((100, 2), np.inf))) == list(range(100))
