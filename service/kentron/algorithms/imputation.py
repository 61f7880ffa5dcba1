"""Filling gaps from the nearest rows."""

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.neighbors.heap import NOBODY, Heap, blank_heap, drain, keep_nearest
from kentron.algorithms.runtime.compiler import inlined, kernel


def fill_from_neighbors(
    values: Floats, donors: Floats, count: int, divisors: Floats, nominal: Flags, discrete: Flags
) -> Floats:
    """Fill each gap from the `count` nearest donors that have the cell: by their mean, or in
    `discrete` columns their mode. Distances use the shared columns, over their `divisors`.

    A gap stays where no such donor shares a column with the row.
    """
    incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
    receivers, by_column = values[incomplete], np.ascontiguousarray(donors.T)
    metric = Metric("sqeuclidean", nominal=nominal if nominal.any() else None)
    space = RowSpace(donors / divisors, metric, receivers / divisors)

    def fill(top: int, block: Floats) -> None:
        workspace = blank_heap(count), np.empty(count, np.int64), np.empty(count)
        _fill(block, by_column, discrete, receivers[top:], *workspace)

    space.from_queries().each_block(fill)
    filled = values.copy()
    filled[incomplete] = receivers
    return filled


@kernel
def _fill(
    block: Floats,
    donors: Floats,
    discrete: Flags,
    receivers: Floats,
    heap: Heap,
    neighbors: Indices,
    lengths: Floats,
) -> None:
    for row in range(len(block)):
        for column in range(len(donors)):
            if np.isnan(receivers[row, column]):
                keep_nearest(block[row], donors[column], heap)
                drain(heap, neighbors, lengths)
                found = len(neighbors)
                while found and neighbors[found - 1] == NOBODY:
                    found -= 1
                nearest = neighbors[:found]
                receivers[row, column] = _consensus(donors[column], nearest, discrete[column])


@inlined
def _consensus(cells: Floats, neighbors: Indices, discrete: bool) -> float:
    """Of equally common values, the nearest donor's."""
    total, mode, most = 0.0, np.nan, 0
    for neighbor in neighbors:
        total += cells[neighbor]
        votes = 0
        for other in neighbors[: len(neighbors) * discrete]:
            votes += cells[other] == cells[neighbor]
        if votes > most:
            mode, most = cells[neighbor], votes
    return mode if discrete else total / len(neighbors)
