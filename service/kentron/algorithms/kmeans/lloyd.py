"""Lloyd's algorithm: move each center to its rows' mean, and each row to its nearest center."""

from dataclasses import dataclass

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.execution import report
from kentron.algorithms.kmeans.nearest import Nearest
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.steps import take_step
from kentron.algorithms.rows import squared_distances
from kentron.algorithms.totals import Tally, Totals
from kentron.errors import TooFewRowsError

_CRAWL = 1e-3
_TINY = 1e-300


@dataclass(frozen=True)
class Solution:
    """Every label is the nearest center, and no cluster is empty."""

    centers: Floats
    labels: Labels
    totals: Totals
    iterations: int
    converged: bool

    @property
    def cost(self) -> float:
        return float(self.totals.costs.sum())


class Lloyd:
    def __init__(self, points: Points, centers: Floats) -> None:
        self.points = points
        self.centers = np.array(centers, np.float64, order="C")
        self.nearest = Nearest(points, self.centers)
        self.labels = self.nearest.labels
        self._tally = Tally(points.rows, len(centers), points.has_gaps)
        self.totals = self._tally.totals
        self._last_step = np.zeros_like(self.centers)
        self._workspace = np.empty((3, points.width))
        self._tally.update(self.labels, self.centers)
        self._fill_empty_clusters()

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
            self._tally.recount(self.labels, self.centers)
            converged, hurry = self._step(hurry=False) <= tol, False
        self._tally.recount(self.labels, self.centers)
        totals = Totals(*(sums.copy() for sums in self.totals))
        return Solution(self.centers.copy(), self.labels.copy(), totals, iterations, converged)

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
        moved = self._reassign()
        if self._fill_empty_clusters():
            return np.inf
        return max(gain / cost, _TINY) if moved and cost > 0 else 0.0

    def _reassign(self) -> int:
        self.nearest.follow(self.centers)
        return self._tally.update(self.labels, self.centers)

    def _fill_empty_clusters(self) -> bool:
        """Put idle centers on the rows that cost most. Returns whether there were any."""
        if not self._tally.has_empty:
            return False
        points = self.points
        while len(empty := np.flatnonzero(self.totals.members == 0)):
            costs = points.weighted(squared_distances(points.rows, self.centers, self.labels))
            costly = np.argpartition(costs, -len(empty))[-len(empty) :]
            costly = np.sort(costly[costs[costly] > 0])
            if not len(costly):
                raise TooFewRowsError(
                    f"k is {len(self.centers)}, but the data has too few distinct rows: some "
                    "differ only in their gaps, or by less than float64 can square. Lower k."
                )
            filler = self.centers[self.labels[costly]]
            self.centers[empty[: len(costly)]] = points.as_centers(costly, filler)
            self._reassign()
        self._tally.recount(self.labels, self.centers)
        return True
