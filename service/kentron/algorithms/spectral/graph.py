"""A sparse similarity graph with no bandwidth to tune and no unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels, Listed
from kentron.algorithms.neighbors.heap import follows
from kentron.algorithms.runtime.compiler import kernel, unsigned

Graph = sparse.csr_array | Floats

_SPARSEST = 10
_WEAKEST_TIE = 1e-9


class AffinityParams(NamedTuple):
    """One way to weigh the ties between neighbours."""

    neighbors: int
    scale_rank: int
    contrast: float


def similarity_graphs(
    neighbors: Indices, lengths: Floats, lenses: Sequence[AffinityParams]
) -> list[sparse.csr_array]:
    """exp(-d² / (s_i s_j)), where s is a row's mean distance to its nearest few (after Zelnik-Manor
    and Perona 2004). That alone hides density, and would sooner cut a long band across than along
    the thin gap beside it, so ties also weaken where rows are sparse.
    """
    sparsity = lengths.mean(axis=1)
    relative = np.clip(sparsity / np.median(sparsity), 1 / _SPARSEST, _SPARSEST)
    graphs = []
    for lens in lenses:
        near, reach = neighbors[:, : lens.neighbors].copy(), lengths[:, : lens.neighbors].copy()
        scales = reach[:, : min(lens.scale_rank, (reach.shape[1] + 1) // 2)].mean(axis=1)
        faintness = relative ** (-lens.contrast / 2)
        with np.errstate(over="ignore"):
            ties = np.exp(-(reach / scales[:, None]) * (reach / scales.take(near)))
        ties = np.maximum(ties, _WEAKEST_TIE) * (faintness[:, None] * faintness.take(near))
        graphs.append(_both_ways(near, reach, ties))
    return graphs


def normalised_cut(graph: sparse.csr_array, labels: Labels) -> float:
    """The sum over clusters of the share of their ties that leave them."""
    leaving, volumes = np.zeros((2, labels.max() + 1))
    _add_ties(*entries_of(graph), labels, leaving, volumes)
    return float((leaving / volumes).sum())


def entries_of(graph: sparse.csr_array) -> tuple[Indices, Listed, Floats]:
    """Where each row's entries start, their columns, and their ties."""
    columns = graph.indices.astype(np.int32, copy=False).view(np.uint32)
    return graph.indptr.astype(np.int64), columns, graph.data


def _both_ways(neighbors: Indices, lengths: Floats, ties: Floats) -> sparse.csr_array:
    """W + Wᵀ, for the ties W from each row to its neighbours."""
    count, listed = neighbors.shape
    mutual, sizes = np.empty(neighbors.shape, bool), np.full(count, listed)
    _find_mutual(neighbors, lengths, mutual, sizes)
    starts = np.concatenate([[0], sizes.cumsum()])
    columns, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    _lay_out(neighbors, ties, mutual, starts, starts[:-1] + listed, columns, weights)
    narrow = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
    return sparse.csr_array((weights, columns, narrow), shape=(count, count))


@kernel
def _find_mutual(neighbors: Indices, lengths: Floats, mutual: Flags, sizes: Indices) -> None:
    """A row is on its neighbour's list unless it follows the last one there."""
    for row in range(len(neighbors)):
        for entry in range(neighbors.shape[1]):
            other = unsigned(neighbors[row, entry])
            is_absent = follows(lengths[row, entry], row, lengths[other, -1], neighbors[other, -1])
            mutual[row, entry] = not is_absent
            sizes[other] += is_absent


@kernel
def _lay_out(
    neighbors: Indices,
    ties: Floats,
    mutual: Flags,
    starts: Indices,
    ends: Indices,
    columns: Labels,
    weights: Floats,
) -> None:
    for row in range(len(neighbors)):
        for entry in range(neighbors.shape[1]):
            other, tie, at = unsigned(neighbors[row, entry]), ties[row, entry], starts[row] + entry
            columns[at], weights[at] = other, tie * (1 + mutual[row, entry])
            if not mutual[row, entry]:
                columns[ends[other]], weights[ends[other]] = row, tie
                ends[other] += 1


@kernel
def _add_ties(
    starts: Indices, columns: Listed, ties: Floats, labels: Labels, leaving: Floats, volumes: Floats
) -> None:
    for row in range(len(labels)):
        own, outward, total = labels[row], 0.0, 0.0
        for entry in range(unsigned(starts[row]), unsigned(starts[row + 1])):
            outward += ties[entry] * (labels[columns[entry]] != own)
            total += ties[entry]
        leaving[own] += outward
        volumes[own] += total
