"""The `KMeansData` for rows in memory."""

from functools import cached_property

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.distances import sketch as sketching
from kentron.algorithms.kmeans import exhaustive
from kentron.algorithms.kmeans.assignment import LocalAssignment
from kentron.algorithms.kmeans.data import Sample, sample_of
from kentron.algorithms.kmeans.nearest import Nearest
from kentron.algorithms.kmeans.sampler import draw_by_weight
from kentron.algorithms.matrix.rows import as_rows, distinct_rows, take_rows
from kentron.errors import DataError

_MAX_COST = 1e300  # leaves a margin of 1e8 below float64's maximum
_BATCH_CELLS = 1 << 20  # keeps each temporary array to about 8 MB
_MAX_EXHAUSTIVE_CYCLES = 36  # for a row; beyond this, bounds and the sketch take less
_MAX_WIDE_CELLS = 1 << 21  # above this, a float32 copy of wide rows costs more than it saves


class Points:
    """Holds (rows, columns) values, their weights, and the rounded copies that all runs share.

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
        self.origin, self.scale = sketching.frame_of(self.rows)
        self.total_weight = float(self.count if weights is None else weights.sum())
        self.max_weight = 1.0 if weights is None else float(weights.max())
        if _may_transpose(self.count, self.width):
            self.has_missing, norm = self.transposed.has_missing, self.transposed.max_norm
        else:
            self.has_missing, norms = self.sketch.has_missing, self.sketch.norms
            norm = float(norms.max()) if norms.min() > sketching.UNSKETCHED else np.inf
        self.fits_float32 = norm < sketching.MAX_NORM
        self.extent = max(norm, 0) ** 0.5 / self.scale if self.fits_float32 else self._max_offset()
        check_magnitude(self.extent, self.total_weight)

    @cached_property
    def sketch(self) -> sketching.Sketch:
        return sketching.sketch_of(self.rows, self.origin, self.scale)

    @cached_property
    def transposed(self) -> exhaustive.Transposed:
        return exhaustive.transpose(self.rows, self.origin, self.scale)

    def _max_offset(self) -> float:
        step, largest = _BATCH_CELLS // self.width + 1, 0.0
        for start in range(0, self.count, step):
            values = take_rows(self.rows, np.arange(start, min(start + step, self.count)))
            halves = np.abs(values / 2 - self.origin / 2)
            largest = max(largest, 2 * float(np.fmax.reduce(halves, axis=None, initial=0)))
        return largest

    def assign(self, centers: Floats, has_missing: bool = False) -> LocalAssignment:
        """A partition gives `has_missing` if any other one has missing values."""
        nearest = self._nearest(centers)
        return LocalAssignment(self.rows, nearest, centers, has_missing or self.has_missing)

    def labels_for(self, centers: Floats) -> Labels:
        return self._nearest(centers).labels

    def _nearest(self, centers: Floats) -> Nearest | exhaustive.Exhaustive:
        is_exhaustive = _suits_exhaustive(self.count, self.width, len(centers))
        return exhaustive.Exhaustive(self, centers) if is_exhaustive else Nearest(self, centers)

    def draw(self, size: float, random: np.random.Generator) -> Sample:
        return draw_by_weight(self.rows, size, random)

    def distinct(self, limit: int) -> Sample:
        return sample_of(self.rows, distinct_rows(self.rows, limit))

    def as_centers(self, rows: Indices, fill_values: Floats) -> Floats:
        """Return the given rows as float64, with missing values taken from `fill_values`."""
        centers = take_rows(self.rows, rows).astype(np.float64)
        return np.where(np.isnan(centers), fill_values, centers) if self.has_missing else centers


def cycles_per_row(width: int, k: int) -> float:
    """Estimate what it takes to compare one row of a sample with every center."""
    if _suits_exhaustive(1, width, k):
        return exhaustive.cycles_per_row(k, width) + 4
    return k * (sketching.words_per_row(width) + 4) / 16 + 25


def _may_transpose(count: int, width: int) -> bool:
    is_narrow = sketching.words_per_row(width) == width  # its sketch would be no smaller
    return width <= exhaustive.MAX_COLUMNS and (is_narrow or count * width <= _MAX_WIDE_CELLS)


def _suits_exhaustive(count: int, width: int, k: int) -> bool:
    is_quick = exhaustive.cycles_per_row(k, width) <= _MAX_EXHAUSTIVE_CYCLES
    return is_quick and k * width <= exhaustive.MAX_CENTER_CELLS and _may_transpose(count, width)


def check_magnitude(extent: float, total_weight: float) -> None:
    if not extent * extent * max(total_weight, 1) < _MAX_COST:
        raise DataError(
            "The values or weights are too large: their sum of squares would overflow float64. "
            "Divide them by a constant, or remove the extreme rows."
        )
