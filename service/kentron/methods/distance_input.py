"""What the methods that need only distances share, whether given rows or a proximity matrix."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.distances.spaces import MatrixSpace, RowSpace, Space
from kentron.algorithms.matrix.labels import renumbered
from kentron.algorithms.medoids import approximate_medoids
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.runtime.execution import stage
from kentron.errors import OptionError
from kentron.models.assigners import NearestRow
from kentron.preprocessing.preparation import Requirements, prepare
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.proximities import PreparedMatrix, read_proximities
from kentron.preprocessing.selection import row_weights
from kentron.results.cluster_stats import center_codes
from kentron.results.summary import Clustering
from kentron.schemas.metrics import MetricOptions
from kentron.tables.source import TableSource

_NEIGHBOR_SAMPLE = 1000  # rows, of which ten lie beyond the 99th percentile that is sought


class DistanceInput(NamedTuple):
    prepared: Prepared | PreparedMatrix
    space: Space
    weights: Floats | None
    similarities: Floats | None = None  # a similarity matrix as it was given, if that was asked for


def prepare_distances(
    source: TableSource,
    options: MetricOptions,
    requirements: Requirements | None = None,
    keep_similarities: bool = False,
) -> DistanceInput:
    if options.input is None or options.input == "pattern":
        requirements = requirements or Requirements(options.metric_name, options.r)
        rows = (prepared := prepare(source, options, requirements)).rows
        metric = prepared.preprocessor.metric().fitted_to(rows.values, with_missing_costs=True)
        return DistanceInput(prepared, RowSpace(rows.values, metric), rows.weights)
    if isinstance(weights := getattr(options, "weights", None), str | int):
        raise OptionError("With a proximity matrix, `weights` is a list.")
    table, is_similarity = source.sample().table, options.input == "similarity"
    with stage("preparing", 0.05, 0.1):
        given = read_proximities(table, options.input)
        similarities = given.matrix.copy() if keep_similarities and is_similarity else None
        space = MatrixSpace(given.dissimilarities() if is_similarity else given.matrix)
    matrix = PreparedMatrix(given.names, table.notices)
    return DistanceInput(matrix, space, row_weights(space.count, weights), similarities)


def clustering_from_labels(
    data: DistanceInput, labels: Labels, neighbor_distances: Floats | None = None
) -> Clustering:
    """For a method that has no centers. A new row will join its nearest training row's cluster.

    `neighbor_distances` are those from each row to its nearest other, if the method knows them.
    """
    prepared, space, k, codes = data.prepared, data.space, int(labels.max()) + 1, None
    with stage("describing", 0.95, 1):
        keys = None
        if isinstance(prepared, Prepared):
            keys = prepared.preprocessor.sort_keys(codes := center_codes(prepared.rows, labels, k))
        labels, order = renumbered(labels, keys)
        typical, distances = approximate_medoids(space, labels, k)
        if codes is None or not isinstance(space, RowSpace):
            return Clustering(labels, distances, typical=typical)
        if neighbor_distances is None:
            sample = np.random.default_rng(0).permutation(space.count)[:_NEIGHBOR_SAMPLE]
            found = nearest_neighbors(space.between(sample), min(2, space.count), skip_self=False)
            neighbor_distances = found[1][:, -1]  # the first neighbour is the row itself
    assigner = NearestRow(space.values, labels, space.metric)
    return Clustering(labels, distances, codes[order], assigner, typical, neighbor_distances)
