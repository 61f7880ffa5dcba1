"""Lloyd's algorithm: move each center to its rows' mean, and each row to its nearest center."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.kmeans.data import KMeansData
from kentron.algorithms.kmeans.steps import take_step
from kentron.algorithms.matrix.totals import Totals
from kentron.algorithms.runtime.execution import report
from kentron.errors import TooFewRowsError

FINE_TOL = 5e-5  # share of the cost; all the steps after one that saves less save about 0.05%
_SLOW_GAIN = 1e-3  # share of the cost; momentum starts once a step saves less
_MIN_GAIN = 1e-300  # stays above tol=0, so that a run continues while any row moves
_MAX_SHRINKAGE = 8  # of a cluster's cost since it was last summed; each halving loses it one bit


@dataclass(frozen=True)
class Solution:
    """In a solution, each row's label is its nearest center, and no cluster is empty."""

    centers: Floats  # (k, columns)
    labels: Labels | None  # (rows,), or None if partitions hold them; valid until the run goes on
    totals: Totals
    iterations: int
    converged: bool

    @property
    def cost(self) -> float:
        return float(self.totals.costs.sum())


class Lloyd[Data: KMeansData[Any]]:
    def __init__(self, points: Data, centers: Floats) -> None:
        self.points = points
        self.centers = np.array(centers, np.float64, order="C")
        self.assignment = points.assign(self.centers)
        self._last_step = np.zeros_like(self.centers)
        self._workspace = np.empty((3, points.width))
        self._peak_costs = np.zeros(len(centers))
        self._plain_gain = np.inf  # of the last step, unless that was accelerated
        self._fill_empty_clusters()

    @property
    def totals(self) -> Totals:
        totals: Totals = self.assignment.totals
        return totals

    @property
    def cost(self) -> float:
        return float(self.totals.costs.sum())

    def descend(self, max_iter: int, tol: float, accelerate: bool = False) -> int:
        """Iterate until no row moves or a step saves under `tol` of the cost. Return the steps."""
        gain = np.inf
        for iteration in range(1, max_iter + 1):
            # Accelerating the long early steps could throw a center away from all its rows.
            gain = self._step(accelerate and gain < _SLOW_GAIN)
            if gain <= tol:
                return iteration
            report(iteration / (iteration + 20))  # the total is unknown, so this approaches 1
        return max_iter

    def solve(self, max_iter: int, tol: float, accelerate: bool = False) -> Solution:
        """Descend, and end on a plain step. Under tol=0, that step is from recomputed totals."""
        iterations, converged = 0, False
        while not converged and iterations < max_iter:
            iterations += self.descend(max_iter - iterations - 1, tol, accelerate)
            if tol and iterations and self._plain_gain <= tol and not self._has_lost_precision():
                converged = True
                break
            if not tol or self._has_lost_precision():
                self._recount()
            converged, accelerate = self._step(accelerate=False) <= tol, False
            iterations += 1
        if self.points.has_missing or self._has_lost_precision():
            self._recount()
        totals = Totals(*(sums.copy() for sums in self.totals))
        return Solution(self.centers.copy(), self.assignment.labels, totals, iterations, converged)

    def _has_lost_precision(self) -> bool:
        """The totals' rounding errors matter only if much of a cluster's cost has been removed."""
        return bool((self.totals.costs * _MAX_SHRINKAGE < self._peak_costs).any())

    def _recount(self) -> None:
        self.assignment.recount(self.centers)
        self._peak_costs[:] = 0

    def _step(self, accelerate: bool) -> float:
        """Take a step. Return the share of the cost that a plain one saves; 0 if no row moved."""
        centers, last, spherical = self.centers, self._last_step, self.points.spherical
        totals = self.totals
        np.maximum(self._peak_costs, totals.costs, out=self._peak_costs)
        saved, cost = take_step(centers, last, totals, accelerate, spherical, self._workspace)
        moved = self.assignment.update(centers)
        gain = max(saved / cost, _MIN_GAIN) if moved and cost > 0 else 0.0
        if self._fill_empty_clusters():
            gain = np.inf
        self._plain_gain = np.inf if accelerate else gain
        return gain

    def _fill_empty_clusters(self) -> bool:
        """Move the centers of empty clusters to the costliest rows. Return whether any moved."""
        if not self.assignment.has_empty:
            return False
        while len(empty := np.flatnonzero(self.totals.members == 0)):
            _, costly = self.assignment.costliest(self.centers, len(empty))
            if not len(costly):
                raise TooFewRowsError(
                    f"k is {len(self.centers)}, but the data has too few distinct rows: some "
                    "differ only in missing values, or by less than float64 can square. Lower k."
                )
            self.centers[empty[: len(costly)]] = costly
            self.assignment.update(self.centers)
        self._recount()
        return True
