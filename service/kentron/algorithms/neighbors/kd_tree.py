"""A k-d tree (Friedman, Bentley and Finkel 1977) with 16 rows to a leaf and 16 boxes to a node.

Queries from one cell descend as a party, which enters boxes nearest first. A query stays out of a
box that is too far, or holds only its own group.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Listed
from kentron.algorithms.distances.metric_kernel import as_length, box_totals, total_beyond
from kentron.algorithms.distances.spaces import RowDistances, packed
from kentron.algorithms.matrix.rows import aligned
from kentron.algorithms.neighbors.cells import cell_order, enclose
from kentron.algorithms.neighbors.heap import (
    NOBODY,
    Heap,
    blank_heap,
    clear,
    drain,
    follows,
    heap_at,
)
from kentron.algorithms.neighbors.search import (
    Search,
    Targets,
    in_lanes,
    least_among,
    limit_of,
    offer_panel,
)
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned, whole
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.vectors import (
    LANES,
    WIDE_LANES,
    bits,
    lane_minimum,
    load,
    lowest_bit,
    maximum,
    prefetch,
    scratch,
    store,
)

_MIXED, _UNOPENED = -2, -1
_DEPTH = 8  # for 2³² rows
_PATH_BOXES = _DEPTH * LANES


class _Nodes(NamedTuple):
    """Box b is lane b % 16 of node b // 16. The leaves' boxes come first, and the root is last."""

    lows: Floats  # node, column, lane
    highs: Floats
    firsts: Labels  # node, lane: the earliest row in the box
    children: Labels  # what the box holds: a panel if it is a leaf, otherwise a node
    groups: Labels


class QueryBatch(NamedTuple):
    """Up to 16 queries, one to a lane."""

    rows: Listed
    groups: Labels
    panel: Floats  # column, lane
    low: Floats  # of the box around them
    high: Floats
    heaps: Heap
    top_rows: Indices  # of the heaps
    top_lengths: Floats


class KdTree:
    def __init__(self, distances: RowDistances) -> None:
        self.distances, self.work = distances, 0.0
        self._order = cell_order(distances.targets)
        self._panels = packed(distances.targets.take(self._order, axis=0))
        self._numbers = in_lanes(self._order, self._order[-1])
        children = _children(len(self._panels))
        lows, highs = aligned((2, len(children), *self._panels.shape[1:]), np.float64)
        self._nodes = _Nodes(lows, highs, np.zeros_like(children), children, children)
        _draw_boxes(self._panels, self._numbers, self._nodes)
        is_own = distances.queries is distances.targets
        self.query_order = self._order if is_own else cell_order(distances.queries)

    def run(self, search: Search, places: Indices, groups: Labels) -> float:
        """For the queries at these ascending places in `query_order`. `groups` are the targets'.
        Returns the rough cycles that a query took.
        """
        targets = Targets(self._panels, self._numbers, groups.take(self._numbers))
        nodes = self._nodes._replace(groups=np.empty_like(self._nodes.children))
        _mark_groups(targets, nodes)
        count, width, visits = len(search.lengths[0]), len(search.queries[0]), list[int]()

        def descend(start: int, stop: int) -> None:
            own, party = places[start:stop], _blank_party(width, count)
            visits.append(_descend(search, self.query_order, own, targets, nodes, party))

        parallel_for(descend, len(places), len(places) * self.work)
        return sum(visits) / max(len(places), 1) * (45 + 3 * width) + 100 * count + 300


def _blank_party(width: int, count: int) -> QueryBatch:
    return QueryBatch(
        np.zeros(LANES, np.uint32),
        np.zeros(LANES, np.int32),
        np.zeros((width, LANES)),
        np.zeros(width),
        np.zeros(width),
        blank_heap(count, LANES),
        np.zeros(LANES, np.int64),
        np.zeros(LANES),
    )


def _children(leaves: int) -> Labels:
    levels, first = [in_lanes(np.arange(leaves), -1)], 0
    while (nodes := len(levels[-1])) > 1:
        levels.append(in_lanes(first + np.arange(nodes), -1))
        first += nodes
    return np.concatenate(levels)


@kernel
def _draw_boxes(panels: Floats, numbers: Labels, nodes: _Nodes) -> None:
    for box in range(nodes.children.size):
        node, lane = divmod(box, LANES)
        child, is_leaf = nodes.children[node, lane], box < len(panels)
        if child < 0:
            nodes.lows[node, :, lane] = nodes.highs[node, :, lane] = np.inf
            nodes.firsts[node, lane] = np.iinfo(np.int32).max
            continue
        lows, highs = (panels, panels) if is_leaf else (nodes.lows, nodes.highs)
        enclose(lows[child], highs[child], nodes.lows[node, :, lane], nodes.highs[node, :, lane])
        firsts = numbers if is_leaf else nodes.firsts
        nodes.firsts[node, lane] = min(firsts[child])


@kernel
def _mark_groups(targets: Targets, nodes: _Nodes) -> None:
    """A vacant box repeats the group before it, as a vacant lane repeats the last row."""
    group = _MIXED
    for box in range(nodes.children.size):
        node, lane = divmod(box, LANES)
        child, groups = (
            nodes.children[node, lane],
            targets.groups if box < len(targets.panels) else nodes.groups,
        )
        if child >= 0:
            group = groups[child, 0]
            if bits(load(groups, (child, 0)) != group):
                group = _MIXED
        nodes.groups[node, lane] = group


@kernel
def _descend(
    search: Search,
    order: Indices,
    places: Indices,
    targets: Targets,
    nodes: _Nodes,
    party: QueryBatch,
) -> int:
    """Returns how many times a query or a party looked at a box."""
    visits = size = 0
    for at in range(len(places)):
        party.rows[size] = row = order[unsigned(places[at])]
        prefetch(search.neighbors, (row, 0))
        prefetch(search.lengths, (row, 0))
        size += 1
        if at + 1 == len(places) or places[at + 1] // LANES != places[at] // LANES:
            group = _assemble(search, party, size)
            visits += _walk(search, targets, nodes, party, group)
            for member in range(size):
                row = party.rows[member]
                drain(heap_at(party.heaps, member), search.neighbors[row], search.lengths[row])
            size = 0
    return visits


@inlined
def _assemble(search: Search, party: QueryBatch, size: int) -> int:
    """Returns the group of them all, if there is one."""
    group = whole(search.groups[party.rows[0]])
    party.low[:], party.high[:] = np.inf, -np.inf
    party.top_lengths[:], party.top_rows[:] = -np.inf, NOBODY
    for member in range(size):
        row = party.rows[member]
        party.groups[member], party.top_lengths[member] = search.groups[row], limit_of(search, row)
        clear(heap_at(party.heaps, member), party.top_lengths[member])
        group = group if search.groups[row] == group else _MIXED - 1
        for column in range(len(party.panel)):
            party.panel[column, member] = cell = search.queries[row, column]
            party.low[column] = min(party.low[column], cell)
            party.high[column] = max(party.high[column], cell)
    return group


@inlined
def _walk(search: Search, targets: Targets, nodes: _Nodes, party: QueryBatch, group: int) -> int:
    path, waiting = scratch(_DEPTH, np.uint32), scratch(_DEPTH, np.int64)
    bounds, totals = scratch(_PATH_BOXES, np.float64), scratch(LANES, np.float64)
    depth, visits, path[0], waiting[0] = 0, 0, len(nodes.lows) - 1, _UNOPENED
    while depth >= 0:
        level, node = unsigned(depth), path[unsigned(depth)]
        if waiting[level] == _UNOPENED:
            lows, highs = nodes.lows[node], nodes.highs[node]
            left, right = box_totals(party.low, party.high, lows, highs, search.params.kind)
            store(bounds, depth * LANES, left)
            store(bounds, depth * LANES + WIDE_LANES, right)
            waiting[level] = bits(load(nodes.groups, (node, 0)) != group)
        tops = maximum(load(party.top_lengths, 0), load(party.top_lengths, WIDE_LANES))
        beyond = total_beyond(-lane_minimum(tops * -1.0), search.params)
        lane = _nearest_box(bounds[depth * LANES :], nodes.firsts[node], waiting[level], beyond)
        if lane < 0:
            depth -= 1
            continue
        waiting[level] ^= 1 << lane
        members, child = _entrants(search, party, nodes, node, lane), nodes.children[node, lane]
        visits += 3
        if members and node * LANES >= len(targets.panels):
            depth += 1
            path[unsigned(depth)], waiting[unsigned(depth)] = child, _UNOPENED
            continue
        while members:
            member = unsigned(lowest_bit(members))
            members &= members - 1
            heap = heap_at(party.heaps, member)
            offer_panel(search, party.rows[member], targets, unsigned(child), heap, totals)
            party.top_rows[member], party.top_lengths[member] = heap.rows[0], heap.lengths[0]
            visits += 1
    return visits


@inlined
def _nearest_box(bounds: Floats, firsts: Labels, waiting: int, beyond: float) -> int:
    """Of the lanes that have a bit in `waiting`, and of equals the one with the earliest row.
    It is -1 if they are all `beyond`.
    """
    left, right = load(bounds, 0), load(bounds, WIDE_LANES)
    least = least_among(left, right, waiting)
    if not least < beyond:
        return -1
    equals = waiting & (bits(left == least) | bits(right == least) << WIDE_LANES)
    nearest: int = lowest_bit(equals)
    while equals := equals & (equals - 1):
        if firsts[lowest_bit(equals)] < firsts[nearest]:
            nearest = lowest_bit(equals)
    return nearest


@inlined
def _entrants(search: Search, party: QueryBatch, nodes: _Nodes, node: int, lane: int) -> int:
    """A bit for each query that may find a neighbour in the box."""
    low, high = nodes.lows[node, :, unsigned(lane)], nodes.highs[node, :, unsigned(lane)]
    left, right = box_totals(low, high, party.panel, party.panel, search.params.kind)
    first, members = nodes.firsts[node, unsigned(lane)], 0
    for at, totals in ((0, left), (WIDE_LANES, right)):
        lengths, rows = load(party.top_lengths, at), load(party.top_rows, at)
        members |= bits(follows(lengths, rows, as_length(totals, search.params), first)) << at
    strangers: int = bits(load(party.groups, 0) != nodes.groups[node, unsigned(lane)])
    return members & strangers
