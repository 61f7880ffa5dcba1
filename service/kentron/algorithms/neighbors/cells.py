"""An order of the rows in which every aligned run of 16, 32, 64... of them is a compact cell.

Rows are halved along their widest column, always at a power of two.
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned, whole
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.vectors import (
    LANES,
    WIDE_LANES,
    Vector,
    broadcast,
    lane_minimum,
    lane_numbers,
    least_lane,
    load,
    load_wide,
    maximum,
    minimum,
    where,
)

_SAMPLE = 16  # rows that judge which column is widest
_CACHED_ROWS = 4096


def cell_order(values: Floats) -> Indices:
    count = len(values)
    order, keys = np.arange(count), np.empty(count)
    size = 1 << (count - 1).bit_length()
    while size > LANES:
        # A cell that fits the cache is divided to the end while it is there.
        levels = 1 if size > _CACHED_ROWS else (size // LANES).bit_length() - 1
        parallel_for(
            _divide, -(-count // size), 20 * count * levels, values, size, levels, order, keys
        )
        size >>= levels
    return order


@inlined
def enclose(lows: Floats, highs: Floats, low: Floats, high: Floats) -> None:
    """Set the corners of the box around a panel of boxes, or of rows. Infinity is vacant."""
    for column in range(len(low)):
        near, far = (column, 0), (column, WIDE_LANES)
        low[column] = lane_minimum(minimum(load(lows, near), load(lows, far)))
        high[column] = -lane_minimum(
            minimum(_negated(load(highs, near)), _negated(load(highs, far)))
        )


@inlined
def _negated(cells: Vector) -> Vector:
    return where(cells < np.inf, cells * -1.0, np.inf)


@kernel
def _divide(
    values: Floats, size: int, levels: int, order: Indices, keys: Floats, start: int, stop: int
) -> None:
    for cell in range(start, stop):
        for level in range(levels):
            half = size >> (level + 1)
            for first in range(cell * size, min((cell + 1) * size, len(order) - half), 2 * half):
                rows, own_keys = order[first : first + 2 * half], keys[first : first + 2 * half]
                column = unsigned(_widest(values, rows))
                for at in range(len(rows)):
                    own_keys[at] = values[unsigned(rows[at]), column]
                _select(own_keys, rows, half)


@inlined
def _widest(values: Floats, rows: Indices) -> int:
    widest, most = 0, 0.0
    for column in range(0, values.shape[1], WIDE_LANES):
        low, high = broadcast(np.inf), broadcast(-np.inf)
        for draw in range(_SAMPLE):
            row = rows[unsigned(draw * len(rows) // _SAMPLE)]
            cells = load_wide(values, (row, column), values.shape[1] - column)
            low, high = minimum(low, cells), maximum(high, cells)
        negated, lane = least_lane(low - high, lane_numbers())
        if -negated > most:
            widest, most = column + lane, -negated
    return widest


@inlined
def _select(keys: Floats, order: Indices, rank: int) -> None:
    """Quickselect: bring the `rank` least keys to the front."""
    first, end, draw = whole(0), len(keys), whole(1)
    while first < rank < end:
        draw = draw * 48271 % 2147483647
        pivot = keys[first + (draw * (end - first) >> 31)]
        edge = _partition(keys, order, first, end, pivot)
        if edge == first:  # the pivot is the least, and may have many equals
            edge = _partition(keys, order, first, end, np.nextafter(pivot, np.inf))
            if not first < edge < rank:  # nothing is above an infinite pivot
                return
        if edge < rank:
            first = edge
        else:
            end = edge


@inlined
def _partition(keys: Floats, order: Indices, first: int, end: int, pivot: float) -> int:
    """Returns where the keys below the pivot end. It always swaps, to spare a branch."""
    edge = unsigned(first)
    for at in range(unsigned(first), unsigned(end)):
        key = keys[at]
        keys[at], keys[edge] = keys[edge], key
        order[at], order[edge] = order[edge], order[at]
        edge = unsigned(edge + (key < pivot))
    return whole(edge)
