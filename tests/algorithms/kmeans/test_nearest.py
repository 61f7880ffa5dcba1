import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kentron.algorithms.kmeans import nearest
from kentron.algorithms.kmeans.exhaustive import MAX_CENTER_CELLS, Exhaustive
from kentron.algorithms.kmeans.nearest import Nearest
from kentron.algorithms.kmeans.points import Points
from tests import naive
from tests.samples import HARDSHIPS, blobs, seeds

each_finder = pytest.mark.parametrize("finder", [Nearest, Exhaustive])


def assert_nearest(rows, centers, labels):
    distances = naive.squared_distances(rows, centers)
    assert (distances[np.arange(len(rows)), labels] <= distances.min(axis=1) * (1 + 1e-14)).all()


@each_finder
@pytest.mark.parametrize("variant", HARDSHIPS)
@given(
    seeds,
    st.sampled_from([1, 2, 3, 9, 23, 24, 25, 70]),
    st.sampled_from([1, 2, 16, 17, 33, 65, 150]),
)
def test_labels_stay_nearest_as_centers_drift_and_jump(finder, variant, random, width, k):
    k = min(k, MAX_CENTER_CELLS // width) if finder is Exhaustive else k
    rows = HARDSHIPS[variant](random, blobs(random, random.integers(1, 300), width, 5)[0])
    starts = np.nan_to_num(rows[random.integers(len(rows), size=2 * k)].astype(float))
    centers, targets = starts[:k], starts[k:]
    tracker = finder(Points(rows), centers)
    for step in (0, 1e-9, 1e-3, 0.3, 1e-2, 1):
        centers = centers + (targets - centers) * step * (random.random((k, 1)) < 0.5)
        tracker.update(centers)
        assert_nearest(rows, centers, tracker.labels)


@each_finder
@given(seeds, st.sampled_from([2, 20, 40]))
def test_exact_ties_go_to_the_center_that_sorts_first(finder, random, width):
    rows, centers = (random.integers(0, 2, (count, width)).astype(float) for count in (100, 50))
    assert (finder(Points(rows), centers).labels == naive.nearest(rows, centers)).all()


@pytest.mark.parametrize("width", [2, 30, 128, 1536])
@pytest.mark.parametrize("offset", [1e-11, 1e-8, 1e-7, 1e-6])
def test_rows_very_close_to_the_boundary(random, width, offset):
    centers = random.normal(size=(2, width))
    sides = random.integers(2, size=500)
    rows = centers.mean(axis=0) + np.outer(sides - 0.5, centers[1] - centers[0]) * offset
    rows[:300] = centers[sides[:300]]  # moves the origin away from the boundary
    assert (Nearest(Points(rows), centers).labels == sides).all()
    assert (Points(rows).labels_for(centers) == sides).all()


def test_thousands_of_centers_with_room_for_few_bounds(random, monkeypatch):
    rows = random.random((3000, 3))
    monkeypatch.setattr(nearest, "BOUNDS_BUDGET", 4 * len(rows) * 5)
    centers = random.random((2500, 3))
    tracker = Nearest(Points(rows), centers)
    centers += random.normal(size=centers.shape) * 0.01
    tracker.update(centers)
    assert_nearest(rows, centers, tracker.labels)


@each_finder
def test_runner_up_distances(finder, random):
    rows, centers = random.normal(size=(200, 5)), random.normal(size=(70, 5))
    expected = np.sort(naive.squared_distances(rows, centers))[:, 1]
    assert finder(Points(rows), centers).runner_up_distances() == pytest.approx(expected, rel=1e-3)
