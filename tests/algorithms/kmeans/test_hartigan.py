from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kentron.algorithms.kmeans.fit import KMeans
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.points import Points
from tests import naive
from tests.samples import seeds


def cost_of(rows, weights, labels, k):
    centers = naive.means(rows, weights, labels, np.zeros((k, rows.shape[1])))
    return weights @ ((rows - centers[labels]) ** 2).sum(axis=1)


@given(seeds, st.integers(12, 25), st.sampled_from([1, 3, 10]), st.sampled_from([1, 2, 9]))
def test_no_single_move_lowers_the_cost(random, count, k, width):
    rows, weights = random.normal(size=(count, width)), random.uniform(0.5, 2, count)
    weights[-1] = 0
    centers, cost = Hartigan(Points(rows, weights)).improve(rows[:k], 2, random)
    labels = naive.nearest(rows, centers)
    assert cost == pytest.approx(cost_of(rows, weights, labels, k))
    for row, cluster in product(range(count), range(k)):
        moved = np.where(np.arange(count) == row, cluster, labels)
        assert cost_of(rows, weights, moved, k) >= cost * (1 - 1e-9)


@pytest.mark.parametrize("effort", ["balanced", "best"])
def test_tiny_inputs_get_their_optimum(random, effort):
    for rows in random.normal(size=(4, 7, 3)):
        best = min(
            cost_of(rows, np.ones(7), np.array([0, *labels]), 3)
            for labels in product(range(3), repeat=6)
        )
        assert KMeans(rows).fit(3, effort).cost == pytest.approx(best)
