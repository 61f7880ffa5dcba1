"""What every index is asked, and how it measures the rows that it cannot rule out."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.metric_kernel import (
    KernelParams,
    as_length,
    panel_totals,
    total_beyond,
)
from kentron.algorithms.distances.spaces import RowDistances
from kentron.algorithms.neighbors.heap import Heap, sift_in
from kentron.algorithms.runtime.compiler import inlined, unsigned, whole
from kentron.algorithms.runtime.vectors import (
    LANES,
    WIDE_LANES,
    Vector,
    as_mask,
    bits,
    lane_minimum,
    load,
    lowest_bit,
    minimum,
    store,
    where,
)


class Search(NamedTuple):
    """Each query looks for targets outside its own group, and nearer than that group's limit."""

    queries: Floats
    params: KernelParams
    groups: Labels
    limits: Floats  # empty if there are none
    neighbors: Indices
    lengths: Floats


class Targets(NamedTuple):
    """Rows in panels of 16. Vacant lanes are at infinity."""

    panels: Floats
    numbers: Labels  # panel, lane
    groups: Labels


def blank_search(distances: RowDistances, count: int, groups: Labels) -> Search:
    shape = distances.height, count
    found = np.empty(shape, np.int64), np.empty(shape)
    return Search(distances.queries, distances.params, groups, np.empty(0), *found)


def in_lanes(values: Indices | Labels, imputer: int = 0, lanes: int = LANES) -> Labels:
    padded = np.full(-(-len(values) // lanes) * lanes, imputer, np.int32)
    padded[: len(values)] = values
    return padded.reshape(-1, LANES)


@inlined
def limit_of(search: Search, row: int) -> float:
    return search.limits[unsigned(search.groups[row])] if len(search.limits) else np.inf


@inlined
def offer_panel(
    search: Search, row: int, targets: Targets, panel: int, heap: Heap, totals: Floats
) -> None:
    """`totals` is room for 16."""
    left, right = panel_totals(search.queries[row], targets.panels[panel], search.params.kind)
    store(totals, 0, left)
    store(totals, WIDE_LANES, right)
    params, strangers = search.params, bits(load(targets.groups, (panel, 0)) != search.groups[row])
    lanes = strangers & lanes_below(left, right, total_beyond(heap.lengths[0], params))
    if heap.size == 1 and lanes:  # only the nearest, and any that tie with it, need be sifted
        nearest = as_length(least_among(left, right, lanes), params)
        lanes &= lanes_below(left, right, total_beyond(nearest, params))
    if heap.lengths[0] == 0:  # among copies, only an earlier row can enter
        lanes &= bits(load(targets.numbers, (panel, 0)) < heap.rows[0])
    while lanes:
        lane = unsigned(lowest_bit(lanes))
        lanes &= lanes - 1
        sift_in(heap, whole(targets.numbers[panel, lane]), as_length(totals[lane], params))


@inlined
def lanes_below(left: Vector, right: Vector, bound: float) -> int:
    """A bit for each of 16 lanes."""
    lanes: int = bits(left < bound) | bits(right < bound) << WIDE_LANES
    return lanes


@inlined
def least_among(left: Vector, right: Vector, lanes: int) -> float:
    """Infinity if no lane has its bit."""
    left = where(as_mask(lanes), left, np.inf)
    least: float = lane_minimum(minimum(left, where(as_mask(lanes >> WIDE_LANES), right, np.inf)))
    return least
