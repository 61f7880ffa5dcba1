import pickle

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from kentron.algorithms.kmeans.fit import KMeans
from kentron.algorithms.kmeans.partitioned import PartitionData, PartitionedKMeans
from kentron.algorithms.kmeans.search import Stopping
from tests.samples import HARDSHIPS, blobs, seeds


def partitioned(rows, weights, count, is_lost=lambda: False):
    splits = list(zip(np.array_split(rows, count), np.array_split(weights, count), strict=True))
    partitions = {}

    def map_partitions(method, *arguments):
        for number, split in enumerate(splits):
            if number not in partitions or is_lost():
                partitions[number] = PartitionData(number, *split, spherical=False)
        results = [method(partitions[number], *arguments) for number in range(count)]
        return pickle.loads(pickle.dumps(results))

    return PartitionedKMeans(map_partitions, spherical=False)


@pytest.mark.parametrize("variant", ["none", "float32", "offset", "one loud column", "gaps"])
@given(seeds, st.sampled_from([2, 26]), st.integers(1, 20), st.integers(2, 5))
def test_the_same_start_gives_the_same_labels(variant, random, width, k, count):
    rows = HARDSHIPS[variant](random, blobs(random, 300, width, 4, spread=1)[0])
    weights, start = random.integers(1, 4, len(rows)).astype(float), np.nan_to_num(rows[:k])
    start[-1] += 1e3 * (k > 1)  # the last cluster starts empty
    stopping = Stopping(6, tol=0)
    in_memory = KMeans(rows, weights).fit_from(start, stopping)
    distributed = partitioned(rows, weights, count).fit_from(start, stopping)
    assert (distributed.label_rows() == in_memory.label_rows()).all()
    assert distributed.centers == pytest.approx(in_memory.centers, rel=1e-12, abs=1e-8)
    assert (distributed.cost, distributed.iterations) == (
        pytest.approx(in_memory.cost),
        in_memory.iterations,
    )


@pytest.mark.parametrize("variant", ["none", "ties", "gaps"])
def test_reloading_partitions_changes_no_bit(variant, random):
    rows = HARDSHIPS[variant](random, blobs(random, 3000, 3, 9, spread=3)[0])
    weights = random.integers(0, 3, len(rows)).astype(float)
    undisturbed = partitioned(rows, weights, 4).fit(12)
    reloaded = partitioned(rows, weights, 4, lambda: random.random() < 0.3).fit(12)
    assert (reloaded.centers.tobytes(), reloaded.cost) == (
        undisturbed.centers.tobytes(),
        undisturbed.cost,
    )
    assert undisturbed.cost < 1.03 * KMeans(rows, weights).fit(12).cost


@given(seeds, st.integers(1, 6))
def test_rows_at_counts_only_rows_of_positive_weight(random, count):
    rows, weights = random.random((60, 2)), random.integers(0, 2, 60).astype(float)
    assume(weights.sum() > 5)
    positions = np.sort(random.choice(int(weights.sum()), 5, replace=False))
    found = partitioned(rows, weights, count).rows_at(positions)
    assert (found.values == rows[weights > 0][positions]).all()
