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
    pieces = list(zip(np.array_split(rows, count), np.array_split(weights, count), strict=True))
    shares = {}

    def ask(question, *arguments):
        for number, piece in enumerate(pieces):
            if number not in shares or is_lost():
                shares[number] = PartitionData(number, *piece, spherical=False)
        answers = [question(shares[number], *arguments) for number in range(count)]
        return pickle.loads(pickle.dumps(answers))

    return PartitionedKMeans(ask, spherical=False)


@pytest.mark.parametrize("hardship", ["none", "float32", "offset", "one loud column", "gaps"])
@given(seeds, st.sampled_from([2, 26]), st.integers(1, 20), st.integers(2, 5))
def test_the_same_start_gives_the_same_labels(hardship, random, width, k, count):
    rows = HARDSHIPS[hardship](random, blobs(random, 300, width, 4, spread=1)[0])
    weights, start = random.integers(1, 4, len(rows)).astype(float), np.nan_to_num(rows[:k])
    start[-1] += 1e3 * (k > 1)  # so that it has no rows
    stopping = Stopping(6, tol=0)
    whole = KMeans(rows, weights).fit_from(start, stopping)
    ours = partitioned(rows, weights, count).fit_from(start, stopping)
    assert (ours.label_rows() == whole.label_rows()).all()
    assert ours.centers == pytest.approx(whole.centers, rel=1e-12, abs=1e-8)
    assert (ours.cost, ours.iterations) == (pytest.approx(whole.cost), whole.iterations)


@pytest.mark.parametrize("hardship", ["none", "ties", "gaps"])
def test_partitions_that_are_loaded_anew_change_no_bit(hardship, random):
    rows = HARDSHIPS[hardship](random, blobs(random, 3000, 3, 9, spread=3)[0])
    weights = random.integers(0, 3, len(rows)).astype(float)
    calm = partitioned(rows, weights, 4).fit(12)
    stormy = partitioned(rows, weights, 4, lambda: random.random() < 0.3).fit(12)
    assert (stormy.centers.tobytes(), stormy.cost) == (calm.centers.tobytes(), calm.cost)
    assert calm.cost < 1.03 * KMeans(rows, weights).fit(12).cost


@given(seeds, st.integers(1, 6))
def test_rows_are_found_by_their_place_among_those_with_weight(random, count):
    rows, weights = random.random((60, 2)), random.integers(0, 2, 60).astype(float)
    assume(weights.sum() > 5)
    positions = np.sort(random.choice(int(weights.sum()), 5, replace=False))
    found = partitioned(rows, weights, count).rows_at(positions)
    assert (found.values == rows[weights > 0][positions]).all()
