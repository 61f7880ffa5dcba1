"""The assignment of rows in memory: bounds that find the labels, and a tally of their moves."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.kmeans.nearest import Nearest, Sketched
from kentron.algorithms.matrix.rows import squared_distances, take_rows
from kentron.algorithms.matrix.totals import Tally


class LocalAssignment:
    def __init__(self, points: Sketched, centers: Floats, has_missing: bool) -> None:
        self.nearest = Nearest(points, centers)
        self.labels = self.nearest.labels
        self._rows = points.rows
        self._tally = Tally(points.rows, len(centers), has_missing)
        self.totals = self._tally.totals
        self._tally.update(self.labels, centers)

    @property
    def has_empty(self) -> bool:
        return self._tally.has_empty

    def follow(self, centers: Floats) -> int:
        self.nearest.follow(centers)
        return self._tally.update(self.labels, centers)

    def recount(self, centers: Floats) -> None:
        self._tally.recount(self.labels, centers)

    def costs(self, centers: Floats) -> Floats:
        distances = squared_distances(self._rows, centers, self.labels)
        return distances * self._rows.weights if len(self._rows.weights) else distances

    def costliest(self, centers: Floats, count: int) -> tuple[Floats, Floats]:
        costs = self.costs(centers)
        rows = greatest(costs, count)
        values = take_rows(self._rows, rows)
        return costs[rows], np.where(np.isnan(values), centers[self.labels[rows]], values)


def greatest(costs: Floats, count: int) -> Indices:
    """Where the `count` greatest costs above 0 are, in order. Of equal ones, the first."""
    least = np.partition(costs, -count)[-count] if count < len(costs) else 0
    candidates = np.flatnonzero((costs >= least) & (costs > 0))
    return np.sort(candidates[np.argsort(-costs[candidates], kind="stable")[:count]])
