"""Replaces each embedding by the mean of its nearest neighbours, for the search to work on.

In hundreds of dimensions most of a row is its own noise, and Lloyd has countless fixed points of
nearly one cost. Those found from smoothed rows keep neighbours together, and so match topics better
at no higher cost.
"""

from functools import reduce

import numpy as np

from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.rows import take_rows
from kentron.algorithms.matrix.scaling import unit_rows
from kentron.algorithms.neighbors import nearest_neighbors

_NEIGHBORS = 6  # rows, with the row itself; 5 to 10 did equally well on sentence embeddings
_MIN_COLUMNS = 100  # narrower rows have little noise of their own
_MIN_ROWS_PER_CLUSTER = 20  # in smaller clusters, many neighbours belong to another
_MAX_ROWS_PER_CLUSTER = 100  # bounds the search for neighbours to the work of so many passes


def suits_smoothing(points: Points, k: int) -> bool:
    has_rows = _MIN_ROWS_PER_CLUSTER <= points.count / k <= _MAX_ROWS_PER_CLUSTER
    return points.spherical and points.width >= _MIN_COLUMNS and has_rows


def smoothed(points: Points) -> Points:
    rows = take_rows(points.rows, np.arange(points.count))
    neighbors, _ = nearest_neighbors(RowSpace(rows, Metric()).between(), _NEIGHBORS, False)
    sums = reduce(np.add, (rows[column] for column in neighbors.T))
    return Points(unit_rows(sums)[0], points.weights, spherical=True)
