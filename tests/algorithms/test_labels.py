import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kentron.algorithms.matrix.labels import in_order, label_stats
from tests.samples import seeds


@given(seeds, st.integers(1, 40), st.integers(1, 9))
def test_roll_call(random, count, k):
    labels = random.integers(k, size=count, dtype=np.int32)
    scores = random.choice([0, 1, 2, np.inf], count)
    for cluster, *found in zip(range(k), *label_stats(scores, labels, k), strict=True):
        rows = np.flatnonzero(labels == cluster)
        assert found == (
            [len(rows), rows[0], rows[scores[rows].argmin()]] if len(rows) else [0, -1, -1]
        )


@given(seeds)
def test_clusters_are_put_in_order(random):
    labels, order = random.integers(5, size=30, dtype=np.int32), random.permutation(5)
    assert (order[in_order(labels, order)] == labels).all()
