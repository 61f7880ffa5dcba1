"""Finds the nearest centers of a few rows directly, where preparing a search would take longer."""

import numpy as np

from kentron.algorithms.arrays import Floats, Labels, Matrix
from kentron.algorithms.kmeans.exhaustive import exactly_nearest
from kentron.algorithms.matrix.rows import Rows, as_rows, squared_distance
from kentron.algorithms.runtime.compiler import kernel

_MAX_WORK = 1e6  # cycles; about what the Python calls that prepare a search take
_MIN_SQUARE = (
    1e-200  # a smaller one may have underflowed, so such rows take the search, which scales them
)


def nearest_of_few(values: Matrix, centers: Floats) -> tuple[Labels, Floats] | None:
    """Return the labels and squared distances, or None if the rows are many or need scaling."""
    count, width = values.shape
    if count * len(centers) * (width / 4 + 20) > _MAX_WORK:
        return None
    labels, squares = np.empty(count, np.int32), np.empty(count)
    return (labels, squares) if _label(as_rows(values), centers, labels, squares) else None


@kernel
def _label(rows: Rows, centers: Floats, labels: Labels, squares: Floats) -> bool:
    for row in range(rows.height):
        labels[row] = exactly_nearest(rows, row, centers)
        squares[row] = squared_distance(rows, row, centers, labels[row])
        if not _MIN_SQUARE < squares[row] < np.inf:
            return False
    return True
