"""A sparse similarity graph with no bandwidth to tune and no unit."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kentron.algorithms.arrays import Floats, Indices

_SPARSEST = 10
_WEAKEST_TIE = 1e-9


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
    relative = np.clip(sparsity / np.median(sparsity), 1 / _SPARSEST, _SPARSEST)
    faintness = relative ** (-lens.contrast / 2)
    neighbors, lengths = neighbors[:, : lens.neighbors], lengths[:, : lens.neighbors]
    scales = lengths[:, : min(lens.scale_rank, (lengths.shape[1] + 1) // 2)].mean(axis=1)
    with np.errstate(over="ignore"):
        ties = np.exp(-(lengths / scales[:, None]) * (lengths / scales[neighbors]))
    ties = np.maximum(ties, _WEAKEST_TIE) * faintness[:, None] * faintness[neighbors]
    starts = np.arange(len(neighbors) + 1) * neighbors.shape[1]
    graph = sparse.csr_array((ties.ravel(), neighbors.ravel(), starts), shape=(len(neighbors),) * 2)
    return sparse.csr_array(graph + graph.T)
