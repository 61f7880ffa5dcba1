"""The assignment step of k-means: compare rows with centers, and update labels and bounds.

A panel is up to 64 centers, packed one to a lane for SIMD. The sketch, a low-precision copy of the
rows, gives an interval for each distance. Where intervals overlap, distances are recomputed in
float64. A tie goes to the center that sorts first, so labels depend on the centers alone.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Labels, RowList, Singles
from kentron.algorithms.distances import sketch as sketching
from kentron.algorithms.distances.sketch import Panels, Sketch, lower_bounds
from kentron.algorithms.matrix.rows import Rows, squared_distance
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, unsigned
from kentron.algorithms.runtime.simd import LANES, TAGS, Vector

# Tagging stores a center's lane in a distance's six lowest bits, so a minimum gives the argmin too.
# These factors widen a bound enough to cover float32 rounding, and tagging.
UP, DOWN = np.float32(1 + 2.0**-22), np.float32(1 - 2.0**-22)
_UP_TAGGED, _DOWN_TAGGED = np.float32(1 + 2.0**-16), np.float32(1 - 2.0**-17)
_INFINITY = np.float32(np.inf)
_PRODUCTS_SIZE, _QUEUE_SIZE = LANES * TAGS, 2 * LANES * LANES  # float32s of scratch space


class CenterLayout(NamedTuple):
    centers: Floats  # (k, columns)
    center_at: Labels  # (panels, lanes): the center's index, or -1 in an unused lane
    panels: Panels
    group_of: Labels  # (k,): the group of panels whose lower bound covers the center
    panels_per_group: int


@inlined
def has_one_panel(layout: CenterLayout) -> bool:
    """With one panel, lane i holds center i, and a single scan decides each row's label."""
    return len(layout.center_at) == 1


class Block(NamedTuple):
    """Holds the bounds of consecutive rows from `base` on, as distances in the sketch's scale."""

    base: int
    labels: Labels
    upper: Singles  # (rows,): upper bound on the distance to the row's own center
    lower: Singles  # (groups, rows): lower bound on the distance to the group's other centers
    own_lower: Singles  # (rows,): lower bound for the own center; inf until a scan computes it


class ScanBatch(NamedTuple):
    """Holds the results of comparing up to 16 rows with one panel."""

    panel: int
    group: int
    products: Singles  # (rows · lanes,): dot products of rows and centers
    lanes: Labels  # the lane with each row's smallest lower bound
    smallest: Singles  # each row's smallest lower bound
    next_smallest: Singles  # each row's second smallest lower bound


@inlined
def scan(
    rows: Rows,
    sketch: Sketch,
    layout: CenterLayout,
    panel: int,
    block: Block,
    queue: RowList,
    count: int,
) -> None:
    """Compare the first `count` rows of `queue` with a panel, and update their `block`."""
    products = simd.scratch(_PRODUCTS_SIZE, np.float32)
    smallest, next_smallest = (
        simd.scratch(_QUEUE_SIZE, np.float32),
        simd.scratch(_QUEUE_SIZE, np.float32),
    )
    group = unsigned(panel // layout.panels_per_group)
    batch = ScanBatch(
        panel, group, products, simd.scratch(LANES, np.int32), smallest, next_smallest
    )
    panels, width = layout.panels, layout.center_at.shape[1]
    for top in range(0, count, LANES):
        ids, size = queue[top:], min(LANES, count - top)
        for row in queue[top + LANES : min(top + 2 * LANES, count)]:
            simd.prefetch(sketch.words, (row, 0))
        sketching.multiply_panel(sketch, ids, size, panels.words[panel], products)
        if sketch.has_missing:
            sketching.skip_missing(rows, sketch, ids[:size], panels.squares[panel], products)
        for entry in range(size):
            first = _tagged(sketch, ids[entry], products, entry * width, panels, panel, 0)
            second = simd.broadcast(_INFINITY)
            for lane in range(LANES, width, LANES):
                bounds = _tagged(sketch, ids[entry], products, entry * width, panels, panel, lane)
                second = simd.minimum(second, simd.maximum(first, bounds))
                first = simd.minimum(first, bounds)
            simd.store(smallest, entry * LANES, first)
            simd.store(next_smallest, entry * LANES, second)
        first, second = _two_smallest(smallest, next_smallest)
        simd.store(batch.lanes, 0, simd.lane_tags(first))
        simd.store(smallest, 0, _as_distance(first))
        simd.store(next_smallest, 0, _as_distance(second))
        undecided = (1 << size) - 1
        if has_one_panel(layout):
            undecided &= ~_assign_single_panel(sketch, panels, block, ids, size, batch)
        while undecided:
            entry = unsigned(simd.lowest_bit(undecided))
            undecided &= undecided - 1
            _compare(rows, sketch, layout, block, ids[entry], entry, batch)


@inlined
def _assign_single_panel(
    sketch: Sketch, panels: Panels, block: Block, ids: RowList, size: int, batch: ScanBatch
) -> int:
    """Label a whole batch in vector operations, given that there is only one panel.

    Returns a bit for each row that the sketch decides. The other rows still need `_compare`.
    """
    uppers, lowers = simd.scratch(LANES, np.float32), simd.scratch(LANES, np.float32)
    lanes = simd.load(batch.lanes, 0)
    smallest, next_smallest = simd.load(batch.smallest, 0), simd.load(batch.next_smallest, 0)
    lanes = simd.where(lanes < panels.slack.shape[1], lanes, 0)  # lanes past `size` hold garbage
    slack = simd.gather(sketch.slack, simd.load(ids, 0)) + simd.gather(panels.slack[0], lanes)
    upper = simd.square_root(simd.multiply_add(smallest, smallest, slack)) * _UP_TAGGED
    simd.store(uppers, 0, upper)
    simd.store(lowers, 0, simd.where(upper < next_smallest, next_smallest, _INFINITY))
    for entry in range(size):
        slot = unsigned(ids[entry] - block.base)
        block.labels[slot], block.own_lower[slot] = batch.lanes[entry], _INFINITY
        block.upper[slot], block.lower[0, slot] = uppers[entry], lowers[entry]
    decided: int = simd.bits(upper < next_smallest)
    return decided


@inlined
def _compare(
    rows: Rows,
    sketch: Sketch,
    layout: CenterLayout,
    block: Block,
    row: int,
    entry: int,
    batch: ScanBatch,
) -> None:
    """Give a row the panel's nearest center, if that is nearer than its current one."""
    slot, bound = unsigned(row - block.base), batch.smallest[entry]
    if bound <= block.upper[slot]:
        position = batch.panel, unsigned(batch.lanes[entry])
        slack = sketch.slack[row] + layout.panels.slack[position]
        upper = np.sqrt(bound * bound + slack) * _UP_TAGGED
        if upper < min(block.own_lower[slot], batch.next_smallest[entry]):
            _set_nearest(layout, block, slot, layout.center_at[position], bound, upper)
            bound = batch.next_smallest[entry]
        else:
            products = batch.products[entry * layout.center_at.shape[1] :]
            bound = _compare_exactly(rows, sketch, layout, batch.panel, block, row, products, upper)
    block.lower[batch.group, slot] = min(block.lower[batch.group, slot], bound)


@inlined
def _tagged(
    sketch: Sketch, row: int, products: Singles, offset: int, panels: Panels, panel: int, lane: int
) -> Vector:
    bounds = lower_bounds(sketch, row, simd.load(products, offset + lane), panels, panel, lane)
    return simd.tag_lanes(bounds, lane)


@inlined
def _as_distance(tagged: Vector) -> Vector:
    return simd.square_root(simd.maximum(tagged, 0)) * _DOWN_TAGGED


@inlined
def _two_smallest(smallest: Singles, next_smallest: Singles) -> tuple[Vector, Vector]:
    """Return the two smallest values of each of 16 rows, by a tournament that also transposes.

    The arrays are queues: each step merges two vectors and appends the result for a later step.
    """
    for step in range(LANES - 1):
        offset, end = 2 * step * LANES, (LANES + step) * LANES
        even, odd = simd.deinterleave(
            simd.load(smallest, offset), simd.load(smallest, offset + LANES)
        )
        one, other = simd.load(next_smallest, offset), simd.load(next_smallest, offset + LANES)
        even_second, odd_second = simd.deinterleave(one, other)
        simd.store(smallest, end, simd.minimum(even, odd))
        second = simd.minimum(simd.maximum(even, odd), simd.minimum(even_second, odd_second))
        simd.store(next_smallest, end, second)
    return simd.load(smallest, end), simd.load(next_smallest, end)


@inlined
def _set_nearest(
    layout: CenterLayout, block: Block, slot: int, center: int, lower: np.float32, upper: np.float32
) -> None:
    """Relabel a row, and fold its previous center into the lower bound of that center's group."""
    group = unsigned(layout.group_of[unsigned(block.labels[slot])])
    block.lower[group, slot] = min(block.lower[group, slot], block.own_lower[slot])
    block.labels[slot], block.own_lower[slot], block.upper[slot] = center, lower, upper


@inlined
def _compare_exactly(
    rows: Rows,
    sketch: Sketch,
    layout: CenterLayout,
    panel: int,
    block: Block,
    row: int,
    products: Singles,
    limit: np.float32,
) -> np.float32:
    """Recompute in float64 the distances that may be under `limit`, and assign the nearest.

    Returns a lower bound on the distance to the panel's centers other than the chosen one.
    """
    slot = unsigned(row - block.base)
    limit = min(limit, block.upper[slot])
    best, to_best, others = -1, np.inf, _INFINITY
    for lane in range(0, layout.center_at.shape[1], LANES):
        bounds = _as_distance(_tagged(sketch, row, products, 0, layout.panels, panel, lane))
        occupied = simd.load(layout.center_at, (panel, lane)) >= 0
        others = min(others, simd.lane_minimum(simd.where(bounds > limit, bounds, _INFINITY)))
        candidates = simd.bits((bounds <= limit) & occupied)
        while candidates:
            center = layout.center_at[panel, lane + simd.lowest_bit(candidates)]
            candidates &= candidates - 1
            distance = squared_distance(rows, row, layout.centers, center)
            if best < 0 or is_nearer(layout.centers, center, distance, best, to_best):
                best, to_best, distance = center, distance, to_best  # `distance` is now the loser's
            others = min(others, _interval(distance, sketch.scale)[0])
    lower, upper = _interval(to_best, sketch.scale)
    if block.own_lower[slot] < _INFINITY:
        current = block.labels[slot]
        distance = squared_distance(rows, row, layout.centers, current)
        block.own_lower[slot], block.upper[slot] = _interval(distance, sketch.scale)
        if not is_nearer(layout.centers, best, to_best, current, distance):
            return min(others, lower)
    _set_nearest(layout, block, slot, best, lower, upper)
    return others


@inlined
def _interval(squared: float, scale: float) -> tuple[np.float32, np.float32]:
    """Return float32 bounds on an exact distance, which stay valid if it over- or underflows."""
    distance = np.sqrt(squared) * scale
    return np.float32(min(distance, 1e38)) * DOWN, np.float32(distance + 1e-30) * UP


@inlined
def is_nearer(centers: Floats, center: int, to_center: float, other: int, to_other: float) -> bool:
    if to_center != to_other:
        return to_center < to_other
    for column in range(centers.shape[1]):
        if centers[center, column] != centers[other, column]:
            return bool(centers[center, column] < centers[other, column])
    return center < other
