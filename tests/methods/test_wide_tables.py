"""Tables with far more columns than rows need little memory."""

import tracemalloc

import numpy as np

from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.runtime.execution import Control, supervised


def test_diagonal_covariances_are_not_expanded_past_the_memory_limit(run, random):
    rows = random.normal(size=(40, 500))
    full = run("mixture", rows, k=2, covariance="diag")
    with supervised(Control(memory=3e6)):
        limited = run("mixture", rows, k=2, covariance="diag")
    assert limited.notice("diagonals_only")
    assert not full.notice("diagonals_only")
    np.testing.assert_array_equal(limited["covariances"] * np.eye(500), full["covariances"])


def test_expected_differences_are_found_a_block_of_columns_at_a_time(random):
    values = random.normal(size=(50, 1000))
    tracemalloc.start()
    try:
        costs = Metric().fitted_to(values, with_missing_costs=True).missing_costs
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10e6  # all the sampled pairs at once take 33 MB
    np.testing.assert_allclose(costs, np.sqrt(2) * values.std(axis=0), rtol=0.1)
