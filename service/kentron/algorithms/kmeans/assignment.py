"""The `Assignment` for rows in memory: sums that follow the labels of the nearest centers."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.kmeans.data import Sample, SamplingWeights
from kentron.algorithms.kmeans.exhaustive import Exhaustive
from kentron.algorithms.kmeans.nearest import Nearest
from kentron.algorithms.kmeans.sampler import draw_by_scheme
from kentron.algorithms.matrix.rows import Rows, squared_distances, take_rows, weighted
from kentron.algorithms.matrix.totals import RunningTotals


class LocalAssignment:
    def __init__(
        self, rows: Rows, nearest: Nearest | Exhaustive, centers: Floats, has_missing: bool
    ) -> None:
        self._rows, self.nearest, self.labels = rows, nearest, nearest.labels
        self._accumulator = RunningTotals(rows, len(centers), has_missing)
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

    def draw(
        self, centers: Floats, scheme: SamplingWeights, size: int, random: np.random.Generator
    ) -> Sample:
        return draw_by_scheme(self._rows, self.labels, centers, scheme, size, random)


def top_indices(costs: Floats, count: int) -> Indices:
    """Return the sorted indices of the `count` highest positive costs. Ties favor the first."""
    threshold = np.partition(costs, -count)[-count] if count < len(costs) else 0
    candidates = np.flatnonzero((costs >= threshold) & (costs > 0))
    return np.sort(candidates[np.argsort(-costs[candidates], kind="stable")[:count]])
