"""Replaces each embedding by the mean of its nearest neighbours, for the search to work on.

In hundreds of dimensions most of a row is its own noise, and Lloyd has countless fixed points of
nearly one cost. Those found from smoothed rows keep neighbours together, and so match topics better
at no higher cost.
"""

import numpy as np

from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.rows import take_rows
from kentron.algorithms.matrix.scaling import inverse_lengths
from kentron.algorithms.neighbors import nearest_neighbors

_NEIGHBORS = 6  # rows, with the row itself; 5 to 10 did equally well on sentence embeddings
_MIN_COLUMNS = 100  # narrower rows have little noise of their own
_MIN_ROWS_PER_CLUSTER = 20  # in smaller clusters, many neighbours belong to another
_MAX_ROWS_PER_CLUSTER = 100  # bounds the search for neighbours to the work of so many passes


def suits_smoothing(points: Points, k: int) -> bool:
    has_rows = _MIN_ROWS_PER_CLUSTER <= points.count / k <= _MAX_ROWS_PER_CLUSTER
    return points.spherical and points.width >= _MIN_COLUMNS and has_rows


def smoothed(points: Points) -> Points:
    rows = take_rows(points.rows, np.arange(points.count)).astype(np.float32, copy=False)
    neighbors, _ = nearest_neighbors(RowSpace(rows, Metric()).between(), _NEIGHBORS, False)
    sums, addend = np.zeros_like(rows), np.empty_like(rows)
    for column in neighbors.T:
        sums += rows.take(column, axis=0, out=addend, mode="clip")  # "raise" would use a buffer
    return Points(sums, points.weights, True, inverse_lengths(sums))
