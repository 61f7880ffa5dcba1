"""The rows on which the classic scores of a sweep are computed: all, or a uniform sample."""

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.kmeans.fit import Fit, Fitter
from kentron.algorithms.kmeans.points import Points

_MAX_ROWS, _MIN_ROWS = 8192, 3000  # silhouettes take quadratic time, and vary little by then
_MAX_CELLS = 1 << 19  # lowers the row limit beyond 64 columns, to bound the time


class EvaluationSample:
    def __init__(self, kmeans: Fitter, seed: int) -> None:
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
        self._labels: dict[int, Labels] = {}

    def centers(self, fit: Fit) -> Floats:
        return np.ldexp(fit.centers, self.exponent)

    def labels(self, fit: Fit) -> Labels:
        if fit.k not in self._labels:
            self._labels[fit.k] = self.points.labels_for(self.centers(fit))
        return self._labels[fit.k]
