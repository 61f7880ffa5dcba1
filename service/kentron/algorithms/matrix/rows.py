"""A matrix as kernels see it, and exact float64 arithmetic on its rows. NaN marks a gap."""

import math
from ctypes import addressof, c_char
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix, Singles
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.memory import spillable_zeros
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
    Vector,
    bits,
    broadcast,
    count_ones,
    lane_sum,
    load_wide,
    multiply_add,
    prefetch,
    where,
)

Scalar = TypeVar("Scalar", bound=np.generic)

_BYTES_AHEAD = 2048


class Rows(NamedTuple):
    """One of `single` and `double` is empty, so that one compilation serves both precisions."""

    single: Singles
    double: Floats
    weights: Floats  # empty when every row weighs 1
    factors: Floats  # that each row is multiplied by as it is read, unless this is empty
    height: int
    width: int


def as_rows(values: Matrix, weights: Floats | None = None, factors: Floats | None = None) -> Rows:
    single = values.dtype == np.float32
    cells: Any = _read_only(np.ascontiguousarray(values, np.float32 if single else np.float64))
    return Rows(
        cells if single else _NO_SINGLES,
        _NO_DOUBLES if single else cells,
        _per_row(weights),
        _per_row(factors),
        *values.shape,
    )


def take_rows(rows: Rows, chosen: Indices) -> Matrix:
    values = (rows.single if len(rows.single) else rows.double).take(chosen, axis=0)
    return values * rows.factors[chosen, None] if len(rows.factors) else values


def weighty_rows(weights: Floats | None, positions: Indices) -> Indices:
    """The rows at these positions among those that have weight."""
    return positions if weights is None else np.flatnonzero(weights)[positions]


def _per_row(amounts: Floats | None) -> Floats:
    return _NONE if amounts is None else _read_only(np.ascontiguousarray(amounts, np.float64))


def _read_only(array: NDArray[Scalar]) -> NDArray[Scalar]:
    # numba would compile once for writable arrays and again for memory-mapped ones.
    view = array.view()
    view.setflags(write=False)
    return view


_NO_SINGLES, _NO_DOUBLES = _read_only(np.empty((0, 0), np.float32)), _read_only(np.empty((0, 0)))
_NONE = _read_only(np.empty(0))


def aligned(shape: tuple[int, ...], dtype: type[Scalar]) -> NDArray[Scalar]:
    """Zeros that start on a cache line: a vector that straddles two takes twice as long to load."""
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
    """Eight cells from `column` on, zero past the end of the row.

    Most callers go on to the next rows, and the processor's own prefetching stops at each page.
    """
    if len(rows.single):
        prefetch(rows.single, (row, column + _BYTES_AHEAD // 4))
        cells = load_wide(rows.single, (row, column), rows.width - column)
    else:
        prefetch(rows.double, (row, column + _BYTES_AHEAD // 8))
        cells = load_wide(rows.double, (row, column), rows.width - column)
    return cells * rows.factors[row] if len(rows.factors) else cells


@inlined
def gaps_of(rows: Rows, row: int, column: int) -> int:
    """A bit for each gap among eight cells from `column` on."""
    cells = cells_of(rows, row, column)
    seen: int = bits(cells == cells)  # noqa: PLR0124
    return seen ^ 0xFF


@inlined
def offsets_from(rows: Rows, row: int, centers: Floats, center: int, column: int) -> Vector:
    """Eight cells of row minus center, zero at gaps."""
    center_cells = load_wide(centers, (center, column), rows.width - column)
    return zero_at_gaps(cells_of(rows, row, column) - center_cells)


@inlined
def zero_at_gaps(cells: Vector) -> Vector:
    return where(cells == cells, cells, 0.0)  # noqa: PLR0124


@inlined
def squared_distance(rows: Rows, row: int, centers: Floats, center: int) -> float:
    squares = broadcast(0.0)
    for column in range(0, rows.width, WIDE_LANES):
        offsets = offsets_from(rows, row, centers, center, column)
        squares = multiply_add(offsets, offsets, squares)
    total: float = lane_sum(squares)
    return total


@inlined
def dot(left: Floats, right: Floats) -> float:
    products = broadcast(0.0)
    for at in range(0, len(left), WIDE_LANES):
        count = len(left) - at
        products = multiply_add(load_wide(left, at, count), load_wide(right, at, count), products)
    total: float = lane_sum(products)
    return total


def squared_distances(rows: Rows, centers: Floats, labels: Labels) -> Floats:
    """From each row to the center that its label names."""
    distances = np.empty(rows.height)
    work = rows.height * (rows.width + 10)
    parallel_for(_measure, rows.height, work, rows, centers, labels, distances)
    return distances


@kernel
def _measure(
    rows: Rows, centers: Floats, labels: Labels, distances: Floats, start: int, stop: int
) -> None:
    for row in range(start, stop):
        distances[row] = squared_distance(rows, row, centers, labels[row])


def missing_counts(values: Matrix) -> Labels:
    """Of each row."""
    counts = np.empty(len(values), np.int32)
    parallel_for(_count_gaps, len(values), values.size, as_rows(values), counts)
    return counts


@kernel
def _count_gaps(rows: Rows, counts: Labels, start: int, stop: int) -> None:
    for row in range(start, stop):
        counts[row] = 0
        for column in range(0, rows.width, WIDE_LANES):
            counts[row] += count_ones(gaps_of(rows, row, column))


def distinct_rows(rows: Rows, enough: int) -> Indices:
    """The first row of each distinct value among those with weight, up to `enough` of them."""
    enough = min(enough, rows.height)
    table, found = np.empty(4 << enough.bit_length(), np.int64), np.empty(enough, np.int64)
    return found[: _collect_distinct(rows, table, found)]


@kernel
def _collect_distinct(rows: Rows, table: Indices, found: Indices) -> int:
    table[:], count = -1, 0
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
    return count


@inlined
def _hash(rows: Rows, row: int) -> int:
    code = 0
    for column in range(rows.width):
        cell = cell_of(rows, row, column)
        if not np.isnan(cell):
            code ^= int(np.float64(cell + 0.0).view(np.int64))  # -0.0 + 0.0 is 0.0
        code = (code ^ (code >> 32)) * 0x2545F4914F6CDD1D
    return code >> 24


@inlined
def _equal(rows: Rows, row: int, other: int) -> bool:
    for column in range(rows.width):
        left, right = cell_of(rows, row, column), cell_of(rows, other, column)
        if left != right and not (np.isnan(left) and np.isnan(right)):
            return False
    return True
