"""Applying a preprocessor to one table's rows. Training rows and new rows take the same steps.

`encode_rows` goes from cells to codes, and needs only the column types. `complete` goes from codes
to values, and needs the scales and the imputer to have been fitted.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels, Matrix
from kentron.algorithms.matrix.columns import ColumnStats, column_stats
from kentron.algorithms.matrix.rows import missing_counts
from kentron.algorithms.matrix.scaling import inverse_lengths
from kentron.errors import DataError, IndivisibleError, listed, quoted
from kentron.preprocessing.features import BadCells, encode_columns
from kentron.preprocessing.missing import IMPUTING, refuse_missing
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.preprocessing.selection import row_weights
from kentron.tables.source import MAX_LEVELS
from kentron.tables.table import Column, Notices, Table, row_number

_NO_DIRECTION = "of all zeros, which cosine gives no direction"
_NO_VARIANCE = "with the same value in every column, for which correlation is undefined"


class PrepareArgs(NamedTuple):
    """All that a partition needs to prepare its own rows. Columns are given by position."""

    preprocessor: Preprocessor
    columns: list[int]
    weights: int | list[float] | None = None
    id_column: int | None = None
    keeps_empty_rows: bool = False
    is_training: bool = False


@dataclass
class PreparedRows:
    table: Table
    args: PrepareArgs
    codes: Matrix  # rows by features: transformed and imputed, but not scaled
    values: Matrix  # rows by coordinates: what the algorithms work on, once `complete` has run
    weights: Floats | None
    raw_stats: ColumnStats  # of the codes before any was transformed or left out
    unseen: dict[str, list[str]]  # the levels that the preprocessor does not know, by column
    kept: Indices | None = None  # the table's rows that were not left out; None for all
    inverse_norms: Floats | None = None  # if set, the rows of `values` are not yet normalised
    has_missing: bool = False
    is_expanded: bool = False
    notices: Notices = field(default_factory=Notices)  # about the rows that were left out

    @property
    def id_column(self) -> Column | None:
        return None if self.args.id_column is None else self.table.columns[self.args.id_column]

    def names(self) -> list[str | None] | None:
        """The name of each of the table's rows, if a column holds them."""
        return column.texts().to_list() if (column := self.id_column) else None

    def in_table(self, rows: Indices) -> Indices:
        """Convert positions among the kept rows to the table's row numbers."""
        return rows if self.kept is None else self.kept[rows]

    def subset(self, rows: Indices) -> PreparedRows:
        """A copy in which only these of the kept rows are kept."""
        codes = self.codes.take(rows, axis=0)
        values = codes if self.values is self.codes else self.values.take(rows, axis=0)
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, codes=codes, values=values, weights=weights, kept=self.in_table(rows))

    def dropped(self) -> Indices:
        if self.kept is None:
            return np.empty(0, np.int64)
        return np.delete(np.arange(self.table.height), self.kept)

    def for_every_row(self, values: NDArray[Any], absent: float) -> NDArray[Any]:
        """Spread the kept rows' values over the table's rows, with `absent` for the others."""
        if self.kept is None:
            return values
        padded = np.full((self.table.height, *values.shape[1:]), absent, values.dtype)
        padded[self.kept] = values
        return padded

    def assignments(self, labels: Labels, distances: Floats) -> dict[str, Any]:
        """The two arrays for every row of the table, with -1 and NaN for a dropped row."""
        labels, distances = self.for_every_row(labels, -1), self.for_every_row(distances, np.nan)
        return {"labels": labels, "distances": distances}

    def keep(self, wanted: Flags, reason: str) -> None:
        """Leave out the other rows, with a notice that describes them by `reason`."""
        if wanted.all():
            return
        rows = np.arange(self.table.height) if self.kept is None else self.kept
        first = f"the first is row {row_number(rows[wanted.argmin()])}, counting from 1"
        template = f"Left out {{}} {reason} ({first})."
        self.notices.add_row_count("rows_left_out", int((~wanted).sum()), template, reason)
        is_shared = self.values is self.codes
        self.kept, self.codes = rows[wanted], self.codes[wanted]
        self.values = self.codes if is_shared else self.values[wanted]
        self.weights = None if self.weights is None else self.weights[wanted]


def prepare_new_rows(
    table: Table, preprocessor: Preprocessor, keeps_empty_rows: bool = False
) -> PreparedRows:
    columns = preprocessor.find_columns(table)
    rows = encode_rows(table, PrepareArgs(preprocessor, columns, keeps_empty_rows=keeps_empty_rows))
    complete(rows)
    return rows


def encode_rows(
    table: Table, args: PrepareArgs, unusable: dict[str, Flags] | None = None
) -> PreparedRows:
    """Encode the used columns, refuse bad values, transform, and leave out incomplete rows.

    `predict` gives the rows that it already found `unusable`, by the reason. Those rows, and any
    with a bad value, are then left out rather than refused.
    """
    preprocessor, features = args.preprocessor, args.preprocessor.features
    given = table.columns[args.weights] if isinstance(args.weights, int) else args.weights
    weights = row_weights(table.height, given)
    codes, unseen = encode_columns(table, features, args.columns)
    if unseen and args.is_training:  # only a sample of partitions can lack some of the levels
        raise IndivisibleError(f"{quoted(next(iter(unseen)))} has over {MAX_LEVELS:,} categories")
    if unseen and preprocessor.missing == "error":
        name, levels = next(iter(unseen.items()))
        raise DataError(f"The model never saw {listed(levels)} in {quoted(name)} (missing=error).")
    for place in preprocessor.places:  # a row that lacks one coordinate has no place
        lacking = np.flatnonzero(np.isnan(codes[:, place.columns]).any(axis=1))
        codes[lacking[:, None], place.columns] = np.nan
    stats = column_stats(codes, weights)
    if unusable is None:
        for bad in _bad_cells(codes, stats, preprocessor):
            bad.refuse(codes, features)
    elif unusable := unusable | _rows_with_bad_cells(codes, stats, preprocessor):
        # Zero passes every later check, and so stands in until the rows are left out.
        codes = np.where(np.any(list(unusable.values()), axis=0)[:, None], 0, codes)
        stats = column_stats(codes, weights)
    codes = preprocessor.transform(codes)
    rows = PreparedRows(table, args, codes, codes, weights, stats, unseen)
    if stats.missing.any():
        _leave_out_incomplete(rows)
    for reason, flags in (unusable or {}).items():
        rows.keep(~(flags if rows.kept is None else flags[rows.kept]), reason)
    return rows


def _bad_cells(codes: Matrix, stats: ColumnStats, preprocessor: Preprocessor) -> Iterator[BadCells]:
    if np.inf in stats.high.tolist() or -np.inf in stats.low.tolist():
        complaint = "is infinite, or too large for float64"
        yield BadCells(np.isinf(codes), complaint, "Remove it, or make it missing.")
    if preprocessor.metric_type.presences:
        advice = (
            "Jaccard needs 0/1, booleans, or a type of "
            '{"binary": VALUE} that names what means present.'
        )
        if unclear := [
            f.name for f in preprocessor.features if f.is_category and not f.presence_known
        ]:
            raise DataError(f"{listed(unclear)} is not binary. {advice}")
        yield BadCells((codes != 0) & (codes != 1) & ~np.isnan(codes), "is not binary", advice)


def _rows_with_bad_cells(
    codes: Matrix, stats: ColumnStats, preprocessor: Preprocessor
) -> dict[str, Flags]:
    found = {}
    for bad in (*_bad_cells(codes, stats, preprocessor), *preprocessor.outside_domain(codes)):
        for at in np.flatnonzero(bad.flags.any(axis=0)):
            name = quoted(preprocessor.features[at].name)
            found[f"whose {name} {bad.complaint}"] = bad.flags[:, at]
    return found


def _leave_out_incomplete(rows: PreparedRows) -> None:
    features, policy = rows.args.preprocessor.features, rows.args.preprocessor.missing
    if policy == "error":
        refuse_missing(rows.codes, features)
    if policy == "drop_rows":
        rows.keep(missing_counts(rows.codes) == 0, "with gaps")
        return
    if rows.raw_stats.missing.all() and (policy in IMPUTING or not rows.args.keeps_empty_rows):
        rows.keep(missing_counts(rows.codes) < len(features), "with no value in any used column")
    rows.has_missing = bool(np.isnan(rows.codes).any())


def impute_and_expand(rows: PreparedRows) -> None:
    """The part of `complete` that comes before PCA, which is fitted to its result."""
    preprocessor = rows.args.preprocessor
    if preprocessor.imputer and rows.has_missing:
        rows.codes = preprocessor.imputer.fill(rows.codes, preprocessor.features)
        rows.has_missing = False
    rows.values, rows.is_expanded = preprocessor.expand(rows.codes), True


def complete(rows: PreparedRows, use_norms: bool = False) -> None:
    """Impute, scale, one-hot code, project and, for cosine, normalise.

    With `use_norms` cosine rows are not copied to unit length, but get `inverse_norms`.
    """
    preprocessor = rows.args.preprocessor
    if not len(rows.codes):
        return
    if not rows.is_expanded:
        impute_and_expand(rows)
    if use_norms and preprocessor.metric_type.unit_rows:
        rows.values = preprocessor.project(rows.values)
        factors = inverse_lengths(rows.values)
        rows.keep(factors > 0, _NO_DIRECTION)
        rows.inverse_norms = factors[factors > 0]
        return
    rows.values, has_direction = preprocessor.project_and_normalise(rows.values)
    if has_direction is not None and rows.args.keeps_empty_rows:
        rows.values[~has_direction] = np.nan
    elif has_direction is not None:
        is_centered = preprocessor.metric_type.centered_rows
        rows.keep(has_direction, _NO_VARIANCE if is_centered else _NO_DIRECTION)
