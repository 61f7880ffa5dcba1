"""The rows on which k is chosen, rid of what would mislead the choice.

Copies of a row would inflate every test's evidence, a far row would pass for a group, and the
spaces between whole numbers would pass for valleys. Random draws here have a fixed seed, so that
they add nothing to the differences between a user's seeds.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels
from kentron.algorithms.distances.spaces import squares_between
from kentron.algorithms.kmeans.points import Points

MIN_GROUP_ROWS = 5  # fewer rows, among many, are strays rather than a group

_FEW_VALUES = 3  # a column with so few values may be a flag or a code
_FINE_VALUES = 6  # a column with this many values can tell a copy from a coincidence
_MAX_SCALE_VALUES = 11  # a rating from 0 to 10
_SPARSE_GRID = 20  # possible rows for each distinct row, so that about 5% coincide by chance
_MIN_TILED_ROWS = 20  # with fewer distinct rows, their counts can share a divisor by chance
_BULK_SHARE = 0.9  # of the rows; their radius is the unit in which a row is far
_FAR_RADII = 2  # in a Gaussian, fewer than one row in a thousand lies farther out
_MAX_MEDIAN_ROWS = 255  # enough to place the middle of the bulk
# Two levels are √2 one-hot steps apart. With less than a tenth more, trees still cut between them.
_ONE_HOT_STEPS = 1.55


class ScreenedRows:
    """Holds a sample as `codes`, with one column for each feature, and as `rows` of coordinates.

    `to_coordinates` converts the first to the second, and `nominal` marks the features whose codes
    have no order. Without features, as for a proximity matrix, both are None and the codes are
    coordinates on arbitrary axes. `kept` lists the given rows that passed the screening.
    """

    def __init__(
        self,
        codes: Floats,
        weights: Floats | None = None,
        to_coordinates: Callable[[Floats], Floats] | None = None,
        nominal: Flags | None = None,
    ) -> None:
        self.has_features = to_coordinates is not None
        self._to_coordinates = to_coordinates or np.asarray
        self.nominal = np.zeros(codes.shape[1], bool) if nominal is None else nominal
        rows = self._to_coordinates(codes)
        # Coordinates are moved and scaled to about 1, so that no square overflows or underflows.
        self._origin = np.median(rows[:: len(rows) // _MAX_MEDIAN_ROWS + 1], axis=0)
        self._exponent = -int(np.frexp(np.abs(rows - self._origin).max())[1])
        rows = self._normalised(rows)

        self._steps, values = _steps(codes)
        self._steps[self.nominal] = 0
        self._are_scales = _are_scales(codes, self._steps, values)
        kept = _without_copies(codes, self._steps, values)
        self.kept: Indices = kept[~_are_far(rows[kept])]
        self.codes, self.rows = codes[self.kept], rows[self.kept]
        # Weights sum to Kish's effective number of rows, so that their scale adds no evidence.
        shares = np.ones(len(self.kept)) if weights is None else weights[self.kept] / weights.max()
        self.weights: Floats = shares * (shares.sum() / (shares @ shares))

    @cached_property
    def points(self) -> Points:
        return Points(self.rows, self.weights)

    def coordinates(self, codes: Floats) -> Floats:
        return self._normalised(self._to_coordinates(codes))

    def labels_for(self, centers: Floats) -> Labels:
        """Label each row by the nearest of `centers`, which are in the method's coordinates."""
        return self.points.labels_for(self._normalised(centers))

    def jittered(self, keep_categories: bool) -> Floats:
        """Return the coordinates with each rounded value spread evenly over its step.

        With `keep_categories`, a rare flag or level gets no more noise than it has signal, and a
        valley needs several features that agree. Without, nothing discrete can make a valley,
        however uneven its shares: ratings and flags are spread evenly by their ranks, and nominal
        features are made constant.
        """
        random, codes, steps = np.random.default_rng(0), self.codes.copy(), self._steps
        if keep_categories:
            steps = np.minimum(steps, _widths(codes))
        elif self.nominal.all():
            return random.normal(size=self.rows.shape)
        if steps.any():
            codes += random.uniform(-0.5, 0.5, codes.shape) * steps
        if not keep_categories:
            scales = codes[:, self._are_scales]
            shares = (scales.argsort(axis=0).argsort(axis=0) + 0.5) / len(scales)
            codes[:, self._are_scales] = scales.mean(axis=0) + (shares - 0.5) * _widths(scales)
            codes[:, self.nominal] = codes[0, self.nominal]
        rows = self.coordinates(codes)
        if keep_categories and self.nominal.any():
            steps, values = _steps(rows)
            is_one_hot = values == 2  # every other coordinate has been spread already
            spreads = _ONE_HOT_STEPS * np.minimum(steps, _widths(rows)) * is_one_hot
            rows = rows + random.uniform(-0.5, 0.5, rows.shape) * spreads
        return rows

    def _normalised(self, coordinates: Floats) -> Floats:
        return np.ldexp(coordinates - self._origin, self._exponent)


def _steps(codes: Floats) -> tuple[Floats, Indices]:
    """Return each column's rounding step, or 0 if no value repeats, and its number of values."""
    with np.errstate(over="ignore"):
        gaps = np.diff(np.sort(codes.T, axis=1), axis=1)
    values = 1 + np.count_nonzero(gaps, axis=1)
    finest = gaps.min(axis=1, where=gaps > 0, initial=np.inf)
    steps = np.where((values < len(codes)) & np.isfinite(finest), finest, 0.0)
    if len(steps) == 1 and values[0] <= _FEW_VALUES:
        # No other column can confirm these as groups, so they are groups unless consecutive.
        steps *= steps == 1
    return steps, values


def _are_scales(codes: Floats, steps: Floats, values: Indices) -> Flags:
    """Mark the columns of a few evenly spaced values. A lone column keeps its valleys."""
    with np.errstate(over="ignore"):
        has_every_step = np.ptp(codes, axis=0) < steps * (values - 0.5)
    return np.asarray(has_every_step & (values <= _MAX_SCALE_VALUES) & (codes.shape[1] > 1))


def _widths(codes: Floats) -> Floats:
    """Return the width of the uniform distribution that has each column's variance."""
    with np.errstate(over="ignore"):
        return np.asarray(12**0.5 * codes.std(axis=0))


def _without_copies(codes: Floats, steps: Floats, values: Indices) -> Indices:
    """Return the rows that are left when each counts as often as it is repeated beyond the usual.

    Where the columns allow many more rows than there are, equal rows are copies, as a join leaves
    them. Among ratings and categories they are the data itself, unless the whole table is tiled.
    """
    if values.max() == len(codes):
        return np.arange(len(codes))
    keys = np.ascontiguousarray(codes).view(f"V{codes.shape[1] * codes.itemsize}").ravel()
    _, distinct_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_fine = (values >= _FINE_VALUES) & (steps > 0)
    with np.errstate(over="ignore"):
        grid_size = np.prod(np.ptp(codes[:, is_fine], axis=0) / steps[is_fine] + 1)
    usual = np.gcd.reduce(counts) if len(counts) >= _MIN_TILED_ROWS else 1
    if grid_size >= _SPARSE_GRID * len(counts):
        usual = np.quantile(counts, _BULK_SHARE)
    order = np.argsort(distinct_of, kind="stable")
    repeat_numbers = np.arange(len(codes)) - (counts.cumsum() - counts).repeat(counts)
    return np.sort(order[repeat_numbers < np.rint(counts / usual).clip(1).repeat(counts)])


def _are_far(rows: Floats) -> Flags:
    """Mark the rows that lie well outside the bulk, and have too few neighbours to be a group."""
    squares = np.einsum("ij,ij->i", rows, rows)
    is_far = np.zeros(len(rows), bool)
    if len(off_center := np.sort(squares[squares > 0])) >= MIN_GROUP_ROWS:
        bulk = off_center[int(_BULK_SHARE * (len(off_center) - 1))]
        if len(outside := np.flatnonzero(squares > _FAR_RADII**2 * bulk)):
            # A neighbour is nearer to a row than half of that row's distance from the middle.
            are_near = squares_between(rows[outside], rows) < squares[outside, None] / 4
            is_far[outside] = are_near.sum(axis=1) < MIN_GROUP_ROWS
    return is_far
