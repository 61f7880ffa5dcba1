"""In a library, the rows are the caller's read-only array, and several threads may call at once."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.gaussian import fit_gaussian
from kentron.algorithms.hierarchy import bayesian, chains
from kentron.algorithms.hierarchy.evidence import gaussian_prior
from kentron.algorithms.hierarchy.spanning import spanning_tree
from kentron.algorithms.imputation import fill_from_neighbors
from kentron.algorithms.medoids import find_medoids
from kentron.algorithms.mixture.fit import MixtureProblem
from kentron.algorithms.silhouette import silhouettes
from kentron.algorithms.spectral.partition import SpectralProblem
from tests.samples import blobs, with_missing

PRIOR, NO_COLUMNS = gaussian_prior(np.zeros(3), 0.1), np.zeros(3, bool)
LABELS = np.arange(700, dtype=np.int32) % 4

ON_COMPLETE_ROWS = {
    "ward": chains.ward,
    "single": lambda rows: spanning_tree(RowSpace(rows, Metric())),
    "bayesian": lambda rows: bayesian.build_tree(rows[:200], PRIOR, 1.0),
    "spectral": lambda rows: SpectralProblem(RowSpace(rows, Metric()), 0).fit(5),
}
ON_INCOMPLETE_ROWS = {
    "medoids": lambda rows: find_medoids(space_of(rows), 4, None, 0),
    "silhouettes": lambda rows: silhouettes(space_of(rows), [LABELS]),
    "mixture": lambda rows: MixtureProblem(rows, None, True, "full", 10, 0, 0).fit(4),
    "gaussian": lambda rows: fit_gaussian(rows, None),
    "imputation": lambda rows: fill_from_neighbors(
        rows, rows, 5, np.ones(3), NO_COLUMNS, NO_COLUMNS
    ),
}
METHODS = ON_COMPLETE_ROWS | ON_INCOMPLETE_ROWS


def space_of(rows):
    return RowSpace(rows, Metric().fitted_to(rows, with_missing_costs=True))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("writable", [False, True])
def test_concurrent_calls_equal_serial_ones_and_leave_the_rows_alone(random, method, writable):
    missing_share = 0.1 * (method in ON_INCOMPLETE_ROWS)
    inputs = [with_missing(random, blobs(random, 700, 3, 4)[0], missing_share) for _ in range(3)]
    originals = [rows.copy() for rows in inputs]
    for rows in inputs:
        rows.setflags(write=writable)
    expected = [METHODS[method](rows) for rows in inputs]
    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_equal(list(pool.map(METHODS[method], inputs * 2)), expected * 2)
    np.testing.assert_equal(inputs, originals)
