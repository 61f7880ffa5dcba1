"""Genie linkage, which reorders the minimum spanning tree's edges to keep cluster sizes even."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Indices
from kentron.algorithms.hierarchy.tree import Edges, find_root
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import check_cancelled

_GINI_THRESHOLD = 0.3  # the limit on the Gini index of the sizes; the default of Genie's authors
_CALL_WORK = 5e7  # edges and sizes scanned before the kernel returns to Python, for Ctrl-C

_Progress = tuple[int, int, int, int, int, int]  # the variables with which `_order_merges` resumes


class _Sizes(NamedTuple):
    of_root: Indices  # the size of each cluster, indexed by its root
    clusters_with: Indices  # the number of clusters of each size
    distinct_sizes: Indices  # the sizes that occur, of which there are at most √(2n)


def genie(tree: Edges) -> Edges:
    """Merge as single linkage does, except that a smallest cluster must merge while the sizes are
    too unequal (Gagolewski, Bartoszuk and Cena 2016). Heights are a running maximum.
    """
    count = len(tree.heights) + 1
    order, clusters_with = np.empty(count - 1, np.int64), np.zeros(count + 1, np.int64)
    clusters_with[1] = count
    sizes = _Sizes(np.ones(count, np.int64), clusters_with, np.ones(count + 1, np.int64))
    parents, used, progress = np.arange(count), np.zeros(count, bool), (0, 1, 0, 0, 0, 1)
    while progress[0] < count - 1:
        check_cancelled()
        progress = _order_merges(tree, parents, sizes, used, order, progress)
    return Edges(tree.rows[order], np.maximum.accumulate(tree.heights[order]))


@kernel
def _order_merges(
    tree: Edges, parents: Indices, sizes: _Sizes, used: Flags, order: Indices, progress: _Progress
) -> _Progress:
    """`inequality` is Σ |size - other size| over pairs of clusters. `shortest` is the first unused
    edge, and no unused edge before `cursor` touches a cluster of the `smallest` size.
    """
    step, distinct, inequality, shortest, cursor, smallest = progress
    count, work = len(parents), 0
    while step < count - 1 and work < _CALL_WORK:
        while used[shortest]:
            shortest += 1
        while not sizes.clusters_with[smallest]:
            smallest, cursor = smallest + 1, shortest
        edge = shortest
        # Identical rows always merge first, so that no cut separates them.
        if inequality > _GINI_THRESHOLD * (count - step - 1) * count and tree.heights[edge] > 0:
            while used[cursor] or _smaller_size(tree, parents, sizes, cursor) != smallest:
                cursor, work = cursor + 1, work + 1
            edge = cursor
        one, other = find_root(parents, tree.rows[edge, 0]), find_root(parents, tree.rows[edge, 1])
        merged = sizes.of_root[one] + sizes.of_root[other]
        for size, change in ((sizes.of_root[one], -1), (sizes.of_root[other], -1), (merged, 1)):
            distinct, difference = _update_sizes(sizes, distinct, size, change)
            inequality += change * difference
        parents[other], sizes.of_root[one], used[edge], order[step] = one, merged, True, edge
        step, work = step + 1, work + 3 * distinct
    return step, distinct, inequality, shortest, cursor, smallest


@inlined
def _smaller_size(tree: Edges, parents: Indices, sizes: _Sizes, edge: int) -> int:
    one, other = find_root(parents, tree.rows[edge, 0]), find_root(parents, tree.rows[edge, 1])
    return int(min(sizes.of_root[one], sizes.of_root[other]))


@inlined
def _update_sizes(sizes: _Sizes, distinct: int, size: int, change: int) -> tuple[int, int]:
    """Add or remove one cluster. Return the number of distinct sizes, and Σ |size - other size|."""
    if not sizes.clusters_with[size]:
        sizes.distinct_sizes[distinct], distinct = size, distinct + 1
    sizes.clusters_with[size] += change
    difference = kept = 0
    for other in sizes.distinct_sizes[:distinct]:
        if sizes.clusters_with[other]:
            difference += sizes.clusters_with[other] * abs(other - size)
            sizes.distinct_sizes[kept], kept = other, kept + 1
    return kept, difference
