"""Genie: the edges of the minimum spanning tree, in an order that keeps cluster sizes even."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Indices
from kentron.algorithms.hierarchy.tree import Edges, root_of
from kentron.algorithms.runtime.compiler import inlined, kernel

_GINI_THRESHOLD = 0.3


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
        if inequality > _GINI_THRESHOLD * (count - step - 1) * count and tree.heights[edge] > 0:
            while used[cursor] or _smaller_end(tree, parents, sizes, cursor) != smallest:
                cursor += 1
            edge = cursor
        one, other = root_of(parents, tree.rows[edge, 0]), root_of(parents, tree.rows[edge, 1])
        merged = sizes.of_root[one] + sizes.of_root[other]
        for size, change in ((sizes.of_root[one], -1), (sizes.of_root[other], -1), (merged, 1)):
            kinds, spread = _recount(sizes, kinds, size, change)
            inequality += change * spread
        parents[other], sizes.of_root[one], used[edge], order[step] = one, merged, True, edge


@inlined
def _smaller_end(tree: Edges, parents: Indices, sizes: _Sizes, edge: int) -> int:
    one, other = root_of(parents, tree.rows[edge, 0]), root_of(parents, tree.rows[edge, 1])
    return int(min(sizes.of_root[one], sizes.of_root[other]))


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
