"""Cuts sorted values into segments at the least cost, given a fixed penalty per segment.

best[t] = min over j of best[j] + cost(j, t) + penalty, and the best start j never falls as t rises.
A block of ends t is solved against the starts before the block by divide and conquer. If no start
inside the block does better at its last end, none does at any end (after Wilber 1988).

Prefix sums would lose precision by cancellation. Instead, a segment's cost is combined from its
parts left and right of the block's edge, each summed outward from it, using only positive terms.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.simd import WIDE_LANES

_MAX_TRIES = 6  # attempts to shrink a block precisely; after that, halving bounds the work
_CHUNK = 512  # ends solved together, few enough that their arrays stay in the L1 cache
_MAX_COST_RATIO = 4  # of a right part to the best cost so far; see `_extend_right`

_Sums = tuple[float, float, float, float]  # weight, moment, mean, cost
_EMPTY = (0.0, 0.0, 0.0, 0.0)


class RunningCosts(NamedTuple):
    """Describes the values on one side of an edge. Entry i covers the i values nearest to it."""

    cost: Floats
    offset: Floats  # the distance from the last value before the edge to their mean
    inv_weight: Floats  # 1 / their total weight


class _Solver(NamedTuple):
    values: Floats
    weights: Floats
    penalty: float
    best: Floats  # as in `Cuts`
    starts: Labels  # (values + 1,): where the last segment of each prefix starts
    left: RunningCosts
    right: RunningCosts


class Cuts(NamedTuple):
    edges: Indices  # (segments + 1,): the start of each segment, then the number of values
    best: Floats  # (values + 1,): the least cost of each prefix, penalties included


def cheapest_cuts(values: Floats, weights: Floats, penalty: float) -> Cuts:
    size = len(values) + 1
    best, starts = np.empty(size), np.empty(size, np.int32)
    left, right = (RunningCosts(*np.zeros((3, size + WIDE_LANES))) for _ in range(2))
    _solve(_Solver(values, weights, penalty, best, starts, left, right))
    edges = np.empty(size, np.int64)
    return Cuts(edges[_trace_back(starts, edges) :].copy(), best)


@kernel
def _trace_back(starts: Labels, edges: Indices) -> int:
    """Write the edges at the end of `edges`, and return the index of the first."""
    index = edges[-1] = len(edges) - 1
    while edges[index]:
        edges[index - 1] = starts[edges[index]]
        index -= 1
    return index


@kernel
def _solve(solver: _Solver) -> None:
    count, penalty, best, starts = len(solver.values), solver.penalty, solver.best, solver.starts
    best[0], best[1], starts[1] = 0.0, penalty, 0
    edge = length = signed(1)
    _extend_left(solver, edge, signed(0), signed(1), _EMPTY)
    while edge < count:
        length = min(3 * (edge - starts[edge]) // 4 + 1, 4 * length, count - edge)
        length = _extend_right(solver, edge, length, _MAX_COST_RATIO * best[edge])
        _solve_block(solver, edge, length)
        end, tries = edge + length, 0
        while True:
            sums = _extend_left(solver, end, signed(0), end - edge, _EMPTY)
            inside, back = _cheapest(solver.left, signed(1), end - edge - 1, 0.0, np.inf)
            if inside + penalty >= best[end]:
                break
            tries += 1
            if tries <= _MAX_TRIES:
                end = _last_valid_end(solver, end - back, end)
            else:
                end = (edge + end + 1) // 2
        _extend_left(solver, end, end - edge, end - starts[end], sums)
        edge, length = end, end - edge


@inlined
def _extend_left(solver: _Solver, edge: int, done: int, length: int, sums: _Sums) -> _Sums:
    """Fill entries `done` to `length`, given the sums at `done`. Costs include the best prefix."""
    values, weights, best, side = solver.values, solver.weights, solver.best, solver.left
    _record(side, done, sums, best[edge - done])
    for entry in range(done + 1, length + 1):
        index = unsigned(edge - entry)
        sums = _add_value(sums, values[unsigned(edge - 1)] - values[index], weights[index])
        _record(side, entry, sums, best[index])
    return sums


@inlined
def _extend_right(solver: _Solver, edge: int, length: int, max_cost: float) -> int:
    """Fill up to `length` entries, stopping before one exceeds `max_cost`. Return how many.

    At such a cost, rounding would decide an end's start, and so misdirect the other ends' search.
    """
    values, side, sums = solver.values, solver.right, _EMPTY
    for entry in range(1, length + 1):
        index = unsigned(edge + entry - 1)
        sums = _add_value(sums, values[index] - values[edge], solver.weights[index])
        _record(side, entry, sums, 0.0)
        side.offset[unsigned(entry)] += values[edge] - values[edge - 1]
        if sums[3] > max_cost and entry > 1:
            return entry - 1
    return length


@inlined
def _last_valid_end(solver: _Solver, start: int, end: int) -> int:
    """Return the last end before `end` up to which no segment from `start` beats `best`."""
    sums = _EMPTY
    for index in range(start, end - 1):
        sums = _add_value(sums, solver.values[index] - solver.values[start], solver.weights[index])
        if solver.best[start] + sums[3] + solver.penalty < solver.best[index + 1]:
            return index
    return end - 1


@inlined
def _add_value(sums: _Sums, offset: float, weight: float) -> _Sums:
    total, moment, mean, cost = sums
    inv_weight = 1 / (total + weight)
    cost += (offset - mean) * (offset - mean) * (total * inv_weight * weight)
    moment += weight * offset
    return total + weight, moment, moment * inv_weight, cost


@inlined
def _record(side: RunningCosts, entry: int, sums: _Sums, earlier_cost: float) -> None:
    index, cost = unsigned(entry), sums[3] + earlier_cost
    side.inv_weight[index], side.offset[index], side.cost[index] = 1 / sums[0], sums[2], cost


@inlined
def _solve_block(solver: _Solver, edge: int, length: int) -> None:
    """Solve the last end, then each middle one between the starts that its neighbors chose."""
    starts = solver.starts
    _solve_end(solver, edge, length, signed(starts[edge]), edge)
    # Chunk -1 takes the wide strides over the whole block. The others take the narrow strides.
    widest = 1
    while 2 * widest < length:
        widest *= 2
    for chunk in range(-1, (length - 1) // _CHUNK + 1):
        if chunk < 0:
            first, last, stride, narrowest = 0, length, widest, _CHUNK
        else:
            first, last = chunk * _CHUNK, min((chunk + 1) * _CHUNK, length)
            stride, narrowest = min(widest, _CHUNK // 2), 1
        while stride >= narrowest:
            for entry in range(first + stride, last, 2 * stride):
                earliest = signed(starts[unsigned(edge + entry - stride)])
                latest = signed(starts[unsigned(edge + min(entry + stride, length))])
                _solve_end(solver, edge, entry, earliest, latest)
            stride //= 2


@inlined
def _solve_end(solver: _Solver, edge: int, entry: int, earliest: int, latest: int) -> None:
    index, end, right = unsigned(entry), unsigned(edge + entry), solver.right
    offset, inv_weight = right.offset[index], right.inv_weight[index]
    cost, back = _cheapest(solver.left, edge - latest, edge - earliest, offset, inv_weight)
    solver.best[end], solver.starts[end] = cost + right.cost[index] + solver.penalty, edge - back


@inlined
def _cheapest(
    left: RunningCosts, first: int, last: int, offset: float, inv_weight: float
) -> tuple[float, int]:
    """Return (cost, entry) for the cheapest left part, `first` to `last`, to join a right part."""
    if first == last:
        index = unsigned(first)
        span = left.offset[index] + offset
        return left.cost[index] + span * span / (left.inv_weight[index] + inv_weight), first
    least, entries = simd.broadcast(np.inf), simd.broadcast(0.0)
    for base in range(first, last + 1, WIDE_LANES):
        numbers, span = simd.lane_numbers() + base, simd.load(left.offset, base) + offset
        inv_weights = simd.load(left.inv_weight, base) + inv_weight
        costs = simd.load(left.cost, base) + span * span / inv_weights
        better = (costs < least) & (numbers <= last)
        least, entries = simd.where(better, costs, least), simd.where(better, numbers, entries)
    return simd.lane_argmin(least, entries)
