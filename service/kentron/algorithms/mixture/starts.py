"""Starting points for EM: the clusters of k-means, with their pooled covariance."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.kmeans.fit import KMeans
from kentron.algorithms.kmeans.points import check_magnitude
from kentron.algorithms.kmeans.search import Effort
from kentron.algorithms.matrix.columns import ColumnStats, column_stats
from kentron.algorithms.matrix.labels import cluster_means
from kentron.algorithms.matrix.linear import principal_components, project, scatter_matrix
from kentron.algorithms.matrix.rows import as_rows, distinct_rows
from kentron.algorithms.matrix.sampling import lightweight_coreset
from kentron.algorithms.matrix.scaling import rescaled
from kentron.algorithms.mixture.em import CovarianceType, Mixture
from kentron.errors import DataError

_RIDGE = 1e-6  # as a fraction of the variance within the starting clusters, so it has no unit
# A sample needs enough draws to place each mean, and to estimate the pooled covariance.
_DRAWS_PER_CLUSTER, _DRAWS_PER_COLUMN, _ROWS_PER_DRAW = 128, 20, 8


@dataclass(frozen=True)
class Starts:
    values: Matrix
    weights: Floats | None
    has_missing: bool
    kind: CovarianceType

    def sampled(self, k: int, seed: int) -> Starts:
        """Switch to a sample if there are many rows. EM on all rows corrects the sampling error."""
        height, width = self.values.shape
        size = max(_DRAWS_PER_CLUSTER * k, _DRAWS_PER_COLUMN * width, height // _ROWS_PER_DRAW)
        if self.has_missing or height < 2 * size:
            return self
        check_magnitude(float((self._stats.high / 2 - self._stats.low / 2).max()), height)
        weights = np.ones(height) if self.weights is None else self.weights
        random = np.random.default_rng(seed)
        rows, weights = lightweight_coreset(weights, self._squared_scores, size, random)
        sample = replace(self, values=self.values[rows], weights=weights)
        return sample if len(distinct_rows(as_rows(sample.values), k)) == k else self

    def mixture(self, k: int, effort: Effort, sphered: bool, seed: int) -> tuple[Mixture, Floats]:
        """Return a starting mixture, and the ridge that EM should add to its variances."""
        sphered = sphered and len(distinct_rows(as_rows(self._sphered, self.weights), k)) == k
        kmeans = KMeans(self._sphered if sphered else self.values, self.weights)
        fit = kmeans.fit(k, effort, seed=seed)
        labels, grand_means = fit.label_rows(), np.tile(self._mean, (k, 1))
        origins = grand_means if sphered else fit.centers
        means = cluster_means(self.values, self.weights, labels, origins, self.has_missing)
        means = np.where(np.isnan(means), grand_means, means)
        offsets = self._zero_missing(self.values - means.take(labels, axis=0))
        # A column that is constant within clusters uses its overall deviation, or the largest one.
        within, overall = column_stats(offsets, self.weights).deviation, self._stats.deviation
        fallback = np.where(overall > 0, overall, overall.max() or 1)
        variances = np.where(within > 1e-9 * overall, within, fallback) ** 2
        weight = fit.weights.sum()
        if self.kind == "diag":
            covariance = variances[None]
        elif self.kind == "spherical":
            covariance = np.full((1, len(variances)), variances.mean())
        else:
            scatter = scatter_matrix(offsets, np.zeros(len(variances)), self.weights)
            covariance = scatter / weight + _RIDGE * np.diag(variances)
        mixture = Mixture(fit.weights / weight, means, np.tile(covariance, (k, 1, 1)))
        return mixture, _RIDGE * variances

    @cached_property
    def _stats(self) -> ColumnStats:
        stats = column_stats(self.values, self.weights)
        if 0 < stats.deviation.max() < 1e-140:
            problem = "The values are too small: their variances would vanish in float64."
            raise DataError(f"{problem} Set scale=zscore.")
        return stats

    @cached_property
    def _mean(self) -> Floats:
        return np.nan_to_num(self._stats.mean)

    def _z_scores(self) -> Floats:
        divisors = np.where(self._stats.deviation > 0, self._stats.deviation, 1.0)
        return rescaled(self.values, self._mean, divisors)

    @cached_property
    def _squared_scores(self) -> Floats:
        """Each row's sum of squared z-scores, capped since a row of weight 0 may be far out."""
        scores = self._z_scores()
        return np.asarray(np.einsum("ij,ij->i", scores, scores).clip(max=1e100))

    @cached_property
    def _sphered(self) -> Floats:
        """The rows with equal variance in all directions, so k-means cuts fewer long clusters."""
        if self.kind in ("diag", "spherical"):
            return self._z_scores()
        scores, origin = self._zero_missing(self._z_scores()), np.zeros(self.values.shape[1])
        _, axes, shares = principal_components(scores, origin, self.weights, 1.0)
        return project(scores, origin, axes / np.sqrt(shares[:, None] + 1e-9))

    def _zero_missing(self, offsets: Floats) -> Floats:
        return np.nan_to_num(offsets, copy=False) if self.has_missing else offsets
