"""k-means as the rest of Kentron calls it: one k, or every k from some start upward."""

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
from kentron.algorithms.kmeans.one_column import Partition, SortedValues
from kentron.algorithms.kmeans.points import Points, check_magnitude
from kentron.algorithms.kmeans.search import Effort, Stopping, ascend, search
from kentron.algorithms.matrix.labels import in_order
from kentron.algorithms.matrix.rows import as_rows, distinct_rows, weighty_rows
from kentron.algorithms.matrix.totals import Totals, cost_removed
from kentron.errors import TooFewRowsError, too_few_distinct

TINY = 1e-100


@dataclass(frozen=True)
class Fit:
    centers: Floats
    costs: Floats
    weights: Floats
    removed: float  # from the one-cluster cost
    label_rows: Callable[[], Labels]  # on demand, so that a sweep need not hold every labelling
    iterations: int = 0
    converged: bool = True
    tol: float = 0.0
    breaks: Floats | None = None  # of an exact optimum on one column

    @property
    def k(self) -> int:
        return len(self.centers)

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    @property
    def explained(self) -> float:
        return self.removed / (self.removed + self.cost) if self.removed else 0.0

    @property
    def pair_cost(self) -> float:
        """W_k: the sum of squared distances over ordered pairs of rows in the same cluster."""
        return float(2 * (self.weights * self.costs).sum())


class Fitter(ABC):
    """Rows to be clustered. Each has at least one observed cell, and none is infinite.

    With `spherical` they have unit length, and costs are Σ weight · (1 - cos).
    """

    spherical: bool
    exponent: int  # of the power of two that the rows were multiplied by
    width: int
    weighty: int  # rows that have weight
    total_weight: float

    @abstractmethod
    def rows_at(self, positions: Indices) -> Sample:
        """Positions ascend, and count only the rows that have weight."""

    @abstractmethod
    def check_distinct(self, k: int) -> None: ...

    @abstractmethod
    def _population(self, k: int) -> KMeansData[Any]:
        """The rows, if k of them are distinct."""

    def fit(
        self, k: int, effort: Effort = "balanced", stopping: Stopping = Stopping(), seed: int = 0
    ) -> Fit:
        """Clusters are numbered by ascending center."""
        points = self._population(k)
        solution = search(points, k, effort, stopping, np.random.default_rng(seed))
        return self._fitted(points, solution, stopping.tol_for(points, effort))

    def fit_from(self, centers: Matrix, stopping: Stopping = Stopping()) -> Fit:
        """Plain Lloyd from `centers`, whose numbering is kept."""
        points = self._population(len(centers))
        start = np.ldexp(centers.astype(np.float64), self.exponent)
        check_magnitude(float(np.abs(start / 2 - points.origin / 2).max()), points.count)
        tol = stopping.tol_for(points)
        solution = Lloyd(points, start).solve(stopping.max_iter, tol)
        return self._fitted(points, solution, tol, order=np.arange(len(centers)))

    def ascend(self, first_k: int, effort: Effort = "balanced", seed: int = 0) -> Iterator[Fit]:
        """A fit for each k in turn, until the distinct rows run out. The cost never rises."""
        points = self._population(first_k)
        fits = (
            self._fitted(points, replace(solution, labels=None), tol)
            for solution, tol in ascend(points, first_k, effort, np.random.default_rng(seed))
        )
        yield next(fits)
        with suppress(TooFewRowsError):
            yield from fits

    def _fitted(
        self, points: KMeansData[Any], solution: Solution, tol: float, order: Indices | None = None
    ) -> Fit:
        totals, labels = solution.totals, solution.labels
        if order is None:
            order = np.lexsort(solution.centers.T[::-1])
        centers = solution.centers.take(order, axis=0)
        fit = Fit(
            centers,
            totals.costs[order],
            totals.weights[order],
            cost_removed(solution.centers, totals, self.spherical),
            partial(points.labels_for, centers)
            if labels is None
            else partial(in_order, labels, order),
            solution.iterations,
            solution.converged,
            tol,
        )
        return self._restored(fit)

    def _restored(self, fit: Fit) -> Fit:
        exponent = -2 * self.exponent - self.spherical  # 1 - cos is half the squared chord
        if not exponent:
            return fit
        costs, removed = np.ldexp(fit.costs, exponent), float(np.ldexp(fit.removed, exponent))
        return replace(
            fit, centers=np.ldexp(fit.centers, -self.exponent), costs=costs, removed=removed
        )


class KMeans(Fitter):
    """For rows in memory. One column is solved exactly.

    `factors` bring the rows to unit length, which a copy would do at up to twice their memory.
    """

    def __init__(
        self,
        values: Matrix,
        weights: Floats | None = None,
        spherical: bool = False,
        factors: Floats | None = None,
    ) -> None:
        self.exponent = 0 if spherical else _magnification(values)
        self.values = np.ldexp(values, self.exponent) if self.exponent else values
        self._rows, self._factors = as_rows(self.values, weights, factors), factors
        self.weights, self.spherical, self.width = weights, spherical, values.shape[1]
        self.weighty = len(values) if weights is None else int(np.count_nonzero(weights))
        self.total_weight = float(len(values) if weights is None else weights.sum())
        self._is_line = self.width == 1 and not spherical

    def fit(
        self, k: int, effort: Effort = "balanced", stopping: Stopping = Stopping(), seed: int = 0
    ) -> Fit:
        if not self._is_line:
            return super().fit(k, effort, stopping, seed)
        line = self._line(k)
        return self._exact(line, line.optimum(k))

    def ascend(self, first_k: int, effort: Effort = "balanced", seed: int = 0) -> Iterator[Fit]:
        if not self._is_line:
            return super().ascend(first_k, effort, seed)
        line = self._line(first_k)
        return (self._exact(line, line.optimum(k)) for k in range(first_k, len(line.values) + 1))

    def rows_at(self, positions: Indices) -> Sample:
        return sample_of(self._rows, weighty_rows(self.weights, positions))

    def check_distinct(self, k: int) -> None:
        check_distinct(k, len(distinct_rows(self._rows, k)))

    def _population(self, k: int) -> Points:
        points = Points(self.values, self.weights, self.spherical, self._factors)
        self.check_distinct(k)
        return points

    def _line(self, k: int) -> SortedValues:
        line = SortedValues.of(self.values[:, 0], self.weights)
        check_distinct(k, len(line.values))
        check_magnitude(float(line.values[-1]) - float(line.values[0]), float(line.weights.sum()))
        return line

    def _exact(self, line: SortedValues, partition: Partition) -> Fit:
        centers, weights = partition.centers[:, None], partition.weights
        fit = Fit(
            centers,
            partition.costs + weights * partition.rounding**2,
            weights,
            cost_removed(centers, Totals.zeros(len(centers), 1, False)._replace(weights=weights)),
            partial(line.labels, self.values[:, 0], partition),
            breaks=np.ldexp(line.breaks(partition), -self.exponent),
        )
        return self._restored(fit)


def check_distinct(k: int, distinct: int) -> None:
    if distinct < k:
        raise too_few_distinct(k, distinct)


def _magnification(values: Matrix) -> int:
    """The power of two that keeps the squares of tiny values from vanishing."""
    if values.dtype == np.float32 or any(abs(cell) > TINY for cell in values[:64].flat):
        return 0
    largest = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
    return -int(np.frexp(largest)[1]) if largest < TINY else 0


def nearest_centers(values: Matrix, centers: Floats) -> Labels:
    exponent = min(_magnification(values), _magnification(centers))
    if exponent:
        values, centers = np.ldexp(values, exponent), np.ldexp(centers, exponent)
    points = Points(values)
    check_magnitude(float(np.abs(centers / 2 - points.origin / 2).max()), 1)
    return points.labels_for(centers)
