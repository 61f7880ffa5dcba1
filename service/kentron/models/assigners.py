"""Assigners: the part of a model that labels prepared rows."""

from functools import cached_property

import msgspec
import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.density.regions import NOISE
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.hierarchy.bayesian import likeliest_clusters
from kentron.algorithms.hierarchy.evidence import BERNOULLI, Prior
from kentron.algorithms.kmeans.few_rows import nearest_of_few
from kentron.algorithms.kmeans.fit import nearest_centers
from kentron.algorithms.matrix.rows import as_rows, squared_distances
from kentron.algorithms.mixture.em import Mixture
from kentron.algorithms.neighbors import nearest_neighbors


class NearestCenter(msgspec.Struct):
    centers: Floats  # k by coordinates
    cosine: bool  # rows and centers have unit length, so 1 - cos is half the squared distance

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        if few := nearest_of_few(values, self.centers):
            return few[0], self.from_squares(few[1])
        labels = nearest_centers(values, self.centers)
        return labels, self.distances(values, labels)

    def distances(self, values: Matrix, labels: Labels, factors: Floats | None = None) -> Floats:
        squares = squared_distances(as_rows(values, None, factors), self.centers, labels)
        return self.from_squares(squares)

    def from_squares(self, squares: Floats) -> Floats:
        return np.divide(squares, 2, out=squares) if self.cosine else np.sqrt(squares, out=squares)


class NearestRow(msgspec.Struct, dict=True):
    """A new row takes the label of the nearest of `rows`: the medoids, or all training rows."""

    rows: Matrix
    labels: Labels
    metric: Metric

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        nearest, lengths = nearest_neighbors(self._space.from_new_rows(values), 1, skip_self=False)
        return self.labels[nearest[:, 0]], lengths[:, 0]

    @cached_property
    def _space(self) -> RowSpace:
        return RowSpace(self.rows, self.metric)


class WithinReach(NearestRow):
    """As `NearestRow`, but a row beyond its cluster's reach is noise. So may `rows` be."""

    reaches: Floats  # (k,)

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        labels, lengths = super().assign(values)
        labels[lengths > np.append(self.reaches, np.inf)[labels]] = NOISE
        return labels, lengths


class HighestPosterior(msgspec.Struct):
    """A row joins its likeliest component. Its distance is that to the component's mean."""

    mixture: Mixture

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        posteriors, _ = self.mixture.posteriors(as_rows(values), bool(np.isnan(values).any()))
        labels = posteriors.argmax(axis=1).astype(np.int32)
        return labels, self.distances(values, labels)

    def distances(self, values: Matrix, labels: Labels) -> Floats:
        means = np.ascontiguousarray(self.mixture.means)
        return np.sqrt(squared_distances(as_rows(values), means, labels))


class HighestPredictive(msgspec.Struct):
    """For `bhc`. A row's distance is minus the log of its predictive density in its cluster."""

    columns: Indices  # these three standardise the coordinates, as in training
    shifts: Floats
    divisors: Floats
    clusters: Floats  # each cluster's sufficient statistics
    prior: Prior

    def assign(self, values: Matrix) -> tuple[Labels, Floats]:
        rows = (values[:, self.columns] - self.shifts) / self.divisors
        low, high = (0, 1) if self.prior.family == BERNOULLI else (-1e6, 1e6)  # against overflow
        return likeliest_clusters(rows.clip(low, high), self.clusters, self.prior)


Assigner = NearestCenter | NearestRow | WithinReach | HighestPosterior | HighestPredictive


def assign(assigner: Assigner, values: Matrix) -> tuple[Labels, Floats]:
    """Each row's cluster and its distance from it. There may be no rows."""
    return assigner.assign(values) if len(values) else (np.empty(0, np.int32), np.empty(0))
