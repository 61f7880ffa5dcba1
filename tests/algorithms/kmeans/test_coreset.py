import numpy as np
import pytest

from kentron.algorithms.kmeans.coreset import coreset, uniform_sample
from kentron.algorithms.kmeans.lloyd import Lloyd
from kentron.algorithms.kmeans.points import Points
from tests import naive
from tests.samples import blobs


@pytest.mark.parametrize("count", [5000, 140_000])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_other_centers_cost_the_same_on_a_sample(random, count, is_weighted):
    rows = blobs(random, count, 3, 6, spread=3)[0]
    weights = (rows[:, 0] > 0) * random.uniform(1, 9, count) if is_weighted else np.ones(count)
    points, others = Points(rows, weights if is_weighted else None), rows[-4:]
    expected = weights @ naive.squared_distances(rows, others).min(axis=1)
    run = Lloyd(points, rows[:6])
    for sample in (uniform_sample(points, 6, 4000, random), coreset(run, 6, 4000, random)):
        assert sample.total_weight == pytest.approx(weights.sum(), rel=0.03)
        assert Lloyd(sample, others).cost == pytest.approx(expected, rel=0.05)


def test_a_coreset_holds_a_far_row_at_its_own_weight(random):
    rows = random.normal(size=(100_000, 2))
    rows[54_321] = 1e4
    sample = coreset(Lloyd(Points(rows), rows[:3]), 3, 1000, random)
    assert sample.weights[sample.rows.double[:, 0] == 1e4] == pytest.approx([1], rel=0.01)
