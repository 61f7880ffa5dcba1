"""Summaries of a large table's partitions, merged to make decisions for the whole table.

Columns are chosen on a sample. It holds evenly spaced rows of each partition, a row for every
category, and the rows with each column's first missing value and first present value.
"""

from collections import Counter
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from kentron.algorithms.arrays import Indices, Matrix
from kentron.tables.inference import identifiers as ids
from kentron.tables.inference.cells import code_evidence
from kentron.tables.inference.numbers import infer_decimal_mark
from kentron.tables.known import Kind
from kentron.tables.source import MAX_LEVELS, TableSample
from kentron.tables.table import Column, ReaderOptions, Table

_FREE_TEXT_LEVELS = 201  # one more than a column may have to be used as categories by default


class ColumnSummary(NamedTuple):
    """One column within one partition."""

    kind: Kind
    present: int  # cells that are not missing
    mark: str | None  # the decimal mark, if the cells show it
    has_error: bool
    has_na: bool
    code_evidence: tuple[bool, bool]


class PartitionSummary(NamedTuple):
    height: int
    rows: Indices  # the sample's rows within the partition
    sample: Table
    ends_and_sum: Table  # the first row, the sum of the middle rows, and the last row
    columns: dict[str, ColumnSummary]
    identifier_evidence: ids.Evidence


def summarize_partition(table: Table, size: int, typed: set[Column]) -> PartitionSummary:
    """Sample about `size` rows. The `typed` columns may be categories even if they hold numbers."""
    rows, columns = [np.linspace(0, table.height - 1, min(size, table.height)).astype(np.int64)], {}
    complete = table.matrix is not None and not np.isnan(table.matrix.max())
    for column in table.columns:
        missing = np.zeros(1, bool) if complete or column.kind == "nested" else column.is_missing()
        rows.append(np.array([missing.argmin(), missing.argmax()]))
        if column.kind in ("text", "boolean") or column in typed:
            firsts = _first_occurrences(column)
            rows.append(firsts if len(firsts) <= MAX_LEVELS else firsts[:_FREE_TEXT_LEVELS])
        columns[column.name] = _summarize_column(column, table.height - int(missing.sum()))
    chosen = np.unique(np.concatenate(rows))
    evidence = ids.gather_evidence(table)
    sample, ends_and_sum = table.take(chosen), _ends_and_sum(table)
    return PartitionSummary(table.height, chosen, sample, ends_and_sum, columns, evidence)


def reconcile_reader_options(
    options: ReaderOptions, summaries: list[PartitionSummary]
) -> ReaderOptions | None:
    """Options for a second read, if a partition may have guessed decimal marks or NA wrongly."""
    marks, na_code_columns, needs_reread = {}, set(), False
    for name, parts in _by_column(summaries).items():
        shown = [part.mark for part in parts if part.mark]
        if not options.decimal and ("," in shown or any(part.has_error for part in parts)):
            needs_reread = True
        if (kind := _majority_kind(parts)) == "number" and shown:
            marks[name] = shown[0]
        elif kind == "text" and any(part.has_na for part in parts):
            needs_reread = True
            all_codes, any_two_letters = zip(*(part.code_evidence for part in parts), strict=True)
            na_code_columns |= {name} if all(all_codes) and any(any_two_letters) else set()
    known = {"decimal_marks": marks, "na_code_columns": frozenset(na_code_columns)}
    return options.model_copy(update=known) if needs_reread else None


def sample_table(summaries: list[PartitionSummary]) -> TableSample:
    """Merge the partitions' samples, and find the identifier columns of the whole table."""
    columns = _by_column(summaries)
    kinds = [_majority_kind(parts) for parts in columns.values()]
    table = concat_tables([each.sample for each in summaries], kinds)
    starts = accumulate((each.height for each in summaries[:-1]), initial=0)
    rows = [each.rows + start for each, start in zip(summaries, starts, strict=True)]

    evidence = ids.merged_evidence([each.identifier_evidence for each in summaries], table)
    identifiers = ids.find_identifiers(table, evidence)

    mixed = [name for name in columns if len({part.kind for part in columns[name]} - {"empty"}) > 1]
    invalid = [name for name in columns if any(part.has_error for part in columns[name])]
    return TableSample(table, np.concatenate(rows), identifiers, mixed, invalid)


def concat_tables(tables: list[Table], kinds: list[Kind]) -> Table:
    """Concatenate tables that have the same columns, and give the columns these `kinds`."""
    columns = []
    for kind, *parts in zip(kinds, *(table.columns for table in tables), strict=True):
        column = replace(parts[0], kind=kind, numbers=None, cells=None, written=None, error=None)
        column.unreadable = None
        column.decimal = next((part.decimal for part in parts if part.decimal), None)
        if kind in ("number", "boolean", "empty"):
            column.numbers = np.concatenate(list(map(_numbers_or_nan, parts, tables, strict=True)))
        if column.numbers is None or any(part.cells is not None for part in parts):
            cells = [part.texts() if part.cells is None else part.cells for part in parts]
            mixed = len({each.dtype for each in cells}) > 1
            column.cells = pl.concat([each.cast(pl.String) for each in cells] if mixed else cells)
        columns.append(column)
    first, height = tables[0], sum(table.height for table in tables)
    return Table(columns, height, na_values=first.na_values, vectors=first.vectors)


def _numbers_or_nan(column: Column, table: Table) -> Matrix:
    return np.full(table.height, np.nan) if column.numbers is None else column.numbers


def _by_column(summaries: list[PartitionSummary]) -> dict[str, list[ColumnSummary]]:
    return {name: [each.columns[name] for each in summaries] for name in summaries[0].columns}


def _majority_kind(parts: list[ColumnSummary]) -> Kind:
    cells = Counter[Kind]()
    for part in parts:
        cells[part.kind] += part.present
    return cells.most_common(1)[0][0]


def _summarize_column(column: Column, present: int) -> ColumnSummary:
    kind, cells, mark = column.kind, column.cells, None
    if kind == "number" and cells is not None and cells.dtype == pl.String:
        mark, _ = infer_decimal_mark(cells)
    evidence = code_evidence(column) if kind == "text" else (not present, False)
    return ColumnSummary(kind, present, mark, bool(column.error), column.has_na, evidence)


def _first_occurrences(column: Column) -> Indices:
    if column.cells is not None:
        return column.cells.arg_unique().to_numpy().astype(np.int64)
    return np.unique(column.categories.codes, return_index=True)[1]


def _ends_and_sum(table: Table) -> Table:
    """Reduce a partition to three rows, which are enough to detect a totals row."""
    reduced = table.take(np.unique(np.minimum([0, 1, table.height - 1], table.height - 1)))
    if table.matrix is None and table.height > 2:
        for column, whole in zip(reduced.columns, table.columns, strict=True):
            if column.numbers is not None and whole.numbers is not None:
                with np.errstate(all="ignore"):
                    column.numbers[1] = np.nansum(whole.numbers[1:-1])
    return reduced
