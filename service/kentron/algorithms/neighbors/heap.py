"""The nearest few of many, in a heap whose top is the farthest. Of equals the earliest stay."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.compiler import inlined, unsigned, whole
from kentron.algorithms.metric_kernel import Recipe, measure_panel
from kentron.algorithms.vectors import (
    LANES,
    WIDE_LANES,
    Vector,
    bits,
    load,
    load_wide,
    lowest_bit,
    store,
)

NOBODY = -1
_LONGEST_CHAIN = 32


class Search(NamedTuple):
    """Each query looks for targets outside its own group, and nearer than its heap's top."""

    queries: Floats
    recipe: Recipe
    groups: Labels
    neighbors: Indices
    lengths: Floats
    work: Floats  # rough cycles that each query took


class Targets(NamedTuple):
    """Rows in panels of 16. Vacant lanes are at infinity."""

    panels: Floats
    numbers: Labels  # panel, lane
    groups: Labels


def sifting_work(count: int, offers: int) -> float:
    """Rough cycles to keep the nearest `count` of `offers` that come in no order."""
    return float(130 * count * np.log(max(offers / count, 2)))


def in_lanes(values: Indices | Labels, filler: int = 0, lanes: int = LANES) -> Labels:
    padded = np.full(-(-len(values) // lanes) * lanes, filler, np.int32)
    padded[: len(values)] = values
    return padded.reshape(-1, LANES)


@inlined
def offer_panel(search: Search, row: int, targets: Targets, panel: int, reach: Floats) -> None:
    """`reach` is room for 16 lengths."""
    neighbors, lengths = search.neighbors[row], search.lengths[row]
    left, right = measure_panel(search.queries[row], targets.panels[panel], search.recipe)
    lanes = lanes_within(left, right, lengths[0], reach)
    lanes &= bits(load(targets.groups, (panel, 0)) != search.groups[row])
    while lanes:
        lane = unsigned(lowest_bit(lanes))
        lanes &= lanes - 1
        other = whole(targets.numbers[panel, lane])
        if beats_top(neighbors, lengths, other, reach[lane]):
            sift_in(neighbors, lengths, other, reach[lane])


@inlined
def lanes_within(left: Vector, right: Vector, bound: float, reach: Floats) -> int:
    """A bit for each of 16 lengths that is at most `bound`. They are also put in `reach`."""
    store(reach, 0, left)
    store(reach, WIDE_LANES, right)
    lanes: int = bits(left <= bound) | bits(right <= bound) << WIDE_LANES
    return lanes


@inlined
def beats_top(neighbors: Indices, lengths: Floats, other: int, length: float) -> bool:
    return _precedes(length, other, lengths[0], neighbors[0])


@inlined
def _precedes(length: float, row: int, other_length: float, other: int) -> bool:
    # Without short circuits, whose branches no processor could predict.
    return (length < other_length) | ((length == other_length) & (row < other))


@inlined
def keep_nearest(distances: Floats, eligible: Floats, neighbors: Indices, lengths: Floats) -> None:
    """Fill `neighbors` and `lengths` in order, passing over any gaps in `eligible`."""
    bound = np.inf
    for first in range(0, len(distances), WIDE_LANES):
        count = min(WIDE_LANES, len(distances) - first)
        nearer = bits(load_wide(distances, first, count) < bound) & ((1 << count) - 1)
        while nearer:
            other = first + lowest_bit(nearer)
            nearer &= nearer - 1
            if distances[other] < bound and not (len(eligible) and np.isnan(eligible[other])):
                sift_in(neighbors, lengths, other, distances[other])
                bound = lengths[0]
    sort_heap(neighbors, lengths)


@inlined
def sift_in(neighbors: Indices, lengths: Floats, other: int, length: float) -> None:
    """Replace the top. A short heap is a chain, farthest first, which takes fewer steps."""
    if len(lengths) > _LONGEST_CHAIN:
        _sift_down(neighbors, lengths, other, length)
        return
    at = unsigned(0)
    for below in range(unsigned(1), unsigned(len(lengths))):
        if not _precedes(length, other, lengths[below], neighbors[below]):
            break
        lengths[at], neighbors[at] = lengths[below], neighbors[below]
        at = below
    lengths[at], neighbors[at] = length, other


@inlined
def _sift_down(neighbors: Indices, lengths: Floats, other: int, length: float) -> None:
    at = unsigned(0)
    while 2 * at + 1 < len(lengths):
        left, right = unsigned(2 * at + 1), unsigned(min(2 * at + 2, len(lengths) - 1))
        step = _precedes(lengths[left], neighbors[left], lengths[right], neighbors[right])
        child = unsigned(left + step)
        if not _precedes(length, other, lengths[child], neighbors[child]):
            break
        lengths[at], neighbors[at] = lengths[child], neighbors[child]
        at = child
    lengths[at], neighbors[at] = length, other


@inlined
def sort_heap(neighbors: Indices, lengths: Floats) -> None:
    last = len(lengths) - 1
    if len(lengths) > _LONGEST_CHAIN:
        for end in range(last, 0, -1):
            other, length = neighbors[end], lengths[end]
            neighbors[end], lengths[end] = neighbors[0], lengths[0]
            _sift_down(neighbors[:end], lengths[:end], other, length)
        return
    for at in range(len(lengths) // 2):
        neighbors[at], neighbors[last - at] = neighbors[last - at], neighbors[at]
        lengths[at], lengths[last - at] = lengths[last - at], lengths[at]
