"""Clusters from a graph's lowest eigenvectors (Ng, Jordan and Weiss 2001).

Rows are seen through a few lenses, from near and sharp to wide. Each gives a partition, and the
one that cuts least across all of the graphs is kept.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Space
from kentron.algorithms.hierarchy.spanning import spanning_tree
from kentron.algorithms.hierarchy.tree import Edges, cut, linkage_matrix
from kentron.algorithms.kmeans.fit import KMeans, check_distinct
from kentron.algorithms.matrix.labels import first_rows
from kentron.algorithms.matrix.scaling import unit_rows
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.algorithms.spectral.eigen import Spectrum, lowest_eigenpairs
from kentron.algorithms.spectral.graph import (
    AffinityParams,
    Graph,
    normalised_cut,
    similarity_graphs,
)

_LENSES = (AffinityParams(15, 7, 8), AffinityParams(10, 4, 4), AffinityParams(30, 15, 8))
_ROWS_FOR_FEWER_LENSES = (100_000, 3000)
_EIGENGAP_RANGE = 36
_CLEAR_GAP, _DECISIVE_GAP = 12, 300  # ratios of one eigenvalue to the one before
_NEGLIGIBLE_CUT = 0.01
_JOINING_ROWS = 5000


class Partition(NamedTuple):
    labels: Labels
    eigenvalues: Floats
    converged: bool = True


def cluster_space(space: Space, k: int | None, seed: int) -> Partition:
    if space.count == 1 or k == space.count == 2:
        check_distinct(k or 1, 1 + int(space.between().matrix().any()))
        labels = np.arange(space.count, dtype=np.int32)
        return Partition(labels, np.array([0.0, 2.0])[: space.count])
    lenses = _LENSES[: 1 + sum(space.count <= rows for rows in _ROWS_FOR_FEWER_LENSES)]
    half_a_cluster = max(2, space.count // (k or 2) // 2)  # a neighbourhood must not be wider
    count = min(max(lens.neighbors for lens in lenses), half_a_cluster, space.count - 1)
    with stage("finding neighbours", 0, 0.3):
        neighbors, lengths = nearest_neighbors(space.between(), count, skip_self=True)
    if (twins := lengths == 0).any():
        pairs = np.nonzero(twins)[0], neighbors[twins]
        ties = sparse.coo_array((twins[twins], pairs), shape=(space.count,) * 2)
        kinds, kind_of = connected_components(ties, directed=False)
        found = cluster_space(space.subset(first_rows(kind_of, kinds)), k, seed)
        return found._replace(labels=found.labels[kind_of])
    check_distinct(k or 1, space.count)
    graphs = similarity_graphs(neighbors, lengths, lenses)
    partitions, span = [], 0.7 / len(graphs)
    for at, graph in enumerate(graphs):
        with stage("finding eigenvectors", 0.3 + at * span, 0.3 + (at + 1) * span):
            partitions.append(cluster_graph(graph, space, k, seed))
        k = k or int(partitions[0].labels.max()) + 1
    return _least_cutting(partitions, graphs)


def _least_cutting(partitions: list[Partition], graphs: list[sparse.csr_array]) -> Partition:
    """A cut is judged against the eigenvalue of the next split that the graph offers."""
    k = int(partitions[0].labels.max()) + 1
    next_splits = np.array([found.eigenvalues[: k + 1][-1] for found in partitions]) + 1e-9
    cuts = np.array(
        [[normalised_cut(graph, found.labels) for graph in graphs] for found in partitions]
    )
    return partitions[int(np.log(cuts / next_splits + _NEGLIGIBLE_CUT).sum(axis=1).argmin())]


def cluster_graph(graph: Graph, space: Space, k: int | None, seed: int) -> Partition:
    """`space` says which pieces to join if the graph has more than k."""
    check_distinct(k or 1, space.count)
    pieces, piece_of = connected_components(graph, connection="strong")  # which needs no transpose
    if k is None and pieces >= _EIGENGAP_RANGE:
        k = pieces
    if k and pieces > k:
        return Partition(_joined(piece_of, pieces, space, k), np.zeros(k + 1))
    count = min((k or _EIGENGAP_RANGE) + 1, space.count)
    size = 60 * (count + 16) * space.count
    require_memory(size, f"Finding {count:,} eigenvectors", "Lower k, or use `kmeans`.")
    spectrum = lowest_eigenpairs(graph, count, np.random.default_rng(seed))
    k = k or _by_eigengap(spectrum, pieces)
    if k == pieces:
        return Partition(piece_of, spectrum.values, spectrum.converged)
    return Partition(_split(spectrum.vectors[:, :k]), spectrum.values, spectrum.converged)


def _split(vectors: Floats) -> Labels:
    """k-means on the rows' directions. It starts from the orthogonal axes nearest to the rows that
    a pivoted QR picks, which is about one from each cluster (Damle, Minden and Ying 2019).
    """
    directions = unit_rows(vectors)[0]
    _, pivots = linalg.qr(vectors.T, mode="r", pivoting=True, check_finite=False)
    left, _, right = np.linalg.svd(directions[pivots[: vectors.shape[1]]])
    return KMeans(directions).fit_from(left @ right).label_rows()


def _by_eigengap(spectrum: Spectrum, pieces: int) -> int:
    """The widest gap by ratio, and of decisive ones the last. With no clear one, the pieces."""
    values = spectrum.values[: max(3, len(spectrum.vectors) // 2 + 1)]
    ratios = np.minimum(values[1:] / (values[:-1] + 1e-9), _DECISIVE_GAP)
    ratios[: max(pieces - 1, 1)] = 0
    best = len(ratios) - int(ratios[::-1].argmax())
    return best if ratios.max() >= _CLEAR_GAP else pieces


def _joined(piece_of: Labels, pieces: int, space: Space, k: int) -> Labels:
    """Single linkage among the pieces, as a sample of their rows shows it."""
    sample = np.arange(0, space.count, space.count // _JOINING_ROWS + 1)
    rows: Indices = np.union1d(first_rows(piece_of, pieces), sample)
    tree = spanning_tree(space.subset(rows))
    ends = piece_of[rows[tree.rows]]
    # Ranks stand for the lengths, because a zero would be read as no edge.
    _, first = np.unique(np.sort(ends), axis=0, return_index=True)
    ranks = sparse.csr_array((first + 1.0, tuple(ends[first].T)), shape=(pieces, pieces))
    bridges = minimum_spanning_tree(ranks).tocoo()
    edges = Edges(np.c_[bridges.row, bridges.col].astype(np.int64), bridges.data)
    return cut(linkage_matrix(edges.ascending()), k)[piece_of]
