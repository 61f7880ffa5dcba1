"""The `RowSampler` for rows in memory."""

import numpy as np
from numpy.random import Generator

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.kmeans.data import Sample, SamplingWeights
from kentron.algorithms.kmeans.nearest import Nearest, Sketched
from kentron.algorithms.matrix.labels import cluster_weights
from kentron.algorithms.matrix.rows import Rows, squared_distances, take_rows, weight_of, weighted
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.memory import spillable_copy

_UNASSIGNED = np.empty(0, np.int32), np.empty(0)


class LocalSampler:
    def __init__(self, points: Sketched) -> None:
        self._points = points
        self._labels, self._distances = _UNASSIGNED

    def weigh_by(self, centers: Floats) -> tuple[float, Floats]:
        rows = self._points.rows
        self._labels, self._distances = _UNASSIGNED  # free the old arrays first
        self._labels = Nearest(self._points, centers).labels
        self._distances = spillable_copy(squared_distances(rows, centers, self._labels))
        weights = rows.weights if len(rows.weights) else None
        cost = float(weighted(rows, self._distances).sum())
        return cost, cluster_weights(self._labels, weights, len(centers))

    def draw(self, scheme: SamplingWeights, size: int, random: Generator) -> Sample:
        rows, clusters = self._points.rows, len(scheme.by_cluster)
        jitter = random.random(size + 3 * clusters)  # each cluster may need a few extra
        drawn, weights = np.empty(len(jitter), np.int64), np.empty(len(jitter))
        workspace = np.empty((2, clusters))
        labels, distances = self._labels, self._distances
        count = _draw(rows, labels, distances, scheme, size, jitter, workspace, drawn, weights)
        return Sample(take_rows(rows, drawn[:count]), weights[:count])


@kernel
def _draw(
    rows: Rows,
    labels: Labels,
    distances: Floats,
    scheme: SamplingWeights,
    size: int,
    jitter: Floats,
    workspace: Floats,
    drawn: Indices,
    weights: Floats,
) -> int:
    """Fill `drawn` and `weights` by stratified sampling, and return the number of rows drawn.

    Each cluster's rows are cut into strata of one expected draw, which falls at a random place in
    its stratum. So no cluster is missed, and periodic data cannot align with the draws.
    """
    until_draw, rest_of_stratum = workspace[0], workspace[1]
    for cluster in range(len(until_draw)):
        until_draw[cluster], rest_of_stratum[cluster] = jitter[cluster], 1 - jitter[cluster]
    used, count = len(until_draw), 0
    for row in range(rows.height):
        cluster, probability = unsigned(0), scheme.by_cluster[0]
        if len(labels):
            cluster = unsigned(labels[row])
            probability = scheme.by_cluster[cluster] + scheme.by_cost * distances[row]
        until_draw[cluster] -= size * probability * weight_of(rows, row)
        draws = 0
        while until_draw[cluster] < 0 and used < len(jitter):
            until_draw[cluster] += rest_of_stratum[cluster] + jitter[used]
            rest_of_stratum[cluster] = 1 - jitter[used]
            used, draws = used + 1, draws + 1
        if draws:
            drawn[count], weights[count] = row, draws / (size * probability)
            count += 1
    return count
