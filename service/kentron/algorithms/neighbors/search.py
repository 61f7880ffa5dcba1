"""The search request that both indexes answer, and their exact scan of a panel of targets."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances import metric_kernel
from kentron.algorithms.distances.metric_kernel import KernelParams, as_distance, total_bound
from kentron.algorithms.distances.spaces import RowDistances
from kentron.algorithms.neighbors.heap import Heap, push
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, signed, unsigned
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES, Vector


class Search(NamedTuple):
    """Each query seeks targets that are outside its own group and within that group's limit."""

    queries: Floats  # (queries, columns)
    params: KernelParams
    groups: Labels  # (queries,)
    limits: Floats  # (groups,), or empty for no limits
    neighbors: Indices  # (queries, count): the output, with `dists`
    dists: Floats


class Targets(NamedTuple):
    """Rows packed into panels. Unused lanes are at infinity."""

    panels: Floats  # (panels, columns, 16)
    indices: Labels  # (panels, 16): the row in each lane
    groups: Labels


def empty_search(distances: RowDistances, count: int, groups: Labels) -> Search:
    shape = distances.height, count
    found = np.empty(shape, np.int64), np.empty(shape)
    return Search(distances.queries, distances.params, groups, np.empty(0), *found)


def pad_to_panels(values: Indices | Labels, padding: int = 0, lanes: int = LANES) -> Labels:
    padded = np.full(-(-len(values) // lanes) * lanes, padding, np.int32)
    padded[: len(values)] = values
    return padded.reshape(-1, LANES)


@inlined
def distance_limit(search: Search, row: int) -> float:
    return search.limits[unsigned(search.groups[row])] if len(search.limits) else np.inf


@inlined
def scan_panel(
    search: Search, row: int, targets: Targets, panel: int, heap: Heap, totals: Floats
) -> None:
    """Push a panel's eligible rows onto the query's heap. `totals` is scratch space for 16."""
    query, params = search.queries[row], search.params
    left, right = metric_kernel.panel_totals(query, targets.panels[panel], params.kind)
    simd.store(totals, 0, left)
    simd.store(totals, WIDE_LANES, right)
    other_group = simd.bits(simd.load(targets.groups, (panel, 0)) != search.groups[row])
    lanes = other_group & lanes_below(left, right, total_bound(heap.dists[0], params))
    if heap.size == 1 and lanes:  # only the nearest row, and any that tie with it, can stay
        nearest = as_distance(masked_minimum(left, right, lanes), params)
        lanes &= lanes_below(left, right, total_bound(nearest, params))
    if heap.dists[0] == 0:  # the heap is full of duplicates, so only a lower index can enter
        lanes &= simd.bits(simd.load(targets.indices, (panel, 0)) < heap.rows[0])
    while lanes:
        lane = unsigned(simd.lowest_bit(lanes))
        lanes &= lanes - 1
        push(heap, signed(targets.indices[panel, lane]), as_distance(totals[lane], params))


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
