from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.choice.candidates import are_round, count_groups
from kentron.algorithms.choice.search import choose_by_kmeans, settle
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.kmeans.fit import check_distinct
from kentron.algorithms.matrix.rows import as_rows, distinct_rows
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.spectral.partition import SpectralFit, SpectralProblem, cluster_graph
from kentron.errors import DataError
from kentron.methods.choice_of_k import chooser_for_distances, report_choice
from kentron.methods.distance_input import DistanceInput, clustering_from_labels, prepare_distances
from kentron.results.output import Output
from kentron.results.summary import summarize
from kentron.schemas.spectral import SpectralOptions, SpectralResult
from kentron.tables.source import TableSource

_MIN_SURE_ROWS = 150  # among fewer rows, or along one column, chance alone leaves an eigengap


def spectral(source: TableSource, options: SpectralOptions) -> Output[SpectralResult]:
    prepared, space, _, graph = data = prepare_distances(source, options, keep_similarities=True)
    if graph is not None:
        _make_adjacency(graph, options.k or 1)
    problem = SpectralProblem(space, options.seed)

    @cache
    def fit_for(k: int | None) -> SpectralFit:
        with stage("clustering", 0.1 if options.k else 0.4, 0.95):
            if graph is None:
                return problem.fit(k)
            return cluster_graph(graph, space, k, options.seed)

    k, fields = (options.k, {}) if options.k else _choose_k(data, fit_for)
    found = fit_for(k)
    if not found.converged:
        message = "The eigenvectors had not quite settled, so the eigenvalues are upper bounds."
        prepared.notices.add("not_converged", message)
    clustering = clustering_from_labels(data, found.labels)
    return summarize(prepared, clustering, SpectralResult, eigenvalues=found.eigenvalues, **fields)


def _choose_k(
    data: DistanceInput, fit_for: Callable[[int | None], SpectralFit]
) -> tuple[int, dict[str, Any]]:
    """An eigengap decides where there is one, since bent groups show no valleys between means."""
    with stage("choosing k", 0.1, 0.25):
        chooser, sample = chooser_for_distances(data)
        choice, rows = choose_by_kmeans(chooser), chooser.rows
    pieces = np.zeros(len(rows), np.int32)
    if data.similarities is not None:
        pieces = fit_for(None).labels[sample]
    elif choice.structure != "none" or (len(rows) >= _MIN_SURE_ROWS and rows.shape[1] > 1):
        with stage("choosing k", 0.25, 0.4):
            pieces = SpectralProblem(RowSpace(rows, Metric()), 0, max_graphs=1).fit(None).labels
    count = count_groups(pieces)
    has_finer_groups = choice.structure == "clear" and choice.chosen.groups > count
    if count == 1 or (has_finer_groups and data.similarities is None and are_round(rows, pieces)):
        choice = settle(chooser, choice, lambda k: fit_for(k).labels[sample])
        return choice.k, report_choice(choice, data.prepared.notices)
    choice = settle(chooser, choice, lambda k: fit_for(k).labels[sample], count)
    evidence = f"A gap in the eigenvalues shows {count} groups with few ties between them."
    return choice.k, report_choice(
        choice._replace(structure="clear"), data.prepared.notices, evidence
    )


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
