"""Each cluster's weighted mean and median in each column, skipping missing values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.matrix.rows import Rows, as_rows, cell_of, weight_of
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import WIDE_LANES, Vector

_BLOCK_CELLS = 1 << 15  # short columns share a call, which would take longer than their work
_TIE = 1e-12  # of the weight; so that weights of 0.1 give the median that weights of 1 do


class Averages(NamedTuple):
    """Arrays of shape (columns, k). A mean or a median of no values is NaN."""

    means: Floats
    medians: Floats
    weights: Floats  # of the observed values


def cluster_averages(
    columns: Sequence[Matrix], weights: Floats | None, labels: Labels, sizes: Indices
) -> Averages:
    """`sizes` counts each label that is not negative. Where the weight below a gap between two
    values equals that above, the median is halfway across it.
    """
    count, found = len(labels), np.empty((3, len(columns), len(sizes)))
    step, starts = _BLOCK_CELLS // count + 1, sizes.cumsum() - sizes

    def run(start: int, stop: int) -> None:
        values = np.empty(count)
        amounts, ends = np.empty(0 if weights is None else count), np.empty_like(starts)
        for first in range(start * step, stop * step, step):
            block = columns[first][None] if step == 1 else np.array(columns[first : first + step])
            _average(as_rows(block, weights), labels, starts, ends, values, amounts, found, first)

    parallel_for(run, -(-len(columns) // step), 16 * count * len(columns))
    return Averages(*found)


@kernel
def _average(
    block: Rows,
    labels: Labels,
    starts: Indices,
    ends: Indices,
    values: Floats,
    amounts: Floats,
    found: Floats,
    first: int,
) -> None:
    """`block` has a row for each column. Its values are first grouped by cluster."""
    for column in range(block.height):
        for cluster, start in enumerate(starts):
            ends[cluster] = start
        for row in range(len(labels)):
            cell, weight = cell_of(block, column, row), weight_of(block, row)
            if labels[row] >= 0 and weight > 0 and not np.isnan(cell):
                end = ends[unsigned(labels[row])]
                values[unsigned(end)], ends[unsigned(labels[row])] = cell, end + 1
                if len(amounts):
                    amounts[unsigned(end)] = weight
        for cluster, start in enumerate(starts):
            own, own_amounts = values[start : ends[cluster]], amounts[start : ends[cluster]]
            mean, median, total = np.nan, np.nan, 0.0
            if len(own):
                mean, total = _mean(own, own_amounts)
                median = _median(own, own_amounts, total)
            found[0, first + column, cluster], found[1, first + column, cluster] = mean, median
            found[2, first + column, cluster] = total


@inlined
def _amounts_at(amounts: Floats, first: int, count: int) -> Vector:
    if len(amounts):
        return simd.load_wide(amounts, first, count - first)
    return simd.where(simd.lane_numbers() < count - first, simd.broadcast(1.0), 0.0)


@inlined
def _mean(values: Floats, amounts: Floats) -> tuple[float, float]:
    """Also return the weight. Summing about one value keeps a constant column exact."""
    sums = totals = simd.broadcast(0.0)
    for first in range(0, len(values), WIDE_LANES):
        weights = _amounts_at(amounts, first, len(values))
        offsets = simd.load_wide(values, first, len(values) - first) - values[0]
        sums, totals = simd.multiply_add(offsets, weights, sums), totals + weights
    total = simd.lane_sum(totals)
    return values[0] + simd.lane_sum(sums) / total, total


@inlined
def _median(values: Floats, amounts: Floats, total: float) -> float:
    """Quickselect, which overwrites its input. It weighs both sides of a pivot before it keeps one,
    so that no branch depends on a single value.
    """
    count, wanted, tie, above, seed = len(values), total / 2, total * _TIE, np.inf, 0.5
    while True:
        seed = (seed + 0.618033988749895) % 1  # pivots from fixed places suffer on sorted values
        at = int(seed * count / 3)
        one, two, three = values[at], values[at + count // 3], values[at + 2 * count // 3]
        pivot = max(min(one, two), min(max(one, two), three))
        lower = not_higher = simd.broadcast(0.0)
        for first in range(0, count, WIDE_LANES):
            cells = simd.load_wide(values, first, count - first)
            weights = _amounts_at(amounts, first, count)
            lower = lower + simd.where(cells < pivot, weights, 0.0)
            not_higher = not_higher + simd.where(cells <= pivot, weights, 0.0)
        below, up_to = simd.lane_sum(lower), simd.lane_sum(not_higher)
        is_lower = below > 0 and below >= wanted - tie
        if not is_lower and up_to > wanted + tie:
            return float(pivot)
        kept, sign = 0, -1.0 if is_lower else 1.0
        for entry in range(count):
            value = values[unsigned(kept)] = values[entry]
            if len(amounts):
                amounts[unsigned(kept)] = amounts[entry]
            kept += sign * value > sign * pivot
        if is_lower:
            count, above = kept, pivot
        elif kept and up_to < wanted - tie:
            count, wanted = kept, wanted - up_to
        else:
            for value in values[:kept]:
                above = min(above, value)
            return float(pivot / 2 + above / 2)
