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
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned, whole
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
    broadcast,
    lane_numbers,
    least_lane,
    load,
    where,
)

_PATIENCE = 6
_STRETCH = 512
_DEAREST_ARM = 4

_Sums = tuple[float, float, float, float]  # weight, moment, mean, cost
_NOTHING = (0.0, 0.0, 0.0, 0.0)


class RunningCosts(NamedTuple):
    """The values on one side of an edge. Entry i describes the nearest i."""

    cost: Floats
    reach: Floats  # from the last value before the edge to their mean
    lightness: Floats  # 1 / weight


class Cuts(NamedTuple):
    edges: Indices  # where each run starts, and then the number of values
    best: Floats  # the least cost, with penalties, of each number of values from the first


def cheapest_cuts(values: Floats, weights: Floats, penalty: float) -> Cuts:
    size = len(values) + 1
    best, starts = np.empty(size), np.empty(size, np.int32)
    left, right = (RunningCosts(*np.zeros((3, size + WIDE_LANES))) for _ in range(2))
    _solve(values, weights, best, starts, left, right, penalty)
    edges = np.empty(size, np.int64)
    return Cuts(edges[_trace_back(starts, edges) :].copy(), best)


@kernel
def _trace_back(starts: Labels, edges: Indices) -> int:
    """Fill the end of `edges`, and return where they begin."""
    at = edges[-1] = len(edges) - 1
    while edges[at]:
        edges[at - 1] = starts[edges[at]]
        at -= 1
    return at


@kernel
def _solve(
    values: Floats,
    weights: Floats,
    best: Floats,
    starts: Labels,
    left: RunningCosts,
    right: RunningCosts,
    penalty: float,
) -> None:
    count = len(values)
    best[0], best[1], starts[1] = 0.0, penalty, 0
    edge = length = whole(1)
    _extend_left(values, weights, best, edge, whole(0), whole(1), _NOTHING, left)
    while edge < count:
        length = min(3 * (edge - starts[edge]) // 4 + 1, 4 * length, count - edge)
        length = _extend_right(values, weights, edge, length, _DEAREST_ARM * best[edge], right)
        _solve_block(best, starts, edge, length, left, right, penalty)
        end, tries = edge + length, 0
        while True:
            sums = _extend_left(values, weights, best, end, whole(0), end - edge, _NOTHING, left)
            rival, back = _cheapest(left, whole(1), end - edge - 1, 0.0, np.inf)
            if rival + penalty >= best[end]:
                break
            tries += 1
            if tries <= _PATIENCE:
                end = _last_loss(values, weights, best, end - back, end, penalty)
            else:
                end = (edge + end + 1) // 2
        _extend_left(values, weights, best, end, end - edge, end - starts[end], sums, left)
        edge, length = end, end - edge


@inlined
def _extend_left(
    values: Floats,
    weights: Floats,
    best: Floats,
    edge: int,
    done: int,
    length: int,
    sums: _Sums,
    arm: RunningCosts,
) -> _Sums:
    """From the entry `done`, whose sums are given. An entry's cost includes the best before it."""
    _record(arm, done, sums, best[edge - done])
    for entry in range(done + 1, length + 1):
        at = unsigned(edge - entry)
        sums = _joined(sums, values[unsigned(edge - 1)] - values[at], weights[at])
        _record(arm, entry, sums, best[at])
    return sums


@inlined
def _extend_right(
    values: Floats, weights: Floats, edge: int, length: int, dearest: float, arm: RunningCosts
) -> int:
    """Returns the length reached. It stops before a cost so high, across a wide gap, that
    rounding would pick that end's start, which bounds the search for the other ends.
    """
    sums = _NOTHING
    for entry in range(1, length + 1):
        at = unsigned(edge + entry - 1)
        sums = _joined(sums, values[at] - values[edge], weights[at])
        _record(arm, entry, sums, 0.0)
        arm.reach[unsigned(entry)] += values[edge] - values[edge - 1]
        if sums[3] > dearest and entry > 1:
            return entry - 1
    return length


@inlined
def _last_loss(
    values: Floats, weights: Floats, best: Floats, start: int, end: int, penalty: float
) -> int:
    """The last end before `end` up to which a run from `start` does not beat `best`."""
    sums = _NOTHING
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
def _record(arm: RunningCosts, entry: int, sums: _Sums, earlier_cost: float) -> None:
    at = unsigned(entry)
    arm.lightness[at], arm.reach[at], arm.cost[at] = 1 / sums[0], sums[2], sums[3] + earlier_cost


@inlined
def _solve_block(
    best: Floats,
    starts: Labels,
    edge: int,
    length: int,
    left: RunningCosts,
    right: RunningCosts,
    penalty: float,
) -> None:
    """Solve the last end, then each middle one between the starts that its neighbours chose."""
    _solve_end(best, starts, edge, length, whole(starts[edge]), edge, left, right, penalty)
    # Wide strides first over the whole block, then narrow ones a cache-sized stretch at a time.
    widest = 1
    while 2 * widest < length:
        widest *= 2
    for stretch in range(-1, (length - 1) // _STRETCH + 1):
        if stretch < 0:
            first, last, stride, narrowest = 0, length, widest, _STRETCH
        else:
            first, last = stretch * _STRETCH, min((stretch + 1) * _STRETCH, length)
            stride, narrowest = min(widest, _STRETCH // 2), 1
        while stride >= narrowest:
            for entry in range(first + stride, last, 2 * stride):
                earliest = whole(starts[unsigned(edge + entry - stride)])
                latest = whole(starts[unsigned(edge + min(entry + stride, length))])
                _solve_end(best, starts, edge, entry, earliest, latest, left, right, penalty)
            stride //= 2


@inlined
def _solve_end(
    best: Floats,
    starts: Labels,
    edge: int,
    entry: int,
    earliest: int,
    latest: int,
    left: RunningCosts,
    right: RunningCosts,
    penalty: float,
) -> None:
    at, end = unsigned(entry), unsigned(edge + entry)
    reach, lightness = right.reach[at], right.lightness[at]
    cost, back = _cheapest(left, edge - latest, edge - earliest, reach, lightness)
    best[end], starts[end] = cost + right.cost[at] + penalty, edge - back


@inlined
def _cheapest(
    left: RunningCosts, first: int, last: int, reach: float, lightness: float
) -> tuple[float, int]:
    """The entry from `first` to `last` that costs least when joined to a right part."""
    if first == last:
        at = unsigned(first)
        apart = left.reach[at] + reach
        return left.cost[at] + apart * apart / (left.lightness[at] + lightness), first
    least, entries = broadcast(np.inf), broadcast(0.0)
    for top in range(first, last + 1, WIDE_LANES):
        numbers, apart = lane_numbers() + top, load(left.reach, top) + reach
        costs = load(left.cost, top) + apart * apart / (load(left.lightness, top) + lightness)
        better = (costs < least) & (numbers <= last)
        least, entries = where(better, costs, least), where(better, numbers, entries)
    return least_lane(least, entries)
