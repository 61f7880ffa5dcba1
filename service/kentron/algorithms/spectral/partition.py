"""Clusters from a graph's lowest eigenvectors (Ng, Jordan and Weiss 2001).

Up to three graphs are built, with neighbourhoods of different sizes. Each gives a clustering, and
the one with the lowest normalised cut across all the graphs is kept.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import RowSpace, Space
from kentron.algorithms.hierarchy.spanning import spanning_tree
from kentron.algorithms.hierarchy.tree import Edges, cut, linkage_matrix
from kentron.algorithms.kmeans.fit import KMeans, check_distinct
from kentron.algorithms.matrix.labels import first_rows
from kentron.algorithms.matrix.scaling import unit_rows
from kentron.algorithms.medoids import approximate_medoids, find_medoids
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.neighbors.cells import stratified_order
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.algorithms.runtime.simd import LANES
from kentron.algorithms.spectral.blocks import pivot_rows
from kentron.algorithms.spectral.eigen import Spectrum, lowest_eigenpairs
from kentron.algorithms.spectral.graph import Affinity, Graph, normalised_cut, similarity_graphs

# The first graph is the default. The others have a narrower and a wider neighbourhood.
_AFFINITIES = (Affinity(15, 7, 8), Affinity(10, 4, 4), Affinity(30, 15, 8))
_MAX_ROWS_FOR_EXTRA_GRAPHS = (100_000, 3000)  # for the second and third; each is a full solve
_MAX_EIGENGAP_K = 36  # the largest k that eigengaps can choose, which bounds the eigenvectors
_CLEAR_GAP, _DECISIVE_GAP = 12, 300  # eigenvalue ratios: the least that counts, and a cap
_NEGLIGIBLE_CUT = 0.01  # added to relative cuts, so that one near 0 cannot dominate a sum of logs
_JOINING_ROWS = 5000  # rows sampled to join components, since a spanning tree may be quadratic
_LINK_BYTES = 70  # measured: a neighbour's index and distance, its edges, and their temporaries
_CACHED_CELLS = 1 << 18  # 1 MiB of float32: eigenvectors this small stay in a core's cache


class SpectralFit(NamedTuple):
    labels: Labels
    eigenvalues: Floats
    converged: bool = True


class SpectralProblem:
    """Clusters a space by its neighbour graphs, which fits with different k share."""

    def __init__(self, space: Space, seed: int, max_graphs: int = 3) -> None:
        self._space, self._seed = space, seed
        extra_graphs = sum(space.count <= rows for rows in _MAX_ROWS_FOR_EXTRA_GRAPHS)
        self._affinities = _AFFINITIES[: min(1 + extra_graphs, max_graphs)]
        self._max_graphs = max_graphs
        self._linked: dict[int, list[sparse.csr_array] | _Distinct] = {}  # by neighbours per row

    def fit(self, k: int | None) -> SpectralFit:
        """With no `k`, the eigengap chooses it."""
        space = self._space
        if space.count == 1 or k == space.count == 2:
            check_distinct(k or 1, 1 + int(space.between().matrix().any()))
            labels = np.arange(space.count, dtype=np.int32)
            return SpectralFit(labels, np.array([0.0, 2.0])[: space.count])
        half_cluster = max(2, space.count // (k or 2) // 2)  # the limit on a neighbourhood's size
        widest = max(params.neighbors for params in self._affinities)
        if (count := min(widest, half_cluster, space.count - 1)) not in self._linked:
            self._linked = {count: self._link(count)}
        if isinstance(graphs := self._linked[count], _Distinct):
            fit = graphs.problem.fit(k)
            return fit._replace(labels=fit.labels[graphs.row_of])
        fits, span = [], 0.7 / len(graphs)
        for i, graph in enumerate(graphs):
            with stage("finding eigenvectors", 0.3 + i * span, 0.3 + (i + 1) * span):
                fits.append(cluster_graph(graph, space, k, self._seed))
            k = k or int(fits[0].labels.max()) + 1
        return _lowest_cut(fits, graphs)

    def _link(self, count: int) -> list[sparse.csr_array] | _Distinct:
        space = self._space
        work = f"A graph of {space.count:,} rows"
        require_memory(_LINK_BYTES * count * space.count, work, "Fit a sample, or use `kmeans`.")
        with stage("finding neighbours", 0, 0.3):
            neighbors, dists = nearest_neighbors(space.between(), count, skip_self=True)
        if not (duplicates := dists == 0).any():
            return similarity_graphs(neighbors, dists, self._affinities)
        pairs = np.nonzero(duplicates)[0], neighbors[duplicates]
        links = sparse.coo_array((duplicates[duplicates], pairs), shape=(space.count,) * 2)
        distinct, row_of = connected_components(links, directed=False)
        subset = space.subset(first_rows(row_of, distinct))
        return _Distinct(SpectralProblem(subset, self._seed, self._max_graphs), row_of)


class _Distinct(NamedTuple):
    """Equal rows would make a scale 0, so one row of each is clustered."""

    problem: SpectralProblem
    row_of: Labels  # each row's position among the distinct ones


def _lowest_cut(fits: list[SpectralFit], graphs: list[sparse.csr_array]) -> SpectralFit:
    """Each cut is measured relative to eigenvalue k + 1, which reflects the graph's next split."""
    k = int(fits[0].labels.max()) + 1
    next_splits = np.array([fit.eigenvalues[: k + 1][-1] for fit in fits]) + 1e-9
    cuts = np.array([[normalised_cut(graph, fit.labels) for graph in graphs] for fit in fits])
    return fits[int(np.log(cuts / next_splits + _NEGLIGIBLE_CUT).sum(axis=1).argmin())]


def cluster_graph(graph: Graph, space: Space, k: int | None, seed: int) -> SpectralFit:
    """If the graph has more than k connected components, those nearest in `space` are joined."""
    check_distinct(k or 1, space.count)
    # In a symmetric graph strong components are the ordinary ones, and need no transpose.
    components, component_of = connected_components(graph, connection="strong")
    if k is None and components >= _MAX_EIGENGAP_K:
        k = components
    if k and components > k:
        return SpectralFit(_join_components(component_of, components, space, k), np.zeros(k + 1))
    count = min((k or _MAX_EIGENGAP_K) + 1, space.count)
    size = 60 * (count + 16) * space.count  # bytes, for several copies of the padded block
    require_memory(size, f"Finding {count:,} eigenvectors", "Lower k, or use `kmeans`.")
    graph, order = _with_near_rows_together(graph, space, count)
    spectrum = lowest_eigenpairs(graph, count, np.random.default_rng(seed))
    k, labels = k or _k_by_eigengap(spectrum, components), component_of
    if k != components:
        labels[order] = _cluster_embedding(np.ascontiguousarray(spectrum.vectors[:, :k]))
    return SpectralFit(labels, spectrum.values, spectrum.converged)


def _with_near_rows_together(graph: Graph, space: Space, vectors: int) -> tuple[Graph, Indices]:
    """Renumber the rows in k-d order, so that a product finds their neighbours in the cache."""
    is_large = space.count * max(vectors, LANES) > _CACHED_CELLS
    if not (is_large and isinstance(space, RowSpace)) or space.packs_bits:
        return graph, np.arange(space.count)
    order = stratified_order(space.coordinates, space.params)
    return graph[order][:, order], order


def _cluster_embedding(vectors: Floats) -> Labels:
    """Run k-means on the normalised rows. It starts from the orthogonal axes nearest to the rows
    that a pivoted QR picks, about one from each cluster (Damle, Minden and Ying 2019).
    """
    directions = unit_rows(vectors)[0]
    left, _, right = np.linalg.svd(directions[pivot_rows(vectors)])
    return KMeans(directions).fit_from(left @ right).label_rows()


def _k_by_eigengap(spectrum: Spectrum, components: int) -> int:
    """Return the k at the largest ratio of consecutive eigenvalues, or at the last one to reach the
    cap. If no ratio is clear, return the number of components.
    """
    values = spectrum.values[: max(3, len(spectrum.vectors) // 2 + 1)]
    ratios = np.minimum(values[1:] / (values[:-1] + 1e-9), _DECISIVE_GAP)
    ratios[: max(components - 1, 1)] = 0
    best = len(ratios) - int(ratios[::-1].argmax())
    return best if ratios.max() >= _CLEAR_GAP else components


def _join_components(component_of: Labels, components: int, space: Space, k: int) -> Labels:
    """Join the components into k clusters by single linkage on a sample of their rows.

    Among categories, each combination tends to be a component, and all the gaps are about equal.
    Single linkage would chain nearly all into one, so there k-medoids joins them.
    """
    if isinstance(space, RowSpace) and np.any(space.metric.nominal):
        typical = space.subset(approximate_medoids(space, component_of, components)[0])
        medoids = find_medoids(typical, k, np.bincount(component_of).astype(np.float64), 0).rows
        nearest = nearest_neighbors(typical.between(None, medoids), 1, skip_self=False)[0]
        return np.asarray(nearest[component_of, 0], np.int32)
    sample = np.arange(0, space.count, space.count // _JOINING_ROWS + 1)
    rows: Indices = np.union1d(first_rows(component_of, components), sample)
    tree = spanning_tree(space.subset(rows))
    ends = component_of[rows[tree.rows]]
    # Ranks replace the lengths, because SciPy would read a length of 0 as no edge.
    _, first = np.unique(np.sort(ends), axis=0, return_index=True)
    ranks = sparse.csr_array((first + 1.0, tuple(ends[first].T)), shape=(components, components))
    bridges = minimum_spanning_tree(ranks).tocoo()
    edges = Edges(np.c_[bridges.row, bridges.col].astype(np.int64), bridges.data)
    return cut(linkage_matrix(edges.ascending()), k)[component_of]
