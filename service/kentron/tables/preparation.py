"""From a table and its options to a method's matrix, with an account of what was done.

The order is: columns, types, drop, encode, transform, scale, impute, column weights, PCA.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Matrix
from kentron.algorithms.columns import ColumnStats, column_stats
from kentron.algorithms.linear import principal_components
from kentron.algorithms.memory import require_memory
from kentron.errors import DataError, OptionError, counted, listed, nearest_hint, quoted
from kentron.schemas.metrics import MetricName
from kentron.schemas.options import Missing, Scale, TableOptions
from kentron.tables.advice import advise
from kentron.tables.features import Feature, feature_of
from kentron.tables.gaps import (
    FILLING,
    explain_gaps,
    fit_filler,
    refuse_gaps,
    without_gappy_columns,
)
from kentron.tables.mapping import ON_CODES, Mapping, encode, log_transformed, refuse_cells
from kentron.tables.proximities import refuse_unannounced_proximities
from kentron.tables.scales import fit_scale, reason_to_scale
from kentron.tables.selection import Selection, select
from kentron.tables.table import Column, Table


@dataclass(frozen=True)
class Purpose:
    """What a task asks of the preparation."""

    metric: MetricName | None = "euclidean"  # None: Gower if there are categories
    r: float | None = None
    missing: Missing = "skip"
    euclidean_missing: Missing | None = None  # instead, if the metric turns out Euclidean
    scales_unasked: bool = True
    keeps_empty_rows: bool = False


@dataclass
class Prepared:
    table: Table
    mapping: Mapping
    codes: Matrix  # transformed and filled, but not scaled
    values: Matrix
    rows: Indices | None = None  # the table's rows that these hold; None for all
    weights: Floats | None = None
    has_gaps: bool = False
    ignored: dict[str, str] = field(default_factory=dict)
    id_column: Column | None = None

    def keep(self, wanted: Flags, why_not: str) -> None:
        if wanted.all():
            return
        rows = np.arange(self.table.height) if self.rows is None else self.rows
        first = f"the first is row {rows[wanted.argmin()] + 1:,}, counting from 1"
        self.table.notices.add(
            "rows_left_out", f"Left out {counted(int((~wanted).sum()), 'row')} {why_not} ({first})."
        )
        same = self.values is self.codes
        self.rows, self.codes = rows[wanted], self.codes[wanted]
        self.values = self.codes if same else self.values[wanted]
        self.weights = None if self.weights is None else self.weights[wanted]


@dataclass
class Fitted(Prepared):
    stats: ColumnStats = field(kw_only=True)  # of the codes, before their gaps were filled
    resolved: dict[str, Any] = field(kw_only=True)  # the options that had defaults


def prepare(table: Table, options: TableOptions, purpose: Purpose) -> Fitted:
    if options.input is None:
        refuse_unannounced_proximities(table)
    selection = select(table, options, with_categories=purpose.metric == "gower")
    if options.missing == "drop_columns":
        selection = without_gappy_columns(selection, table.notices)
    mapping = _unfitted_mapping(selection, options, purpose)
    missing = mapping.missing
    features, columns = mapping.features, list(selection.used)

    codes, _ = encode(table, features, columns)
    stats = column_stats(codes, selection.weights)
    resolved: dict[str, Any] = {
        "input": "pattern",
        "columns": [feature.name for feature in features],
        "missing": missing,
    }
    fitted = Fitted(
        table,
        mapping,
        codes,
        codes,
        None,
        selection.weights,
        False,
        selection.ignored,
        selection.id_column,
        stats=stats,
        resolved=resolved,
    )
    _clean(fitted, stats, purpose.keeps_empty_rows)
    _check_something_is_left(fitted)
    if fitted.codes is not codes:
        fitted.stats = stats = column_stats(fitted.codes, fitted.weights)
    if (blank := stats.gaps == len(fitted.codes)).any():
        raise DataError(
            f"Column {quoted(features[int(blank.argmax())].name)} has no values. Leave it out."
        )

    reason = reason_to_scale(features, stats, named=not mapping.by_position)
    scale = options.scale or _default_scale(reason, mapping, purpose, table)
    mapping.shifts, mapping.divisors = fit_scale(scale, fitted.codes, stats, features)
    if missing in FILLING:
        mapping.filler = fit_filler(
            missing,
            fitted.codes,
            fitted.weights,
            features,
            stats,
            options.impute_neighbors,
            bool(reason),
            table.notices,
        )
    explain_gaps(missing, features, stats, table.notices)
    if mapping.metric_name not in (*ON_CODES, "cosine"):
        inferred = {column.name for column, kind in selection.used.items() if kind is None}
        advise(
            features,
            stats,
            mapping.divisors / np.sqrt(mapping.weights),
            table.height,
            inferred,
            table.notices,
        )

    _fill_and_widen(fitted)
    if options.components:
        _fit_components(fitted, options.components)
    _finish(fitted, purpose.keeps_empty_rows)
    _check_something_is_left(fitted)
    resolved |= {"scale": scale, "id_column": selection.id_column and selection.id_column.name}
    return fitted


def prepare_like(
    table: Table, mapping: Mapping, keeps_empty_rows: bool = False, in_order: bool = False
) -> tuple[Prepared, dict[str, list[str]]]:
    """New rows, as the mapping's own were prepared, and the levels that it has not seen."""
    columns = table.columns if in_order else matching_columns(table, mapping)
    codes, unseen = encode(table, mapping.features, columns)
    if unseen and mapping.missing == "error":
        name, levels = next(iter(unseen.items()))
        raise DataError(
            f"The model has never seen {listed(levels)} in {quoted(name)}, and has missing=error."
        )
    taken = set(columns)
    ignored = {
        column.name: "not used by the model" for column in table.columns if column not in taken
    }
    prepared, stats = Prepared(table, mapping, codes, codes, ignored=ignored), column_stats(codes)
    _clean(prepared, stats, keeps_empty_rows)
    if prepared.has_gaps:
        explain_gaps(mapping.missing, mapping.features, stats, table.notices)
    if len(prepared.codes):
        _fill_and_widen(prepared)
        _finish(prepared, keeps_empty_rows)
    return prepared, unseen


def _unfitted_mapping(selection: Selection, options: TableOptions, purpose: Purpose) -> Mapping:
    features = [feature_of(column, kind) for column, kind in selection.used.items()]
    reshaped = options.components or options.scale not in (None, "none")
    mixed = any(feature.is_category for feature in features)
    metric: MetricName = purpose.metric or ("gower" if mixed and not reshaped else "euclidean")
    if metric in ON_CODES and reshaped:
        raise OptionError(
            f"The {metric} metric has its own scale, so `scale` and `components` have no meaning "
            "with it."
        )
    usual = (metric == "euclidean" and purpose.euclidean_missing) or purpose.missing
    missing = options.missing or ("knn" if options.components and usual == "skip" else usual)
    width = len(features)
    return Mapping(
        features,
        by_position=not any(column.named for column in selection.used),
        metric_name=metric,
        r=purpose.r,
        missing=missing,
        log1p=options.transform == "log1p",
        shifts=np.zeros(width),
        divisors=np.ones(width),
        weights=np.array([selection.column_weights.get(column, 1.0) for column in selection.used]),
        table_width=len(selection.used) + len(selection.ignored),
    )


def matching_columns(table: Table, mapping: Mapping) -> list[Column]:
    names = [feature.name for feature in mapping.features]
    width = len(table.columns)
    if mapping.by_position and width == mapping.table_width:
        return [table.columns[int(name)] for name in names]
    if mapping.by_position or not any(column.named for column in table.columns):
        if width != len(names):
            raise DataError(
                f"The rows have {counted(width, 'column')}, but the model needs {len(names):,}: "
                f"{listed(names)}."
            )
        return table.columns
    found = [table.named(name) for name in names]
    if absent := [name for name, column in zip(names, found, strict=True) if column is None]:
        hint = nearest_hint(absent[0], (column.name for column in table.columns))
        raise DataError(f"The model needs the column {listed(absent)}, which the rows lack. {hint}")
    return list(filter(None, found))


def _clean(prepared: Prepared, stats: ColumnStats, keeps_empty_rows: bool) -> None:
    """Refuse what no method can take, transform, and leave out rows."""
    mapping, codes = prepared.mapping, prepared.codes
    features = mapping.features
    if np.isposinf(stats.high).any() or np.isneginf(stats.low).any():
        refuse_cells(
            np.isinf(codes),
            codes,
            features,
            "is infinite, or too large for float64. Remove it, or make it missing.",
        )
    if mapping.metric_name == "jaccard":
        _check_presences(codes, features)
    if mapping.log1p:
        prepared.codes = prepared.values = log_transformed(codes, features)
    if not stats.gaps.any():
        return
    if mapping.missing == "error":
        refuse_gaps(codes, features)
    if mapping.missing == "drop_rows":
        prepared.keep(np.isnan(codes).sum(axis=1) == 0, "with gaps")
        return
    if stats.gaps.all() and not (keeps_empty_rows and mapping.missing not in FILLING):
        prepared.keep(
            np.isnan(codes).sum(axis=1) < len(features), "with no value in any used column"
        )
    prepared.has_gaps = bool(np.isnan(prepared.codes).any())


def _check_presences(codes: Matrix, features: list[Feature]) -> None:
    advice = (
        'Jaccard needs 0/1, booleans, or a type of {"binary": VALUE} that names what means present.'
    )
    if unclear := [
        feature.name for feature in features if feature.is_category and not feature.presence_known
    ]:
        raise DataError(f"{listed(unclear)} is not binary. {advice}")
    refuse_cells(
        (codes != 0) & (codes != 1) & ~np.isnan(codes), codes, features, f"is not binary. {advice}"
    )


def _check_something_is_left(prepared: Prepared) -> None:
    if not len(prepared.codes):
        raise DataError(f"No row is left. {prepared.table.notices[-1].message}")
    if prepared.weights is not None and not prepared.weights.any():
        raise DataError("Every row has a weight of 0.")


def _default_scale(reason: str | None, mapping: Mapping, purpose: Purpose, table: Table) -> Scale:
    if not reason or not purpose.scales_unasked or mapping.metric_name in (*ON_CODES, "cosine"):
        return "none"
    table.notices.add(
        "scaled", f"Numbers were z-scored, because {reason}. To keep their units, set scale=none."
    )
    return "zscore"


def _fill_and_widen(prepared: Prepared) -> None:
    mapping = prepared.mapping
    if mapping.filler and prepared.has_gaps:
        prepared.codes, prepared.has_gaps = (
            mapping.filler.fill(prepared.codes, mapping.features),
            False,
        )
    if (width := sum(mapping.widths())) > len(mapping.features):
        require_memory(
            20 * width * len(prepared.codes),
            f"One-hot coding into {width:,} columns",
            "Leave out columns with many categories, or use metric=gower.",
        )
    prepared.values = mapping.widened(prepared.codes)


def _fit_components(fitted: Fitted, wanted: int | float) -> None:
    most = min(fitted.values.shape)
    if isinstance(wanted, int) and wanted > most:
        raise OptionError(f"`components` is {wanted}, but the data has only {most}.")
    require_memory(100 * most**2, f"PCA of {most:,} columns", "Use fewer columns.")
    stats = column_stats(fitted.values, fitted.weights)
    if not np.maximum(stats.high, -stats.low).max() < 1e140:
        raise DataError("The values are too large for PCA. Set scale=zscore.")
    fitted.mapping.components = components = principal_components(
        fitted.values, stats.mean, fitted.weights, wanted
    )
    kept = counted(len(components.axes), "principal component")
    fitted.table.notices.add(
        "components", f"Kept {kept}, with {components.shares.sum():.1%} of the variance."
    )


def _finish(prepared: Prepared, keeps_empty_rows: bool) -> None:
    prepared.values, has_direction = prepared.mapping.finished(prepared.values)
    if has_direction is None:
        return
    if keeps_empty_rows:
        prepared.values[~has_direction] = np.nan
    else:
        prepared.keep(has_direction, "of all zeros, which cosine gives no direction")
