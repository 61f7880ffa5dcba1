"""Assigners: the part of a model that labels prepared rows."""

import msgspec
import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.hierarchy.bayesian import likeliest_clusters
from kentron.algorithms.hierarchy.evidence import BERNOULLI, Prior
from kentron.algorithms.kmeans.fit import nearest_centers
from kentron.algorithms.matrix.rows import as_rows, squared_distances
from kentron.algorithms.mixture.em import Mixture
from kentron.algorithms.neighbors import nearest_neighbors


class NearestCenter(msgspec.Struct):
    centers: Floats
    cosine: bool

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        """Each row's cluster, and its distance from it."""
        labels = nearest_centers(values, self.centers)
        return labels, self.distances(values, labels)

    def distances(self, values: Matrix, labels: Labels, factors: Floats | None = None) -> Floats:
        squares = squared_distances(as_rows(values, None, factors), self.centers, labels)
        return np.divide(squares, 2, out=squares) if self.cosine else np.sqrt(squares, out=squares)


class NearestRow(msgspec.Struct):
    """The rows are medoids, or all the training rows."""

    rows: Matrix
    labels: Labels
    metric: Metric

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        distances = RowSpace(self.rows, self.metric, values).from_queries()
        nearest, lengths = nearest_neighbors(distances, 1, skip_self=False)
        return self.labels[nearest[:, 0]], lengths[:, 0]


class HighestPosterior(msgspec.Struct):
    mixture: Mixture

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        posteriors, _ = self.mixture.posteriors(as_rows(values), bool(np.isnan(values).any()))
        labels = posteriors.argmax(axis=1).astype(np.int32)
        return labels, self.distances(values, labels)

    def distances(self, values: Matrix, labels: Labels) -> Floats:
        return np.sqrt(
            squared_distances(as_rows(values), np.ascontiguousarray(self.mixture.means), labels)
        )


class HighestPredictive(msgspec.Struct):
    """The distance is minus the log of a row's density in its cluster."""

    columns: Indices
    shifts: Floats
    divisors: Floats
    clusters: Floats
    prior: Prior

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        rows = (values[:, self.columns] - self.shifts) / self.divisors
        return likeliest_clusters(
            rows.clip(0, 1) if self.prior.family == BERNOULLI else rows.clip(-1e6, 1e6),
            self.clusters,
            self.prior,
        )


Assigner = NearestCenter | NearestRow | HighestPosterior | HighestPredictive


def assign(assigner: Assigner, values: Matrix) -> tuple[Labels, Floats]:
    """Each row's cluster and its distance from it. There may be no rows."""
    return assigner.assign(values) if len(values) else (np.empty(0, np.int32), np.empty(0))
