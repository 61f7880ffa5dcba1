"""The rows on which the fits of a sweep are scored: all of them, or a uniform sample."""

from functools import cached_property

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.choice.separation import separations
from kentron.algorithms.kmeans.fit import Fit, Fitter
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.columns import column_stats

_MAX_ROWS, _MIN_ROWS = 8192, 3000  # silhouettes take quadratic time; valleys need enough rows
_MAX_CELLS = 1 << 19  # lowers the row limit beyond 64 columns, to bound the time


class EvaluationSample:
    def __init__(self, kmeans: Fitter, steps: Floats | None, seed: int) -> None:
        """`steps` holds the spacing of the values in each column of counts, and otherwise 0."""
        self.random, self.exponent = np.random.default_rng(seed), kmeans.exponent
        self.total_rows = kmeans.weighted_count
        self.mean_weight = kmeans.total_weight / self.total_rows
        size = min(_MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // kmeans.width))
        self.sampled = self.total_rows > size
        positions = np.arange(min(size, self.total_rows))
        if self.sampled:
            positions = np.sort(self.random.choice(self.total_rows, size, replace=False))
        values, weights = kmeans.rows_at(positions)
        self.rows, self.weights = values.astype(np.float64), weights / self.mean_weight
        self.points = Points(self.rows, self.weights, kmeans.spherical)
        self._steps = steps
        self._labels: dict[int, Labels] = {}

    def centers(self, fit: Fit) -> Floats:
        return np.ldexp(fit.centers, self.exponent)

    def labels(self, fit: Fit) -> Labels:
        if fit.k not in self._labels:
            self._labels[fit.k] = self.points.labels_for(self.centers(fit))
        return self._labels[fit.k]

    def separations(self, fit: Fit) -> Floats:
        sizes = fit.weights / self.mean_weight
        return self.separations_of(self.centers(fit), self.labels(fit), sizes)

    def separations_of(self, centers: Floats, labels: Labels, sizes: Floats) -> Floats:
        rows = self.rows + self._jitter[0]
        if self.points.has_missing:
            # Fill a missing value from the row's center, plus noise of the within-cluster spread.
            own = centers[labels]
            noise = np.nan_to_num(column_stats(rows - own).deviation) * self._jitter[1]
            rows = np.where(np.isnan(rows), own + noise, rows)
        return separations(rows, self.weights, labels, centers, sizes)

    @cached_property
    def _jitter(self) -> tuple[Floats | float, Floats | float]:
        """Return noise for counts, so that their spacing is no valley, and for missing values."""
        random, shape = np.random.default_rng(0), self.rows.shape
        spread: Floats | float = 0.0
        if self._steps is not None and self._steps.any():
            spread = random.uniform(-0.5, 0.5, shape) * self._steps
        return spread, random.normal(size=shape) if self.points.has_missing else 0.0
