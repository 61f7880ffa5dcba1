"""A panel's centers challenge the nearest center that each row has met so far.

The sketch decides when its intervals are apart, and float64 when they overlap. An exact tie goes
to the center whose coordinates sort first, so labels depend on the centers alone.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Labels, Listed, Singles
from kentron.algorithms.distances.sketch import Panels, Sketch, lower_bounds, multiply, skip_gaps
from kentron.algorithms.matrix.rows import Rows, squared_distance
from kentron.algorithms.runtime.compiler import inlined, unsigned
from kentron.algorithms.runtime.vectors import (
    LANES,
    TAGS,
    Vector,
    bits,
    broadcast,
    deinterleave,
    gather,
    lane_minimum,
    lane_tags,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    scratch,
    square_root,
    store,
    tag_lanes,
    where,
)

# Factors that keep a bound true through a rounding, and through the lane tags.
UP, DOWN = np.float32(1 + 2.0**-22), np.float32(1 - 2.0**-22)
_UP_TAGGED, _DOWN_TAGGED = np.float32(1 + 2.0**-16), np.float32(1 - 2.0**-17)
_INFINITY = np.float32(np.inf)
_PRODUCTS, _BRACKET = LANES * TAGS, 2 * LANES * LANES


class CenterLayout(NamedTuple):
    centers: Floats
    seats: Labels  # panel, lane: the center there, or -1
    panels: Panels
    group_of: Labels
    panels_per_group: int


@inlined
def has_one_panel(seating: CenterLayout) -> bool:
    """Then each lane's number is its center's, and no row meets a leader from another panel."""
    return len(seating.seats) == 1


class Block(NamedTuple):
    """The state of consecutive rows from `base` on. Distances are in the sketch's scale."""

    base: int
    labels: Labels
    upper: Singles
    lower: Singles  # group, row
    leading: Singles  # a lower bound for the labelled center; infinite until one is met


class ScanBatch(NamedTuple):
    """Up to 16 rows against one panel."""

    panel: int
    group: int
    products: Singles  # row, lane
    lanes: Labels  # of each row's least lower bound
    firsts: Singles  # that bound
    seconds: Singles  # and the next


@inlined
def scan(
    rows: Rows,
    sketch: Sketch,
    seating: CenterLayout,
    panel: int,
    block: Block,
    listed: Listed,
    count: int,
) -> None:
    products = scratch(_PRODUCTS, np.float32)
    firsts, seconds = scratch(_BRACKET, np.float32), scratch(_BRACKET, np.float32)
    group = unsigned(panel // seating.panels_per_group)
    heat = ScanBatch(panel, group, products, scratch(LANES, np.int32), firsts, seconds)
    panels, lanes = seating.panels, seating.seats.shape[1]
    for top in range(0, count, LANES):
        batch, size = listed[top:], min(LANES, count - top)
        for row in listed[top + LANES : min(top + 2 * LANES, count)]:
            prefetch(sketch.words, (row, 0))
        multiply(sketch, batch, size, panels.words[panel], products)
        if sketch.has_missing:
            skip_gaps(rows, sketch, batch[:size], panels.squares[panel], products)
        for entry in range(size):
            first = _tagged(sketch, batch[entry], products, entry * lanes, panels, panel, 0)
            second = broadcast(_INFINITY)
            for lane in range(LANES, lanes, LANES):
                bounds = _tagged(sketch, batch[entry], products, entry * lanes, panels, panel, lane)
                first, second = minimum(first, bounds), minimum(second, maximum(first, bounds))
            store(firsts, entry * LANES, first)
            store(seconds, entry * LANES, second)
        first, second = _two_smallest(firsts, seconds)
        store(heat.lanes, 0, lane_tags(first))
        store(firsts, 0, _as_distance(first))
        store(seconds, 0, _as_distance(second))
        entries = (1 << size) - 1
        if has_one_panel(seating):
            entries &= ~_seat_unopposed(sketch, panels, block, batch, size, heat)
        while entries:
            entry = unsigned(lowest_bit(entries))
            entries &= entries - 1
            _challenge(rows, sketch, seating, block, batch[entry], entry, heat)


@inlined
def _seat_unopposed(
    sketch: Sketch, panels: Panels, block: Block, batch: Listed, size: int, heat: ScanBatch
) -> int:
    """Label rows by the only panel, a vector of them at a time.

    Returns a bit for each row that the sketch decides. The others have yet to be challenged.
    """
    uppers, lowers = scratch(LANES, np.float32), scratch(LANES, np.float32)
    lanes, firsts, seconds = load(heat.lanes, 0), load(heat.firsts, 0), load(heat.seconds, 0)
    lanes = where(lanes < panels.slack.shape[1], lanes, 0)  # past `size` they are anything
    slack = gather(sketch.slack, load(batch, 0)) + gather(panels.slack[0], lanes)
    upper = square_root(multiply_add(firsts, firsts, slack)) * _UP_TAGGED
    store(uppers, 0, upper)
    store(lowers, 0, where(upper < seconds, seconds, _INFINITY))
    for entry in range(size):
        slot = unsigned(batch[entry] - block.base)
        block.labels[slot], block.leading[slot] = heat.lanes[entry], _INFINITY
        block.upper[slot], block.lower[0, slot] = uppers[entry], lowers[entry]
    decided: int = bits(upper < seconds)
    return decided


@inlined
def _challenge(
    rows: Rows,
    sketch: Sketch,
    seating: CenterLayout,
    block: Block,
    row: int,
    entry: int,
    heat: ScanBatch,
) -> None:
    slot, bound = unsigned(row - block.base), heat.firsts[entry]
    if bound <= block.upper[slot]:
        seat = heat.panel, unsigned(heat.lanes[entry])
        slack = sketch.slack[row] + seating.panels.slack[seat]
        upper = np.sqrt(bound * bound + slack) * _UP_TAGGED
        if upper < min(block.leading[slot], heat.seconds[entry]):
            _crown(seating, block, slot, seating.seats[seat], bound, upper)
            bound = heat.seconds[entry]
        else:
            products = heat.products[entry * seating.seats.shape[1] :]
            bound = _settle(rows, sketch, seating, heat.panel, block, row, products, upper)
    block.lower[heat.group, slot] = min(block.lower[heat.group, slot], bound)


@inlined
def _tagged(
    sketch: Sketch, row: int, products: Singles, at: int, panels: Panels, panel: int, lane: int
) -> Vector:
    bounds = lower_bounds(sketch, row, load(products, at + lane), panels, panel, lane)
    return tag_lanes(bounds, lane)


@inlined
def _as_distance(tagged: Vector) -> Vector:
    return square_root(maximum(tagged, 0)) * _DOWN_TAGGED


@inlined
def _two_smallest(firsts: Singles, seconds: Singles) -> tuple[Vector, Vector]:
    """The two smallest values of each of 16 rows, by a tournament that transposes as it goes.

    Each match appends its result to the queue that the later matches read.
    """
    for match in range(LANES - 1):
        at, end = 2 * match * LANES, (LANES + match) * LANES
        even, odd = deinterleave(load(firsts, at), load(firsts, at + LANES))
        even_second, odd_second = deinterleave(load(seconds, at), load(seconds, at + LANES))
        store(firsts, end, minimum(even, odd))
        store(seconds, end, minimum(maximum(even, odd), minimum(even_second, odd_second)))
    return load(firsts, end), load(seconds, end)


@inlined
def _crown(
    seating: CenterLayout,
    block: Block,
    slot: int,
    center: int,
    lower: np.float32,
    upper: np.float32,
) -> None:
    group = unsigned(seating.group_of[unsigned(block.labels[slot])])
    block.lower[group, slot] = min(block.lower[group, slot], block.leading[slot])
    block.labels[slot], block.leading[slot], block.upper[slot] = center, lower, upper


@inlined
def _settle(
    rows: Rows,
    sketch: Sketch,
    seating: CenterLayout,
    panel: int,
    block: Block,
    row: int,
    products: Singles,
    reach: np.float32,
) -> np.float32:
    """Decide in float64 among the leader and the panel's centers that may be within `reach`.

    Returns a lower bound for the panel's centers other than the winner.
    """
    slot = unsigned(row - block.base)
    reach = min(reach, block.upper[slot])
    best, least, others = -1, np.inf, _INFINITY
    for lane in range(0, seating.seats.shape[1], LANES):
        bounds = _as_distance(_tagged(sketch, row, products, 0, seating.panels, panel, lane))
        seated = load(seating.seats, (panel, lane)) >= 0
        others = min(others, lane_minimum(where(bounds > reach, bounds, _INFINITY)))
        candidates = bits((bounds <= reach) & seated)
        while candidates:
            center = seating.seats[panel, lane + lowest_bit(candidates)]
            candidates &= candidates - 1
            distance = squared_distance(rows, row, seating.centers, center)
            if best < 0 or _beats(seating.centers, center, distance, best, least):
                best, least, distance = center, distance, least
            others = min(others, _interval(distance, sketch.scale)[0])
    lower, upper = _interval(least, sketch.scale)
    if block.leading[slot] < _INFINITY:
        leader = block.labels[slot]
        distance = squared_distance(rows, row, seating.centers, leader)
        block.leading[slot], block.upper[slot] = _interval(distance, sketch.scale)
        if not _beats(seating.centers, best, least, leader, distance):
            return min(others, lower)
    _crown(seating, block, slot, best, lower, upper)
    return others


@inlined
def _interval(squared: float, scale: float) -> tuple[np.float32, np.float32]:
    distance = np.sqrt(squared) * scale
    return np.float32(min(distance, 1e38)) * DOWN, np.float32(distance + 1e-30) * UP


@inlined
def _beats(centers: Floats, center: int, distance: float, other: int, its_distance: float) -> bool:
    if distance != its_distance:
        return distance < its_distance
    for column in range(centers.shape[1]):
        if centers[center, column] != centers[other, column]:
            return bool(centers[center, column] < centers[other, column])
    return center < other
