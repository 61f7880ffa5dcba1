"""Lloyd's algorithm: move each center to its rows' mean, and each row to its nearest center."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.kmeans.data import KMeansData
from kentron.algorithms.kmeans.steps import take_step
from kentron.algorithms.matrix.totals import Totals
from kentron.algorithms.runtime.execution import report
from kentron.errors import TooFewRowsError

Rows = TypeVar("Rows", bound=KMeansData[Any])

_CRAWL = 1e-3
_TINY = 1e-300


@dataclass(frozen=True)
class Solution:
    """Every label is the nearest center, and no cluster is empty."""

    centers: Floats
    labels: Labels | None  # None where they stay beside their partitions
    totals: Totals
    iterations: int
    converged: bool

    @property
    def cost(self) -> float:
        return float(self.totals.costs.sum())


class Lloyd(Generic[Rows]):
    def __init__(self, points: Rows, centers: Floats) -> None:
        self.points = points
        self.centers = np.array(centers, np.float64, order="C")
        self.assignment = points.assign(self.centers)
        self._last_step = np.zeros_like(self.centers)
        self._workspace = np.empty((3, points.width))
        self._fill_empty_clusters()

    @property
    def totals(self) -> Totals:
        totals: Totals = self.assignment.totals
        return totals

    @property
    def cost(self) -> float:
        return float(self.totals.costs.sum())

    def descend(self, max_iter: int, tol: float, hurry: bool = False) -> int:
        """Iterate until no row moves, or a step saves under `tol` of the cost. Counts the steps."""
        gain = np.inf
        for iteration in range(1, max_iter + 1):
            # While steps are still long, longer ones would throw centers away from all their rows.
            gain = self._step(hurry and gain < _CRAWL)
            if gain <= tol:
                return iteration
            report(iteration / (iteration + 20))
        return max_iter

    def solve(self, max_iter: int, tol: float, hurry: bool = False) -> Solution:
        """Descend, and take the last step and the costs from sums made anew."""
        iterations, converged = 0, False
        while not converged and iterations < max_iter:
            iterations += self.descend(max_iter - iterations - 1, tol, hurry) + 1
            self.assignment.recount(self.centers)
            costs = self.totals.costs.copy()
            converged, hurry = self._step(hurry=False) <= tol, False
        # One step's rounding errors matter only where it cancelled much of a cluster's cost.
        if self.points.has_missing or (self.totals.costs < costs / 2).any():
            self.assignment.recount(self.centers)
        totals = Totals(*(sums.copy() for sums in self.totals))
        labels = None if self.assignment.labels is None else self.assignment.labels.copy()
        return Solution(self.centers.copy(), labels, totals, iterations, converged)

    def _step(self, hurry: bool) -> float:
        """Returns the share of the cost that a plain step saves; 0 if no row moved."""
        gain, cost = take_step(
            self.centers,
            self._last_step,
            self.totals,
            hurry,
            self.points.spherical,
            self._workspace,
        )
        moved = self.assignment.follow(self.centers)
        if self._fill_empty_clusters():
            return np.inf
        return max(gain / cost, _TINY) if moved and cost > 0 else 0.0

    def _fill_empty_clusters(self) -> bool:
        """Put idle centers on the rows that cost most. Returns whether there were any."""
        if not self.assignment.has_empty:
            return False
        while len(empty := np.flatnonzero(self.totals.members == 0)):
            _, costly = self.assignment.costliest(self.centers, len(empty))
            if not len(costly):
                raise TooFewRowsError(
                    f"k is {len(self.centers)}, but the data has too few distinct rows: some "
                    "differ only in their gaps, or by less than float64 can square. Lower k."
                )
            self.centers[empty[: len(costly)]] = costly
            self.assignment.follow(self.centers)
        self.assignment.recount(self.centers)
        return True
