"""Finds each row's nearest center by comparing it with all of them, one row in each vector lane.

With few centers and columns, this costs less than keeping bounds would. The rows are compared in
float32. Where rounding could change the nearest center, the row is compared again in float64.
"""

from typing import NamedTuple, Protocol

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Singles
from kentron.algorithms.distances.tile import has_avx512
from kentron.algorithms.kmeans.scan import is_nearer
from kentron.algorithms.matrix.rows import (
    Rows,
    aligned_zeros,
    cells_of,
    squared_distance,
    zero_missing,
)
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.memory import spillable_zeros
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES, Vector

MAX_COLUMNS = 128  # keeps the rounding of a sum of squares within `_RELATIVE_MARGIN`
MAX_CENTER_CELLS = 2048  # sizes an array on the stack

_BLOCK = 64 if has_avx512() else 32  # rows; the sums for two centers then fill eight registers
_SCALED_CELLS = MAX_CENTER_CELLS + 2 * MAX_COLUMNS
_TILE, _TILE_CELLS = LANES * WIDE_LANES, 4 * LANES * WIDE_LANES  # one tile, and with three rounds
_MAX_CELL = 1e30  # larger cells are clipped to this, whose square overflows float32
_MAX_SQUARE = np.float32(1e36)  # stands in for any greater squared distance
# Rounding moves a distance by under 2⁻²³ of the row's length, and 2⁻¹⁷ of the distance itself.
# Since (a + b)² ≤ (1 + t)a² + (1 + 1/t)b², these margins cover that in squares, with t = 2⁻¹⁶.
_RELATIVE_MARGIN, _NORM_MARGIN = np.float32(1 + 2.0**-14), np.float32(2.0**-26)
_UNDERFLOW = np.float32(2.0**-100)
_NOT_WANTED = np.empty(0, np.float32)


class Transposed(NamedTuple):
    """A copy of the rows that is centered, scaled, rounded to float32, and stored by column."""

    cells: Singles  # (blocks, columns, rows in a block)
    origin: Floats
    scale: float
    has_missing: bool = False
    max_norm: float = 0.0  # the greatest squared length of a row


class HasTransposed(Protocol):
    count: int
    rows: Rows

    @property
    def transposed(self) -> Transposed: ...


def transpose(rows: Rows, origin: Floats, scale: float) -> Transposed:
    blocks = -(-rows.height // _BLOCK)
    copy = Transposed(aligned_zeros((blocks, rows.width, _BLOCK), np.float32), origin, scale)
    norms, incomplete = np.empty(blocks, np.float32), np.empty(blocks, np.int64)
    work = rows.height * (2 * rows.width + 2)
    parallel_for(_transpose_blocks, blocks, work, rows, copy, norms, incomplete)
    return copy._replace(has_missing=bool(incomplete.any()), max_norm=float(norms.max()))


def cycles_per_row(k: int, width: int) -> float:
    """Estimate the time of one row, at three vector operations a cycle."""
    return (k + 1) * (2 * width + 5) / 48


class Exhaustive:
    def __init__(self, points: HasTransposed, centers: Floats) -> None:
        self._rows, self._transposed = points.rows, points.transposed
        self._work = points.count * cycles_per_row(*centers.shape)
        self._padded = spillable_zeros((len(self._transposed.cells) * _BLOCK,), np.int32)
        self.labels = self._padded[: points.count]
        self.update(centers)

    def update(self, centers: Floats, runner_up: Singles = _NOT_WANTED) -> None:
        """Update `labels` for new (k, columns) positions of the centers."""
        self._centers, blocks = np.ascontiguousarray(centers), len(self._transposed.cells)
        arguments = self._rows, self._transposed, self._centers, self._padded, runner_up
        parallel_for(_label_blocks, blocks, self._work, *arguments)

    def runner_up_distances(self) -> Floats:
        """Return each row's approximate squared distance to its second nearest center."""
        self.update(self._centers, squares := np.empty(len(self._padded), np.float32))
        scale = self._transposed.scale
        return squares[: len(self.labels)].astype(np.float64) / scale / scale


@inlined
def _scaled(cells: Vector, copy: Transposed, column: int) -> Vector:
    """Center, scale and clip the 8 cells from `column` on. A NaN stays."""
    cells = (cells - simd.load_wide(copy.origin, column, len(copy.origin) - column)) * copy.scale
    cells = simd.where(cells > _MAX_CELL, simd.broadcast(_MAX_CELL), cells)
    return simd.where(cells < -_MAX_CELL, simd.broadcast(-_MAX_CELL), cells)


@kernel
def _transpose_blocks(
    rows: Rows, copy: Transposed, norms: Singles, incomplete: Indices, start: int, stop: int
) -> None:
    tile = simd.scratch(_TILE_CELLS, np.float32)
    for block in range(start, stop):
        cells, squares, complete = copy.cells[block], simd.broadcast(np.float32(0)), -1
        for top in range(0, _BLOCK, LANES):
            norm = simd.broadcast(np.float32(0))
            for left in range(0, rows.width, WIDE_LANES):
                for lane in range(LANES):  # the last row also fills the rest of its block
                    row = unsigned(min(block * _BLOCK + top + lane, rows.height - 1))
                    values = _scaled(cells_of(rows, row, left), copy, left)
                    simd.store_wide(tile, lane * WIDE_LANES, values, WIDE_LANES)
                _transpose_tile(tile)
                for column in range(min(WIDE_LANES, rows.width - left)):
                    values = simd.load(tile, 3 * _TILE + column * LANES)
                    simd.store(cells, (left + column, top), values)
                    complete &= simd.bits(values == values)  # noqa: PLR0124
                    norm = simd.multiply_add(zero_missing(values), zero_missing(values), norm)
            squares = simd.maximum(squares, norm)
        norms[block] = -simd.lane_minimum(squares * -1.0)
        incomplete[block] = LANES - simd.count_ones(complete)


@inlined
def _transpose_tile(tile: Singles) -> None:
    """Turn 16 rows of 8 cells into 8 columns, in three rounds that each append their result."""
    for start in range(0, 3 * _TILE, _TILE):
        for half in range(0, _TILE // 2, LANES):
            at = start + 2 * half
            even, odd = simd.deinterleave(simd.load(tile, at), simd.load(tile, at + LANES))
            simd.store(tile, start + _TILE + half, even)
            simd.store(tile, start + _TILE + _TILE // 2 + half, odd)


@kernel
def _label_blocks(
    rows: Rows,
    copy: Transposed,
    centers: Floats,
    labels: Labels,
    runner_up: Singles,
    start: int,
    stop: int,
) -> None:
    k, width = centers.shape
    # Centers are compared in pairs. After them come the origin, whose distance is a row's length,
    # and if k is even a second origin to complete its pair.
    scaled = simd.scratch(_SCALED_CELLS, np.float32)
    for center in range(k):
        for left in range(0, width, WIDE_LANES):
            values = _scaled(simd.load_wide(centers, (center, left), width - left), copy, left)
            simd.store_wide(scaled, center * width + left, values, width - left)
    scaled[k * width : (k + 2) * width] = 0
    for block in range(start, stop):
        cells, top = copy.cells[block], block * _BLOCK
        best = second = norms = simd.repeat(_MAX_SQUARE, _BLOCK)
        nearest = simd.repeat(np.int32(0), _BLOCK)
        for center in range(0, k + 1, 2):
            one, other = _squares_to_pair(cells, scaled[center * width :], copy.has_missing)
            if center < k:
                nearest, best, second = _two_nearest(center, one, nearest, best, second)
            if center + 1 < k:
                nearest, best, second = _two_nearest(center + 1, other, nearest, best, second)
            norms = other
        simd.store(labels, top, nearest)
        if len(runner_up):
            simd.store(runner_up, top, second)
        doubtful = simd.bits(second <= best * _RELATIVE_MARGIN + norms * _NORM_MARGIN + _UNDERFLOW)
        while doubtful:
            row = min(top + simd.lowest_bit(doubtful), rows.height - 1)
            labels[row] = exactly_nearest(rows, row, centers)
            doubtful &= doubtful - 1


@inlined
def _squares_to_pair(cells: Singles, pair: Singles, has_missing: bool) -> tuple[Vector, Vector]:
    """Return the squared distances from a block's rows to two consecutive centers."""
    one = other = simd.repeat(np.float32(0), _BLOCK)
    for column in range(len(cells)):
        values = simd.load_lanes(cells, (column, 0), _BLOCK)
        first, second = values - pair[column], values - pair[unsigned(len(cells) + column)]
        if has_missing:
            first, second = zero_missing(first), zero_missing(second)
        one, other = simd.multiply_add(first, first, one), simd.multiply_add(second, second, other)
    return one, other


@inlined
def _two_nearest(
    center: int, squares: Vector, nearest: Vector, best: Vector, second: Vector
) -> tuple[Vector, Vector, Vector]:
    second = simd.minimum(second, simd.maximum(best, squares))
    return simd.where(squares >= best, nearest, center), simd.minimum(best, squares), second


@inlined
def exactly_nearest(rows: Rows, row: int, centers: Floats) -> int:
    best, to_best = 0, np.inf
    for center in range(len(centers)):
        distance = squared_distance(rows, row, centers, center)
        if is_nearer(centers, center, distance, best, to_best):
            best, to_best = center, distance
    return best
