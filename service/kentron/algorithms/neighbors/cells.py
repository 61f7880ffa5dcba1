"""The k-d order of rows, in which every aligned run of 16, 32, 64... rows is a compact cell.

Each cell is split along its widest column, at a position that is a power of two. Rows with
categories or missing values are first sorted into strata that agree in both, because a box that
mixes them bounds nothing in those columns. A split then reorders only the stratum that it falls in.
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.distances.metric_kernel import KernelParams
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES, Vector

_SAMPLE_ROWS = 16  # rows that estimate a cell's widest column; a miss costs only speed
_CACHED_ROWS = 4096  # a cell of this many narrow rows fits in the cache


def cell_order(values: Floats) -> Indices:
    return _split_strata(values, np.arange(len(values)), np.array([0, len(values)]))


def stratified_order(values: Floats, params: KernelParams) -> Indices:
    """Return the k-d order for a metric that may have factors, categories and missing values."""
    if params.plain:
        return cell_order(values)
    missing, is_category = np.isnan(values), np.isfinite(params.caps)
    # The last key sorts first. Categories with few levels lead, to part the most rows at once.
    levels = [np.unique(column, return_inverse=True)[1] for column in values.T[is_category]]
    levels.sort(key=np.max, reverse=True)
    keys = [*np.packbits(missing[:, ~is_category], axis=1).T, *levels]
    keys = [key.astype(np.min_scalar_type(key.max())) for key in keys]  # short keys sort by radix
    order = np.lexsort(keys)
    changes = np.flatnonzero(np.any([np.diff(key[order]) for key in keys], axis=0)) + 1
    scaled = np.where(missing, 0, values)
    with np.errstate(over="ignore"):
        scaled *= np.where(is_category, 0, params.factors)
    return _split_strata(scaled, order, np.r_[0, changes, len(values)])


def _split_strata(values: Floats, order: Indices, strata: Indices) -> Indices:
    """Refine `order` in place. `strata` has the position where each one starts, and the end."""
    count = len(values)
    keys = np.empty(count)
    size = 1 << (count - 1).bit_length()
    while size > LANES:
        # A cell that fits in the cache is split all the way down while it is there.
        levels = 1 if size > _CACHED_ROWS else (size // LANES).bit_length() - 1
        cells, work = -(-count // size), 20 * count * levels
        parallel_for(_split_cells, cells, work, values, strata, size, levels, order, keys)
        size >>= levels
    return order


@inlined
def set_bounds(lows: Floats, highs: Floats, low: Floats, high: Floats) -> None:
    """Set `low` and `high` to the box around a panel of boxes or rows, skipping inf and NaN."""
    for column in range(len(low)):
        left, right = (column, 0), (column, WIDE_LANES)
        one, other = _finite(simd.load(lows, left)), _finite(simd.load(lows, right))
        low[column] = simd.lane_minimum(simd.minimum(one, other))
        one, other = _negated(simd.load(highs, left)), _negated(simd.load(highs, right))
        high[column] = -simd.lane_minimum(simd.minimum(one, other))


@inlined
def _finite(cells: Vector) -> Vector:
    return simd.where(cells < np.inf, cells, np.inf)


@inlined
def _negated(cells: Vector) -> Vector:
    return simd.where(cells < np.inf, cells * -1.0, np.inf)


@kernel
def _split_cells(
    values: Floats,
    strata: Indices,
    size: int,
    levels: int,
    order: Indices,
    keys: Floats,
    start: int,
    stop: int,
) -> None:
    for cell in range(start, stop):
        for level in range(levels):
            half = size >> (level + 1)
            for first in range(cell * size, min((cell + 1) * size, len(order) - half), 2 * half):
                middle = first + half
                stratum = _stratum_at(strata, middle)
                top, end = max(first, strata[stratum]), min(middle + half, strata[stratum + 1])
                rows, cell_keys = order[top:end], keys[top:end]
                column = unsigned(_widest_column(values, rows))
                for i in range(len(rows)):
                    cell_keys[i] = values[unsigned(rows[i]), column]
                _quickselect(cell_keys, rows, middle - top)


@inlined
def _stratum_at(strata: Indices, position: int) -> int:
    low, high = 0, len(strata) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if strata[middle] <= position else (low, middle)
    return low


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
