"""Work on labellings, whichever method made them."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.compiler import kernel
from kentron.algorithms.rows import as_rows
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
