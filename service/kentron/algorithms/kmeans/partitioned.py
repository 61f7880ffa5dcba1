"""k-means on partitioned rows. Only centers, sums and samples travel between machines.

Lloyd's loop and the search are the ones used in memory. Each call to a partition passes everything
that its result depends on, so a partition that is lost and reloaded gives bit-identical results.
Results are combined in partition order.
"""

from collections.abc import Callable
from typing import Concatenate, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.kmeans.assignment import LocalAssignment, top_indices
from kentron.algorithms.kmeans.data import Sample, SamplingWeights, concatenate_samples, sample_of
from kentron.algorithms.kmeans.fit import Fitter, check_distinct
from kentron.algorithms.kmeans.points import Points, check_magnitude
from kentron.algorithms.matrix.rows import as_rows, distinct_rows, nonzero_weight_rows
from kentron.algorithms.matrix.totals import Totals


class RowStats(NamedTuple):
    number: int  # the partition's index
    rows: int
    weighted_count: int  # rows of positive weight
    weight: float
    has_missing: bool
    origin: Floats
    extent: float


class PartitionData:
    """Holds one partition's rows, and caches their assignment between calls."""

    def __init__(self, number: int, values: Matrix, weights: Floats | None, spherical: bool):
        self._number = number
        self._points = Points(values, weights, spherical)
        self._assignment: LocalAssignment | None = None
        self._assigned_to = np.empty(0)

    def stats(self) -> RowStats:
        points, weights = self._points, self._points.weights
        weighted_count = points.count if weights is None else np.count_nonzero(weights)
        rest = points.total_weight, points.has_missing, points.origin, points.extent
        return RowStats(self._number, points.count, int(weighted_count), *rest)

    def count(self, centers: Floats, has_missing: bool) -> Totals:
        if self._assignment and np.array_equal(centers, self._assigned_to):
            self._assignment.recount(centers)
        return self._assigned(centers, has_missing).totals

    def update(self, before: Floats, after: Floats, has_missing: bool) -> tuple[int, Totals]:
        """Return how many rows move between `before` and `after`, and the change in totals."""
        assignment = self._assigned(before, has_missing)
        for sums in assignment.totals:
            sums[:] = 0
        self._assigned_to = after.copy()
        return assignment.update(after), assignment.totals

    def costliest(self, centers: Floats, count: int, has_missing: bool) -> tuple[Floats, Floats]:
        return self._assigned(centers, has_missing).costliest(centers, count)

    def labels_for(self, centers: Floats) -> Labels:
        return self._points.labels_for(centers)

    def draw_by_weight(self, size: float, total_weight: float, seed: int) -> Sample:
        share = self._points.total_weight / total_weight
        return self._points.draw(size * share, np.random.default_rng([seed, self._number]))

    def draw(
        self, centers: Floats, has_missing: bool, scheme: SamplingWeights, size: int, seed: int
    ) -> Sample:
        random = np.random.default_rng([seed, self._number])
        return self._assigned(centers, has_missing).draw(centers, scheme, size, random)

    def distinct(self, limit: int, last_partition: float) -> Sample:
        is_included = self._number <= last_partition
        return self._points.distinct(limit) if is_included else self.rows_at({})

    def rows_at(self, positions: dict[int, Indices]) -> Sample:
        own = positions.get(self._number, np.empty(0, np.int64))
        return sample_of(self._points.rows, nonzero_weight_rows(self._points.weights, own))

    def _assigned(self, centers: Floats, has_missing: bool) -> LocalAssignment:
        if not self._assignment or not np.array_equal(centers, self._assigned_to):
            self._assignment = None  # free its bounds before allocating new ones
            self._assignment = self._points.assign(centers, has_missing)
            self._assigned_to = centers.copy()
        return self._assignment


class MapPartitions(Protocol):
    def __call__[**Arguments, Result](
        self,
        function: Callable[Concatenate[PartitionData, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> list[Result]:
        """Call `function` on each non-empty partition, and return the results in order."""


class PartitionedKMeans(Fitter):
    def __init__(self, map_partitions: MapPartitions, spherical: bool) -> None:
        self._rows = _PartitionedRows(map_partitions, spherical)
        self.spherical, self.exponent, self.width = spherical, 0, self._rows.width
        self.total_weight = self._rows.total_weight
        self.weighted_count = sum(stats.weighted_count for stats in self._rows.partitions)

    def rows_at(self, positions: Indices) -> Sample:
        own, first = {}, 0
        for stats in self._rows.partitions:
            start, stop = positions.searchsorted([first, first + stats.weighted_count])
            own[stats.number] = positions[start:stop] - first
            first += stats.weighted_count
        return concatenate_samples(self._rows.map(PartitionData.rows_at, own))

    def check_distinct(self, k: int) -> None:
        check_distinct(k, len(self._rows.distinct(k).values))

    def _data(self, k: int) -> _PartitionedRows:
        self.check_distinct(k)
        return self._rows


class _PartitionedRows:
    def __init__(self, map_partitions: MapPartitions, spherical: bool) -> None:
        self.map, self.spherical = map_partitions, spherical
        self.partitions = partitions = map_partitions(PartitionData.stats)
        self.count = sum(stats.rows for stats in partitions)
        self.total_weight = sum(stats.weight for stats in partitions)
        self.has_missing = any(stats.has_missing for stats in partitions)
        self.origin = partitions[0].origin
        self.width = len(self.origin)
        self._distinct, self._limit = Sample(np.empty((0, self.width)), np.empty(0)), 0
        for stats in partitions:
            offset = 2 * float(np.abs(stats.origin / 2 - self.origin / 2).max())
            check_magnitude(offset + stats.extent, self.total_weight)

    def assign(self, centers: Floats) -> _PartitionedAssignment:
        return _PartitionedAssignment(self.map, centers, self.has_missing)

    def labels_for(self, centers: Floats) -> Labels:
        return np.concatenate(self.map(PartitionData.labels_for, centers))

    def draw(self, size: float, random: Generator) -> Sample:
        seed = int(random.integers(2**63))
        samples = self.map(PartitionData.draw_by_weight, size, self.total_weight, seed)
        return concatenate_samples(samples)

    def distinct(self, limit: int) -> Sample:
        if limit > self._limit:
            self._limit = max(limit, 2 * self._limit)
            # Try the first partition alone, since it usually has enough distinct rows.
            for last_partition in (self.partitions[0].number, np.inf):
                samples = self.map(PartitionData.distinct, self._limit, last_partition)
                values, weights = concatenate_samples(samples)
                rows = distinct_rows(as_rows(values), self._limit)
                self._distinct = Sample(values[rows], weights[rows])
                if len(rows) == self._limit:
                    break
        return Sample(self._distinct.values[:limit], self._distinct.weights[:limit])


class _PartitionedAssignment:
    labels = None

    def __init__(self, map_partitions: MapPartitions, centers: Floats, has_missing: bool) -> None:
        self._map, self._has_missing = map_partitions, has_missing
        self._centers: Floats
        self.totals: Totals
        self.recount(centers)

    @property
    def has_empty(self) -> bool:
        return 0 in self.totals.members

    def update(self, centers: Floats) -> int:
        moved, previous = 0, self._centers
        for moves, change in self._map(PartitionData.update, previous, centers, self._has_missing):
            self.totals.add(change)
            moved += moves
        self._centers = centers.copy()
        return moved

    def recount(self, centers: Floats) -> None:
        self._centers = centers.copy()
        self.totals = Totals.zeros(len(centers), centers.shape[1], self._has_missing)
        for totals in self._map(PartitionData.count, centers, self._has_missing):
            self.totals.add(totals)

    def costliest(self, centers: Floats, count: int) -> tuple[Floats, Floats]:
        results = self._map(PartitionData.costliest, centers, count, self._has_missing)
        costs, rows = (np.concatenate(arrays) for arrays in zip(*results, strict=True))
        chosen = top_indices(costs, count)
        return costs[chosen], rows[chosen]

    def draw(
        self, centers: Floats, scheme: SamplingWeights, size: int, random: Generator
    ) -> Sample:
        seed = int(random.integers(2**63))
        samples = self._map(PartitionData.draw, centers, self._has_missing, scheme, size, seed)
        return concatenate_samples(samples)
