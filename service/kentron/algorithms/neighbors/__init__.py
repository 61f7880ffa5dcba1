"""k-nearest-neighbour search that never holds the whole distance matrix.

A k-d tree, screening by low-precision bounds, and brute force all give the same answer to the last
bit. A few trial queries show which of them takes the least work.
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.distances.metric_kernel import SQUARES
from kentron.algorithms.distances.spaces import Distances, RowDistances
from kentron.algorithms.distances.sphere import to_arcs
from kentron.algorithms.neighbors import heap as heaps
from kentron.algorithms.neighbors.heap import NO_NEIGHBOR, Heap, empty_heap, heap_work
from kentron.algorithms.neighbors.kd_tree import KdTree
from kentron.algorithms.neighbors.screen import Screen
from kentron.algorithms.neighbors.search import empty_search
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.simd import LANES

__all__ = ["NO_NEIGHBOR", "Index", "best_index", "nearest_neighbors"]

Index = KdTree | Screen

_MIN_QUERIES, _MIN_TARGETS = 200, 500  # with fewer rows, building an index does not pay
_MAX_TREE_COLUMNS = 32  # with more columns, a k-d tree rarely prunes enough to be worth a trial
_TRIALS = 4  # evenly spaced batches of 16 queries; few, since their answers are discarded


def nearest_neighbors(distances: Distances, count: int, skip_self: bool) -> tuple[Indices, Floats]:
    """Return the indices and distances of each query's nearest targets, both (queries, count).

    The nearest comes first, and ties go to the lower index. If too few distances are defined, the
    remaining entries are NO_NEIGHBOR, at infinity.
    """
    if isinstance(distances, RowDistances) and distances.are_arcs:
        neighbors, chords = nearest_neighbors(distances.as_chords(), count, skip_self)
        return neighbors, to_arcs(chords)
    if index := best_index(distances, count):
        queries = np.arange(distances.height)
        groups = queries if skip_self else np.full(distances.height, NO_NEIGHBOR)
        search = empty_search(index.distances, count, groups.astype(np.int32))
        index.run(search, queries, np.arange(distances.width, dtype=np.int32))
        return search.neighbors, search.dists
    shape = distances.height, count
    neighbors, dists = np.empty(shape, np.int64), np.empty(shape)

    def select(top: int, block: Floats) -> None:
        _select_nearest(block, top, skip_self, empty_heap(count), neighbors, dists)

    distances.each_block(select)
    return neighbors, dists


def best_index(
    distances: Distances, count: int, searches: float = 1, is_sorted: bool = False
) -> Index | None:
    """Return the fastest index for `count` neighbours, or None if brute force is as fast.

    An index must search so many times for each query where brute force makes one pass. `is_sorted`
    says that the targets are already in the order of a k-d tree.
    """
    if not isinstance(distances, RowDistances) or not distances.is_indexable:
        return None
    if distances.height < _MIN_QUERIES or distances.width < _MIN_TARGETS:
        return None
    brute_force = (distances.width * distances.cost + heap_work(count, distances.width)) / searches
    screening = Screen.expected_work(distances, count)
    if distances.params.kind != SQUARES or not distances.params.plain:
        screening = np.inf
    if distances.targets.shape[1] <= _MAX_TREE_COLUMNS:
        tree = KdTree(distances, is_sorted)
        if _trial_work(tree, count) < min(brute_force, screening):
            return tree
    if screening < brute_force and _trial_work(screen := Screen(distances), count) < brute_force:
        return screen
    return None


def _trial_work(index: Index, count: int) -> float:
    """Estimate the cycles per query, and store the estimate in the index for scheduling."""
    distances = index.distances
    batches = np.arange(1, 2 * _TRIALS, 2) * (distances.height // LANES) // (2 * _TRIALS)
    positions = (batches[:, None] * LANES + np.arange(LANES)).ravel()
    search = empty_search(distances, count + 1, np.full(distances.height, NO_NEIGHBOR, np.int32))
    index.work = index.run(search, positions, np.zeros(distances.width, np.int32))
    return index.work


@kernel
def _select_nearest(
    block: Floats, top: int, skip_self: bool, heap: Heap, neighbors: Indices, dists: Floats
) -> None:
    for row in range(top, top + len(block)):
        if skip_self:
            block[row - top, row] = np.nan
        heaps.keep_nearest(block[row - top], block[0, :0], heap)
        heaps.drain(heap, neighbors[row], dists[row])
