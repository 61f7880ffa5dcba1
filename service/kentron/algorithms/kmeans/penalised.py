"""The cheapest way to cut sorted values into runs when each run also pays a fixed penalty.

best[t] = min over j of best[j] + cost(j, t) + penalty, and the best j never falls as t rises.
A block of ends t is solved at once against the starts j before the block, by halving. If no
start inside the block beats that at its last end, none does at any (after Wilber 1988).

There are no prefix sums to cancel. A run is joined from its parts left and right of the block's
edge, each summed outward from that edge, by a formula whose terms are all positive.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.compiler import inlined, kernel, unsigned, whole
from kentron.algorithms.vectors import (
    WIDE_LANES,
    broadcast,
    lane_minimum,
    load,
    where,
)

_PATIENCE = 6
_LANE_NUMBERS = np.arange(float(WIDE_LANES))

_Sums = tuple[float, float, float, float]  # weight, moment, mean, cost


class _Arm(NamedTuple):
    """The values on one side of an edge. Entry i describes the nearest i."""

    cost: Floats
    reach: Floats  # from the last value before the edge to their mean
    lightness: Floats  # 1 / weight


class Cutter:
    def __init__(self, values: Floats, weights: Floats) -> None:
        size = len(values) + 1 + WIDE_LANES
        self._arguments = (
            values,
            weights,
            np.empty(size),
            np.empty(size, np.int32),
            _Arm(*np.zeros((3, size))),
            _Arm(*np.zeros((3, size))),
        )

    def cut(self, penalty: float) -> Indices:
        """Where each run starts, and then the number of values."""
        runs = _solve(*self._arguments, penalty)
        return self._arguments[2][: runs + 1][::-1].astype(np.int64)


@kernel
def _solve(
    values: Floats,
    weights: Floats,
    best: Floats,
    starts: Labels,
    left: _Arm,
    right: _Arm,
    penalty: float,
) -> int:
    """Returns the number of runs, and leaves their edges in `best`, last first."""
    count = len(values)
    best[0], best[1], starts[1] = 0.0, penalty, 0
    edge = length = whole(1)
    _extend_left(values, weights, best, edge, whole(0), left)
    while edge < count:
        length = min(3 * (edge - starts[edge]) // 4 + 1, 4 * length, count - edge)
        _extend_right(values, weights, edge, length, right)
        _solve_block(best, starts, edge, length, left, right, penalty)
        end, tries = edge + length, 0
        while True:
            _extend_left(values, weights, best, end, edge if tries else starts[end], left)
            rival, back = _cheapest(left, whole(1), end - edge - 1, 0.0, np.inf)
            if rival + penalty >= best[end]:
                break
            tries += 1
            if tries <= _PATIENCE:
                end = _last_loss(values, weights, best, end - back, end, penalty)
            else:
                end = (edge + end + 1) // 2
        if tries:
            _extend_left(values, weights, best, end, starts[end], left)
        edge, length = end, end - edge

    runs, best[0] = 0, edge
    while edge:
        runs, edge = runs + 1, starts[edge]
        best[runs] = edge
    return runs


@inlined
def _extend_left(
    values: Floats, weights: Floats, best: Floats, edge: int, first: int, arm: _Arm
) -> None:
    """The cost of each entry includes the best cost of everything before it."""
    sums = _record(arm, 0, (0.0, 0.0, 0.0, 0.0), best[edge])
    for entry in range(1, edge - first + 1):
        at = unsigned(edge - entry)
        sums = _record(
            arm, entry, _joined(sums, values[edge - 1] - values[at], weights[at]), best[at]
        )


@inlined
def _extend_right(values: Floats, weights: Floats, edge: int, length: int, arm: _Arm) -> None:
    sums = (0.0, 0.0, 0.0, 0.0)
    for entry in range(1, length + 1):
        at = unsigned(edge + entry - 1)
        sums = _record(arm, entry, _joined(sums, values[at] - values[edge - 1], weights[at]), 0.0)


@inlined
def _last_loss(
    values: Floats, weights: Floats, best: Floats, start: int, end: int, penalty: float
) -> int:
    """The last end before `end` up to which a run from `start` does not beat `best`."""
    sums = (0.0, 0.0, 0.0, 0.0)
    for at in range(start, end - 1):
        sums = _joined(sums, values[at] - values[start], weights[at])
        if best[start] + sums[3] + penalty < best[at + 1]:
            return at
    return end - 1


@inlined
def _joined(sums: _Sums, offset: float, weight: float) -> _Sums:
    total, moment, mean, cost = sums
    lightness = 1 / (total + weight)
    cost += (offset - mean) * (offset - mean) * (total * lightness * weight)
    moment += weight * offset
    return total + weight, moment, moment * lightness, cost


@inlined
def _record(arm: _Arm, entry: int, sums: _Sums, earlier_cost: float) -> _Sums:
    at = unsigned(entry)
    arm.lightness[at], arm.reach[at], arm.cost[at] = 1 / sums[0], sums[2], sums[3] + earlier_cost
    return sums


@inlined
def _solve_block(
    best: Floats, starts: Labels, edge: int, length: int, left: _Arm, right: _Arm, penalty: float
) -> None:
    stride = 1
    while stride < length:
        stride *= 2
    while stride:
        # The widest stride overshoots the block, and so solves its last end.
        last = length if stride < length else stride + 1
        for step in range(stride, last, 2 * stride):
            entry = unsigned(min(step, length))
            latest = starts[unsigned(edge + min(step + stride, length))] if step < length else edge
            earliest = starts[unsigned(edge + step - stride)]
            cost, back = _cheapest(
                left, edge - latest, edge - earliest, right.reach[entry], right.lightness[entry]
            )
            end = unsigned(edge + entry)
            best[end], starts[end] = cost + right.cost[entry] + penalty, edge - back
        stride //= 2


@inlined
def _cheapest(
    left: _Arm, first: int, last: int, reach: float, lightness: float
) -> tuple[float, int]:
    """The entry from `first` to `last` that costs least when joined to a right part."""
    if first == last:
        at = unsigned(first)
        apart = left.reach[at] + reach
        return left.cost[at] + apart * apart / (left.lightness[at] + lightness), first
    least, entries = broadcast(np.inf), broadcast(0.0)
    for top in range(first, last + 1, WIDE_LANES):
        numbers, apart = load(_LANE_NUMBERS, 0) + top, load(left.reach, top) + reach
        costs = load(left.cost, top) + apart * apart / (load(left.lightness, top) + lightness)
        better = (costs < least) & (numbers <= last)
        least, entries = where(better, costs, least), where(better, numbers, entries)
    cost = lane_minimum(least)
    return cost, int(lane_minimum(where(least == cost, entries, np.inf)))
