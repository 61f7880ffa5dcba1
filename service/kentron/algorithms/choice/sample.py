"""The rows on which fits are judged: all of them, or a sample."""

from functools import cached_property

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.choice.separation import separations
from kentron.algorithms.kmeans.fit import Fit, Fitter
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.columns import column_stats

_MOST_ROWS, _FEWEST_ROWS = 8192, 3000
_MOST_CELLS = 1 << 19


class EvaluationSample:
    def __init__(self, kmeans: Fitter, steps: Floats | None, seed: int) -> None:
        """`steps` is the distance between neighbouring values in columns of counts, otherwise 0."""
        self.random, self.exponent = np.random.default_rng(seed), kmeans.exponent
        self.population = kmeans.weighty
        self.mean_weight = kmeans.total_weight / self.population
        size = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // kmeans.width))
        self.sampled = self.population > size
        positions = np.arange(min(size, self.population))
        if self.sampled:
            positions = np.sort(self.random.choice(self.population, size, replace=False))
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
        return self.separations_of(
            self.centers(fit), self.labels(fit), fit.weights / self.mean_weight
        )

    def separations_of(self, centers: Floats, labels: Labels, sizes: Floats) -> Floats:
        rows = self.rows + self._jitter[0]
        if self.points.has_missing:
            # A gap takes its own center's value, blurred by the clusters' spread in that column.
            own = centers[labels]
            blur = np.nan_to_num(column_stats(rows - own).deviation) * self._jitter[1]
            rows = np.where(np.isnan(rows), own + blur, rows)
        return separations(rows, self.weights, labels, centers, sizes)

    @cached_property
    def _jitter(self) -> tuple[Floats | float, Floats | float]:
        """The empty space between one count and the next is not a valley."""
        random, shape = np.random.default_rng(0), self.rows.shape
        spread = (
            0.0
            if self._steps is None or not self._steps.any()
            else random.uniform(-0.5, 0.5, shape) * self._steps
        )
        return spread, random.normal(size=shape) if self.points.has_missing else 0.0
