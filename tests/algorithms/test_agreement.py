import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from kentron.algorithms.agreement import adjusted_rand, contingency, information
from kentron.algorithms.transitions import transitions
from tests.samples import seeds


@settings(max_examples=settings().max_examples // 2)  # scikit-learn takes the time
@given(seeds, st.sampled_from([1, 2, 7, 60, 1000]), st.sampled_from([0, 0.3, 1]))
def test_the_scores_are_scikit_learns(random, count, changed):
    shape = tuple(random.choice([1, 2, 3, 40], 2))
    first = (random.random(count) ** 3 * shape[0]).astype(np.int32)
    second = np.where(random.random(count) < changed, random.integers(99, size=count), first)
    table = contingency(first, second := second % shape[1], shape)
    expected = [
        score(first, second)
        for score in (
            metrics.adjusted_rand_score,
            metrics.mutual_info_score,
            metrics.normalized_mutual_info_score,
            metrics.adjusted_mutual_info_score,
        )
    ]
    assert [adjusted_rand(table), *information(table)] == pytest.approx(expected, abs=1e-9)


def test_a_billion_rows_overflow_nothing():
    table = np.array([[4, 1], [1, 4]]) * 10**8
    assert adjusted_rand(table) == pytest.approx(0.36)
    assert information(table).adjusted == pytest.approx(information(table).normalized)


@pytest.mark.parametrize(
    ("shared", "gone", "new", "expected"),
    [
        ([[1, 50], [48, 2]], 0, 0, ({}, {}, [], [])),
        ([[30, 20, 1], [0, 2, 50]], 0, 0, ({0: [0, 1]}, {}, [], [])),
        ([[30, 0], [20, 2], [1, 50]], 0, 0, ({}, {0: [0, 1]}, [], [])),
        ([[50, 0, 2], [0, 50, 0]], 0, [0, 0, 60], ({}, {}, [2], [])),  # of new rows
        ([[50, 0], [0, 50]], 0, [500, 500], ({}, {}, [], [])),  # all grew alike
        ([[50, 0], [0, 0]], [0, 40], [0, 40], ({}, {}, [1], [1])),
        ([[50, 0, 0], [0, 50, 0], [0, 0, 50], [9, 9, 9]], 0, 0, ({}, {}, [], [3])),  # scattered
    ],
)
def test_transitions(shared, gone, new, expected):
    shared = np.array(shared)
    assert transitions(shared, shared.sum(axis=1) + gone, shared.sum(axis=0) + new) == expected
