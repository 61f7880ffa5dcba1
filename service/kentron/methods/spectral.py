import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.fit import check_distinct
from kentron.algorithms.matrix.rows import as_rows, distinct_rows
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.spectral.partition import cluster_graph, cluster_space
from kentron.errors import DataError
from kentron.methods.distance_input import clustering_from_labels, prepare_distances
from kentron.results.output import Output
from kentron.results.summary import summarize
from kentron.schemas.spectral import SpectralOptions, SpectralResult
from kentron.tables.source import TableSource


def spectral(source: TableSource, options: SpectralOptions) -> Output[SpectralResult]:
    prepared, space, _, graph = data = prepare_distances(source, options, keep_similarities=True)
    with stage("clustering", 0.1, 0.95):
        if graph is None:
            found = cluster_space(space, options.k, options.seed)
        else:
            _make_adjacency(graph, options.k or 1)
            found = cluster_graph(graph, space, options.k, options.seed)
    if not options.k:
        k = found.labels.max() + 1
        message = f"No `k` was given, so {k} was chosen by the gaps between `eigenvalues`."
        prepared.notices.add("k_chosen", message)
    if not found.converged:
        message = "The eigenvectors had not quite settled, so the eigenvalues are upper bounds."
        prepared.notices.add("not_converged", message)
    clustering = clustering_from_labels(data, found.labels)
    return summarize(prepared, clustering, SpectralResult, eigenvalues=found.eigenvalues)


def _make_adjacency(similarities: Floats, k: int) -> None:
    """Turn a similarity matrix, in place, into a graph's edge weights."""
    if similarities.min() < 0:
        advice = "Shift them, or use `hierarchical`."
        raise DataError(f"`spectral` needs similarities that are not negative. {advice}")
    check_distinct(k, len(distinct_rows(as_rows(similarities), k)))
    similarities /= similarities.max() or 1
    np.fill_diagonal(similarities, 0)
    is_isolated = ~similarities.any(axis=1)  # a self-loop keeps such a row's degree above 0
    np.fill_diagonal(similarities, is_isolated)
