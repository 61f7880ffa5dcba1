"""From a table and its options to a method's matrix, with an account of what was done.

The order is: columns, types, drop, encode, transform, scale, impute, column weights, PCA.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.matrix.columns import ColumnStats, column_stats
from kentron.algorithms.matrix.linear import principal_components
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, OptionError, counted, quoted
from kentron.preprocessing.advice import advise
from kentron.preprocessing.features import feature_of
from kentron.preprocessing.missing import (
    FILLING,
    explain_gaps,
    fit_imputer,
    without_gappy_columns,
)
from kentron.preprocessing.prepared import (
    Prepared,
    clean,
    fill_and_widen,
    finish,
    finish_with_factors,
)
from kentron.preprocessing.preprocessor import ON_CODES, Preprocessor, encode
from kentron.preprocessing.proximities import refuse_unannounced_proximities
from kentron.preprocessing.scales import fit_scale, quartiles_of, reason_to_scale
from kentron.preprocessing.selection import Selection, select
from kentron.schemas.metrics import MetricName
from kentron.schemas.options import Missing, Scale, TableOptions
from kentron.tables.inference.identifiers import Identifiers
from kentron.tables.table import Notices, Table


@dataclass(frozen=True)
class Requirements:
    """What a task asks of the preparation."""

    metric: MetricName | None = "euclidean"  # None: Gower if there are categories
    r: float | None = None
    missing: Missing = "skip"
    euclidean_missing: Missing | None = None  # instead, if the metric turns out Euclidean
    scales_unasked: bool = True
    keeps_empty_rows: bool = False
    takes_factors: bool = False  # for cosine, instead of a copy of the rows at unit length


@dataclass
class Fitted(Prepared):
    stats: ColumnStats = field(kw_only=True)  # of the codes, before their gaps were filled
    resolved: dict[str, Any] = field(kw_only=True)  # the options that had defaults


class Extent(NamedTuple):
    """What is known of all the rows that are kept, wherever they are."""

    height: int
    stats: ColumnStats
    quartiles: Callable[[], Floats]


def prepare(table: Table, options: TableOptions, requirements: Requirements) -> Fitted:
    if options.input is None:
        refuse_unannounced_proximities(table)
    selection, preprocessor = choose_columns(table, options, requirements)
    codes, _ = encode(table, preprocessor.features, list(selection.used))
    stats = column_stats(codes, selection.weights)
    rows = Prepared(table, preprocessor, codes, codes, weights=selection.weights)
    clean(rows, stats, requirements.keeps_empty_rows)
    check_something_is_left(len(rows.codes), rows.weights, table.notices)
    if rows.codes is not codes:
        stats = column_stats(rows.codes, rows.weights)
    extent = Extent(len(rows.codes), stats, partial(quartiles_of, rows.codes))
    fitted = fit_columns(rows, extent, selection, options, requirements)
    fill_and_widen(fitted)
    if options.components:
        _fit_components(fitted, options.components)
    if requirements.takes_factors and preprocessor.metric_name == "cosine":
        finish_with_factors(fitted)
    else:
        finish(fitted, requirements.keeps_empty_rows)
    check_something_is_left(len(fitted.codes), fitted.weights, table.notices)
    return fitted


def choose_columns(
    table: Table,
    options: TableOptions,
    requirements: Requirements,
    identity: Identifiers | None = None,
) -> tuple[Selection, Preprocessor]:
    selection = select(table, options, requirements.metric == "gower", identity)
    if options.missing == "drop_columns":
        selection = without_gappy_columns(selection, table.notices)
    return selection, _unfitted_mapping(selection, options, requirements)


def fit_columns(
    rows: Prepared,
    extent: Extent,
    selection: Selection,
    options: TableOptions,
    requirements: Requirements,
) -> Fitted:
    """Fit the scales and the filler of the rows' mapping. `rows` may be a sample of `extent`."""
    preprocessor, stats, notices = rows.preprocessor, extent.stats, rows.table.notices
    features, missing = preprocessor.features, preprocessor.missing
    if (blank := stats.missing == extent.height).any():
        raise DataError(
            f"Column {quoted(features[int(blank.argmax())].name)} has no values. Leave it out."
        )
    reason = reason_to_scale(features, stats, named=not preprocessor.by_position)
    scale = options.scale or _default_scale(reason, preprocessor, requirements, notices)
    preprocessor.shifts, preprocessor.divisors = fit_scale(scale, stats, extent.quartiles, features)
    if missing in FILLING:
        preprocessor.imputer = fit_imputer(
            missing,
            rows.codes,
            rows.weights,
            features,
            stats,
            options.impute_neighbors,
            bool(reason),
            notices,
        )
    explain_gaps(missing, features, stats, notices)
    if preprocessor.metric_name not in (*ON_CODES, "cosine"):
        inferred = {column.name for column, kind in selection.used.items() if kind is None}
        divisors = preprocessor.divisors / np.sqrt(preprocessor.weights)
        advise(features, stats, divisors, extent.height, inferred, notices)
    resolved = {
        "input": "pattern",
        "columns": [feature.name for feature in features],
        "missing": missing,
        "scale": scale,
        "id_column": selection.id_column and selection.id_column.name,
    }
    rows.ignored, rows.id_column = selection.ignored, selection.id_column
    return Fitted(**vars(rows), stats=stats, resolved=resolved)


def _unfitted_mapping(
    selection: Selection, options: TableOptions, requirements: Requirements
) -> Preprocessor:
    features = [feature_of(column, kind) for column, kind in selection.used.items()]
    reshaped = options.components or options.scale not in (None, "none")
    mixed = any(feature.is_category for feature in features)
    metric: MetricName = requirements.metric or ("gower" if mixed and not reshaped else "euclidean")
    if metric in ON_CODES and reshaped:
        raise OptionError(
            f"The {metric} metric has its own scale, so `scale` and `components` have no meaning "
            "with it."
        )
    usual = (metric == "euclidean" and requirements.euclidean_missing) or requirements.missing
    missing = options.missing or ("knn" if options.components and usual == "skip" else usual)
    width = len(features)
    return Preprocessor(
        features,
        by_position=not any(column.named for column in selection.used),
        metric_name=metric,
        r=requirements.r,
        missing=missing,
        log1p=options.transform == "log1p",
        shifts=np.zeros(width),
        divisors=np.ones(width),
        weights=np.array([selection.column_weights.get(column, 1.0) for column in selection.used]),
        table_width=len(selection.used) + len(selection.ignored),
    )


def check_something_is_left(height: int, weights: Floats | None, notices: Notices) -> None:
    if not height:
        raise DataError(f"No row is left. {notices[-1].message}")
    if weights is not None and not weights.any():
        raise DataError("Every row has a weight of 0.")


def _default_scale(
    reason: str | None, preprocessor: Preprocessor, requirements: Requirements, notices: Notices
) -> Scale:
    if (
        not reason
        or not requirements.scales_unasked
        or preprocessor.metric_name in (*ON_CODES, "cosine")
    ):
        return "none"
    notices.add(
        "scaled", f"Numbers were z-scored, because {reason}. To keep their units, set scale=none."
    )
    return "zscore"


def _fit_components(fitted: Fitted, wanted: int | float) -> None:
    most = min(fitted.values.shape)
    if isinstance(wanted, int) and wanted > most:
        raise OptionError(f"`components` is {wanted}, but the data has only {most}.")
    require_memory(100 * most**2, f"PCA of {most:,} columns", "Use fewer columns.")
    stats = column_stats(fitted.values, fitted.weights)
    if not np.maximum(stats.high, -stats.low).max() < 1e140:
        raise DataError("The values are too large for PCA. Set scale=zscore.")
    fitted.preprocessor.components = components = principal_components(
        fitted.values, stats.mean, fitted.weights, wanted
    )
    kept = counted(len(components.axes), "principal component")
    fitted.table.notices.add(
        "components", f"Kept {kept}, with {components.shares.sum():.1%} of the variance."
    )
