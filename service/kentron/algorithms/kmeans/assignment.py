"""The `Assignment` for rows in memory: `Nearest` finds the labels, and sums track their changes."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.kmeans.nearest import Nearest, Sketched
from kentron.algorithms.matrix.rows import squared_distances, take_rows, weighted
from kentron.algorithms.matrix.totals import RunningTotals


class LocalAssignment:
    def __init__(self, points: Sketched, centers: Floats, has_missing: bool) -> None:
        self.nearest = Nearest(points, centers)
        self.labels = self.nearest.labels
        self._rows = points.rows
        self._accumulator = RunningTotals(points.rows, len(centers), has_missing)
        self.totals = self._accumulator.totals
        self._accumulator.update(self.labels, centers)

    @property
    def has_empty(self) -> bool:
        return self._accumulator.has_empty

    def update(self, centers: Floats) -> int:
        self.nearest.update(centers)
        return self._accumulator.update(self.labels, centers)

    def recount(self, centers: Floats) -> None:
        self._accumulator.recount(self.labels, centers)

    def costs(self, centers: Floats) -> Floats:
        """Return each row's weighted squared distance to its center."""
        return weighted(self._rows, squared_distances(self._rows, centers, self.labels))

    def costliest(self, centers: Floats, count: int) -> tuple[Floats, Floats]:
        costs = self.costs(centers)
        rows = top_indices(costs, count)
        values = take_rows(self._rows, rows)
        return costs[rows], np.where(np.isnan(values), centers[self.labels[rows]], values)


def top_indices(costs: Floats, count: int) -> Indices:
    """Return the sorted indices of the `count` highest positive costs. Ties favor the first."""
    threshold = np.partition(costs, -count)[-count] if count < len(costs) else 0
    candidates = np.flatnonzero((costs >= threshold) & (costs > 0))
    return np.sort(candidates[np.argsort(-costs[candidates], kind="stable")[:count]])
