"""A sparse similarity graph with no bandwidth to tune and no unit."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.distances import RowSpace, Space
from kentron.algorithms.execution import spread
from kentron.algorithms.neighbors import nearest_neighbors

_TREE_ROWS = 1500  # in two columns; each further column doubles it
_SPARSEST = 10
_WEAKEST_TIE = 1e-9


def neighborhoods(space: Space, count: int) -> tuple[Indices, Floats]:
    """Each row's nearest others, from a k-d tree where that beats measuring every pair."""
    if (
        isinstance(space, RowSpace)
        and space.recipe.plain
        and space.metric.name in ("euclidean", "manhattan", "chebyshev")
    ):
        values = space.coordinates
        if space.count > _TREE_ROWS * 2 ** (values.shape[1] - 2):
            tree = KDTree(values, balanced_tree=False)
            neighbors, lengths = (
                np.empty((space.count, count), np.int64),
                np.empty((space.count, count)),
            )

            def query(start: int, stop: int) -> None:
                rows = tree.indices[start:stop]  # in the tree's order, which keeps its nodes cached
                lengths[rows], neighbors[rows] = tree.query(
                    values[rows], range(2, count + 2), p=space.metric.order
                )

            spread(query, space.count, space.count * 2000 * values.shape[1])
            return neighbors, lengths
    return nearest_neighbors(space.between(), count, skip_self=True)


class Lens(NamedTuple):
    """One way to weigh the ties between neighbours."""

    neighbors: int
    scale_rank: int
    contrast: float


def similarity_graph(neighbors: Indices, lengths: Floats, lens: Lens) -> sparse.csr_array:
    """exp(-d² / (s_i s_j)), where s is a row's mean distance to its nearest few (after Zelnik-Manor
    and Perona 2004). That alone hides density, and would sooner cut a long band across than along
    the thin gap beside it, so ties also weaken where rows are sparse.
    """
    sparsity = lengths.mean(axis=1)
    faintness = np.clip(sparsity / np.median(sparsity), 1 / _SPARSEST, _SPARSEST) ** (
        -lens.contrast / 2
    )
    neighbors, lengths = neighbors[:, : lens.neighbors], lengths[:, : lens.neighbors]
    scales = lengths[:, : min(lens.scale_rank, (lengths.shape[1] + 1) // 2)].mean(axis=1)
    with np.errstate(over="ignore"):
        ties = np.exp(-(lengths / scales[:, None]) * (lengths / scales[neighbors]))
    ties = np.maximum(ties, _WEAKEST_TIE) * faintness[:, None] * faintness[neighbors]
    starts = np.arange(len(neighbors) + 1) * neighbors.shape[1]
    graph = sparse.csr_array((ties.ravel(), neighbors.ravel(), starts), shape=(len(neighbors),) * 2)
    return sparse.csr_array(graph + graph.T)
