"""Per-cluster sums, updated incrementally from the rows that change cluster.

Sums are taken about each cluster's own center, so they keep their precision at any offset. Rows are
summed in fixed parts, in fixed order, so the thread count cannot change a result. A row with a
negative label belongs to no cluster.
"""

from typing import NamedTuple, Self

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.matrix import rows as matrix
from kentron.algorithms.matrix.rows import Rows, add_scaled, aligned_zeros
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.memory import spillable_zeros
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES

_MAX_PARTS = 32  # bounds both the threads that can help and the memory of the parts' sums
# These are offsets into the record of a cluster's changes in one part. The squares fill one vector
# and the three scalars another. The column sums follow, and then any observed weights.
_SQUARES, _WEIGHT, _MEMBERS, _TOUCHED, _SUMS = 0, 8, 9, 10, 16


class Totals(NamedTuple):
    """Sums over the rows of each cluster, taken about its center."""

    costs: Floats  # (k,): Σ weight · ‖row - center‖²
    weights: Floats  # (k,)
    members: Floats  # (k,): the number of rows of positive weight
    residuals: Floats  # (k, columns): Σ weight · (row - center)
    observed: Floats  # (k, columns): the weight of the observed values; (k, 0) if none is missing

    @classmethod
    def zeros(cls, k: int, width: int, has_missing: bool) -> Self:
        residuals, observed = np.zeros((k, width)), np.zeros((k, width * has_missing))
        return cls(np.zeros(k), np.zeros(k), np.zeros(k), residuals, observed)

    def add(self, other: Self) -> None:
        for sums, addend in zip(self, other, strict=True):
            sums += addend


@inlined
def observed_weight(totals: Totals, cluster: int, column: int) -> float:
    has_missing = totals.observed.size > 0
    return float(totals.observed[cluster, column] if has_missing else totals.weights[cluster])


def explained_cost(centers: Floats, totals: Totals, spherical: bool = False) -> float:
    """Return how much lower the clusters' cost is than that of a single cluster."""
    return _explained_cost(centers, totals, spherical, np.empty(centers.shape[1]))


@kernel
def _explained_cost(centers: Floats, totals: Totals, spherical: bool, mean: Floats) -> float:
    k, width = centers.shape
    # Everything is measured from the first center, so that a far origin costs no precision.
    origin, squared_length, explained = centers[0], 0.0, 0.0
    for column in range(width):
        moment = mass = 0.0
        for cluster in range(k):
            offset = centers[cluster, column] - origin[column]
            weight = observed_weight(totals, cluster, column)
            moment += weight * offset + totals.residuals[cluster, column]
            mass += weight
        mean[column] = moment / max(mass, 1e-300)
        squared_length += (mean[column] + origin[column]) ** 2
    for column in range(width):
        if spherical and squared_length > 0:
            direction = (mean[column] + origin[column]) / np.sqrt(squared_length)
            mean[column] = direction - origin[column]
        elif spherical:  # the rows cancel out, so any direction is as good
            mean[column] = 0
        for cluster in range(k):
            offset = centers[cluster, column] - origin[column] - mean[column]
            weight = observed_weight(totals, cluster, column)
            explained += offset * (weight * offset + 2 * totals.residuals[cluster, column])
    return max(explained, 0.0) if k > 1 else 0.0


class RunningTotals:
    """Keeps `totals` in step with the labels of `rows`."""

    def __init__(self, rows: Rows, k: int, has_missing: bool) -> None:
        self._rows, self._has_missing = rows, has_missing
        self._counted = spillable_zeros((rows.height,), np.int32)  # the labels in `totals`
        self._counted[:] = -1
        # A part needs many more rows than clusters to be worth merging its k records.
        parts = max(1, min(_MAX_PARTS, rows.height // max(4096, 32 * k)))
        padded = -(-rows.width // WIDE_LANES) * WIDE_LANES
        self._deltas = aligned_zeros((parts, k, _SUMS + padded * (1 + has_missing)), np.float64)
        self._moves, self._moved = np.empty(parts, np.int64), rows.height
        self.has_empty = True
        self.totals = Totals.zeros(k, rows.width, has_missing)

    def update(self, labels: Labels, centers: Floats) -> int:
        """Move the rows whose label has changed, and return their number."""
        rows = self._rows
        work = rows.height // 2 + self._moved * (rows.width + 30)
        arguments = rows, labels, self._counted, centers, self._deltas, self._moves
        parallel_for(_add_moves, len(self._deltas), work, *arguments, self._has_missing)
        self._moved, self.has_empty = _collect(self._deltas, self._moves, self.totals)
        return self._moved

    def recount(self, labels: Labels, centers: Floats) -> None:
        """Sum all rows from scratch, discarding the rounding errors that updates accumulate."""
        self._counted[:] = -1
        self._moved = self._rows.height
        for sums in self.totals:
            sums[:] = 0
        self.update(labels, centers)


def totals_of_shares(
    rows: Rows, chosen: Labels, labels: Labels, amounts: Floats, centers: Floats, has_missing: bool
) -> Totals:
    """Sum the `chosen` rows, each with an amount in place of its weight. A row may recur."""
    k, padded = len(centers), -(-rows.width // WIDE_LANES) * WIDE_LANES
    deltas = np.zeros((1, k, _SUMS + padded * (1 + has_missing)))
    unweighted, totals = (
        rows._replace(weights=rows.weights[:0]),
        Totals.zeros(k, rows.width, has_missing),
    )
    _add_shares(unweighted, chosen, labels, amounts, centers, deltas[0], has_missing)
    _collect(deltas, np.zeros(1, np.int64), totals)
    return totals


@kernel
def _add_shares(
    rows: Rows,
    chosen: Labels,
    labels: Labels,
    amounts: Floats,
    centers: Floats,
    deltas: Floats,
    has_missing: bool,
) -> None:
    for entry, label in enumerate(labels):
        if label >= 0:
            row, amount = unsigned(chosen[entry]), amounts[entry]
            _add_row(rows, row, amount, centers, unsigned(label), deltas, has_missing)


@kernel
def _add_moves(
    rows: Rows,
    labels: Labels,
    counted: Labels,
    centers: Floats,
    deltas: Floats,
    moves: Indices,
    has_missing: bool,
    start: int,
    stop: int,
) -> None:
    for part in range(start, stop):
        end, moved = rows.height * (part + 1) // len(deltas), 0
        for first in range(rows.height * part // len(deltas), end, LANES):
            changed = (1 << min(LANES, end - first)) - 1
            if first + LANES <= end:
                changed = simd.bits(simd.load(labels, first) != simd.load(counted, first))
            while changed:
                row = unsigned(first + simd.lowest_bit(changed))
                changed &= changed - 1
                old, new = counted[row], labels[row]
                if old == new:
                    continue
                if old >= 0:
                    _add_row(rows, row, -1.0, centers, unsigned(old), deltas[part], has_missing)
                if new >= 0:
                    _add_row(rows, row, 1.0, centers, unsigned(new), deltas[part], has_missing)
                counted[row] = new
                moved += 1
        moves[part] = moved


@inlined
def _add_row(
    rows: Rows,
    row: int,
    sign: float,
    centers: Floats,
    cluster: int,
    deltas: Floats,
    has_missing: bool,
) -> None:
    weight = sign * matrix.weight_of(rows, row)
    if weight == 0:
        return
    squares = simd.broadcast(0.0)
    for column in range(0, rows.width, WIDE_LANES):
        offsets = matrix.offsets_from(rows, row, centers, cluster, column)
        squares = simd.multiply_add(offsets, offsets, squares)
        add_scaled(deltas, (cluster, _SUMS + column), offsets, weight)
        if has_missing:
            cells = matrix.cells_of(rows, row, column)
            observed = simd.where(cells == cells, simd.broadcast(weight), 0.0)  # noqa: PLR0124
            index = cluster, (deltas.shape[1] + _SUMS) // 2 + column
            simd.store(deltas, index, simd.load(deltas, index) + observed)
    add_scaled(deltas, (cluster, _SQUARES), squares, weight)
    deltas[cluster, _WEIGHT] += weight
    deltas[cluster, _MEMBERS] += sign
    deltas[cluster, _TOUCHED] = 1


@kernel
def _collect(deltas: Floats, moves: Indices, totals: Totals) -> tuple[int, bool]:
    """Flush `deltas` into `totals`. Return the number of moves, and whether a cluster is empty."""
    parts, k, length = deltas.shape
    for cluster in range(k):
        for part in range(parts):
            delta = deltas[part, cluster]
            if not delta[_TOUCHED]:
                continue
            totals.costs[cluster] += simd.lane_sum(simd.load(delta, _SQUARES))
            totals.weights[cluster] += delta[_WEIGHT]
            totals.members[cluster] += delta[_MEMBERS]
            for column in range(totals.residuals.shape[1]):
                totals.residuals[cluster, column] += delta[_SUMS + column]
            for column in range(totals.observed.shape[1]):
                totals.observed[cluster, column] += delta[unsigned((length + _SUMS) // 2 + column)]
            for column in range(length):
                delta[column] = 0
    return int(moves.sum()), 0 in totals.members
