"""The moments and range of each column, computed in one pass."""

import math
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.matrix.rows import Rows, as_rows, cells_of, weight_of
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import WIDE_LANES

_MEDIAN_ROWS = 63  # rows sampled for a median; few, because finding it takes quadratic time
_SAMPLE_CELLS = _MEDIAN_ROWS * WIDE_LANES
_ROUNDING_ROWS = 5000  # rows sampled to detect rounding, which bounds the cost of sorting them
_MAX_PARTS, _PART_ROWS = 32, 4096  # rows are summed in fixed parts, so threads cannot change a sum
_BLOCK_ROWS = 32  # rows that stay in the cache while their columns are read 8 at a time
_WEIGHT, _FIRST, _SECOND, _THIRD, _MISSING, _FRACTIONS, _LOW, _HIGH = range(8)  # a part's sums


class ColumnStats(NamedTuple):
    """Statistics of shape (columns,), skipping missing values. Moments are weighted, with no
    correction for degrees of freedom.
    """

    mean: Floats
    deviation: Floats
    skew: Floats
    low: Floats
    high: Floats
    missing: Floats  # the number of missing values
    is_integer: Flags  # whether all values are integers
    weight: Floats  # the total weight of the observed values


def merged_stats(parts: list[ColumnStats]) -> ColumnStats:
    """Combine the statistics of disjoint sets of rows (Pébay 2008)."""
    stack = ColumnStats(*map(np.array, zip(*parts, strict=True)))
    low, high, weight = (stack.low.min(axis=0), stack.high.max(axis=0), stack.weight.sum(axis=0))
    with np.errstate(all="ignore"):
        shares, observed = stack.weight / weight, stack.weight > 0
        origin = np.take_along_axis(stack.mean, stack.weight.argmax(axis=0)[None], axis=0)[0]
        offsets = np.where(observed, stack.mean - origin, 0)
        shift = (shares * offsets).sum(axis=0)
        deviations = np.where(observed, stack.deviation, 0)
        unit = np.maximum(np.abs(offsets), deviations).max(axis=0)  # so that no power overflows
        between, within = (offsets - shift) / unit, deviations / unit
        variance = np.nan_to_num((shares * (within**2 + between**2)).sum(axis=0))
        cubes = stack.skew * within**3 + 3 * between * within**2 + between**3
        third = (shares * cubes).sum(axis=0)
        skew = np.where(variance > 0, third / variance**1.5, 0)
    missing, is_integer = stack.missing.sum(axis=0), np.logical_and.reduce(stack.is_integer)
    mean, deviation = origin + shift, np.sqrt(variance) * unit
    return ColumnStats(mean, deviation, skew, low, high, missing, is_integer, weight)


def origin_and_scales(rows: Rows) -> tuple[Floats, Floats]:
    """Estimate each column's median from a sample, and a power of two that scales the sample's
    largest deviation from it to about 1.
    """
    origin, half_extents, scales = np.empty((3, rows.width))
    _estimate_scales(rows, origin, half_extents, scales)
    return origin, scales


@kernel
def _estimate_scales(rows: Rows, origin: Floats, half_extents: Floats, scales: Floats) -> None:
    sample, step = simd.scratch(_SAMPLE_CELLS, np.float64), rows.height // _MEDIAN_ROWS + 1
    end = -(-rows.height // step) * WIDE_LANES
    for column in range(0, rows.width, WIDE_LANES):
        finite = extent = simd.broadcast(0.0)
        for slot in range(0, end, WIDE_LANES):
            cells = cells_of(rows, slot // WIDE_LANES * step, column)
            simd.store(sample, slot, simd.where(simd.absolute(cells) < np.inf, cells, np.nan))
            finite = simd.where(simd.absolute(cells) < np.inf, finite + 1.0, finite)
        # The median is the greatest value that has at most half of the others below it.
        median = simd.where(finite > 0.0, simd.broadcast(-np.inf), 0.0)
        for slot in range(0, end, WIDE_LANES):
            cells, below = simd.load(sample, slot), simd.broadcast(np.int64(0))
            for other in range(0, end, WIDE_LANES):
                below = simd.where(simd.load(sample, other) < cells, below + 2, below)
            median = simd.where((simd.as_floats(below) <= finite) & (cells > median), cells, median)
        for slot in range(0, end, WIDE_LANES):
            half = simd.absolute(simd.load(sample, slot) * 0.5 - median * 0.5)
            extent = simd.where(half > extent, half, extent)
        simd.store_wide(origin, column, median, rows.width - column)
        simd.store_wide(half_extents, column, extent, rows.width - column)
    widest = 0.0
    for half_extent in half_extents:
        widest = max(widest, half_extent)
    for column, half_extent in enumerate(half_extents):
        scales[column] = math.ldexp(1.0, min(-math.frexp(half_extent or widest)[1], 1000))


def rounding_variances(rows: Matrix) -> Floats:
    """Return each column's rounding variance, step² / 12, or 0 if it does not look rounded. A model
    that ignored this variance would take each repeated value for a cluster.
    """
    steps = np.diff(np.sort(rows[:: len(rows) // _ROUNDING_ROWS + 1], axis=0), axis=0)
    is_rounded = (steps == 0).any(axis=0) & ((steps > 0).sum(axis=0) > 2)
    finest: Floats = np.where(is_rounded, steps.min(axis=0, where=steps > 0, initial=np.inf), 0)
    return finest**2 / 12


def column_stats(values: Matrix, weights: Floats | None = None) -> ColumnStats:
    rows = as_rows(values, weights)
    origin, scale = origin_and_scales(rows)
    parts = min(_MAX_PARTS, rows.height // _PART_ROWS + 1)
    sums = np.zeros((parts, 8, -(-rows.width // WIDE_LANES) * WIDE_LANES))
    parallel_for(_accumulate, parts, rows.height * (rows.width + 8), rows, origin, scale, sums)
    mean, deviation, skew, low, high, missing, weight = np.empty((7, rows.width))
    is_integer = np.empty(rows.width, bool)
    stats = ColumnStats(mean, deviation, skew, low, high, missing, is_integer, weight)
    _finish_stats(sums, origin, scale, stats)
    return stats


@kernel
def _finish_stats(sums: Floats, origin: Floats, scale: Floats, stats: ColumnStats) -> None:
    for column in range(len(origin)):
        total = sums[0, :, column]
        for part in range(1, len(sums)):
            for stat in range(_LOW):
                total[stat] += sums[part, stat, column]
            total[_LOW] = min(total[_LOW], sums[part, _LOW, column])
            total[_HIGH] = max(total[_HIGH], sums[part, _HIGH, column])
        low, high, weight = total[_LOW], total[_HIGH], total[_WEIGHT]
        first, second = total[_FIRST] / weight, total[_SECOND] / weight
        third = total[_THIRD] / weight
        variance = np.maximum(second - first * first, 0.0) if low < high else 0.0
        central_third = third - first * (3 * variance + first * first)
        stats.mean[column] = low if low == high else origin[column] + first / scale[column]
        stats.deviation[column] = np.sqrt(variance) / scale[column]
        stats.skew[column] = central_third / variance**1.5 if variance > 0 else 0.0
        stats.low[column], stats.high[column], stats.weight[column] = low, high, weight
        stats.missing[column], stats.is_integer[column] = total[_MISSING], total[_FRACTIONS] == 0


@kernel
def _accumulate(
    rows: Rows, origin: Floats, scale: Floats, sums: Floats, start: int, stop: int
) -> None:
    for part in range(start, stop):
        end, totals = rows.height * (part + 1) // len(sums), sums[part]
        totals[_LOW], totals[_HIGH] = np.inf, -np.inf
        for top in range(rows.height * part // len(sums), end, _BLOCK_ROWS):
            for column in range(0, rows.width, WIDE_LANES):
                shift = simd.load_wide(origin, column, rows.width - column)
                factor = simd.load_wide(scale, column, rows.width - column)
                weight = first = second = third = missing = fractions = simd.broadcast(0.0)
                low, high = simd.load(totals, (_LOW, column)), simd.load(totals, (_HIGH, column))
                for row in range(top, min(top + _BLOCK_ROWS, end)):
                    cells, row_weight = cells_of(rows, row, column), weight_of(rows, row)
                    seen = cells == cells  # noqa: PLR0124
                    low = simd.minimum(low, simd.where(seen, cells, low))
                    high = simd.maximum(high, simd.where(seen, cells, high))
                    missing = simd.where(seen, missing, missing + 1.0)
                    is_fraction = simd.absolute(cells - simd.rounded(cells)) > 0.0
                    fractions = simd.where(is_fraction, simd.broadcast(1.0), fractions)
                    if row_weight > 0:
                        offset = simd.where(seen, (cells - shift) * factor, 0.0)
                        moment = offset * row_weight
                        weight = simd.where(seen, weight + row_weight, weight)
                        first = first + moment
                        second = simd.multiply_add(moment, offset, second)
                        third = simd.multiply_add(moment * offset, offset, third)
                for stat, amount in enumerate((weight, first, second, third, missing, fractions)):
                    simd.store(totals, (stat, column), simd.load(totals, (stat, column)) + amount)
                simd.store(totals, (_LOW, column), low)
                simd.store(totals, (_HIGH, column), high)
