"""Each row's nearest others, without ever holding all the distances.

A k-d tree, a screen of rounded rows, and measuring every pair all give the same answer to the
last bit. A few trial queries tell which takes the least work.
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.distances.metric_kernel import SQUARES
from kentron.algorithms.distances.spaces import Distances, RowDistances
from kentron.algorithms.neighbors.heap import (
    NOBODY,
    Heap,
    blank_heap,
    drain,
    keep_nearest,
    sifting_work,
)
from kentron.algorithms.neighbors.kd_tree import KdTree
from kentron.algorithms.neighbors.screen import Screen
from kentron.algorithms.neighbors.search import blank_search
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.vectors import LANES

__all__ = ["NOBODY", "Index", "best_index", "nearest_neighbors"]

Index = KdTree | Screen

_FEWEST_QUERIES, _FEWEST_TARGETS = 200, 500  # that repay building an index
_WIDEST_TREE = 32
_TRIALS = 4  # cells of queries


def nearest_neighbors(distances: Distances, count: int, skip_self: bool) -> tuple[Indices, Floats]:
    """Nearest first, and of equals the earliest. Where too few are defined: NOBODY, at infinity."""
    if index := best_index(distances, count):
        own = np.arange(distances.height) if skip_self else np.full(distances.height, NOBODY)
        search = blank_search(index.distances, count, own.astype(np.int32))
        index.run(search, np.arange(distances.height), np.arange(distances.width, dtype=np.int32))
        return search.neighbors, search.lengths
    shape = distances.height, count
    neighbors, lengths = np.empty(shape, np.int64), np.empty(shape)
    distances.each_block(
        lambda top, block: _select(block, top, skip_self, blank_heap(count), neighbors, lengths)
    )
    return neighbors, lengths


def best_index(distances: Distances, count: int) -> Index | None:
    """None where measuring every pair is as quick."""
    if not isinstance(distances, RowDistances) or not distances.is_geometric:
        return None
    if distances.height < _FEWEST_QUERIES or distances.width < _FEWEST_TARGETS:
        return None
    budget = distances.width * distances.cost + sifting_work(count, distances.width)
    screening = Screen.expected_work(distances, count)
    if distances.params.kind != SQUARES:
        screening = np.inf
    if distances.targets.shape[1] <= _WIDEST_TREE:
        tree = KdTree(distances)
        if _trial_work(tree, count) < min(budget, screening):
            return tree
    if screening < budget and _trial_work(screen := Screen(distances), count) < budget:
        return screen
    return None


def _trial_work(index: Index, count: int) -> float:
    distances = index.distances
    cells = np.arange(1, 2 * _TRIALS, 2) * (distances.height // LANES) // (2 * _TRIALS)
    places = (cells[:, None] * LANES + np.arange(LANES)).ravel()
    search = blank_search(distances, count + 1, np.full(distances.height, NOBODY, np.int32))
    index.work = index.run(search, places, np.zeros(distances.width, np.int32))
    return index.work


@kernel
def _select(
    block: Floats, top: int, skip_self: bool, heap: Heap, neighbors: Indices, lengths: Floats
) -> None:
    for row in range(top, top + len(block)):
        if skip_self:
            block[row - top, row] = np.nan
        keep_nearest(block[row - top], block[0, :0], heap)
        drain(heap, neighbors[row], lengths[row])
