"""The k-d order of rows, in which every aligned run of 16, 32, 64... rows is a compact cell.

Each cell is split along its widest column, at a position that is a power of two.
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES, Vector

_SAMPLE_ROWS = 16  # rows that estimate a cell's widest column; a miss costs only speed
_CACHED_ROWS = 4096  # a cell of this many narrow rows fits in the cache


def cell_order(values: Floats) -> Indices:
    count = len(values)
    order, keys = np.arange(count), np.empty(count)
    size = 1 << (count - 1).bit_length()
    while size > LANES:
        # A cell that fits in the cache is split all the way down while it is there.
        levels = 1 if size > _CACHED_ROWS else (size // LANES).bit_length() - 1
        cells, work = -(-count // size), 20 * count * levels
        parallel_for(_split_cells, cells, work, values, size, levels, order, keys)
        size >>= levels
    return order


@inlined
def set_bounds(lows: Floats, highs: Floats, low: Floats, high: Floats) -> None:
    """Set `low` and `high` to the box around a panel of boxes or rows, skipping infinite lanes."""
    for column in range(len(low)):
        left, right = (column, 0), (column, WIDE_LANES)
        low[column] = simd.lane_minimum(simd.minimum(simd.load(lows, left), simd.load(lows, right)))
        one, other = _negated(simd.load(highs, left)), _negated(simd.load(highs, right))
        high[column] = -simd.lane_minimum(simd.minimum(one, other))


@inlined
def _negated(cells: Vector) -> Vector:
    return simd.where(cells < np.inf, cells * -1.0, np.inf)


@kernel
def _split_cells(
    values: Floats, size: int, levels: int, order: Indices, keys: Floats, start: int, stop: int
) -> None:
    for cell in range(start, stop):
        for level in range(levels):
            half = size >> (level + 1)
            for first in range(cell * size, min((cell + 1) * size, len(order) - half), 2 * half):
                rows, cell_keys = order[first : first + 2 * half], keys[first : first + 2 * half]
                column = unsigned(_widest_column(values, rows))
                for i in range(len(rows)):
                    cell_keys[i] = values[unsigned(rows[i]), column]
                _quickselect(cell_keys, rows, half)


@inlined
def _widest_column(values: Floats, rows: Indices) -> int:
    widest, max_range = 0, 0.0
    for column in range(0, values.shape[1], WIDE_LANES):
        low, high = simd.broadcast(np.inf), simd.broadcast(-np.inf)
        for i in range(_SAMPLE_ROWS):
            row = rows[unsigned(i * len(rows) // _SAMPLE_ROWS)]
            cells = simd.load_wide(values, (row, column), values.shape[1] - column)
            low, high = simd.minimum(low, cells), simd.maximum(high, cells)
        negated, lane = simd.lane_argmin(low - high, simd.lane_numbers())
        if -negated > max_range:
            widest, max_range = column + lane, -negated
    return widest


@inlined
def _quickselect(keys: Floats, order: Indices, rank: int) -> None:
    """Move the `rank` smallest keys to the front, permuting `order` along with them."""
    first, end, state = signed(0), len(keys), signed(1)
    while first < rank < end:
        state = state * 48271 % 2147483647  # the MINSTD random number generator
        pivot = keys[first + (state * (end - first) >> 31)]
        boundary = _partition(keys, order, first, end, pivot)
        if boundary == first:  # the pivot is the minimum, so skip all the keys equal to it
            boundary = _partition(keys, order, first, end, np.nextafter(pivot, np.inf))
            if not first < boundary < rank:  # nothing is above an infinite pivot
                return
        if boundary < rank:
            first = boundary
        else:
            end = boundary


@inlined
def _partition(keys: Floats, order: Indices, first: int, end: int, pivot: float) -> int:
    """Return where the keys below the pivot end. Swapping unconditionally avoids a branch."""
    boundary = unsigned(first)
    for i in range(unsigned(first), unsigned(end)):
        key = keys[i]
        keys[i], keys[boundary] = keys[boundary], key
        order[i], order[boundary] = order[boundary], order[i]
        boundary = unsigned(boundary + (key < pivot))
    return signed(boundary)
