"""Totals from a row to a panel of rows, and lower bounds on those between boxes, for the indexes.

They take the steps of `metric_kernel` in the same order. So a total has the same bits as there and,
since rounding is monotone, no pair of rows in two boxes has a total below the boxes' bound.
"""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.distances.metric_kernel import KernelParams, add_term, averaged, weighed
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, signed
from kentron.algorithms.runtime.simd import WIDE_LANES, Vector


class Box(NamedTuple):
    """A box around rows, (columns,), or a panel of such boxes, (columns, 16)."""

    low: Floats  # of the observed values; NaN in a column that has none
    high: Floats
    missing: Floats  # 1 if any row lacks the column, otherwise 0


@inlined
def total_bound(distance: float, params: KernelParams) -> float:
    """Return a total whose distance surely exceeds `distance`, for comparing without roots."""
    unscaled = (distance + 1e-300) * ((1 + 1e-15) / params.multiplier)
    # The floor keeps the square from underflowing, which would be both wrong and slow.
    return max(unscaled, 1e-150) ** 2 if params.takes_root else unscaled + 1e-300


def largest_total_within(distance: float, params: KernelParams) -> float:
    """Return the greatest finite total whose distance is at most `distance`, to the last bit."""

    def as_total(bits: int) -> float:  # positive floats are ordered as their bits are
        return float(np.int64(bits).view(np.float64))

    def distance_of(bits: int) -> float:
        total = as_total(bits)
        return (math.sqrt(total) if params.takes_root else total) * params.multiplier

    finite = range(int(np.float64(np.inf).view(np.int64)))
    return as_total(bisect_right(finite, distance, key=distance_of) - 1)


@inlined
def panel_totals(query: Floats, panel: Floats, kind: int) -> tuple[Vector, Vector]:
    """Return one row's totals to a panel, which match `fill_distances` if `params.plain`."""
    left = right = simd.broadcast(0.0)
    for column in range(len(query)):
        cell = simd.broadcast(query[column])
        left = add_term(left, cell - simd.load(panel, (column, 0)), kind)
        right = add_term(right, cell - simd.load(panel, (column, WIDE_LANES)), kind)
    return left, right


@inlined
def box_totals(
    low: Floats, high: Floats, lows: Floats, highs: Floats, kind: int
) -> tuple[Vector, Vector]:
    """Return the totals from one box to 16. Rounding is monotone, so no rows in them are nearer."""
    left = right = simd.broadcast(0.0)
    for column in range(len(low)):
        left = add_term(left, _outside(low, high, lows, highs, column, signed(0)), kind)
        right = add_term(right, _outside(low, high, lows, highs, column, signed(WIDE_LANES)), kind)
    return left, right


@inlined
def _outside(
    low: Floats, high: Floats, lows: Floats, highs: Floats, column: int, lane: int
) -> Vector:
    """Return how far each of 8 boxes lies outside the box (`low`, `high`) in one column."""
    beyond = simd.load(lows, (column, lane)) - high[column]
    before = simd.broadcast(low[column]) - simd.load(highs, (column, lane))
    return simd.maximum(simd.maximum(beyond, before), 0.0)


@inlined
def weighed_panel_totals(
    query: Floats, panel: Floats, params: KernelParams
) -> tuple[Vector, Vector]:
    """Do as `panel_totals` if not `params.plain`. An undefined distance has an infinite total."""
    left = right = left_shared = right_shared = simd.broadcast(0.0)
    for column in range(len(query)):
        cell = simd.broadcast(query[column])
        term, share = weighed(cell - simd.load(panel, (column, 0)), params, column)
        left, left_shared = add_term(left, term, params.kind), left_shared + share
        term, share = weighed(cell - simd.load(panel, (column, WIDE_LANES)), params, column)
        right, right_shared = add_term(right, term, params.kind), right_shared + share
    return _defined(left, left_shared, params), _defined(right, right_shared, params)


@inlined
def box_bounds(box: Box, boxes: Box, params: KernelParams) -> tuple[Vector, Vector]:
    """Return lower bounds on the totals from the rows in one box to those in each of 16."""
    if params.plain:
        return box_totals(box.low, box.high, boxes.low, boxes.high, params.kind)
    left = _weighed_bounds(box, boxes, params, signed(0))
    return left, _weighed_bounds(box, boxes, params, signed(WIDE_LANES))


@inlined
def _weighed_bounds(box: Box, boxes: Box, params: KernelParams, lane: int) -> Vector:
    """A column adds the lesser of its observed and its missing cost, and the greater share."""
    total = shared = apart = zero = simd.broadcast(0.0)
    for column in range(len(box.low)):
        beyond = simd.load(boxes.low, (column, lane)) - box.high[column]
        before = simd.broadcast(box.low[column]) - simd.load(boxes.high, (column, lane))
        outside = simd.where(before > 0.0, before, simd.where(beyond < 0.0, zero, beyond))
        term, share = weighed(outside, params, column)
        missing = simd.load(boxes.missing, (column, lane)) + box.missing[column]
        term = simd.where(missing > 0.0, simd.minimum(term, params.missing_costs[column]), term)
        total, shared = add_term(total, term, params.kind), shared + share
        apart = simd.where((outside == 0.0) | (missing == 2.0), apart, 1.0)
    # Identical rows pay no missing costs, so boxes that may hold such a pair are 0 apart.
    return simd.where(apart > 0.0, _defined(total, shared, params), 0.0)


@inlined
def _defined(total: Vector, shared: Vector, params: KernelParams) -> Vector:
    return simd.where(shared > 0.0, averaged(total, shared, params, params.kind), np.inf)
