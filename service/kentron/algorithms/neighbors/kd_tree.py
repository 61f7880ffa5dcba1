"""A k-d tree (Friedman, Bentley and Finkel 1977) with 16 rows per leaf and 16 boxes per node.

The queries of one k-d cell traverse the tree together as a batch, visiting the nearest boxes first.
A query skips a box that is too far away, or that holds only rows of the query's own group.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, RowList
from kentron.algorithms.distances.bounds import Box, box_bounds, box_totals, total_bound
from kentron.algorithms.distances.metric_kernel import as_distance
from kentron.algorithms.distances.spaces import RowDistances, pack_panels
from kentron.algorithms.matrix.rows import aligned_zeros
from kentron.algorithms.neighbors import heap as heaps
from kentron.algorithms.neighbors import search as searching
from kentron.algorithms.neighbors.cells import set_bounds, stratified_order
from kentron.algorithms.neighbors.heap import NO_NEIGHBOR, Heap, empty_heap, heap_at, ranks_after
from kentron.algorithms.neighbors.search import Search, Targets, pad_to_panels
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES

_MIXED = -2  # the group of a box whose rows are in several groups
_UNOPENED = -1  # the pending boxes of a node whose bounds have not been computed yet
_MAX_DEPTH = 8  # levels of 16 children, enough for 2³² rows
_PATH_BOXES = _MAX_DEPTH * LANES
_ALL_WIDE_LANES = (1 << WIDE_LANES) - 1
_WEIGHED_COLUMN_WORK = 6  # cycles per column of a visit: it takes about twice the plain operations


class Nodes(NamedTuple):
    """Box b is lane b % 16 of node b // 16. The leaves' boxes come first, and the root is last."""

    lows: Floats  # (nodes, columns, 16): these three are the fields of `Box`
    highs: Floats
    missing: Floats
    min_rows: Labels  # (nodes, 16): the lowest row index in the box, for breaking ties
    children: Labels  # (nodes, 16): a panel for a leaf, otherwise a node; -1 for an unused lane
    groups: Labels  # (nodes, 16): the group of all the rows in the box, or _MIXED
    floors: Floats  # (nodes, 16): the lowest of their `Targets.floors`


class QueryBatch(NamedTuple):
    """Up to 16 queries, one per lane."""

    rows: RowList
    groups: Labels
    panel: Floats  # (columns, 16)
    missing: Floats  # (columns, 16): 1 where the panel lacks a value
    box: Box  # around all the queries
    heaps: Heap
    worst_rows: Indices  # (16,): a copy of each heap's farthest entry
    worst_dists: Floats


class KdTree:
    def __init__(self, distances: RowDistances, is_sorted: bool = False) -> None:
        """`is_sorted` keeps the targets' order, which should be that of `stratified_order`."""
        self.distances, self.work = distances, 0.0
        if is_sorted:
            order, panels = np.arange(distances.width), distances.panels
        else:
            order = stratified_order(distances.targets, distances.params)
            panels = pack_panels(distances.targets.take(order, axis=0))
        indices, children = pad_to_panels(order, order[-1]), _children(len(panels))
        self._targets = Targets(panels, indices, indices)
        if distances.row_ids:
            self._targets = self._targets._replace(ids=distances.row_ids[1].take(indices))
        lows, highs, missing = aligned_zeros((3, len(children), *panels.shape[1:]), np.float64)
        min_rows, floors = np.zeros_like(children), np.zeros(children.shape)
        self.nodes = Nodes(lows, highs, missing, min_rows, children, children, floors)
        _compute_boxes(panels, indices, self.nodes)
        self.query_order = order
        if distances.queries is not distances.targets:
            self.query_order = stratified_order(distances.queries, distances.params)

    def set_floors(self, floors: Floats) -> None:
        """From now on, no distance to a target counts as less than its floor."""
        level = floors.take(self._targets.indices)
        self._targets, first = self._targets._replace(floors=level), 0
        while first < len(self.nodes.floors):
            lowest, nodes = level.min(axis=1), -(-len(level) // LANES)
            level = self.nodes.floors[first : first + nodes]
            level[:] = np.inf
            level.reshape(-1)[: len(lowest)] = lowest
            first += nodes

    def run(self, search: Search, positions: Indices, groups: Labels) -> float:
        """Answer the queries at the ascending `positions` in `query_order`, given the targets'
        `groups`. Return the estimated cycles per query.
        """
        targets = self._targets._replace(groups=np.empty_like(self._targets.indices))
        nodes = self.nodes._replace(groups=np.empty_like(self.nodes.children))
        _mark_groups(groups, targets, nodes)
        count, width, visits = len(search.dists[0]), len(search.queries[0]), list[int]()

        def run_range(start: int, stop: int) -> None:
            chunk, batch = positions[start:stop], _empty_batch(width, count)
            visits.append(_search_batches(search, self.query_order, chunk, targets, nodes, batch))

        parallel_for(run_range, len(positions), len(positions) * self.work)
        visit_work = 45 + width * (3 if search.params.plain else _WEIGHED_COLUMN_WORK)
        return sum(visits) / max(len(positions), 1) * visit_work + 100 * count + 300


def _empty_batch(width: int, count: int) -> QueryBatch:
    rows, groups = np.zeros(LANES, np.uint32), np.zeros(LANES, np.int32)
    panel, missing = aligned_zeros((2, width, LANES), np.float64)
    box = Box(*np.zeros((3, width)))
    worst = np.zeros(LANES, np.int64), np.zeros(LANES)
    return QueryBatch(rows, groups, panel, missing, box, empty_heap(count, LANES), *worst)


def _children(leaves: int) -> Labels:
    levels, first = [pad_to_panels(np.arange(leaves), -1)], 0
    while (nodes := len(levels[-1])) > 1:
        levels.append(pad_to_panels(first + np.arange(nodes), -1))
        first += nodes
    return np.concatenate(levels)


@kernel
def _compute_boxes(panels: Floats, indices: Labels, nodes: Nodes) -> None:
    for box in range(nodes.children.size):
        node, lane = divmod(box, LANES)
        child, is_leaf = nodes.children[node, lane], box < len(panels)
        if child < 0:
            nodes.lows[node, :, lane] = nodes.highs[node, :, lane] = np.inf
            nodes.min_rows[node, lane] = np.iinfo(np.int32).max
            continue
        lows, highs = (panels, panels) if is_leaf else (nodes.lows, nodes.highs)
        low, high, missing = box_at(nodes, node, lane)
        set_bounds(lows[child], highs[child], low, high)
        for column in range(len(low)):
            for half in (0, WIDE_LANES):
                cells = simd.load(lows, (child, column, half))
                lacking = simd.bits(cells == cells) ^ _ALL_WIDE_LANES  # noqa: PLR0124
                if not is_leaf:
                    lacking = simd.bits(simd.load(nodes.missing, (child, column, half)) > 0.0)
                missing[column] = max(missing[column], lacking != 0)
            if low[column] > high[column]:
                low[column] = high[column] = np.nan
        min_rows = indices if is_leaf else nodes.min_rows
        nodes.min_rows[node, lane] = min(min_rows[child])


@inlined
def box_at(nodes: Nodes, node: int, lane: int) -> Box:
    return Box(nodes.lows[node, :, lane], nodes.highs[node, :, lane], nodes.missing[node, :, lane])


@inlined
def leaves_near(
    nodes: Nodes, leaves: int, leaf: int, kind: int, limit: float, near: Indices
) -> int:
    """List the leaves whose plain total from the box of `leaf` is at most `limit`. Return how many
    there are, or -1 if `near` is too short.
    """
    box, stack = box_at(nodes, leaf // LANES, leaf % LANES), simd.scratch(_PATH_BOXES, np.uint32)
    stack[0], depth, count = len(nodes.lows) - 1, 1, 0
    while depth:
        depth -= 1
        node = stack[depth]
        left, right = box_totals(box.low, box.high, nodes.lows[node], nodes.highs[node], kind)
        lanes = simd.bits(left <= limit) | simd.bits(right <= limit) << WIDE_LANES
        while lanes:
            child = nodes.children[node, simd.lowest_bit(lanes)]
            lanes &= lanes - 1
            if node * LANES >= leaves:
                stack[depth], depth = child, depth + 1
            elif count == len(near):
                return -1
            else:
                near[count], count = child, count + 1
    return count


@kernel
def _mark_groups(row_groups: Labels, targets: Targets, nodes: Nodes) -> None:
    """Set each box's group. An unused lane repeats the group before it, so it mixes nothing."""
    for panel in range(len(targets.panels)):
        simd.store(
            targets.groups,
            (panel, 0),
            simd.gather(row_groups, simd.load(targets.indices, (panel, 0))),
        )
    group = _MIXED
    for box in range(nodes.children.size):
        node, lane = divmod(box, LANES)
        child = nodes.children[node, lane]
        groups = targets.groups if box < len(targets.panels) else nodes.groups
        if child >= 0:
            group = groups[child, 0]
            if simd.bits(simd.load(groups, (child, 0)) != group):
                group = _MIXED
        nodes.groups[node, lane] = group


@kernel
def _search_batches(
    search: Search,
    order: Indices,
    positions: Indices,
    targets: Targets,
    nodes: Nodes,
    batch: QueryBatch,
) -> int:
    """Return the number of box and leaf visits, as a measure of the work done."""
    visits = size = 0
    for i in range(len(positions)):
        batch.rows[size] = row = order[unsigned(positions[i])]
        simd.prefetch(search.neighbors, (row - search.first, 0))
        simd.prefetch(search.dists, (row - search.first, 0))
        size += 1
        if i + 1 == len(positions) or positions[i + 1] // LANES != positions[i] // LANES:
            group = _load_batch(search, batch, size)
            visits += _descend(search, targets, nodes, batch, group)
            for query in range(size):
                searching.write_answer(search, batch.rows[query], heap_at(batch.heaps, query))
            size = 0
    return visits


@inlined
def _load_batch(search: Search, batch: QueryBatch, size: int) -> int:
    """Prepare the batch, and return its queries' common group, or a value that no box has."""
    group = signed(search.groups[batch.rows[0]])
    low, high, missing = batch.box
    low[:], high[:], missing[:] = np.nan, np.nan, 0
    batch.worst_dists[:], batch.worst_rows[:] = -np.inf, NO_NEIGHBOR
    for query in range(size):
        row = batch.rows[query]
        batch.groups[query] = search.groups[row]
        batch.worst_dists[query] = searching.distance_limit(search, row)
        heaps.clear(heap_at(batch.heaps, query), batch.worst_dists[query])
        group = group if search.groups[row] == group else _MIXED - 1
        for column in range(len(batch.panel)):
            batch.panel[column, query] = cell = search.queries[row, column]
            batch.missing[column, query] = is_missing = np.isnan(cell)
            low[column], high[column] = np.fmin(low[column], cell), np.fmax(high[column], cell)
            missing[column] = max(missing[column], is_missing)
    return group


@inlined
def _descend(search: Search, targets: Targets, nodes: Nodes, batch: QueryBatch, group: int) -> int:
    """Search depth first. Each level has a node in `path`, and a mask of its `pending` boxes."""
    path, pending = simd.scratch(_MAX_DEPTH, np.uint32), simd.scratch(_MAX_DEPTH, np.int64)
    bounds, totals = simd.scratch(_PATH_BOXES, np.float64), simd.scratch(LANES, np.float64)
    depth, visits, path[0], pending[0] = 0, 0, len(nodes.lows) - 1, _UNOPENED
    while depth >= 0:
        level, node = unsigned(depth), path[unsigned(depth)]
        if pending[level] == _UNOPENED:
            boxes = Box(nodes.lows[node], nodes.highs[node], nodes.missing[node])
            left, right = box_bounds(batch.box, boxes, search.params)
            simd.store(bounds, depth * LANES, left)
            simd.store(bounds, depth * LANES + WIDE_LANES, right)
            in_use = simd.load(nodes.children, (node, 0)) >= 0
            pending[level] = simd.bits(in_use & (simd.load(nodes.groups, (node, 0)) != group))
        dists = batch.worst_dists
        worst = simd.maximum(simd.load(dists, 0), simd.load(dists, WIDE_LANES))
        limit = total_bound(-simd.lane_minimum(worst * -1.0), search.params)
        lane = _nearest_box(bounds[depth * LANES :], nodes.min_rows[node], pending[level], limit)
        if lane < 0:
            depth -= 1
            continue
        pending[level] ^= 1 << lane
        queries = _active_queries(search, batch, nodes, node, lane)
        child = nodes.children[node, lane]
        visits += 3
        if queries and node * LANES >= len(targets.panels):
            depth += 1
            path[unsigned(depth)], pending[unsigned(depth)] = child, _UNOPENED
            continue
        while queries:
            query = unsigned(simd.lowest_bit(queries))
            queries &= queries - 1
            heap = heap_at(batch.heaps, query)
            searching.scan_panel(search, batch.rows[query], targets, unsigned(child), heap, totals)
            batch.worst_rows[query], batch.worst_dists[query] = heap.rows[0], heap.dists[0]
            visits += 1
    return visits


@inlined
def _nearest_box(bounds: Floats, min_rows: Labels, pending: int, limit: float) -> int:
    """Return the nearest `pending` lane, or -1 if none is below `limit`. Lower rows win ties."""
    left, right = simd.load(bounds, 0), simd.load(bounds, WIDE_LANES)
    least = searching.masked_minimum(left, right, pending)
    if not least < limit:
        return -1
    tied = pending & (simd.bits(left == least) | simd.bits(right == least) << WIDE_LANES)
    nearest: int = simd.lowest_bit(tied)
    while tied := tied & (tied - 1):
        if min_rows[simd.lowest_bit(tied)] < min_rows[nearest]:
            nearest = simd.lowest_bit(tied)
    return nearest


@inlined
def _active_queries(search: Search, batch: QueryBatch, nodes: Nodes, node: int, lane: int) -> int:
    """Return a bit mask of the queries that may find a neighbour in the box."""
    box, points = box_at(nodes, node, unsigned(lane)), Box(batch.panel, batch.panel, batch.missing)
    left, right = box_bounds(box, points, search.params)
    min_row, floor = nodes.min_rows[node, unsigned(lane)], nodes.floors[node, unsigned(lane)]
    queries = 0
    for half, totals in ((0, left), (WIDE_LANES, right)):
        dists, rows = simd.load(batch.worst_dists, half), simd.load(batch.worst_rows, half)
        box_dists = simd.maximum(as_distance(totals, search.params), floor)
        queries |= simd.bits(ranks_after(dists, rows, box_dists, min_row)) << half
    other_group: int = simd.bits(simd.load(batch.groups, 0) != nodes.groups[node, unsigned(lane)])
    return queries & other_group
