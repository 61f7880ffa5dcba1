"""A matrix as kernels see it, and float64 arithmetic on its rows. NaN marks a missing value."""

import math
from ctypes import addressof, c_char
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix, Singles
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.memory import spillable_zeros
from kentron.algorithms.runtime.simd import WIDE_LANES, Vector

_PREFETCH_BYTES = 2048  # half a page ahead; the hardware prefetcher stops at each page boundary


class Rows(NamedTuple):
    """A read-only (height, width) matrix. It is held in either `single` or `double`, and the other
    is empty, so that one compiled kernel serves both precisions.
    """

    single: Singles
    double: Floats
    weights: Floats  # (height,), or empty if every row has weight 1
    factors: Floats  # (height,), or empty; each row is multiplied by its factor as it is read
    height: int
    width: int


def as_rows(values: Matrix, weights: Floats | None = None, factors: Floats | None = None) -> Rows:
    is_single = values.dtype == np.float32
    cells: Any = _read_only(np.ascontiguousarray(values, np.float32 if is_single else np.float64))
    singles, doubles = (cells, _NO_DOUBLES) if is_single else (_NO_SINGLES, cells)
    return Rows(singles, doubles, _per_row(weights), _per_row(factors), *values.shape)


def take_rows(rows: Rows, chosen: Indices) -> Matrix:
    values = (rows.single if len(rows.single) else rows.double).take(chosen, axis=0)
    return values * rows.factors[chosen, None] if len(rows.factors) else values


def weighted(rows: Rows, amounts: Floats) -> Floats:
    return amounts * rows.weights if len(rows.weights) else amounts


def nonzero_weight_rows(weights: Floats | None, positions: Indices) -> Indices:
    """Convert positions among the rows of positive weight to indices among all rows."""
    return positions if weights is None else np.flatnonzero(weights)[positions]


def _per_row(amounts: Floats | None) -> Floats:
    return _EMPTY if amounts is None else _read_only(np.ascontiguousarray(amounts, np.float64))


def _read_only[Scalar: np.generic](array: NDArray[Scalar]) -> NDArray[Scalar]:
    # numba would otherwise compile once for writable arrays and again for read-only ones.
    view = array.view()
    view.setflags(write=False)
    return view


_NO_SINGLES, _NO_DOUBLES = _read_only(np.empty((0, 0), np.float32)), _read_only(np.empty((0, 0)))
_EMPTY = _read_only(np.empty(0))


def aligned_zeros[Scalar: np.generic](
    shape: tuple[int, ...], dtype: type[Scalar]
) -> NDArray[Scalar]:
    """Return zeros aligned to a cache line. A vector that straddles two lines loads more slowly."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    memory = spillable_zeros((size + 64,), np.uint8)
    return np.ndarray(shape, dtype, memory, -addressof(c_char.from_buffer(memory.data)) % 64)


@inlined
def weight_of(rows: Rows, row: int) -> float:
    return rows.weights[row] if len(rows.weights) else 1.0


@inlined
def cell_of(rows: Rows, row: int, column: int) -> float:
    cell = np.float64(rows.single[row, column]) if len(rows.single) else rows.double[row, column]
    return cell * rows.factors[row] if len(rows.factors) else cell


@inlined
def cells_of(rows: Rows, row: int, column: int) -> Vector:
    """Load 8 cells from `column` on, padded with zeros, and prefetch the rows that follow."""
    if len(rows.single):
        simd.prefetch(rows.single, (row, column + _PREFETCH_BYTES // 4))
        cells = simd.load_wide(rows.single, (row, column), rows.width - column)
    else:
        simd.prefetch(rows.double, (row, column + _PREFETCH_BYTES // 8))
        cells = simd.load_wide(rows.double, (row, column), rows.width - column)
    return cells * rows.factors[row] if len(rows.factors) else cells


@inlined
def missing_mask(rows: Rows, row: int, column: int) -> int:
    """Return a bit mask of the missing values among the 8 cells from `column` on."""
    cells = cells_of(rows, row, column)
    seen: int = simd.bits(cells == cells)  # noqa: PLR0124
    return seen ^ 0xFF


@inlined
def offsets_from(rows: Rows, row: int, centers: Floats, center: int, column: int) -> Vector:
    """Return 8 cells of the row minus the center, with 0 for missing values."""
    center_cells = simd.load_wide(centers, (center, column), rows.width - column)
    return zero_missing(cells_of(rows, row, column) - center_cells)


@inlined
def zero_missing(cells: Vector) -> Vector:
    return simd.where(cells == cells, cells, 0.0)  # noqa: PLR0124


@inlined
def add_scaled(sums: Floats, index: int | tuple[int, int], values: Vector, weight: float) -> None:
    simd.store(sums, index, simd.multiply_add(values, weight, simd.load(sums, index)))


@inlined
def squared_distance(rows: Rows, row: int, centers: Floats, center: int) -> float:
    squares = simd.broadcast(0.0)
    for column in range(0, rows.width, WIDE_LANES):
        offsets = offsets_from(rows, row, centers, center, column)
        squares = simd.multiply_add(offsets, offsets, squares)
    total: float = simd.lane_sum(squares)
    return total


@inlined
def dot(left: Floats, right: Floats) -> float:
    products = simd.broadcast(0.0)
    for i in range(0, len(left), WIDE_LANES):
        count = len(left) - i
        one, other = simd.load_wide(left, i, count), simd.load_wide(right, i, count)
        products = simd.multiply_add(one, other, products)
    total: float = simd.lane_sum(products)
    return total


def squared_distances(rows: Rows, centers: Floats, labels: Labels) -> Floats:
    """Return each row's squared distance from its cluster's center. No label may be negative."""
    distances = np.empty(rows.height)
    work = rows.height * (rows.width + 10)
    parallel_for(_fill_squared_distances, rows.height, work, rows, centers, labels, distances)
    return distances


@kernel
def _fill_squared_distances(
    rows: Rows, centers: Floats, labels: Labels, distances: Floats, start: int, stop: int
) -> None:
    for row in range(start, stop):
        distances[row] = squared_distance(rows, row, centers, labels[row])


def missing_counts(values: Matrix) -> Labels:
    """Count the missing values in each row."""
    counts = np.empty(len(values), np.int32)
    parallel_for(_count_missing, len(values), values.size, as_rows(values), counts)
    return counts


@kernel
def _count_missing(rows: Rows, counts: Labels, start: int, stop: int) -> None:
    for row in range(start, stop):
        counts[row] = 0
        for column in range(0, rows.width, WIDE_LANES):
            counts[row] += simd.count_ones(missing_mask(rows, row, column))


def distinct_rows(rows: Rows, limit: int) -> Indices:
    """Return the first occurrences of up to `limit` distinct rows, ignoring rows of weight 0."""
    return _distinct(rows, min(limit, rows.height), np.empty(0, np.int64))


def first_copies(rows: Rows) -> Indices:
    """Return, for each row, the first row that equals it."""
    _distinct(rows, rows.height, firsts := np.arange(rows.height))
    return firsts


def _distinct(rows: Rows, limit: int, firsts: Indices) -> Indices:
    table, found = np.empty(2 << limit.bit_length(), np.int64), np.empty(limit, np.int64)
    return found[: _collect_distinct(rows, table, found, firsts)]


@kernel
def _collect_distinct(rows: Rows, table: Indices, found: Indices, firsts: Indices) -> int:
    table[:], count = -1, 0  # a hash table of row indices, with linear probing
    for row in range(rows.height):
        if count == len(found):
            break
        if weight_of(rows, row) == 0:
            continue
        slot = _hash(rows, row) & (len(table) - 1)
        while table[slot] >= 0 and not _equal(rows, row, table[slot]):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = found[count] = row
            count += 1
        elif len(firsts):
            firsts[row] = table[slot]
    return count


@inlined
def _hash(rows: Rows, row: int) -> int:
    code = 0
    for column in range(rows.width):
        cell = cell_of(rows, row, column)
        if not np.isnan(cell):
            code ^= int(np.float64(cell + 0.0).view(np.int64))  # -0.0 + 0.0 is 0.0
        code = (code ^ (code >> 32)) * 0x2545F4914F6CDD1D  # the multiplier of xorshift64*
    return code >> 24


@inlined
def _equal(rows: Rows, row: int, other: int) -> bool:
    for column in range(rows.width):
        left, right = cell_of(rows, row, column), cell_of(rows, other, column)
        if left != right and not (np.isnan(left) and np.isnan(right)):
            return False
    return True
