"""Taking a table's rows through a mapping. Training rows and new rows take these same steps."""

from dataclasses import dataclass, field

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Matrix
from kentron.algorithms.matrix.columns import ColumnStats, column_stats
from kentron.algorithms.matrix.rows import missing_counts
from kentron.algorithms.matrix.scaling import inverse_lengths
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, counted, listed, nearest_hint, quoted
from kentron.preprocessing.features import Feature
from kentron.preprocessing.missing import (
    FILLING,
    explain_gaps,
    refuse_gaps,
)
from kentron.preprocessing.preprocessor import Preprocessor, encode, log_transformed, refuse_cells
from kentron.tables.table import Column, Table, row_number

_NO_DIRECTION = "of all zeros, which cosine gives no direction"


@dataclass
class Prepared:
    table: Table
    preprocessor: Preprocessor
    codes: Matrix  # transformed and filled, but not scaled
    values: Matrix
    rows: Indices | None = None  # the table's rows that these hold; None for all
    weights: Floats | None = None
    factors: Floats | None = None  # that the values' rows have yet to be multiplied by
    has_missing: bool = False
    ignored: dict[str, str] = field(default_factory=dict)
    id_column: Column | None = None

    def keep(self, wanted: Flags, why_not: str) -> None:
        if wanted.all():
            return
        rows = np.arange(self.table.height) if self.rows is None else self.rows
        first = f"the first is row {row_number(rows[wanted.argmin()])}, counting from 1"
        template = f"Left out {{}} {why_not} ({first})."
        self.table.notices.tally("rows_left_out", int((~wanted).sum()), template, why_not)
        same = self.values is self.codes
        self.rows, self.codes = rows[wanted], self.codes[wanted]
        self.values = self.codes if same else self.values[wanted]
        self.weights = None if self.weights is None else self.weights[wanted]


def prepare_like(
    table: Table, preprocessor: Preprocessor, keeps_empty_rows: bool = False
) -> tuple[Prepared, dict[str, list[str]]]:
    """New rows, as the mapping's own were prepared, and the levels that it has not seen."""
    columns = matching_columns(table, preprocessor)
    prepared, stats, unseen = encode_like(table, preprocessor, columns, None, keeps_empty_rows)
    if prepared.has_missing:
        explain_gaps(preprocessor.missing, preprocessor.features, stats, table.notices)
    complete(prepared, keeps_empty_rows)
    return prepared, unseen


def encode_like(
    table: Table,
    preprocessor: Preprocessor,
    columns: list[Column],
    weights: Floats | None = None,
    keeps_empty_rows: bool = False,
) -> tuple[Prepared, ColumnStats, dict[str, list[str]]]:
    """The first half of `prepare_like`. The stats are of the codes as they came."""
    codes, unseen = encode(table, preprocessor.features, columns)
    if unseen and preprocessor.missing == "error":
        name, levels = next(iter(unseen.items()))
        raise DataError(
            f"The model has never seen {listed(levels)} in {quoted(name)}, and has missing=error."
        )
    ignored = unused_columns(table, columns)
    prepared = Prepared(table, preprocessor, codes, codes, weights=weights, ignored=ignored)
    clean(prepared, stats := column_stats(codes, weights), keeps_empty_rows)
    return prepared, stats, unseen


def unused_columns(table: Table, used: list[Column]) -> dict[str, str]:
    taken = set(used)
    return {column.name: "not used by the model" for column in table.columns if column not in taken}


def complete(prepared: Prepared, keeps_empty_rows: bool = False) -> None:
    """The second half, from codes to values."""
    if len(prepared.codes):
        fill_and_widen(prepared)
        finish(prepared, keeps_empty_rows)


def matching_columns(table: Table, preprocessor: Preprocessor) -> list[Column]:
    names = [feature.name for feature in preprocessor.features]
    width = len(table.columns)
    if preprocessor.by_position and width == preprocessor.table_width:
        return [table.columns[int(name)] for name in names]
    if preprocessor.by_position or not any(column.named for column in table.columns):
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


def clean(prepared: Prepared, stats: ColumnStats, keeps_empty_rows: bool) -> None:
    """Refuse what no method can take, transform, and leave out rows."""
    preprocessor, codes = prepared.preprocessor, prepared.codes
    features = preprocessor.features
    if np.inf in stats.high.tolist() or -np.inf in stats.low.tolist():
        refuse_cells(
            np.isinf(codes),
            codes,
            features,
            "is infinite, or too large for float64. Remove it, or make it missing.",
        )
    if preprocessor.metric_name == "jaccard":
        _check_presences(codes, features)
    if preprocessor.log1p:
        prepared.codes = prepared.values = log_transformed(codes, features)
    if not stats.missing.any():
        return
    if preprocessor.missing == "error":
        refuse_gaps(codes, features)
    if preprocessor.missing == "drop_rows":
        prepared.keep(missing_counts(codes) == 0, "with gaps")
        return
    if stats.missing.all() and not (keeps_empty_rows and preprocessor.missing not in FILLING):
        prepared.keep(missing_counts(codes) < len(features), "with no value in any used column")
    prepared.has_missing = bool(np.isnan(prepared.codes).any())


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


def fill_and_widen(prepared: Prepared) -> None:
    preprocessor = prepared.preprocessor
    if preprocessor.imputer and prepared.has_missing:
        prepared.codes = preprocessor.imputer.fill(prepared.codes, preprocessor.features)
        prepared.has_missing = False
    if (width := sum(preprocessor.widths())) > len(preprocessor.features):
        require_memory(
            20 * width * len(prepared.codes),
            f"One-hot coding into {width:,} columns",
            "Leave out columns with many categories, or use metric=gower.",
        )
    prepared.values = preprocessor.widened(prepared.codes)


def finish(prepared: Prepared, keeps_empty_rows: bool) -> None:
    prepared.values, has_direction = prepared.preprocessor.finished(prepared.values)
    if has_direction is None:
        return
    if keeps_empty_rows:
        prepared.values[~has_direction] = np.nan
    else:
        prepared.keep(has_direction, _NO_DIRECTION)


def finish_with_factors(prepared: Prepared) -> None:
    """For cosine: as `finish`, but the rows keep their lengths."""
    prepared.values = prepared.preprocessor.projected(prepared.values)
    factors = inverse_lengths(prepared.values)
    prepared.keep(factors > 0, _NO_DIRECTION)
    prepared.factors = factors[factors > 0]
