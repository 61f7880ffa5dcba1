"""Each column's moments and range, in one pass."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.compiler import kernel
from kentron.algorithms.execution import spread
from kentron.algorithms.rows import Rows, as_rows, cells_of, weight_of
from kentron.algorithms.vectors import (
    WIDE_LANES,
    absolute,
    broadcast,
    load,
    load_wide,
    maximum,
    minimum,
    multiply_add,
    rounded,
    store,
    where,
)

_SAMPLE, _STEP_SAMPLE = 63, 5000
_MOST_PARTS, _PART_ROWS, _BLOCK_ROWS = 32, 4096, 32
_WEIGHT, _FIRST, _SECOND, _THIRD, _GAPS, _FRACTIONS, _LOW, _HIGH = range(8)


class ColumnStats(NamedTuple):
    """Moments are weighted, and divide by the weight. Gaps are skipped."""

    mean: Floats
    deviation: Floats
    skew: Floats
    low: Floats
    high: Floats
    gaps: Floats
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
    gaps, whole = each.gaps.sum(axis=0), np.logical_and.reduce(each.whole)
    return ColumnStats(
        origin + shift, np.sqrt(variance) * unit, skew, low, high, gaps, whole, weight
    )


def typical_frame(values: Matrix) -> tuple[Floats, Floats]:
    """For each column, from a few rows: a middle value, and a power of two that brings the spread
    about it near 1.
    """
    sample = np.sort(values[:: len(values) // _SAMPLE + 1].astype(np.float64), axis=0)
    observed = np.isfinite(sample)
    origin = sample[observed.sum(axis=0) // 2, np.arange(values.shape[1])]
    origin[~np.isfinite(origin)] = 0
    extent = np.abs(sample / 2 - origin / 2).max(axis=0, where=observed, initial=0.0)
    extent[extent == 0] = extent.max()
    return origin, np.ldexp(1.0, np.minimum(-np.frexp(extent)[1], 1000))


def rounding_variances(rows: Matrix) -> Floats:
    """A rounded value stands for an even spread. Taken as a point, each would be a cluster."""
    steps = np.diff(np.sort(rows[:: len(rows) // _STEP_SAMPLE + 1], axis=0), axis=0)
    is_rounded = (steps == 0).any(axis=0) & ((steps > 0).sum(axis=0) > 2)
    finest: Floats = np.where(is_rounded, steps.min(axis=0, where=steps > 0, initial=np.inf), 0)
    return finest**2 / 12


def column_stats(values: Matrix, weights: Floats | None = None) -> ColumnStats:
    height, width = values.shape
    origin, scale = typical_frame(values)
    parts = min(_MOST_PARTS, height // _PART_ROWS + 1)
    sums = np.zeros((parts, 8, -(-width // WIDE_LANES) * WIDE_LANES))
    sums[:, _LOW], sums[:, _HIGH] = np.inf, -np.inf
    spread(_accumulate, parts, height * (width + 8), as_rows(values, weights), origin, scale, sums)
    sums = sums[:, :, :width]
    low, high = sums[:, _LOW].min(axis=0), sums[:, _HIGH].max(axis=0)
    with np.errstate(all="ignore"):
        totals = sums[:, :_LOW].sum(axis=0)
        first, second, third = totals[_FIRST : _THIRD + 1] / totals[_WEIGHT]
        variance = np.where(low < high, np.maximum(second - first * first, 0), 0)
        skew = np.where(
            variance > 0, (third - first * (3 * variance + first * first)) / variance**1.5, 0
        )
        mean = np.where(low == high, low, origin + first / scale)
        deviation, whole = np.sqrt(variance) / scale, totals[_FRACTIONS] == 0
    return ColumnStats(mean, deviation, skew, low, high, totals[_GAPS], whole, totals[_WEIGHT])


@kernel
def _accumulate(
    rows: Rows, origin: Floats, scale: Floats, sums: Floats, start: int, stop: int
) -> None:
    for part in range(start, stop):
        end, own = rows.height * (part + 1) // len(sums), sums[part]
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
