"""k-means on rows that lie in partitions. Only centers, sums and samples travel.

The loop and the search are those for rows in memory. Each question to a partition names all that
its answer depends on, so a partition that is lost and loaded again answers to the same bits.
Answers are combined in the order of the partitions.
"""

from collections.abc import Callable
from typing import Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.kmeans.assignment import LocalAssignment, greatest
from kentron.algorithms.kmeans.data import Sample, SamplingWeights, joined, sample_of
from kentron.algorithms.kmeans.fit import Fitter, check_distinct
from kentron.algorithms.kmeans.points import Points, check_magnitude
from kentron.algorithms.kmeans.sampler import LocalSampler
from kentron.algorithms.matrix.rows import as_rows, distinct_rows, weighty_rows
from kentron.algorithms.matrix.totals import Totals

Answer = TypeVar("Answer")
Question = ParamSpec("Question")


class RowStats(NamedTuple):
    number: int
    rows: int
    weighty: int
    weight: float
    has_missing: bool
    origin: Floats
    extent: float


class PartitionData:
    """One partition's rows, and the bounds kept beside them."""

    def __init__(self, number: int, values: Matrix, weights: Floats | None, spherical: bool):
        self._number = number
        self._points = Points(values, weights, spherical)
        self._assignment: LocalAssignment | None = None
        self._urn = LocalSampler(self._points)
        self._assigned_to = self._weighed_by = np.empty(0)

    def census(self) -> RowStats:
        points = self._points
        weighty = points.count if points.weights is None else np.count_nonzero(points.weights)
        facts = points.total_weight, points.has_missing, points.origin, points.extent
        return RowStats(self._number, points.count, int(weighty), *facts)

    def count(self, centers: Floats, has_missing: bool) -> Totals:
        if self._assignment and np.array_equal(centers, self._assigned_to):
            self._assignment.recount(centers)
        return self._assigned(centers, has_missing).totals

    def follow(self, before: Floats, after: Floats, has_missing: bool) -> tuple[int, Totals]:
        """How many rows change cluster between two sets of centers, and what they add."""
        assignment = self._assigned(before, has_missing)
        for sums in assignment.totals:
            sums[:] = 0
        self._assigned_to = after.copy()
        return assignment.follow(after), assignment.totals

    def costliest(self, centers: Floats, count: int, has_missing: bool) -> tuple[Floats, Floats]:
        return self._assigned(centers, has_missing).costliest(centers, count)

    def labels_for(self, centers: Floats) -> Labels:
        return self._points.labels_for(centers)

    def weigh_by(self, centers: Floats) -> tuple[float, Floats]:
        self._weighed_by = centers
        return self._urn.weigh_by(centers)

    def draw(self, centers: Floats | None, odds: SamplingWeights, size: int, seed: int) -> Sample:
        if centers is not None and not np.array_equal(centers, self._weighed_by):
            self.weigh_by(centers)
        urn = LocalSampler(self._points) if centers is None else self._urn
        return urn.draw(odds, size, np.random.default_rng([seed, self._number]))

    def distinct(self, enough: int, last_asked: float) -> Sample:
        return self._points.distinct(enough) if self._number <= last_asked else self.rows_at({})

    def rows_at(self, positions: dict[int, Indices]) -> Sample:
        own = positions.get(self._number, np.empty(0, np.int64))
        return sample_of(self._points.rows, weighty_rows(self._points.weights, own))

    def _assigned(self, centers: Floats, has_missing: bool) -> LocalAssignment:
        if not self._assignment or not np.array_equal(centers, self._assigned_to):
            self._assignment = None  # its bounds go before the next are made
            self._assignment = LocalAssignment(self._points, centers, has_missing)
            self._assigned_to = centers.copy()
        return self._assignment


class Ask(Protocol):
    def __call__(
        self,
        question: Callable[Concatenate[PartitionData, Question], Answer],
        *arguments: Question.args,
        **named: Question.kwargs,
    ) -> list[Answer]:
        """The answer of each share that has rows."""


class PartitionedKMeans(Fitter):
    def __init__(self, ask: Ask, spherical: bool) -> None:
        self._rows = _PartitionedRows(ask, spherical)
        self.spherical, self.exponent, self.width = spherical, 0, self._rows.width
        self.total_weight = self._rows.total_weight
        self.weighty = sum(census.weighty for census in self._rows.censuses)

    def rows_at(self, positions: Indices) -> Sample:
        own, first = {}, 0
        for census in self._rows.censuses:
            start, stop = positions.searchsorted([first, first + census.weighty])
            own[census.number] = positions[start:stop] - first
            first += census.weighty
        return joined(self._rows.ask(PartitionData.rows_at, own))

    def check_distinct(self, k: int) -> None:
        check_distinct(k, len(self._rows.distinct(k).values))

    def _population(self, k: int) -> "_PartitionedRows":
        self.check_distinct(k)
        return self._rows


class _PartitionedRows:
    def __init__(self, ask: Ask, spherical: bool) -> None:
        self.ask, self.spherical = ask, spherical
        self.censuses = censuses = ask(PartitionData.census)
        self.count = sum(census.rows for census in censuses)
        self.total_weight = sum(census.weight for census in censuses)
        self.has_missing = any(census.has_missing for census in censuses)
        self.origin = censuses[0].origin
        self.width = len(self.origin)
        self._distinct, self._sought = Sample(np.empty((0, self.width)), np.empty(0)), 0
        for census in censuses:
            apart = 2 * float(np.abs(census.origin / 2 - self.origin / 2).max())
            check_magnitude(apart + census.extent, self.total_weight)

    def assign(self, centers: Floats) -> "_PartitionedAssignment":
        return _PartitionedAssignment(self.ask, centers, self.has_missing)

    def labels_for(self, centers: Floats) -> Labels:
        return np.concatenate(self.ask(PartitionData.labels_for, centers))

    def urn(self) -> "_PartitionedSampler":
        return _PartitionedSampler(self.ask)

    def distinct(self, enough: int) -> Sample:
        if enough > self._sought:
            self._sought = max(enough, 2 * self._sought)
            for last_asked in (self.censuses[0].number, np.inf):  # the first usually has enough
                values, weights = joined(self.ask(PartitionData.distinct, self._sought, last_asked))
                rows = distinct_rows(as_rows(values), self._sought)
                self._distinct = Sample(values[rows], weights[rows])
                if len(rows) == self._sought:
                    break
        return Sample(self._distinct.values[:enough], self._distinct.weights[:enough])


class _PartitionedAssignment:
    labels = None

    def __init__(self, ask: Ask, centers: Floats, has_missing: bool) -> None:
        self._ask, self._has_missing = ask, has_missing
        self._centers: Floats
        self.totals: Totals
        self.recount(centers)

    @property
    def has_empty(self) -> bool:
        return 0 in self.totals.members

    def follow(self, centers: Floats) -> int:
        moved = 0
        for moves, change in self._ask(
            PartitionData.follow, self._centers, centers, self._has_missing
        ):
            self.totals.add(change)
            moved += moves
        self._centers = centers.copy()
        return moved

    def recount(self, centers: Floats) -> None:
        self._centers = centers.copy()
        self.totals = Totals.zeros(len(centers), centers.shape[1], self._has_missing)
        for share in self._ask(PartitionData.count, centers, self._has_missing):
            self.totals.add(share)

    def costliest(self, centers: Floats, count: int) -> tuple[Floats, Floats]:
        answers = self._ask(PartitionData.costliest, centers, count, self._has_missing)
        costs, rows = (np.concatenate(arrays) for arrays in zip(*answers, strict=True))
        chosen = greatest(costs, count)
        return costs[chosen], rows[chosen]


class _PartitionedSampler:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._centers: Floats | None = None

    def weigh_by(self, centers: Floats) -> tuple[float, Floats]:
        self._centers = centers
        costs, weights = zip(*self._ask(PartitionData.weigh_by, centers), strict=True)
        return sum(costs), np.sum(weights, axis=0)

    def draw(self, odds: SamplingWeights, size: int, random: np.random.Generator) -> Sample:
        return joined(
            self._ask(PartitionData.draw, self._centers, odds, size, int(random.integers(2**63)))
        )
