"""Work on labellings, whichever method made them."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.compiler import kernel, unsigned
from kentron.algorithms.rows import Rows, as_rows, weight_of
from kentron.algorithms.totals import Tally


def order_by_label(labels: Labels) -> Indices:
    """Row numbers, cluster after cluster. Labels are not negative."""
    # NumPy sorts by radix, in linear time, up to 16 bits.
    narrow = labels.astype(np.min_scalar_type(labels.max()))
    return np.argsort(narrow, kind="stable")


def cluster_means(
    values: Matrix, weights: Floats | None, labels: Labels, origins: Floats, has_gaps: bool
) -> Floats:
    """Summed about each cluster's origin, for precision. NaN where a cluster has no value."""
    tally = Tally(as_rows(values, weights), len(origins), has_gaps)
    tally.update(labels, origins)
    behind = tally.totals.observed if has_gaps else tally.totals.weights[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        return origins + tally.totals.residuals / behind


def cluster_weights(labels: Labels, weights: Floats | None, k: int) -> Floats:
    """As `np.bincount`, which would copy the labels to 64 bits."""
    totals = np.zeros(k)
    _add_weights(as_rows(np.empty((len(labels), 0)), weights), labels, totals)
    return totals


@kernel
def _add_weights(rows: Rows, labels: Labels, totals: Floats) -> None:
    for row in range(len(labels)):
        totals[unsigned(labels[row])] += weight_of(rows, row)


def least_in_each(scores: Floats, labels: Labels, k: int) -> Indices:
    """The first row with the lowest score in each cluster."""
    rows = np.full(k, -1)
    _find_least(scores, labels, rows)
    return rows


@kernel
def _find_least(scores: Floats, labels: Labels, rows: Indices) -> None:
    for row in range(len(labels)):
        best = rows[labels[row]]
        if best < 0 or scores[row] < scores[best]:
            rows[labels[row]] = row
