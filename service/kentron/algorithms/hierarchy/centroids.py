"""The centroids of Ward's linkage, and the search for a cluster's cheapest merge.

A merge costs the squared distance divided by (1 / size + 1 / other size). Nearby centroids share a
panel, which is skipped if the nearest point of its bounding box costs too much even at the panel's
smallest size. Wide rows would rarely allow that, so their boxes have no coordinates and their
panels are kept full instead.
"""

import math
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Matrix
from kentron.algorithms.distances.bounds import box_totals, panel_totals
from kentron.algorithms.distances.metric_kernel import SQUARES
from kentron.algorithms.distances.spaces import pack_panels
from kentron.algorithms.matrix.columns import origin_and_scales
from kentron.algorithms.matrix.rows import aligned_zeros, as_rows
from kentron.algorithms.neighbors.cells import cell_order, set_bounds
from kentron.algorithms.neighbors.heap import NO_NEIGHBOR
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES
from kentron.errors import DataError

_MAX_BOX_COLUMNS = 16  # rows with more columns count as wide
_MAX_EXPONENT = 470  # cells are scaled to 2**470: squares stay finite, and tiny ones stay nonzero
_MIN_OCCUPANCY = 0.7  # centroids are repacked below this share of slots in use, as scans waste time
_FEW_CLUSTERS = 200  # so few are scanned too quickly for repacking to pay


class Centroids(NamedTuple):
    """A cluster is identified by one of its rows. Slot s is lane s % 16 of panel s // 16."""

    panels: Floats  # (panels, 1 + columns, 16): 1 / size, then the centroid; free slots are inf
    lows: Floats  # the corners of the panels' bounding boxes, themselves packed into panels
    highs: Floats
    slot_of: Indices  # indexed by cluster
    cluster_at: Indices  # indexed by slot
    query: Floats  # scratch space for one slot's values

    def compacted(self, live: int) -> Centroids:
        """Return the `live` centroids without the slots that merges have freed, if that pays."""
        if not _FEW_CLUSTERS < live < _MIN_OCCUPANCY * len(self.cluster_at):
            return self
        panel, lane = np.nonzero(self.panels[:, 0] < np.inf)
        clusters = self.cluster_at[panel * LANES + lane]
        return _pack(self.panels[panel, :, lane], clusters, self.slot_of)


def scaled_centroids(values: Matrix) -> tuple[Centroids, int]:
    """Return a cluster for each row, and the power of 2 by which the rows were multiplied."""
    origin, _ = origin_and_scales(as_rows(values))
    with np.errstate(over="ignore"):
        cells = values - origin
    if not (largest := np.abs(cells).max()) < 1e300:
        raise DataError("The values are too large: their differences would overflow float64.")
    count, exponent = len(values), _MAX_EXPONENT - math.frexp(largest)[1]
    cells = np.c_[np.ones(count), np.ldexp(cells, exponent, out=cells)]
    return _pack(cells, np.arange(count), np.empty(count, np.int64)), exponent


def _pack(cells: Floats, clusters: Indices, slot_of: Indices) -> Centroids:
    box_columns = cells.shape[1] - 1 if cells.shape[1] - 1 <= _MAX_BOX_COLUMNS else 0
    order = cell_order(cells[:, 1:].copy()) if box_columns else np.arange(len(cells))
    panels, ordered = pack_panels(cells.take(order, axis=0)), clusters[order]
    slot_of[ordered] = np.arange(len(ordered))
    lows, highs = aligned_zeros((2, -(-len(panels) // LANES), 1 + box_columns, LANES), np.float64)
    lows[:], highs[:] = np.inf, -np.inf
    centroids = Centroids(panels, lows, highs, slot_of, ordered, np.empty(cells.shape[1]))
    _compute_boxes(centroids)
    return centroids


@kernel
def _compute_boxes(centroids: Centroids) -> None:
    for panel in range(len(centroids.panels)):
        _compute_box(centroids, panel)


@inlined
def _compute_box(centroids: Centroids, panel: int) -> None:
    cells, (node, lane) = centroids.panels[panel], divmod(panel, LANES)
    set_bounds(cells, cells, centroids.lows[node, :, lane], centroids.highs[node, :, lane])


@inlined
def cheapest_partner(centroids: Centroids, cluster: int, limit: float) -> tuple[float, int]:
    """Return the smallest rise in the sum of squares, and the partner that gives it. The partner is
    NO_NEIGHBOR if no rise is below `limit`.
    """
    slot, query = centroids.slot_of[cluster], centroids.query
    own_panel, point = slot // LANES, query[1 : centroids.lows.shape[1]]
    for column in range(len(query)):
        query[column] = centroids.panels[own_panel, column, slot % LANES]
    cost, chosen = _cheapest_in(centroids, own_panel, slot, limit, signed(NO_NEIGHBOR))
    for step in range(len(centroids.lows)):
        node = _outward(own_panel // LANES, step, len(centroids.lows))
        lows, highs = centroids.lows[node], centroids.highs[node]
        left, right = box_totals(point, point, lows[1:], highs[1:], SQUARES)
        left_limits = (simd.load(highs, (0, 0)) + query[0]) * cost
        right_limits = (simd.load(highs, (0, WIDE_LANES)) + query[0]) * cost
        lanes = simd.bits(left < left_limits) | simd.bits(right < right_limits) << WIDE_LANES
        while lanes:
            panel = node * LANES + simd.lowest_bit(lanes)
            cost, chosen = _cheapest_in(centroids, panel, slot, cost, chosen)
            lanes &= lanes - 1
    return cost, NO_NEIGHBOR if chosen == NO_NEIGHBOR else centroids.cluster_at[chosen]


@inlined
def _outward(start: int, step: int, count: int) -> int:
    """Enumerate `range(count)` alternately on either side of `start`, so near slots come first."""
    return (start + (-(step + 1) // 2 if step & 1 else step // 2)) % count


@inlined
def _cheapest_in(
    centroids: Centroids, panel: int, own_slot: int, cost: float, chosen: int
) -> tuple[float, int]:
    cells, query = centroids.panels[unsigned(panel)], centroids.query
    left, right = panel_totals(query[1:], cells[1:], SQUARES)
    for lane, squares in ((0, left), (WIDE_LANES, right)):
        inverse_sizes = simd.load(cells, (0, lane)) + query[0]
        slots = simd.lane_numbers() + (panel * LANES + lane)
        better = (squares < inverse_sizes * cost) & (slots != own_slot)
        if simd.bits(better):
            costs = simd.where(better, squares / inverse_sizes, np.inf)
            cost, chosen = simd.lane_argmin(costs, slots)
    return cost, chosen


@inlined
def merge_centroids(
    centroids: Centroids, kept: int, absorbed: int, share: float, size: float, live: int
) -> None:
    """`share` is the fraction of the new `size` that comes from `kept`. `live` clusters remain."""
    slot, freed = centroids.slot_of[kept], centroids.slot_of[absorbed]
    if share < 0.5:  # reuse the larger cluster's slot, whose box is nearer to the new centroid
        slot, freed, share = freed, slot, 1 - share
    panels = centroids.panels
    own, other = panels[slot // LANES, :, slot % LANES], panels[freed // LANES, :, freed % LANES]
    for column in range(1, len(own)):
        own[column] += (other[column] - own[column]) * (1 - share)
    own[0], centroids.slot_of[kept], centroids.cluster_at[slot] = 1 / size, slot, kept
    # Without boxes, the last centroid moves into the freed slot, which keeps the panels full.
    vacated = freed if centroids.lows.shape[1] > 1 else live
    last = panels[vacated // LANES, :, vacated % LANES]
    for column in range(len(own)):
        other[column], last[column] = last[column], np.inf
    if vacated != freed:
        centroids.cluster_at[freed] = centroids.cluster_at[vacated]
        centroids.slot_of[centroids.cluster_at[freed]] = freed
    for changed in (slot, freed, vacated):
        _compute_box(centroids, changed // LANES)
