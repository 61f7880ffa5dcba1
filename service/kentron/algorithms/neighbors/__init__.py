"""Each row's nearest others, without ever holding all the distances.

A k-d tree, a screen of rounded rows, and measuring every pair all give the same answer to the
last bit. A few trial queries tell which takes the least work.
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.compiler import kernel
from kentron.algorithms.distances import Distances, RowDistances
from kentron.algorithms.metric_kernel import SQUARES
from kentron.algorithms.neighbors.heap import NOBODY, Search, keep_nearest, sifting_work
from kentron.algorithms.neighbors.kd_tree import KdTree
from kentron.algorithms.neighbors.screen import Screen

__all__ = ["NOBODY", "Index", "best_index", "blank_search", "nearest_neighbors"]

Index = KdTree | Screen

_FEWEST_QUERIES, _FEWEST_TARGETS = 200, 500  # that repay building an index
_WIDEST_TREE = 32
_TRIALS = 32


def nearest_neighbors(distances: Distances, count: int, skip_self: bool) -> tuple[Indices, Floats]:
    """Nearest first, and of equals the earliest. Where too few are defined: NOBODY, at infinity."""
    if index := best_index(distances, count):
        own = np.arange(distances.height) if skip_self else np.full(distances.height, NOBODY)
        search = blank_search(index.distances, count, own.astype(np.int32))
        index.run(search, index.query_order(), np.arange(distances.width, dtype=np.int32))
        return search.neighbors, search.lengths
    neighbors = np.full((distances.height, count), NOBODY)
    lengths = np.full((distances.height, count), np.inf)
    distances.each_block(lambda top, block: _select(block, top, skip_self, neighbors, lengths))
    return neighbors, lengths


def best_index(distances: Distances, count: int) -> Index | None:
    """None where measuring every pair is as quick."""
    if not isinstance(distances, RowDistances) or not distances.is_geometric:
        return None
    if distances.height < _FEWEST_QUERIES or distances.width < _FEWEST_TARGETS:
        return None
    budget = distances.width * distances.cost + sifting_work(count, distances.width)
    screening = Screen.expected_work(distances, count)
    if distances.recipe.kind != SQUARES:
        screening = np.inf
    if distances.targets.shape[1] <= _WIDEST_TREE:
        tree = KdTree(distances)
        if _trial_work(tree, count) < min(budget, screening):
            return tree
    if screening < budget and _trial_work(screen := Screen(distances), count) < budget:
        return screen
    return None


def blank_search(distances: RowDistances, count: int, groups: Labels) -> Search:
    neighbors = np.full((distances.height, count), NOBODY)
    lengths = np.full((distances.height, count), np.inf)
    work = np.zeros(distances.height)
    return Search(distances.queries, distances.recipe, groups, neighbors, lengths, work)


def _trial_work(index: Index, count: int) -> float:
    distances = index.distances
    rows = np.arange(0, distances.height, distances.height // _TRIALS + 1)
    search = blank_search(distances, count + 1, np.full(distances.height, NOBODY, np.int32))
    index.run(search, rows, np.zeros(distances.width, np.int32))
    index.work = float(search.work[rows].mean())
    return index.work


@kernel
def _select(block: Floats, top: int, skip_self: bool, neighbors: Indices, lengths: Floats) -> None:
    for row in range(top, top + len(block)):
        if skip_self:
            block[row - top, row] = np.nan
        keep_nearest(block[row - top], block[0, :0], neighbors[row], lengths[row])
