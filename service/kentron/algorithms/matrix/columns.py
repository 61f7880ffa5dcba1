"""Each column's moments and range, in one pass."""

import math
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Matrix
from kentron.algorithms.matrix.rows import Rows, as_rows, cell_of, cells_of, weight_of
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
    absolute,
    as_floats,
    broadcast,
    load,
    load_wide,
    maximum,
    minimum,
    multiply_add,
    rounded,
    scratch,
    store,
    store_wide,
    where,
)

_SAMPLE, _STEP_SAMPLE = 63, 5000
_SAMPLE_CELLS = _SAMPLE * WIDE_LANES
_MOST_PARTS, _PART_ROWS, _BLOCK_ROWS = 32, 4096, 32
_WEIGHT, _FIRST, _SECOND, _THIRD, _GAPS, _FRACTIONS, _LOW, _HIGH = range(8)


class ColumnStats(NamedTuple):
    """Moments are weighted, and divide by the weight. Gaps are skipped."""

    mean: Floats
    deviation: Floats
    skew: Floats
    low: Floats
    high: Floats
    missing: Floats
    whole: Flags
    weight: Floats  # of the observed cells


def merged_stats(parts: list[ColumnStats]) -> ColumnStats:
    """Of all the parts' rows together (Pébay 2008)."""
    each = ColumnStats(*map(np.array, zip(*parts, strict=True)))
    low, high, weight = each.low.min(axis=0), each.high.max(axis=0), each.weight.sum(axis=0)
    with np.errstate(all="ignore"):
        shares, counts = each.weight / weight, each.weight > 0
        origin = np.take_along_axis(each.mean, each.weight.argmax(axis=0)[None], axis=0)[0]
        offsets = np.where(counts, each.mean - origin, 0)
        shift = (shares * offsets).sum(axis=0)
        spreads = np.where(counts, each.deviation, 0)
        unit = np.maximum(np.abs(offsets), spreads).max(axis=0)  # so that no power overflows
        apart, within = (offsets - shift) / unit, spreads / unit
        variance = np.nan_to_num((shares * (within**2 + apart**2)).sum(axis=0))
        third = (shares * (each.skew * within**3 + 3 * apart * within**2 + apart**3)).sum(axis=0)
        skew = np.where(variance > 0, third / variance**1.5, 0)
    gaps, whole = each.missing.sum(axis=0), np.logical_and.reduce(each.whole)
    return ColumnStats(
        origin + shift, np.sqrt(variance) * unit, skew, low, high, gaps, whole, weight
    )


def typical_frame(rows: Rows) -> tuple[Floats, Floats]:
    """For each column, from a few rows: a middle value, and a power of two that brings the spread
    about it near 1.
    """
    origin, half_extents, scales = np.empty((3, rows.width))
    _find_frame(rows, origin, half_extents, scales)
    return origin, scales


@kernel
def _find_frame(rows: Rows, origin: Floats, half_extents: Floats, scales: Floats) -> None:
    sample, step = scratch(_SAMPLE_CELLS, np.float64), rows.height // _SAMPLE + 1
    end = -(-rows.height // step) * WIDE_LANES
    for column in range(0, rows.width, WIDE_LANES):
        finite = extent = broadcast(0.0)
        for at in range(0, end, WIDE_LANES):
            cells = cells_of(rows, at // WIDE_LANES * step, column)
            store(sample, at, where(absolute(cells) < np.inf, cells, np.nan))
            finite = where(absolute(cells) < np.inf, finite + 1.0, finite)
        # The median is the greatest value that has at most half of the others below it.
        middle = where(finite > 0.0, broadcast(-np.inf), 0.0)
        for at in range(0, end, WIDE_LANES):
            cells, below = load(sample, at), broadcast(np.int64(0))
            for other in range(0, end, WIDE_LANES):
                below = where(load(sample, other) < cells, below + 2, below)
            middle = where((as_floats(below) <= finite) & (cells > middle), cells, middle)
        for at in range(0, end, WIDE_LANES):
            half = absolute(load(sample, at) * 0.5 - middle * 0.5)
            extent = where(half > extent, half, extent)
        store_wide(origin, column, middle, rows.width - column)
        store_wide(half_extents, column, extent, rows.width - column)
    widest = 0.0
    for half_extent in half_extents:
        widest = max(widest, half_extent)
    for column, half_extent in enumerate(half_extents):
        scales[column] = math.ldexp(1.0, min(-math.frexp(half_extent or widest)[1], 1000))


def rounding_variances(rows: Matrix) -> Floats:
    """A rounded value stands for an even spread. Taken as a point, each would be a cluster."""
    steps = np.diff(np.sort(rows[:: len(rows) // _STEP_SAMPLE + 1], axis=0), axis=0)
    is_rounded = (steps == 0).any(axis=0) & ((steps > 0).sum(axis=0) > 2)
    finest: Floats = np.where(is_rounded, steps.min(axis=0, where=steps > 0, initial=np.inf), 0)
    return finest**2 / 12


def unit_steps(values: Matrix) -> list[int]:
    """For each column, how often it rises by 1 from one row to the next."""
    counts = np.zeros(values.shape[1], np.int64)
    _count_unit_steps(as_rows(values), counts)
    steps: list[int] = counts.tolist()
    return steps


@kernel
def _count_unit_steps(rows: Rows, counts: Indices) -> None:
    for row in range(1, rows.height):
        for column in range(rows.width):
            counts[column] += cell_of(rows, row, column) - cell_of(rows, row - 1, column) == 1


def column_stats(values: Matrix, weights: Floats | None = None) -> ColumnStats:
    rows = as_rows(values, weights)
    origin, scale = typical_frame(rows)
    parts = min(_MOST_PARTS, rows.height // _PART_ROWS + 1)
    sums = np.zeros((parts, 8, -(-rows.width // WIDE_LANES) * WIDE_LANES))
    parallel_for(_accumulate, parts, rows.height * (rows.width + 8), rows, origin, scale, sums)
    mean, deviation, skew, low, high, gaps, weight = np.empty((7, rows.width))
    stats = ColumnStats(mean, deviation, skew, low, high, gaps, np.empty(rows.width, bool), weight)
    _conclude(sums, origin, scale, stats)
    return stats


@kernel
def _conclude(sums: Floats, origin: Floats, scale: Floats, stats: ColumnStats) -> None:
    for column in range(len(origin)):
        total = sums[0, :, column]
        for part in range(1, len(sums)):
            for line in range(_LOW):
                total[line] += sums[part, line, column]
            total[_LOW] = min(total[_LOW], sums[part, _LOW, column])
            total[_HIGH] = max(total[_HIGH], sums[part, _HIGH, column])
        low, high, weight = total[_LOW], total[_HIGH], total[_WEIGHT]
        first, second, third = (
            total[_FIRST] / weight,
            total[_SECOND] / weight,
            total[_THIRD] / weight,
        )
        variance = np.maximum(second - first * first, 0.0) if low < high else 0.0
        lopsidedness = third - first * (3 * variance + first * first)
        stats.mean[column] = low if low == high else origin[column] + first / scale[column]
        stats.deviation[column] = np.sqrt(variance) / scale[column]
        stats.skew[column] = lopsidedness / variance**1.5 if variance > 0 else 0.0
        stats.low[column], stats.high[column], stats.weight[column] = low, high, weight
        stats.missing[column], stats.whole[column] = total[_GAPS], total[_FRACTIONS] == 0


@kernel
def _accumulate(
    rows: Rows, origin: Floats, scale: Floats, sums: Floats, start: int, stop: int
) -> None:
    for part in range(start, stop):
        end, own = rows.height * (part + 1) // len(sums), sums[part]
        own[_LOW], own[_HIGH] = np.inf, -np.inf
        for top in range(rows.height * part // len(sums), end, _BLOCK_ROWS):
            for column in range(0, rows.width, WIDE_LANES):
                middle = load_wide(origin, column, rows.width - column)
                factor = load_wide(scale, column, rows.width - column)
                weight = first = second = third = gaps = fractions = broadcast(0.0)
                low, high = load(own, (_LOW, column)), load(own, (_HIGH, column))
                for row in range(top, min(top + _BLOCK_ROWS, end)):
                    cells, share = cells_of(rows, row, column), weight_of(rows, row)
                    seen = cells == cells  # noqa: PLR0124
                    low = minimum(low, where(seen, cells, low))
                    high = maximum(high, where(seen, cells, high))
                    gaps = where(seen, gaps, gaps + 1.0)
                    fractions = where(
                        absolute(cells - rounded(cells)) > 0.0, broadcast(1.0), fractions
                    )
                    if share > 0:
                        offset = where(seen, (cells - middle) * factor, 0.0)
                        pull = offset * share
                        weight, first = where(seen, weight + share, weight), first + pull
                        second = multiply_add(pull, offset, second)
                        third = multiply_add(pull * offset, offset, third)
                for line, amounts in enumerate((weight, first, second, third, gaps, fractions)):
                    store(own, (line, column), load(own, (line, column)) + amounts)
                store(own, (_LOW, column), low)
                store(own, (_HIGH, column), high)
