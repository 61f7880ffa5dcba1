from functools import cache

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.choice.search import choose_by_kmeans, settle
from kentron.algorithms.distances.spaces import RowSpace, Space
from kentron.algorithms.matrix.labels import renumbered
from kentron.algorithms.medoids import Medoids, find_medoids
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.runtime.execution import stage
from kentron.errors import DataError
from kentron.methods.choice_of_k import chooser_for_distances, report_choice
from kentron.methods.distance_input import prepare_distances
from kentron.models.assigners import NearestRow
from kentron.preprocessing.prepared import Prepared
from kentron.results.output import Output
from kentron.results.summary import Clustering, summarize
from kentron.schemas.kmedoids import KMedoidsOptions, KMedoidsResult
from kentron.tables.source import TableSource


def kmedoids(source: TableSource, options: KMedoidsOptions) -> Output[KMedoidsResult]:
    prepared, space, weights, _ = data = prepare_distances(source, options)

    @cache
    def medoids_for(k: int) -> Medoids:
        with stage("searching", 0.2, 0.95):
            return find_medoids(space, k, weights, options.seed)

    k, fields = options.k, {}
    if k is None:
        with stage("choosing k", 0.1, 0.2):
            chooser, sample = chooser_for_distances(data)
            choice = choose_by_kmeans(chooser)
        choice = settle(chooser, choice, lambda k: _assign(space, medoids_for(k).rows)[0][sample])
        k, fields = choice.k, report_choice(choice, prepared.notices)
    medoids, sample_size = medoids_for(k)
    if sample_size:
        message = f"The medoids were chosen on a sample of {sample_size:,} rows."
        prepared.notices.add("sampled", f"{message} Labels and cost cover every row.")
    if isinstance(prepared, Prepared) and isinstance(space, RowSpace):
        keys = prepared.preprocessor.sort_keys(prepared.rows.codes[medoids])
        medoids = medoids[np.lexsort(keys.T[::-1])]
        labels, distances = _assign(space, medoids)
        assigner = NearestRow(space.values[medoids], np.arange(k, dtype=np.int32), space.metric)
        centers = prepared.rows.codes[medoids].astype(np.float64)
        clustering = Clustering(labels, distances, centers, assigner, medoids)
        medoids = prepared.rows.in_table(medoids)
    else:
        labels, distances = _assign(space, medoids)
        labels, order = renumbered(labels, None)
        clustering = Clustering(labels, distances, typical=(medoids := medoids[order]))
    with np.errstate(over="ignore"):
        cost = float((distances if weights is None else distances * weights).sum())
    if not np.isfinite(cost):
        raise DataError("The values or weights are too large: the cost would overflow float64.")
    output = summarize(prepared, clustering, KMedoidsResult, medoids=medoids, cost=cost, **fields)
    names = output.result.row_names
    output.result.medoid_names = names and [names[row] for row in medoids]
    return output


def _assign(space: Space, medoids: Indices) -> tuple[Labels, Floats]:
    nearest, distances = nearest_neighbors(space.between(None, medoids), 1, skip_self=False)
    labels = nearest[:, 0].astype(np.int32)
    labels[medoids] = np.arange(len(medoids))  # a given matrix may put two medoids at distance 0
    return labels, distances[:, 0]
