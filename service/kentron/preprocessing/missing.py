"""Imputing missing values, refusing them, and telling the user what became of them."""

import msgspec
import numpy as np

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.gaussian import Gaussian, fit_gaussian, impute_expected
from kentron.algorithms.imputation import fill_from_neighbors
from kentron.algorithms.matrix.columns import ColumnStats
from kentron.errors import DataError, OptionError, counted, listed
from kentron.preprocessing.features import Feature
from kentron.schemas.options import Missing
from kentron.tables.table import Notices, cell_name

IMPUTING = ("mean", "knn", "em")

_MAX_COMPARISONS = 1e11  # cells compared in kNN imputation: some seconds of work
_MIN_DONORS = 2000  # rows, so that neighbours stay near however many rows need them
_STANDBY_CELLS = 1 << 18  # 2 MiB of donors, kept for new rows when training had no missing values
_MAX_EM_COLUMNS = 1000  # EM's work for each incomplete row grows with the cube of this


class Imputer(msgspec.Struct):
    """Fills the missing codes. A cell that its method cannot fill gets the `typical` value."""

    method: Missing
    typical: Floats  # each feature's mean, or a category's mode
    divisors: Floats  # put the features on one scale, for kNN and EM
    neighbors: int
    donors: Floats | None = None  # for kNN: the training rows that values are taken from
    gaussian: Gaussian | None = None  # for EM: fitted to the z-scores of the numeric features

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
            expected = impute_expected(standard, self.gaussian, np.zeros(len(filled)))[0]
            expected = expected * divisors + shifts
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
    for column in np.flatnonzero(discrete):
        codes = np.fmax(values[:, column] + 1, 0).astype(int)  # 0 collects the missing ones
        typical[column] = np.bincount(codes, weights)[1:].argmax()
    is_scaled = np.array([feature.is_scaled for feature in features]) & (stats.deviation > 0)
    divisors = np.where(is_scaled & (standardise or method == "em"), stats.deviation, 1.0)
    imputer, (height, width) = Imputer(method, typical, divisors, neighbors), values.shape
    if method == "knn":
        donors = max(50, _STANDBY_CELLS // width)
        if incomplete := min(height, stats.missing.sum()):  # at most this many rows
            donors = max(_MIN_DONORS, int(_MAX_COMPARISONS / (incomplete * (width + 8))))
        if donors < height:
            values = values[np.sort(np.random.default_rng(0).choice(height, donors, replace=False))]
            if incomplete:
                message = f"Gaps were filled from the nearest of a sample of {donors:,} rows."
                notices.add("sampled", message)
        imputer.donors = values.astype(np.float64)
    elif method == "em" and not discrete.all():
        if width > _MAX_EM_COLUMNS:
            advice = "Use `knn` or `mean`."
            raise OptionError(f"missing=em takes at most {_MAX_EM_COLUMNS:,} columns. {advice}")
        standard = np.ascontiguousarray(((values - typical) / divisors)[:, ~discrete])
        imputer.gaussian = fit_gaussian(standard, weights)
    return imputer


def refuse_missing(values: Matrix, features: list[Feature]) -> None:
    if len(cells := np.argwhere(np.isnan(values))):
        row, column = cells[0]
        raise DataError(
            f"The data has {counted(len(cells), 'missing value')}, the first in "
            f"{cell_name(features[column].name, row)}. Fill them, or change `missing`."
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
