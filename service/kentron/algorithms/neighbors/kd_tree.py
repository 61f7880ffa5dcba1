"""A k-d tree (Friedman, Bentley and Finkel 1977) with 16 rows to a leaf and 16 boxes to a node.

Rows are halved along their widest column, always at a power of two, so every run of 16, 256,
4,096... rows is a cell. A box is passed over if it is too far, or holds only the query's group.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.compiler import inlined, kernel, unsigned, whole
from kentron.algorithms.distances import RowDistances, packed
from kentron.algorithms.execution import spread
from kentron.algorithms.metric_kernel import measure_boxes
from kentron.algorithms.neighbors.heap import (
    Search,
    Targets,
    beats_top,
    in_lanes,
    lanes_within,
    offer_panel,
    sort_heap,
)
from kentron.algorithms.vectors import (
    LANES,
    WIDE_LANES,
    bits,
    count_ones,
    load,
    lowest_bit,
    scratch,
)

_MIXED = -2
_SAMPLE = 16  # rows that judge which column is widest
_STACK = 8 * LANES  # for 2³² rows


class _Nodes(NamedTuple):
    """Box b is lane b % 16 of node b // 16. The leaves' boxes come first, and the root is last."""

    lows: Floats  # node, column, lane
    highs: Floats
    firsts: Labels  # node, lane: the earliest row in the box
    children: Labels  # the node that divides the box; none for a leaf
    groups: Labels


class KdTree:
    def __init__(self, distances: RowDistances) -> None:
        self.distances, self.work = distances, 0.0
        self._order = _cell_order(distances.targets)
        rows = distances.targets[self._order]
        self._panels, self._numbers = packed(rows), in_lanes(self._order)
        lows = packed(_by_box(np.minimum, rows, np.inf))
        highs = packed(_by_box(np.maximum, rows, -np.inf))
        firsts = in_lanes(_by_box(np.minimum, self._order, 0))
        self._nodes = _Nodes(lows, highs, firsts, _children(len(self._panels)), firsts)

    def query_order(self) -> Indices:
        """Near queries in turn find their leaves in the cache."""
        distances = self.distances
        return (
            self._order if distances.queries is distances.targets else np.arange(distances.height)
        )

    def run(self, search: Search, rows: Indices, groups: Labels) -> None:
        """For the given `rows` of the search. `groups` are the targets'."""
        groups = groups[self._order]
        least, most = _by_box(np.minimum, groups, 0), _by_box(np.maximum, groups, 0)
        nodes = self._nodes._replace(groups=in_lanes(np.where(least == most, least, _MIXED)))
        targets = Targets(self._panels, self._numbers, in_lanes(groups))
        spread(_descend, len(rows), len(rows) * self.work, search, rows, targets, nodes)


def _cell_order(values: Floats) -> Indices:
    count = len(values)
    order, keys = np.arange(count), np.empty(count)
    size = 1 << (count - 1).bit_length()
    while size > LANES:
        spread(_halve, -(-count // size), 20 * count, values, size, order, keys)
        size //= 2
    return order


def _by_box(reduce: np.ufunc, values: NDArray[Any], vacant: float) -> NDArray[Any]:
    """From a value for each row to one for each box, level after level."""
    levels: list[NDArray[Any]] = []
    while not levels or len(values) > LANES:
        values = reduce.reduceat(values, np.arange(0, len(values), LANES))
        levels += [values, np.full((-len(values) % LANES, *values.shape[1:]), vacant, values.dtype)]
    return np.concatenate(levels)


def _children(leaves: int) -> Labels:
    levels, first = [in_lanes(np.full(leaves, -1))], 0
    while (nodes := len(levels[-1])) > 1:
        levels.append(in_lanes(first + np.arange(nodes)))
        first += nodes
    return np.concatenate(levels)


@kernel
def _halve(values: Floats, size: int, order: Indices, keys: Floats, start: int, stop: int) -> None:
    for cell in range(start, stop):
        first, end = cell * size, min((cell + 1) * size, len(order))
        if first + size // 2 < end:
            column = unsigned(_widest(values, order[first:end]))
            for at in range(first, end):
                keys[unsigned(at)] = values[unsigned(order[unsigned(at)]), column]
            _select(keys[first:end], order[first:end], size // 2)


@inlined
def _widest(values: Floats, rows: Indices) -> int:
    widest, most = 0, -1.0
    for column in range(values.shape[1]):
        low, high = np.inf, -np.inf
        for at in range(0, len(rows), len(rows) // _SAMPLE):
            cell = values[unsigned(rows[unsigned(at)]), column]
            low, high = min(low, cell), max(high, cell)
        if high - low > most:
            widest, most = column, high - low
    return widest


@inlined
def _select(keys: Floats, order: Indices, rank: int) -> None:
    """Quickselect: bring the `rank` least keys to the front."""
    first, end, draw = whole(0), len(keys), whole(1)
    while first < rank < end:
        draw = draw * 48271 % 2147483647
        pivot = keys[first + (draw * (end - first) >> 31)]
        edge = _partition(keys, order, first, end, pivot)
        if edge == first:  # the pivot is the least, and may have many equals
            edge = _partition(keys, order, first, end, np.nextafter(pivot, np.inf))
            if rank <= edge:
                return
        if edge < rank:
            first = edge
        else:
            end = edge


@inlined
def _partition(keys: Floats, order: Indices, first: int, end: int, pivot: float) -> int:
    """Returns where the keys below the pivot end. It always swaps, to spare a branch."""
    edge = unsigned(first)
    for at in range(unsigned(first), unsigned(end)):
        key = keys[at]
        keys[at], keys[edge] = keys[edge], key
        order[at], order[edge] = order[edge], order[at]
        edge = unsigned(edge + (key < pivot))
    return whole(edge)


@kernel
def _descend(
    search: Search, rows: Indices, targets: Targets, nodes: _Nodes, start: int, stop: int
) -> None:
    boxes, bounds = scratch(_STACK, np.int64), scratch(_STACK, np.float64)
    reach = scratch(LANES, np.float64)
    for listed in range(start, stop):
        row, visits = unsigned(rows[listed]), 0
        neighbors, lengths = search.neighbors[row], search.lengths[row]
        depth = _open(search, row, nodes, len(nodes.lows) - 1, boxes, bounds, whole(0), reach)
        while depth:
            depth -= 1
            box = boxes[unsigned(depth)]
            node, lane = unsigned(box // LANES), unsigned(box % LANES)
            if not beats_top(neighbors, lengths, nodes.firsts[node, lane], bounds[unsigned(depth)]):
                continue
            visits += 1
            child = whole(nodes.children[node, lane])
            if child < 0:
                offer_panel(search, row, targets, unsigned(box), reach)
            else:
                depth = _open(search, row, nodes, child, boxes, bounds, depth, reach)
        sort_heap(neighbors, lengths)
        search.work[row] = visits * (100 + 6 * search.queries.shape[1]) + 250 * len(lengths)


@inlined
def _open(
    search: Search,
    row: int,
    nodes: _Nodes,
    node: int,
    boxes: Indices,
    bounds: Floats,
    depth: int,
    reach: Floats,
) -> int:
    """Stack the node's boxes that may matter, the nearest on top. Returns the new depth."""
    query, lows, highs = search.queries[row], nodes.lows[node], nodes.highs[node]
    left = measure_boxes(query, lows, highs, whole(0), search.recipe)
    right = measure_boxes(query, lows, highs, whole(WIDE_LANES), search.recipe)
    lanes = lanes_within(left, right, search.lengths[row, 0], reach)
    lanes &= bits(load(nodes.groups, (node, 0)) != search.groups[row])
    top, remaining = depth, lanes
    while remaining:
        lane = lowest_bit(remaining)
        remaining &= remaining - 1
        bound = reach[unsigned(lane)]
        farther = bits(left > bound) | bits(right > bound) << WIDE_LANES
        equal = bits(left == bound) | bits(right == bound) << WIDE_LANES
        at = unsigned(depth + count_ones((farther | equal & remaining) & lanes))
        boxes[at], bounds[at] = node * LANES + lane, bound
        top += 1
    return top
