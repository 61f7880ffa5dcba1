from functools import cache

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import RowSpace, Space
from kentron.algorithms.matrix.labels import renumbered
from kentron.algorithms.medoids import Medoids, find_medoids
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.runtime.execution import stage
from kentron.errors import DataError
from kentron.models.assigners import NearestRow
from kentron.schemas.kmedoids import KMedoidsOptions, KMedoidsResult
from kentron.tasks.clustering import describe
from kentron.tasks.measured import measure
from kentron.tasks.work import Work

_K_AT_ONCE = 5


def run(work: Work) -> KMedoidsResult:
    options = work.options(KMedoidsOptions)
    measured = measure(work, options)
    space, fitted = measured.space, measured.fitted

    @cache
    def medoids_for(k: int) -> Medoids:
        with stage("searching", 0.1, 0.95):
            return find_medoids(space, k, measured.weights, options.seed)

    def labels_for(k: int) -> Labels:
        return _assign(space, medoids_for(k).rows)[0]

    k = options.k or measured.best_by_silhouette(labels_for, space.count, _K_AT_ONCE)
    medoids, sample_size = medoids_for(k)
    if sample_size:
        measured.table.notices.add(
            "sampled",
            f"The medoids were chosen on a sample of {sample_size:,} rows. "
            "Labels and cost cover every row.",
        )
    if fitted and isinstance(space, RowSpace):
        medoids = medoids[np.lexsort(fitted.codes[medoids].T[::-1])]
        labels, distances = _assign(space, medoids)
        rule = NearestRow(space.values[medoids], np.arange(k, dtype=np.int32), space.metric)
        centers = fitted.codes[medoids].astype(np.float64)
        fields = describe(work, options, fitted, labels, distances, centers, rule, medoids)
        medoids = medoids if fitted.rows is None else fitted.rows[medoids]
    else:
        labels, distances = _assign(space, medoids)
        labels, order = renumbered(labels, None)
        medoids = medoids[order]
        fields = measured.describe_matrix(labels, medoids, distances)
    with np.errstate(over="ignore"):
        costs = distances if measured.weights is None else distances * measured.weights
        cost = float(costs.sum())
    if not np.isfinite(cost):
        raise DataError("The values or weights are too large: the cost would overflow float64.")
    names = fields["row_names"] and [fields["row_names"][row] for row in medoids]
    return KMedoidsResult(**fields, medoids=medoids, medoid_names=names, cost=cost)


def _assign(space: Space, medoids: Indices) -> tuple[Labels, Floats]:
    nearest, distances = nearest_neighbors(space.between(None, medoids), 1, skip_self=False)
    labels = nearest[:, 0].astype(np.int32)
    labels[medoids] = np.arange(len(medoids))  # a matrix may put two of them at distance 0
    return labels, distances[:, 0]
