"""The search for centers under size limits (Bradley, Bennett and Demiriz 2000).

Several starts descend on a small sample, and the better ones go on to larger samples. Each effort
first does what the one below it does, so more effort never gives a higher cost.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.kmeans.lloyd import FINE_TOL, Lloyd, Solution
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.search import Effort, Stopping
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.kmeans.size_limits import packing
from kentron.algorithms.kmeans.size_limits.limits import Limits, NoSolutionError
from kentron.algorithms.kmeans.size_limits.relaxation import MIN_GAIN, Level, labels_of_copies
from kentron.algorithms.kmeans.size_limits.transport import memory_for
from kentron.algorithms.matrix.labels import order_by_label
from kentron.algorithms.matrix.rows import as_rows, squared_distances, take_rows
from kentron.algorithms.matrix.totals import Totals, totals_of_shares
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory

_ROW_BYTES = 240  # a row's pieces, order and labels, beside those of k-means without limits
_STARTS = {"fast": 1, "balanced": 12, "best": 96}
_START_WORK = 3e5  # cycles for each pass of a start; where one takes more, there are fewer starts
_SURVIVORS = 1 / 4  # share that goes on to a sample four times as large, so each takes as long
_SAMPLE_ITER, _SAMPLE_TOL = 40, 2e-3  # enough to rank the starts
_FINE_SAMPLE_TOL = 1e-4  # below this, steps would only fit the sample's noise


class LimitedSearch:
    """Finds solutions for `points` whose clusters are within the `limits`.

    `rough` centers serve only to put similar rows side by side.
    """

    def __init__(self, points: Points, limits: Limits, rough: Floats, seed: int) -> None:
        self._points, self.limits, self._k = points, limits, len(rough)
        self._random = np.random.default_rng(seed)
        self.width, self.spherical = points.width, points.spherical
        self.has_missing = points.has_missing
        _require_memory(points, self._k)

        # Copies of a row are equally far from any point, so this order also brings them together.
        labels = points.labels_for(rough)
        marks = rough + self._random.normal(size=rough.shape) / points.scale / 64
        order = squared_distances(points.rows, marks, labels).argsort(kind="stable")
        order = order[order_by_label(labels[order])]
        self._order = order if points.weights is None else order[points.weights[order] > 0]
        values = take_rows(points.rows, self._order)
        weights = np.ones(len(values)) if points.weights is None else points.weights[self._order]
        self.rows = as_rows(values, weights)
        bits = values.view(f"u{values.itemsize}")  # so that gaps are equal
        self._starts = np.flatnonzero(np.r_[True, (bits[1:] != bits[:-1]).any(axis=1)])
        if len(self._starts) < len(values):
            values, weights = values[self._starts], np.add.reduceat(weights, self._starts)
        self._level = Level(values, weights, limits, self.spherical, self.has_missing)
        self._level.add_samples(self._k, self._random)

    def search(self, centers: Floats, effort: Effort, stopping: Stopping) -> Solution | None:
        """Search from `centers`, and from other starts as far as the effort allows."""
        levels = [self._level]
        while levels[0].coarser:
            levels.insert(0, levels[0].coarser)
        starts = [centers, *self._seeds(levels[0], effort)]
        for number, level in enumerate(levels):
            if level is self._level and len(starts) == 1:
                break
            # A step on a small sample is cheap, and may spare one on all the rows.
            is_cheap = len(starts) == 1 and effort != "fast" and level is not levels[-2]
            sample_tol = _FINE_SAMPLE_TOL if is_cheap else _SAMPLE_TOL
            with stage("searching", number / len(levels) / 2, (number + 1) / len(levels) / 2):
                starts = _better_starts(level, starts, sample_tol)
        with stage("iterating", 0.5, 1):
            tol = stopping.tol_for(self._points, effort)
            return self.descend(starts[0], stopping.max_iter, tol, accelerate=True)

    def descend(
        self, centers: Floats, max_iter: int, tol: float, accelerate: bool = False
    ) -> Solution | None:
        """Run Lloyd within the limits. Return None if the weights could not be shared out."""
        is_weighted = self._points.weights is not None
        run = _lloyd(self._level, centers)
        with stage("", 0, 0.7):
            relaxed_tol = max(tol, FINE_TOL) if is_weighted else tol
            solution = run.solve(max_iter - is_weighted, relaxed_tol, accelerate)
        self._split = run.assignment
        if not is_weighted:
            labels = labels_of_copies(self._split.pieces, self._starts, self.rows.weights)
            return self._in_table_order(replace(solution, labels=labels))
        with suppress(NoSolutionError), stage("packing", 0.7, 1):
            whole = _lloyd(self, solution.centers).solve(max_iter - solution.iterations, tol)
            iterations = solution.iterations + whole.iterations
            return self._in_table_order(replace(whole, iterations=iterations))
        return None

    def assign(self, centers: Floats) -> _WholeAssignment:
        return _WholeAssignment(self, centers)

    def pack(self, centers: Floats, persists: bool) -> Labels | None:
        self._split.update(centers)
        labels = labels_of_copies(self._split.pieces, self._starts, self.rows.weights)
        arguments = centers, self._split.prices, self.limits, self._random, persists
        return packing.packed(self.rows, labels, *arguments)

    def _seeds(self, level: Level, effort: Effort) -> Iterator[Floats]:
        """Alternate k-means++ with plain draws, which crowd where the limits need many centers."""
        work = level.count * (self._k * (level.width + 2) / 3 + 100)
        count = round(_STARTS[effort] * min(1, max(_START_WORK / work, 1 / 4)))
        weights = level.rows.weights
        sample = Points(level.values, weights, self.spherical)
        for number in range(1, count):
            if number % 2 or level.count < self._k:
                yield seed_centers(sample, self._k, self._random)[0]
            else:
                keys = self._random.exponential(size=level.count) / weights
                yield sample.as_centers(keys.argsort(kind="stable")[: self._k], sample.origin)

    def _in_table_order(self, solution: Solution) -> Solution:
        assert solution.labels is not None
        points = self._points
        labels = np.empty(points.count, np.int32)
        if len(self._order) < points.count:  # rows of weight 0 count towards no limit
            labels[:] = points.labels_for(solution.centers)
        labels[self._order] = solution.labels
        return replace(solution, labels=labels)


class _WholeAssignment:
    """Assigns weighted rows without splitting any, and keeps its labels unless it finds better."""

    has_empty = False
    totals: Totals

    def __init__(self, search: LimitedSearch, centers: Floats) -> None:
        if (labels := search.pack(centers, persists=True)) is None:
            raise NoSolutionError
        self._search, self.labels = search, labels
        self.recount(centers)

    def update(self, centers: Floats) -> int:
        self.recount(centers)
        if (labels := self._search.pack(centers, persists=False)) is None:
            return 0
        totals = self._totals(labels, centers)
        if not totals.costs.sum() < self.totals.costs.sum() * (1 - MIN_GAIN):
            return 0
        self.labels, self.totals = labels, totals
        return 1

    def recount(self, centers: Floats) -> None:
        self.totals = self._totals(self.labels, centers)

    def _totals(self, labels: Labels, centers: Floats) -> Totals:
        rows = self._search.rows
        shares = np.arange(rows.height, dtype=np.int32), labels, rows.weights.copy()
        return totals_of_shares(rows, *shares, centers, self._search.has_missing)


def _lloyd(data: Level | LimitedSearch, centers: Floats) -> Lloyd[Any]:
    return Lloyd(cast(Any, data), centers)  # it draws no samples, so it needs only `assign`


def _better_starts(level: Level, starts: list[Floats], tol: float) -> list[Floats]:
    """Descend from each start, and return the centers of the better ones, the best first."""
    reached = []
    for number, centers in enumerate(starts):
        with stage("", number / len(starts), (number + 1) / len(starts)):
            run = _lloyd(level, centers)
            run.descend(_SAMPLE_ITER, tol, accelerate=True)
        reached.append((run.cost, run.centers))
    reached.sort(key=lambda entry: entry[0])
    return [centers for _, centers in reached[: max(1, round(len(starts) * _SURVIVORS))]]


def _require_memory(points: Points, k: int) -> None:
    size = points.count * (_ROW_BYTES + 3 * 8 * points.width)
    size += 2 * memory_for(
        points.count, points.width, k
    )  # the samples need less than as much again
    if points.weights is not None:
        size += 16 * min(points.count * k, max(packing.MAX_CELLS, 2 * k * k))
    work = f"k-means with size limits on {points.count:,} rows and {k:,} clusters"
    require_memory(size, work, "Cluster one region at a time, or use fewer columns.")
