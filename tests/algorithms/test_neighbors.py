import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kentron.algorithms import imputation, neighbors
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace
from kentron.algorithms.hierarchy import spanning
from kentron.algorithms.neighbors import NO_NEIGHBOR, best_index, nearest_neighbors
from kentron.algorithms.neighbors.cells import cell_order
from kentron.algorithms.neighbors.kd_tree import KdTree
from kentron.algorithms.neighbors.screen import Screen
from kentron.algorithms.runtime.execution import Control, supervised
from tests.samples import HARDSHIPS, blobs, seeds

DISTORTIONS = {name: distort for name, distort in HARDSHIPS.items() if "gaps" not in name} | {
    "tenths": lambda random, rows: np.round(rows / 8) * 0.1,
    "copies": lambda random, rows: rows[random.integers(len(rows) // 40 + 1, size=len(rows))],
}
NOMINAL = np.array([False, False, False, True, True])
SHARES = st.sampled_from([0, 0.1, 0.6])  # of the cells that are missing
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


def mixed_rows(random, count, share):
    """Three numbers and two categories, coarse enough for ties and copies, with missing values."""
    numbers = random.normal(size=(count, 3)).round(random.integers(3))
    rows = np.c_[numbers, random.integers((2, 5), size=(count, 2))]
    return np.where(random.random(rows.shape) < share, np.nan, rows)


MIXED_METRICS = [
    Metric("gower", nominal=NOMINAL, weights=np.array([1, 0.3, 0, 2, 1])),
    Metric("matching"),
    Metric("sqeuclidean", nominal=NOMINAL),
    Metric("euclidean", shares=np.array([1, 1, 1, 0.5, 0.5])),
    Metric("chebyshev"),
]


@pytest.mark.parametrize("metric", MIXED_METRICS, ids=lambda metric: metric.name)
@settings(max_examples=25)
@given(seeds, st.sampled_from([5, 70, 600]), SHARES, st.booleans(), st.booleans())
def test_the_tree_finds_what_sorting_would_among_gaps_and_categories(
    metric, random, count, share, has_costs, has_queries
):
    rows = mixed_rows(random, count, share)
    metric = metric.fitted_to(rows, with_missing_costs=has_costs)
    space = RowSpace(rows, metric, np.r_[rows[::7], mixed_rows(random, 40, share)])
    distances = space.from_queries() if has_queries else space.between()
    matrix = np.nan_to_num(distances.matrix(), nan=np.inf)
    if not has_queries:
        np.fill_diagonal(matrix, np.inf)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbors, "best_index", lambda *_: KdTree(distances))
        found, dists = nearest_neighbors(distances, 4, skip_self=not has_queries)
    assert (dists == np.sort(matrix, axis=1)[:, :4]).all()
    expected = np.argsort(matrix, axis=1, kind="stable")[:, :4]
    assert (found == np.where(dists < np.inf, expected, NO_NEIGHBOR)).all()


@settings(max_examples=15)
@given(seeds, SHARES)
def test_boruvka_and_prim_agree_among_gaps_and_categories(random, share):
    rows = mixed_rows(random, 400, share)
    space = RowSpace(rows, Metric("gower", nominal=NOMINAL).fitted_to(rows, True))
    expected = spanning.spanning_tree(MatrixSpace(space.between().matrix()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spanning, "best_index", lambda distances, _: KdTree(distances))
        np.testing.assert_equal(spanning.spanning_tree(space), expected)


@settings(max_examples=15)
@given(seeds, SHARES.filter(bool), st.sampled_from([1, 7]))
def test_the_tree_fills_gaps_as_measuring_every_pair_does(random, share, threads):
    rows = mixed_rows(random, 400, share)
    arguments = rows, rows[:300], 5, np.ones(5), NOMINAL, NOMINAL
    with pytest.MonkeyPatch.context() as patch, supervised(Control(threads)):
        patch.setattr(imputation, "best_index", lambda *_: None)
        expected = imputation.fill_from_neighbors(*arguments)
        patch.setattr(imputation, "best_index", lambda distances, *_: KdTree(distances))
        np.testing.assert_equal(imputation.fill_from_neighbors(*arguments), expected)
