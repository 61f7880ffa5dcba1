"""Rows that Lloyd's algorithm assigns within size limits, splitting a row's weight where it must.

Without weights nothing is relaxed: a split only sends copies of one row to different clusters.
"""

import math
from typing import Self

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.kmeans.size_limits.limits import Limits
from kentron.algorithms.kmeans.size_limits.transport import Pieces, Transport
from kentron.algorithms.matrix.rows import as_rows
from kentron.algorithms.matrix.totals import Totals, totals_of_shares

MIN_GAIN = 1e-13  # share of the cost; an assignment that saves less only breaks ties another way
_THINNING = 4  # from one level to the next; a sample's prices then misplace few of the rows
_MIN_ROWS_PER_CLUSTER = 32  # in the coarsest level; with fewer, a solution is mostly noise


class Level:
    """Weighted rows, and a chain of ever smaller samples that give them centers and prices to
    start from (Mérigot 2011). Similar rows should be adjacent, so that the samples are stratified.
    """

    def __init__(
        self, values: Matrix, weights: Floats, limits: Limits, spherical: bool, has_missing: bool
    ) -> None:
        self.values, self.rows, self.limits = values, as_rows(values, weights), limits
        self.count, self.width = values.shape
        self.spherical, self.has_missing = spherical, has_missing
        self.coarser: Self | None = None

    def add_samples(self, k: int, random: np.random.Generator) -> None:
        cumulative, level = self.rows.weights.cumsum(), self
        size = self.count // _THINNING // k * k  # a multiple of k, so that equal sizes stay equal
        while size >= _MIN_ROWS_PER_CLUSTER * k:
            unit = cumulative[-1] / size
            drawn = cumulative[:-1].searchsorted((np.arange(size) + random.random(size)) * unit)
            rows, draws = np.unique(drawn, return_counts=True)
            low = min(max(round(self.limits.low / unit), 1), size // k)
            limits = Limits(
                float(low), float(max(math.ceil(self.limits.high / unit - 0.5), size // k))
            )
            sample = self.values.take(rows, axis=0), draws.astype(np.float64)
            level.coarser = type(self)(*sample, limits, self.spherical, self.has_missing)
            level, size = level.coarser, size // _THINNING // k * k

    def transport(self, centers: Floats, prices: Floats) -> tuple[Pieces, Floats]:
        """Return the optimal pieces and their prices. The given `prices` are only a guess."""
        transport = Transport(self.rows, centers, prices, self.limits)
        # A sample's noise misplaces about 0.4 times this share, so it can better a worse guess.
        if self.coarser and transport.misplaced_share > (len(centers) / self.coarser.count) ** 0.5:
            prices = self.coarser.transport(centers, prices)[1]
            transport = Transport(self.rows, centers, prices, self.limits)
        return transport.solve()

    def totals(self, pieces: Pieces, centers: Floats) -> Totals:
        return totals_of_shares(self.rows, *pieces, centers, self.has_missing)

    def assign(self, centers: Floats) -> SplitAssignment:
        return SplitAssignment(self, centers)


class SplitAssignment:
    """The part of `Assignment` that Lloyd needs where no cluster can become empty."""

    has_empty, labels = False, None
    totals: Totals

    def __init__(self, level: Level, centers: Floats) -> None:
        self._level = level
        self.pieces, self.prices = level.transport(centers, np.zeros(len(centers)))
        self.recount(centers)

    def update(self, centers: Floats) -> int:
        pieces, self.prices = self._level.transport(centers, self.prices)
        totals, cost = self._level.totals(pieces, centers), self.totals.costs.sum()
        if not totals.costs.sum() < cost * (1 - 1e-6):  # too close to trust the shifted totals
            self.recount(centers)
            if not totals.costs.sum() < self.totals.costs.sum() * (1 - MIN_GAIN):
                return 0
        self.pieces, self.totals = pieces, totals
        return 1

    def recount(self, centers: Floats) -> None:
        self.totals = self._level.totals(self.pieces, centers)


def labels_of_copies(pieces: Pieces, starts: Indices, weights: Floats) -> Labels:
    """Label the rows that were merged: those from `starts[i]` on are the copies of row i.

    The copies and the pieces are laid end to end, and each copy takes the piece at its middle.
    """
    order = np.flatnonzero(pieces.clusters >= 0)
    order = order[pieces.rows[order].argsort(kind="stable")]
    found = pieces.amounts[order].cumsum().searchsorted(weights.cumsum() - weights / 2)
    # Rounding in the sums could give a very light copy a piece of the next row.
    edges = pieces.rows[order].searchsorted(np.arange(len(starts) + 1))
    copies = np.diff(starts, append=len(weights))
    found = found.clip(edges[:-1].repeat(copies), edges[1:].repeat(copies) - 1)
    return pieces.clusters[order[found]]
