"""The entry points of k-means: fit one k, or every k from a given one upward."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.kmeans.data import KMeansData, Sample, sample_of
from kentron.algorithms.kmeans.lloyd import Lloyd, Solution
from kentron.algorithms.kmeans.one_column import Segmentation, SortedValues
from kentron.algorithms.kmeans.points import Points, check_magnitude
from kentron.algorithms.kmeans.search import Effort, Stopping, search, search_each_k
from kentron.algorithms.kmeans.size_limits.limits import SizeRule
from kentron.algorithms.kmeans.size_limits.search import LimitedSearch
from kentron.algorithms.matrix.labels import cluster_weights, relabel
from kentron.algorithms.matrix.rows import as_rows, distinct_rows, nonzero_weight_rows
from kentron.algorithms.matrix.totals import Totals, explained_cost
from kentron.algorithms.runtime.execution import stage
from kentron.errors import TooFewRowsError, too_few_distinct

TINY_MAGNITUDE = 1e-100  # data below this is scaled up, well before its squares underflow at 1e-154
_EFFORTS: list[Effort] = ["fast", "balanced", "best"]


@dataclass(frozen=True)
class Fit:
    centers: Floats  # (k, columns)
    costs: Floats  # (k,): each cluster's weighted sum of squared distances
    weights: Floats  # (k,)
    explained_cost: float  # the cost of a single cluster, minus the cost of this fit
    label_rows: Callable[[], Labels]  # lazy, so that a sweep need not hold labels for every k
    iterations: int = 0
    converged: bool = True
    tol: float = 0.0
    breaks: Floats | None = None  # (k + 1,) class boundaries, if one column was solved exactly
    residuals: Floats | float = 0.0  # (k, columns): each cluster's weighted sum of row - center

    @property
    def k(self) -> int:
        return len(self.centers)

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    @property
    def explained(self) -> float:
        explained = self.explained_cost
        return explained / (explained + self.cost) if explained else 0.0

    @property
    def pair_cost(self) -> float:
        """W_k is the sum of squared distances over ordered pairs of rows in the same cluster."""
        return float(2 * (self.weights * self.costs).sum())


class Fitter(ABC):
    """Fits k-means to rows that have no infinite values and at least one observed value each.

    With `spherical`, the rows have unit length, and costs are Σ weight · (1 - cos).
    """

    spherical: bool
    exponent: int  # the rows have been multiplied by 2**exponent
    width: int
    weighted_count: int  # rows of positive weight
    total_weight: float

    @abstractmethod
    def rows_at(self, positions: Indices) -> Sample:
        """Return the rows at these ascending positions among the rows of positive weight."""

    @abstractmethod
    def check_distinct(self, k: int) -> None: ...

    @abstractmethod
    def _data(self, k: int) -> KMeansData[Any]:
        """Return the rows, or raise if fewer than k of them are distinct."""

    def fit(
        self, k: int, effort: Effort = "balanced", stopping: Stopping = Stopping(), seed: int = 0
    ) -> Fit:
        """Search for the best k centers. Clusters are numbered in their centers' sort order."""
        points = self._data(k)
        solution = search(points, k, effort, stopping, np.random.default_rng(seed))
        return self._to_fit(points, solution, stopping.tol_for(points, effort))

    def fit_from(self, centers: Matrix, stopping: Stopping = Stopping()) -> Fit:
        """Run plain Lloyd from (k, columns) `centers`, keeping their numbering."""
        points = self._data(len(centers))
        start, tol = self._start(points, centers), stopping.tol_for(points)
        solution = Lloyd(points, start).solve(stopping.max_iter, tol)
        return self._to_fit(points, solution, tol, order=np.arange(len(centers)))

    def fit_each_k(self, first_k: int, effort: Effort = "balanced", seed: int = 0) -> Iterator[Fit]:
        """Yield a fit for each k in turn, until distinct rows run out. The cost never rises."""
        points = self._data(first_k)
        solutions = search_each_k(points, first_k, effort, np.random.default_rng(seed))
        fits = (self._to_fit(points, solution, tol) for solution, tol in solutions)
        yield next(fits)
        with suppress(TooFewRowsError):
            yield from fits

    def _start(self, points: KMeansData[Any], centers: Matrix) -> Floats:
        start: Floats = np.ldexp(centers.astype(np.float64, order="C"), self.exponent)
        check_magnitude(float(np.abs(start / 2 - points.origin / 2).max()), points.count)
        return start

    def _to_fit(
        self, points: KMeansData[Any], solution: Solution, tol: float, order: Indices | None = None
    ) -> Fit:
        totals, labels = solution.totals, solution.labels
        if order is None:
            order = np.lexsort(solution.centers.T[::-1])
        centers = solution.centers.take(order, axis=0)
        if labels is None:
            label_rows = partial(points.labels_for, centers)
        else:
            label_rows = partial(relabel, labels, order)
        explained = explained_cost(solution.centers, totals, self.spherical)
        clusters = centers, totals.costs[order], totals.weights[order]
        residuals = np.ldexp(totals.residuals[order], -self.exponent)
        convergence = solution.iterations, solution.converged, tol
        return self._unscaled(Fit(*clusters, explained, label_rows, *convergence, None, residuals))

    def _unscaled(self, fit: Fit) -> Fit:
        exponent = -2 * self.exponent - self.spherical  # 1 - cos is half the squared chord
        if not exponent:
            return fit
        centers, costs = np.ldexp(fit.centers, -self.exponent), np.ldexp(fit.costs, exponent)
        explained = float(np.ldexp(fit.explained_cost, exponent))
        return replace(fit, centers=centers, costs=costs, explained_cost=explained)


class KMeans(Fitter):
    """Fits (rows, columns) values in memory. A single column is solved exactly.

    `factors` scale each row to unit length as it is read, which saves a float64 copy of the data.
    """

    def __init__(
        self,
        values: Matrix,
        weights: Floats | None = None,
        spherical: bool = False,
        factors: Floats | None = None,
    ) -> None:
        self.exponent = 0 if spherical else _scaling_exponent(values)
        self.values = np.ldexp(values, self.exponent) if self.exponent else values
        self._rows, self._factors = as_rows(self.values, weights, factors), factors
        self.weights, self.spherical, self.width = weights, spherical, values.shape[1]
        self.weighted_count = len(values) if weights is None else int(np.count_nonzero(weights))
        self.total_weight = float(len(values) if weights is None else weights.sum())
        self._is_one_column = self.width == 1 and not spherical

    def fit(
        self, k: int, effort: Effort = "balanced", stopping: Stopping = Stopping(), seed: int = 0
    ) -> Fit:
        if not self._is_one_column:
            return super().fit(k, effort, stopping, seed)
        column = self._sorted_column(k)
        return self._exact_fit(column, column.optimum(k))

    def fit_each_k(self, first_k: int, effort: Effort = "balanced", seed: int = 0) -> Iterator[Fit]:
        if not self._is_one_column:
            return super().fit_each_k(first_k, effort, seed)
        column = self._sorted_column(first_k)
        ks = range(first_k, len(column.values) + 1)
        return (self._exact_fit(column, column.optimum(k)) for k in ks)

    def fit_within(
        self, rule: SizeRule, k: int, effort: Effort, stopping: Stopping, seed: int
    ) -> Fit:
        """As `fit`, within size limits. A row's label need not be its nearest center."""
        limits, points, limited = rule.limits_for(k), self._data(k), None
        efforts, fits = _EFFORTS[: _EFFORTS.index(effort) + 1], []
        for number, each in enumerate(efforts):
            start, span = (number / len(efforts)) ** 2, (2 * number + 1) / len(efforts) ** 2
            with stage("clustering", start, start + span / 10):
                free = self.fit(k, each, stopping, seed)
            if k == 1 or limits.admit(cluster_weights(free.label_rows(), self.weights, k)):
                fits.append(free)
                continue
            centers = np.ldexp(free.centers, self.exponent)
            limited = limited or LimitedSearch(points, limits, centers, seed)
            with stage("clustering", start + span / 10, start + span):
                if solution := limited.search(centers, each, stopping):
                    fits.append(self._to_fit(points, solution, stopping.tol_for(points, each)))
        if not fits:
            raise rule.not_found(k)
        return min(reversed(fits), key=lambda fit: fit.cost)

    def fit_from_within(self, rule: SizeRule, centers: Matrix, stopping: Stopping) -> Fit:
        """As `fit_from`, within size limits."""
        limits, points = rule.limits_for(k := len(centers)), self._data(len(centers))
        if k == 1:
            return self.fit_from(centers, stopping)
        start, tol = self._start(points, centers), stopping.tol_for(points)
        limited = LimitedSearch(points, limits, start, seed=0)
        if not (solution := limited.descend(start, stopping.max_iter, tol)):
            raise rule.not_found(k)
        return self._to_fit(points, solution, tol, order=np.arange(k))

    def rows_at(self, positions: Indices) -> Sample:
        return sample_of(self._rows, nonzero_weight_rows(self.weights, positions))

    def check_distinct(self, k: int) -> None:
        check_distinct(k, len(distinct_rows(self._rows, k)))

    def _data(self, k: int) -> Points:
        points = Points(self.values, self.weights, self.spherical, self._factors)
        self.check_distinct(k)
        return points

    def _sorted_column(self, k: int) -> SortedValues:
        column = SortedValues.of(self.values[:, 0], self.weights)
        check_distinct(k, len(column.values))
        extent = float(column.values[-1]) - float(column.values[0])
        check_magnitude(extent, float(column.weights.sum()))
        return column

    def _exact_fit(self, column: SortedValues, segments: Segmentation) -> Fit:
        centers, weights = segments.centers[:, None], segments.weights
        fit = Fit(
            centers,
            segments.costs + weights * segments.rounding**2,
            weights,
            explained_cost(centers, Totals.zeros(len(centers), 1, False)._replace(weights=weights)),
            partial(column.labels, self.values[:, 0], segments),
            breaks=np.ldexp(column.breaks(segments), -self.exponent),
        )
        return self._unscaled(fit)


def check_distinct(k: int, distinct: int) -> None:
    if distinct < k:
        raise too_few_distinct(k, distinct)


def _scaling_exponent(values: Matrix) -> int:
    """Return the power of two that keeps the squares of tiny values from underflowing, or 0."""
    if values.dtype == np.float32 or any(abs(cell) > TINY_MAGNITUDE for cell in values[:64].flat):
        return 0
    largest = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
    return -int(np.frexp(largest)[1]) if largest < TINY_MAGNITUDE else 0


def nearest_centers(values: Matrix, centers: Floats) -> Labels:
    exponent = min(_scaling_exponent(values), _scaling_exponent(centers))
    if exponent:
        values, centers = np.ldexp(values, exponent), np.ldexp(centers, exponent)
    points = Points(values)
    check_magnitude(float(np.abs(centers / 2 - points.origin / 2).max()), 1)
    return points.labels_for(centers)
