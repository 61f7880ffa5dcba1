"""A sparse nearest-neighbour similarity graph that has no bandwidth to tune and no unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels, Matrix, RowList
from kentron.algorithms.neighbors.heap import ranks_after
from kentron.algorithms.runtime.compiler import kernel, unsigned

Graph = sparse.csr_array | Floats
Csr = tuple[Indices, RowList, Matrix]  # a sparse graph's `indptr`, `indices` and `data`

_MAX_SPARSITY = 10  # the limit on a row's sparsity, or its inverse, relative to the median
_MIN_WEIGHT = 1e-9  # keeps an edge from underflowing to 0, which could isolate a row


class Affinity(NamedTuple):
    """One way to weight the edges between neighbours."""

    neighbors: int  # edges from each row
    scale_rank: int  # a row's scale is its mean distance to this many neighbours
    contrast: float  # the exponent with which sparsity weakens edges


def similarity_graphs(
    neighbors: Indices, dists: Floats, affinities: Sequence[Affinity]
) -> list[sparse.csr_array]:
    """Return a graph for each of `affinities`, from nearest neighbours of shape (rows, count).

    An edge weighs exp(-d² / (s_i s_j)), where s is a row's scale (after Zelnik-Manor and Perona
    2004). Local scaling hides density, and would rather cut across a long band than along the
    narrow space beside it. Edges are therefore also weakened where rows are sparse.
    """
    sparsity = dists.mean(axis=1)
    relative = np.clip(sparsity / np.median(sparsity), 1 / _MAX_SPARSITY, _MAX_SPARSITY)
    graphs = []
    for params in affinities:
        near = neighbors[:, : params.neighbors].copy()
        near_dists = dists[:, : params.neighbors].copy()
        scales = near_dists[:, : min(params.scale_rank, (near.shape[1] + 1) // 2)].mean(axis=1)
        damping = relative ** (-params.contrast / 2)
        with np.errstate(over="ignore"):
            weights = np.exp(-(near_dists / scales[:, None]) * (near_dists / scales.take(near)))
        weights = np.maximum(weights, _MIN_WEIGHT) * (damping[:, None] * damping.take(near))
        graphs.append(_symmetrised(near, near_dists, weights))
    return graphs


def normalised_cut(graph: sparse.csr_array, labels: Labels) -> float:
    """Return the sum, over the clusters, of the fraction of their edge weight that leaves them."""
    cuts, volumes = np.zeros((2, labels.max() + 1))
    _add_cut_weights(csr_arrays(graph), labels, cuts, volumes)
    return float((cuts / volumes).sum())


def csr_arrays(graph: sparse.csr_array) -> Csr:
    """Return the graph's arrays in the types that kernels take."""
    columns = graph.indices.astype(np.int32, copy=False).view(np.uint32)
    return graph.indptr.astype(np.int64), columns, graph.data


def _symmetrised(neighbors: Indices, dists: Floats, weights: Floats) -> sparse.csr_array:
    """Return W + Wᵀ, where W has the `weights` from each row to its neighbours."""
    count, per_row = neighbors.shape
    mutual, sizes = np.empty(neighbors.shape, bool), np.full(count, per_row)
    _find_mutual(neighbors, dists, mutual, sizes)
    starts = np.concatenate([[0], sizes.cumsum()])
    columns, data = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    out = starts, columns.view(np.uint32), data
    _fill_csr(neighbors, weights, mutual, starts[:-1] + per_row, out)
    indptr = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
    return sparse.csr_array((data, columns, indptr), shape=(count, count))


@kernel
def _find_mutual(neighbors: Indices, dists: Floats, mutual: Flags, sizes: Indices) -> None:
    """A row is on its neighbour's list unless it ranks after the last entry of that list."""
    for row in range(len(neighbors)):
        for entry in range(neighbors.shape[1]):
            other = unsigned(neighbors[row, entry])
            is_absent = ranks_after(dists[row, entry], row, dists[other, -1], neighbors[other, -1])
            mutual[row, entry] = not is_absent
            sizes[other] += is_absent


@kernel
def _fill_csr(neighbors: Indices, weights: Floats, mutual: Flags, ends: Indices, out: Csr) -> None:
    starts, columns, data = out
    for row in range(len(neighbors)):
        for entry in range(neighbors.shape[1]):
            other, weight = unsigned(neighbors[row, entry]), weights[row, entry]
            slot = starts[row] + entry
            columns[slot], data[slot] = other, weight * (1 + mutual[row, entry])
            if not mutual[row, entry]:
                columns[ends[other]], data[ends[other]] = row, weight
                ends[other] += 1


@kernel
def _add_cut_weights(graph: Csr, labels: Labels, cuts: Floats, volumes: Floats) -> None:
    starts, columns, weights = graph
    for row in range(len(labels)):
        own, outward, total = labels[row], 0.0, 0.0
        for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            outward += weights[entry] * (labels[columns[entry]] != own)
            total += weights[entry]
        cuts[own] += outward
        volumes[own] += total
