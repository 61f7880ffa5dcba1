import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import minimum_spanning_tree

from kentron.algorithms.density import points as point_sets
from kentron.algorithms.density.dbscan import dbscan
from kentron.algorithms.density.hdbscan import hdbscan
from kentron.algorithms.density.points import Points
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace
from kentron.algorithms.hierarchy.spanning import CACHED_NEIGHBORS, floored_spanning_tree
from kentron.algorithms.neighbors.kd_tree import KdTree
from kentron.algorithms.neighbors.screen import Screen
from kentron.algorithms.neighbors.search import empty_search
from kentron.algorithms.runtime.execution import CancelledError, Control, supervised
from tests import naive_density as naive
from tests.samples import HARDSHIPS, blobs, same_groups, seeds

FEWER = settings(max_examples=settings().max_examples // 5)
INDEXES = {
    "tree": lambda distances, count, is_sorted: KdTree(distances, is_sorted),
    "screen": lambda distances, count, is_sorted: Screen(distances),
    "none": lambda distances, count, is_sorted: None,
}


@pytest.fixture(params=INDEXES)
def index(request, monkeypatch):
    monkeypatch.setattr(point_sets, "best_index", INDEXES[request.param])
    monkeypatch.setattr(point_sets, "_BLOCK_NEIGHBORS", 700)  # so that there are several blocks
    return request.param


@st.composite
def spaces(draw, index, most):
    random, count = draw(seeds), draw(st.integers(20, most))
    hardships = ["none", "ties", "ties", "huge", "wild outliers", *["gaps"] * (index != "screen")]
    rows = blobs(random, count, draw(st.integers(2, 4)), 4, spread=4)[0]
    rows = HARDSHIPS[draw(st.sampled_from(hardships))](random, rows)
    names = ["euclidean", "sqeuclidean", *["manhattan", "gower"] * (index != "screen")]
    metric = Metric(draw(st.sampled_from(names))).fitted_to(rows, with_missing_costs=True)
    return RowSpace(rows, metric)


@pytest.mark.slow
@FEWER
@given(data=st.data(), min_samples=st.integers(1, 20))
def test_the_spanning_tree_has_the_least_lengths(index, data, min_samples):
    points = Points.of(space := data.draw(spaces(index, 400)))
    matrix, found = space.between().matrix(), points.best_index(min_samples)
    cache = found and empty_search(found.distances, CACHED_NEIGHBORS, np.empty(0, np.int32))
    cores = points.core_distances(min_samples, found, np.arange(points.space.count), cache)
    np.testing.assert_array_equal(cores[points.of_row], naive.core_distances(matrix, min_samples))
    lengths = naive.reachability(matrix, min_samples)[np.ix_(points.rows, points.rows)]
    edges = floored_spanning_tree(points.space, cores, found and (found, cache))
    np.testing.assert_array_equal(edges.heights, lengths[*edges.rows.T])
    levels, ranks = np.unique(lengths, return_inverse=True)  # SciPy reads 0 as no edge
    expected = np.sort(minimum_spanning_tree(ranks + 1).data).astype(int) - 1
    np.testing.assert_array_equal(edges.heights, levels[expected])


@pytest.mark.slow
@FEWER
@given(data=st.data(), size=st.integers(2, 12), samples=st.integers(1, 9), leaf=st.booleans())
def test_hdbscan_follows_its_definition(index, data, size, samples, leaf):
    points = Points.of(space := data.draw(spaces(index, 50)))
    regions, _ = hdbscan(points, size, samples, "leaf" if leaf else "eom")
    labels = regions.labels[points.of_row]
    expected = naive.hdbscan(space.between().matrix(), size, samples, leaf)
    assert same_groups(labels, expected)
    assert ((labels < 0) == (expected < 0)).all()
    assert ((regions.strengths > 0) == (regions.labels >= 0)).all()
    assert ((regions.outlier_scores >= 0) & (regions.outlier_scores <= 1)).all()


@FEWER
@given(data=st.data(), min_samples=st.integers(1, 20), share=st.floats(0.002, 0.2))
def test_dbscan_follows_its_definition(index, data, min_samples, share):
    points = Points.of(space := data.draw(spaces(index, 400)))
    matrix = space.between().matrix()
    eps = np.quantile(matrix[matrix > 0], share, method="lower")  # some pair is exactly so far
    regions = dbscan(points, eps, min_samples, 1)
    labels, (is_core, allowed) = (
        regions.labels[points.of_row],
        naive.dbscan(matrix, eps, min_samples),
    )
    assert (regions.is_anchor[points.of_row] == is_core).all()
    expected = [min(allowed[row]) for row in np.flatnonzero(is_core)]
    assert same_groups(labels[is_core], expected)
    names = dict(zip(labels[is_core], expected, strict=True)) | {-1: -1}
    assert all(names[label] in own for label, own in zip(labels, allowed, strict=True))


@pytest.mark.parametrize("selection", ["eom", "significant"])
def test_neither_threads_nor_the_order_of_rows_nor_a_matrix_change_the_clusters(random, selection):
    rows = blobs(random, 1500, 2, 6)[0].round(1)

    def found(space, threads=2):
        with supervised(Control(threads=threads)):
            regions, _ = hdbscan(points := Points.of(space), 15, 5, selection)
        return regions.labels[points.of_row], regions.outlier_scores[points.of_row]

    space = RowSpace(rows, Metric())
    np.testing.assert_array_equal(found(space, threads=1), expected := found(space, threads=5))
    if selection == "eom":  # the other's estimate of the dimension comes from a sample
        assert same_groups(found(RowSpace(rows[::-1].copy(), Metric()))[0][::-1], expected[0])
        assert same_groups(found(MatrixSpace(space.between().matrix()))[0], expected[0])


@pytest.mark.parametrize(
    "fit", [lambda rows: hdbscan(rows, 9, 5, "eom"), lambda rows: dbscan(rows, 0.03, 5, 1)]
)
def test_progress_is_reported_and_can_cancel(random, fit):
    points, control, stages = Points.of(RowSpace(random.random((3000, 2)), Metric())), Control(), []

    def on_progress(name, fraction):
        stages.append(name)
        control.cancelled = len(stages) == 2

    with supervised(control, on_progress), pytest.raises(CancelledError):
        fit(points)
    assert stages == ["measuring density"] * 2
