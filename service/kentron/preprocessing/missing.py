"""What becomes of missing cells."""

import msgspec
import numpy as np

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.gaussian import Gaussian, expect, fit_gaussian
from kentron.algorithms.imputation import fill_from_neighbors
from kentron.algorithms.matrix.columns import ColumnStats
from kentron.errors import DataError, OptionError, counted, listed
from kentron.preprocessing.features import Feature
from kentron.schemas.options import Missing
from kentron.tables.table import Notices, cell_name

IMPUTING = ("mean", "knn", "em")

_NEIGHBOR_WORK = 1e11  # cells compared
_FEWEST_DONORS = 2000
_STANDBY_CELLS = 1 << 18  # kept, when training had no gaps, in case new rows do
_WIDEST_GAUSSIAN = 1000


class Imputer(msgspec.Struct):
    """Fills gaps in a matrix of codes. What the method cannot fill gets the mean, or the mode."""

    method: Missing
    typical: Floats
    divisors: Floats
    neighbors: int
    donors: Floats | None = None
    gaussian: Gaussian | None = None

    def fill(self, values: Matrix, features: list[Feature]) -> Floats:
        filled = values.astype(np.float64)
        discrete = np.array([feature.is_category for feature in features])
        if self.donors is not None:
            nominal = np.array([feature.type == "nominal" for feature in features])
            filled = fill_from_neighbors(
                filled, self.donors, self.neighbors, self.divisors, nominal, discrete
            )
        elif self.gaussian is not None:
            shifts, divisors = self.typical[~discrete], self.divisors[~discrete]
            numbers = filled[:, ~discrete]
            standard = np.ascontiguousarray((numbers - shifts) / divisors)
            expected = expect(standard, self.gaussian, np.zeros(len(filled)))[0] * divisors + shifts
            filled[:, ~discrete] = np.where(np.isnan(numbers), expected, numbers)
        np.copyto(filled, self.typical, where=np.isnan(filled))
        return filled


def fit_imputer(
    method: Missing,
    values: Matrix,
    weights: Floats | None,
    features: list[Feature],
    stats: ColumnStats,
    neighbors: int,
    standardise: bool,
    notices: Notices,
) -> Imputer:
    """`standardise` says whether neighbours are found among z-scores."""
    typical = np.nan_to_num(stats.mean)
    discrete = np.array([feature.is_category for feature in features])
    for at in np.flatnonzero(discrete):
        seen = ~np.isnan(values[:, at])
        typical[at] = np.bincount(
            values[seen, at].astype(int), None if weights is None else weights[seen]
        ).argmax()
    scaled = (
        np.array([feature.is_scaled for feature in features])
        & (stats.deviation > 0)
        & (standardise or method == "em")
    )
    imputer = Imputer(method, typical, np.where(scaled, stats.deviation, 1.0), neighbors)
    height, width = values.shape
    if method == "knn":
        receivers = min(height, stats.missing.sum())
        most = (
            max(_FEWEST_DONORS, int(_NEIGHBOR_WORK / (receivers * (width + 8))))
            if receivers
            else max(50, _STANDBY_CELLS // width)
        )
        if most < height:
            values = values[np.sort(np.random.default_rng(0).choice(height, most, replace=False))]
            if receivers:
                notices.add(
                    "sampled", f"Gaps were filled from the nearest of a sample of {most:,} rows."
                )
        imputer.donors = values.astype(np.float64)
    elif method == "em" and not discrete.all():
        if width > _WIDEST_GAUSSIAN:
            raise OptionError(
                f"missing=em takes at most {_WIDEST_GAUSSIAN:,} columns. Use `knn` or `mean`."
            )
        standard = np.ascontiguousarray(((values - typical) / imputer.divisors)[:, ~discrete])
        imputer.gaussian = fit_gaussian(standard, weights)
    return imputer


def refuse_missing(values: Matrix, features: list[Feature]) -> None:
    if len(cells := np.argwhere(np.isnan(values))):
        row, column = cells[0]
        raise DataError(
            f"A value is missing in {cell_name(features[column].name, row)}; there "
            f"{'is' if len(cells) == 1 else 'are'} {counted(len(cells), 'gap')} in all. Fill them, "
            "or change `missing`."
        )


def explain_missing(
    policy: Missing, features: list[Feature], counts: Floats, notices: Notices
) -> None:
    """Add a notice of what became of the missing cells, whose `counts` are given by feature."""
    if names := [feature.name for feature, count in zip(features, counts, strict=True) if count]:
        action = {
            "mean": "Filled with the column's mean, or a category's mode",
            "knn": "Filled from the nearest rows",
            "em": "Filled from a Gaussian model, or with a category's mode",
        }.get(policy, "Skipped in distances and centers")
        cells = counted(int(counts.sum()), "missing cell")
        code = "gaps_filled" if policy in IMPUTING else "gaps_skipped"
        notices.add(code, f"{action}: {cells} in {listed(names)}.")
