"""Per-cluster sums, kept up to date from the rows that change cluster.

Sums are taken about each cluster's own center, so they keep their precision at any offset.
Rows are summed in fixed parts, in fixed order, so the thread count cannot change a result.
"""

from typing import NamedTuple, Self

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.matrix.rows import Rows, aligned, cells_of, offsets_from, weight_of
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.memory import spillable_zeros
from kentron.algorithms.runtime.vectors import (
    LANES,
    WIDE_LANES,
    bits,
    broadcast,
    lane_sum,
    load,
    lowest_bit,
    multiply_add,
    store,
    where,
)

_MOST_PARTS = 32
# Columns of a cluster's line. Squares and counts have a vector each; then come the sums.
_SQUARES, _WEIGHT, _MEMBERS, _TOUCHED, _SUMS = 0, 8, 9, 10, 16


class Totals(NamedTuple):
    """What the rows of each cluster add up to, about its center."""

    costs: Floats
    weights: Floats
    members: Floats  # rows that have weight
    residuals: Floats  # Σ weight · (row - center)
    observed: Floats  # the weight behind each residual; no columns unless there are gaps

    @classmethod
    def zeros(cls, k: int, width: int, has_missing: bool) -> Self:
        return cls(
            np.zeros(k),
            np.zeros(k),
            np.zeros(k),
            np.zeros((k, width)),
            np.zeros((k, width * has_missing)),
        )

    def add(self, other: Self) -> None:
        for sums, more in zip(self, other, strict=True):
            sums += more

    def behind(self) -> Floats:
        """The weight behind each residual, in a shape that broadcasts to theirs."""
        return self.observed if self.observed.size else self.weights[:, None]


@inlined
def weight_behind(totals: Totals, cluster: int, column: int) -> float:
    weight: float = (
        totals.observed[cluster, column] if totals.observed.size else totals.weights[cluster]
    )
    return weight


def cost_removed(centers: Floats, totals: Totals, spherical: bool = False) -> float:
    """How much less the clusters cost than one would."""
    return _removed(centers, totals, spherical, np.empty(centers.shape[1]))


@kernel
def _removed(centers: Floats, totals: Totals, spherical: bool, mean: Floats) -> float:
    k, width = centers.shape
    # Everything is measured from the first center, so that a far origin costs no precision.
    origin, squared_length, removed = centers[0], 0.0, 0.0
    for column in range(width):
        moment = mass = 0.0
        for cluster in range(k):
            offset = centers[cluster, column] - origin[column]
            weight = weight_behind(totals, cluster, column)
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
            weight = weight_behind(totals, cluster, column)
            removed += offset * (weight * offset + 2 * totals.residuals[cluster, column])
    return max(removed, 0.0) if k > 1 else 0.0


class Tally:
    def __init__(self, rows: Rows, k: int, has_missing: bool) -> None:
        self._rows, self._has_missing = rows, has_missing
        self._counted = spillable_zeros((rows.height,), np.int32)
        self._counted[:] = -1
        parts = max(1, min(_MOST_PARTS, rows.height // max(4096, 32 * k)))
        padded = -(-rows.width // WIDE_LANES) * WIDE_LANES
        self._lines = aligned((parts, k, _SUMS + padded * (1 + has_missing)), np.float64)
        self._moves, self._moved = np.empty(parts, np.int64), rows.height
        self.has_empty = True
        self.totals = Totals.zeros(k, rows.width, has_missing)

    def update(self, labels: Labels, centers: Floats) -> int:
        """Account for the rows whose label has changed, and return how many they are."""
        rows = self._rows
        work = rows.height // 2 + self._moved * (rows.width + 30)
        arguments = rows, labels, self._counted, centers, self._lines, self._moves
        parallel_for(_count_moves, len(self._lines), work, *arguments, self._has_missing)
        self._moved, self.has_empty = _collect(self._lines, self._moves, self.totals)
        return self._moved

    def recount(self, labels: Labels, centers: Floats) -> None:
        """Sum every row anew, which drops the rounding errors that updates gather."""
        self._counted[:] = -1
        self._moved = self._rows.height
        for sums in self.totals:
            sums[:] = 0
        self.update(labels, centers)


@kernel
def _count_moves(
    rows: Rows,
    labels: Labels,
    counted: Labels,
    centers: Floats,
    lines: Floats,
    moves: Indices,
    has_missing: bool,
    start: int,
    stop: int,
) -> None:
    for part in range(start, stop):
        end, moved = rows.height * (part + 1) // len(lines), 0
        for first in range(rows.height * part // len(lines), end, LANES):
            changed = (1 << min(LANES, end - first)) - 1
            if first + LANES <= end:
                changed = bits(load(labels, first) != load(counted, first))
            while changed:
                row = unsigned(first + lowest_bit(changed))
                changed &= changed - 1
                old, new = counted[row], labels[row]
                if old == new:
                    continue
                if old >= 0:
                    _add(rows, row, -1.0, centers, unsigned(old), lines[part], has_missing)
                _add(rows, row, 1.0, centers, unsigned(new), lines[part], has_missing)
                counted[row] = new
                moved += 1
        moves[part] = moved


@inlined
def _add(
    rows: Rows,
    row: int,
    sign: float,
    centers: Floats,
    cluster: int,
    lines: Floats,
    has_missing: bool,
) -> None:
    weight = sign * weight_of(rows, row)
    if weight == 0:
        return
    squares = broadcast(0.0)
    for column in range(0, rows.width, WIDE_LANES):
        offsets = offsets_from(rows, row, centers, cluster, column)
        squares = multiply_add(offsets, offsets, squares)
        at = cluster, _SUMS + column
        store(lines, at, multiply_add(offsets, weight, load(lines, at)))
        if has_missing:
            cells = cells_of(rows, row, column)
            at = cluster, (lines.shape[1] + _SUMS) // 2 + column
            store(lines, at, load(lines, at) + where(cells == cells, broadcast(weight), 0.0))  # noqa: PLR0124
    store(
        lines, (cluster, _SQUARES), multiply_add(squares, weight, load(lines, (cluster, _SQUARES)))
    )
    lines[cluster, _WEIGHT] += weight
    lines[cluster, _MEMBERS] += sign
    lines[cluster, _TOUCHED] = 1


@kernel
def _collect(lines: Floats, moves: Indices, totals: Totals) -> tuple[int, bool]:
    parts, k, length = lines.shape
    for cluster in range(k):
        for part in range(parts):
            line = lines[part, cluster]
            if not line[_TOUCHED]:
                continue
            totals.costs[cluster] += lane_sum(load(line, _SQUARES))
            totals.weights[cluster] += line[_WEIGHT]
            totals.members[cluster] += line[_MEMBERS]
            for column in range(totals.residuals.shape[1]):
                totals.residuals[cluster, column] += line[_SUMS + column]
            for column in range(totals.observed.shape[1]):
                totals.observed[cluster, column] += line[unsigned((length + _SUMS) // 2 + column)]
            for column in range(length):
                line[column] = 0
    return int(moves.sum()), 0 in totals.members
