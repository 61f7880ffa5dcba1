"""The search request that both indexes answer, and their exact scan of a panel of targets."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.bounds import panel_totals, total_bound, weighed_panel_totals
from kentron.algorithms.distances.metric_kernel import KernelParams, as_distance
from kentron.algorithms.distances.spaces import RowDistances
from kentron.algorithms.neighbors.heap import Heap, drain, push
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, signed, unsigned
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES, Vector


class Search(NamedTuple):
    """Each query seeks targets that are outside its own group and within that group's limit."""

    queries: Floats  # (queries, columns)
    ids: Labels  # (queries,): a target with the same id is at distance 0; empty if there are none
    params: KernelParams
    groups: Labels  # (queries,)
    limits: Floats  # (groups,), or empty for no limits
    neighbors: Indices  # (queries, count): the output, with `dists`
    dists: Floats
    first: int = 0  # the query whose answer is row 0 of the output


class Targets(NamedTuple):
    """Rows packed into panels. Unused lanes are at infinity."""

    panels: Floats  # (panels, columns, 16)
    indices: Labels  # (panels, 16): the row in each lane
    groups: Labels
    ids: Labels = np.empty((0, LANES), np.int32)  # see `Search.ids`
    floors: Floats = np.empty((0, LANES))  # no distance to a row counts as less; empty for none


def empty_search(
    distances: RowDistances, count: int, groups: Labels, height: int | None = None
) -> Search:
    """The output has room for `height` consecutive queries, by default for all."""
    shape = height or distances.height, count
    found = np.empty(shape, np.int64), np.empty(shape)
    ids = distances.row_ids[0] if distances.row_ids else np.empty(0, np.int32)
    return Search(distances.queries, ids, distances.params, groups, np.empty(0), *found)


def pad_to_panels(values: Indices | Labels, padding: int = 0, lanes: int = LANES) -> Labels:
    padded = np.full(-(-len(values) // lanes) * lanes, padding, np.int32)
    padded[: len(values)] = values
    return padded.reshape(-1, LANES)


@inlined
def write_answer(search: Search, row: int, heap: Heap) -> None:
    slot = unsigned(row - search.first)
    drain(heap, search.neighbors[slot], search.dists[slot])


@inlined
def distance_limit(search: Search, row: int) -> float:
    return search.limits[unsigned(search.groups[row])] if len(search.limits) else np.inf


@inlined
def scan_panel(
    search: Search, row: int, targets: Targets, panel: int, heap: Heap, totals: Floats
) -> None:
    """Push a panel's eligible rows onto the query's heap. `totals` is scratch space for 16."""
    params = search.params
    left, right = _totals(search, row, targets, panel)
    simd.store(totals, 0, left)
    simd.store(totals, WIDE_LANES, right)
    other_group = simd.bits(simd.load(targets.groups, (panel, 0)) != search.groups[row])
    lanes = other_group & lanes_below(left, right, total_bound(heap.dists[0], params))
    has_floors = len(targets.floors) > 0
    if has_floors:
        low = simd.bits(simd.load(targets.floors, (panel, 0)) <= heap.dists[0])
        high = simd.bits(simd.load(targets.floors, (panel, WIDE_LANES)) <= heap.dists[0])
        lanes &= low | high << WIDE_LANES
    elif heap.size == 1 and lanes:  # only the nearest row, and any that tie with it, can stay
        nearest = as_distance(masked_minimum(left, right, lanes), params)
        lanes &= lanes_below(left, right, total_bound(nearest, params))
    if heap.dists[0] == 0:  # the heap is full of duplicates, so only a lower index can enter
        lanes &= simd.bits(simd.load(targets.indices, (panel, 0)) < heap.rows[0])
    while lanes:
        lane = unsigned(simd.lowest_bit(lanes))
        lanes &= lanes - 1
        floor = targets.floors[panel, lane] if has_floors else 0.0
        dist = max(as_distance(totals[lane], params), floor)
        push(heap, signed(targets.indices[panel, lane]), dist)


@inlined
def _totals(search: Search, row: int, targets: Targets, panel: int) -> tuple[Vector, Vector]:
    query, cells = search.queries[row], targets.panels[panel]
    if search.params.plain:
        return panel_totals(query, cells, search.params.kind)
    left, right = weighed_panel_totals(query, cells, search.params)
    if len(search.ids):
        same = simd.bits(simd.load(targets.ids, (panel, 0)) == search.ids[row])
        left = simd.where(simd.as_mask(~same), left, 0.0)
        right = simd.where(simd.as_mask(~same >> WIDE_LANES), right, 0.0)
    # A cap or a missing value would bring an unused lane back from infinity.
    left = simd.where(simd.load(cells, (0, 0)) == np.inf, simd.broadcast(np.inf), left)
    right = simd.where(simd.load(cells, (0, WIDE_LANES)) == np.inf, simd.broadcast(np.inf), right)
    return left, right


@inlined
def lanes_below(left: Vector, right: Vector, bound: float) -> int:
    """Return a bit mask of the 16 lanes that are below `bound`."""
    lanes: int = simd.bits(left < bound) | simd.bits(right < bound) << WIDE_LANES
    return lanes


@inlined
def masked_minimum(left: Vector, right: Vector, lanes: int) -> float:
    """Return the minimum of the lanes in the bit mask `lanes`, or infinity if it is empty."""
    left = simd.where(simd.as_mask(lanes), left, np.inf)
    right = simd.where(simd.as_mask(lanes >> WIDE_LANES), right, np.inf)
    least: float = simd.lane_minimum(simd.minimum(left, right))
    return least
