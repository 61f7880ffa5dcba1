"""k-nearest-neighbour imputation of missing values."""

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.neighbors import Index, best_index
from kentron.algorithms.neighbors.heap import NO_NEIGHBOR, Heap, drain, empty_heap, keep_nearest
from kentron.algorithms.neighbors.search import empty_search
from kentron.algorithms.runtime.compiler import inlined, kernel

_SCATTER_COST = 1.5  # the rows that lack one column lie far apart, so a batch of them prunes less


def fill_from_neighbors(
    values: Floats, donors: Floats, count: int, divisors: Floats, nominal: Flags, discrete: Flags
) -> Floats:
    """Fill each missing value from the `count` nearest donors in which that column is observed.

    The fill is their mean, or their mode in `discrete` columns. Distances use the columns that both
    rows have, divided by `divisors`. A value stays missing if no such donor shares a column.
    """
    incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
    receivers, by_column = values[incomplete], np.ascontiguousarray(donors.T)
    metric = Metric("sqeuclidean", nominal=nominal if nominal.any() else None)
    space = RowSpace(donors / divisors, metric, receivers / divisors)

    def fill(top: int, block: Floats) -> None:
        workspace = empty_heap(count), np.empty(count, np.int64), np.empty(count)
        _fill_from_block(block, by_column, discrete, receivers[top:], *workspace)

    searches = _SCATTER_COST * np.isnan(receivers).sum() / max(len(receivers), 1)
    if index := best_index(distances := space.from_queries(), count, searches):
        _fill_by_index(index, count, by_column, discrete, receivers)
    else:
        distances.each_block(fill)
    filled = values.copy()
    filled[incomplete] = receivers
    return filled


def _fill_by_index(
    index: Index, count: int, donors: Floats, discrete: Flags, receivers: Floats
) -> None:
    """Search once for each column. A search skips its own group: the rows that lack the column."""
    search = empty_search(index.distances, count, np.ones(len(receivers), np.int32))
    for column, cells in enumerate(donors):
        positions = np.flatnonzero(np.isnan(receivers[index.query_order, column]))
        if len(positions):
            index.run(search, positions, np.isnan(cells).astype(np.int32))
            rows = index.query_order[positions]
            _fill_column(search.neighbors, rows, cells, discrete[column], receivers, column)


@kernel
def _fill_column(
    neighbors: Indices, rows: Indices, cells: Floats, discrete: bool, receivers: Floats, column: int
) -> None:
    for row in rows:
        receivers[row, column] = _mean_or_mode(cells, neighbors[row], discrete)


@kernel
def _fill_from_block(
    block: Floats,
    donors: Floats,
    discrete: Flags,
    receivers: Floats,
    heap: Heap,
    neighbors: Indices,
    dists: Floats,
) -> None:
    for row in range(len(block)):
        for column in range(len(donors)):
            if np.isnan(receivers[row, column]):
                keep_nearest(block[row], donors[column], heap)
                drain(heap, neighbors, dists)
                receivers[row, column] = _mean_or_mode(donors[column], neighbors, discrete[column])


@inlined
def _mean_or_mode(cells: Floats, neighbors: Indices, discrete: bool) -> float:
    """A tie for the mode goes to the nearest donor's value."""
    while len(neighbors) and neighbors[-1] == NO_NEIGHBOR:
        neighbors = neighbors[:-1]
    total, mode, max_votes = 0.0, np.nan, 0
    for neighbor in neighbors:
        total += cells[neighbor]
        votes = 0
        for other in neighbors[: len(neighbors) * discrete]:
            votes += cells[other] == cells[neighbor]
        if votes > max_votes:
            mode, max_votes = cells[neighbor], votes
    return mode if discrete else total / len(neighbors)
