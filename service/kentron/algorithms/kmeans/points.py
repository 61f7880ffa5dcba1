"""The `KMeansData` for rows in memory."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.distances.sketch import UNSKETCHED, sketch_of
from kentron.algorithms.kmeans.assignment import LocalAssignment
from kentron.algorithms.kmeans.data import Sample, sample_of
from kentron.algorithms.kmeans.nearest import Nearest
from kentron.algorithms.kmeans.sampler import LocalSampler
from kentron.algorithms.matrix.rows import as_rows, distinct_rows, take_rows
from kentron.errors import DataError

_MAX_COST = 1e300  # leaves a margin of 1e8 below float64's maximum
_BATCH_CELLS = 1 << 20  # keeps each temporary array to about 8 MB


class Points:
    """Holds (rows, columns) values, their weights, and the sketch that all runs on them share.

    With `spherical`, rows (times their `factors`, if given) and centers have unit length. `extent`
    estimates the greatest distance of a row from `origin`.
    """

    def __init__(
        self,
        values: Matrix,
        weights: Floats | None = None,
        spherical: bool = False,
        factors: Floats | None = None,
    ) -> None:
        self.weights = weights
        self.spherical = spherical
        self.count, self.width = values.shape
        self.rows = as_rows(values, weights, factors)
        self.sketch = sketch_of(self.rows)
        self.origin = self.sketch.origin
        self.has_missing = self.sketch.has_missing
        self.total_weight = float(self.count if weights is None else weights.sum())
        self.max_weight = 1.0 if weights is None else float(weights.max())
        self.extent = max(float(self.sketch.norms.max()), 0) ** 0.5 / self.sketch.scale
        self.fully_sketched = bool(self.sketch.norms.min() > UNSKETCHED)
        if not self.fully_sketched:
            self._widen_extent(np.flatnonzero(self.sketch.norms == UNSKETCHED))
        check_magnitude(self.extent, self.total_weight)

    def _widen_extent(self, unsketched: Indices) -> None:
        step = _BATCH_CELLS // self.width + 1
        for start in range(0, len(unsketched), step):
            values = take_rows(self.rows, unsketched[start : start + step])
            halves = np.abs(values / 2 - self.origin / 2)
            self.extent = max(self.extent, 2 * float(np.fmax.reduce(halves, axis=None, initial=0)))

    def assign(self, centers: Floats) -> LocalAssignment:
        return LocalAssignment(self, centers, self.has_missing)

    def labels_for(self, centers: Floats) -> Labels:
        return Nearest(self, centers).labels

    def sampler(self) -> LocalSampler:
        return LocalSampler(self)

    def distinct(self, limit: int) -> Sample:
        return sample_of(self.rows, distinct_rows(self.rows, limit))

    def as_centers(self, rows: Indices, fill_values: Floats) -> Floats:
        """Return the given rows as float64, with missing values taken from `fill_values`."""
        centers = take_rows(self.rows, rows).astype(np.float64)
        return np.where(np.isnan(centers), fill_values, centers) if self.has_missing else centers


def check_magnitude(extent: float, total_weight: float) -> None:
    if not extent * extent * max(total_weight, 1) < _MAX_COST:
        raise DataError(
            "The values or weights are too large: their sum of squares would overflow float64. "
            "Divide them by a constant, or remove the extreme rows."
        )
