"""Single linkage and Genie, both from the minimum spanning tree, in linear memory."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices
from kentron.algorithms.compiler import inlined, kernel
from kentron.algorithms.distances import Space
from kentron.algorithms.execution import report
from kentron.algorithms.hierarchy.tree import Edges, root_of
from kentron.algorithms.vectors import (
    WIDE_LANES,
    broadcast,
    lane_numbers,
    least_lane,
    load,
    store,
    where,
)

GINI_THRESHOLD = 0.3


def spanning_tree(space: Space) -> Edges:
    """Prim's algorithm. The rows still outside the tree are packed anew as they thin out."""
    edges, joined, newest = Edges.blank(space.count), 0, 0
    outside = np.arange(1, space.count)
    lengths, sources = np.full(len(outside), np.inf), np.zeros(len(outside))
    while len(outside):
        report(1 - (len(outside) / space.count) ** 2)
        distances, count = space.between(None, outside), len(outside)
        # NaN marks a row that has joined, and pads the last vector.
        lengths, sources, reach = (
            np.r_[values, np.full(WIDE_LANES, np.nan)] for values in (lengths, sources, lengths)
        )
        row = reach[None, :count]
        for _ in range(min(count, max(64, min(count // 8, 1000)))):
            distances.fill(newest, 0, row)
            newest = _join_nearest(
                reach, newest, outside, lengths, sources, edges.rows, edges.heights, joined
            )
            joined += 1
        left = np.flatnonzero(~np.isnan(lengths))
        outside, lengths, sources = outside[left], lengths[left], sources[left]
    return edges.ascending()


@kernel
def _join_nearest(
    reach: Floats,
    newest: int,
    outside: Indices,
    lengths: Floats,
    sources: Floats,
    pairs: Indices,
    heights: Floats,
    joined: int,
) -> int:
    least, places = broadcast(np.inf), broadcast(0.0)
    for at in range(0, len(outside), WIDE_LANES):
        closer = load(reach, at) < load(lengths, at)
        current = where(closer, load(reach, at), load(lengths, at))
        store(lengths, at, current)
        store(sources, at, where(closer, broadcast(np.float64(newest)), load(sources, at)))
        better = current < least
        least, places = where(better, current, least), where(better, lane_numbers() + at, places)
    heights[joined], place = least_lane(least, places)
    pairs[joined, 0], pairs[joined, 1], lengths[place] = sources[place], outside[place], np.nan
    return int(outside[place])


class _Sizes(NamedTuple):
    of_root: Indices
    clusters_with: Indices
    present: Indices  # the sizes that some cluster has: at most √(2n)


def genie(tree: Edges) -> Edges:
    """Single linkage, but while cluster sizes are too unequal a smallest one must merge next
    (Gagolewski, Bartoszuk and Cena 2016). A height is the greatest so far, so heights never fall.
    """
    count = len(tree.heights) + 1
    order, clusters_with = np.empty(count - 1, np.int64), np.zeros(count + 1, np.int64)
    clusters_with[1] = count
    sizes = _Sizes(np.ones(count, np.int64), clusters_with, np.ones(count + 1, np.int64))
    _order_merges(tree, np.arange(count), sizes, np.zeros(count, bool), order)
    return Edges(tree.rows[order], np.maximum.accumulate(tree.heights[order]))


@kernel
def _order_merges(
    tree: Edges, parents: Indices, sizes: _Sizes, used: Flags, order: Indices
) -> None:
    count, kinds, inequality = len(parents), 1, 0  # Σ over pairs of clusters of |size - size|
    shortest = cursor = 0
    smallest = 1
    for step in range(count - 1):
        while used[shortest]:
            shortest += 1
        while not sizes.clusters_with[smallest]:
            smallest, cursor = smallest + 1, shortest
        edge = shortest
        # Equal rows always merge first: no cut may part them.
        if inequality > GINI_THRESHOLD * (count - step - 1) * count and tree.heights[edge] > 0:
            while used[cursor] or smallest != min(
                sizes.of_root[root_of(parents, tree.rows[cursor, 0])],
                sizes.of_root[root_of(parents, tree.rows[cursor, 1])],
            ):
                cursor += 1
            edge = cursor
        one, other = root_of(parents, tree.rows[edge, 0]), root_of(parents, tree.rows[edge, 1])
        merged = sizes.of_root[one] + sizes.of_root[other]
        for size, change in ((sizes.of_root[one], -1), (sizes.of_root[other], -1), (merged, 1)):
            kinds, spread = _recount(sizes, kinds, size, change)
            inequality += change * spread
        parents[other], sizes.of_root[one], used[edge], order[step] = one, merged, True, edge


@inlined
def _recount(sizes: _Sizes, kinds: int, size: int, change: int) -> tuple[int, int]:
    """Add or remove one cluster. Returns how many sizes are present, and its gap from them all."""
    if not sizes.clusters_with[size]:
        sizes.present[kinds], kinds = size, kinds + 1
    sizes.clusters_with[size] += change
    spread = kept = 0
    for other in sizes.present[:kinds]:
        if sizes.clusters_with[other]:
            spread += sizes.clusters_with[other] * abs(other - size)
            sizes.present[kept], kept = other, kept + 1
    return kept, spread
