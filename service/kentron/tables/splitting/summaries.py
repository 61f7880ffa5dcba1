"""What the pieces of a large table show, brought together to decide for the whole.

A small table stands in for it when columns are chosen. That has evenly spaced rows of each piece,
and a row for every category and for every column's first gap and first value.
"""

from collections import Counter
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from kentron.algorithms.arrays import Indices, Matrix
from kentron.algorithms.matrix.columns import unit_steps
from kentron.tables.inference.cells import likeness_to_codes, own_mark
from kentron.tables.inference.identifiers import (
    ROW_NUMBERS,
    Identifiers,
    find_identifiers,
    is_counter,
    rising_at_first,
)
from kentron.tables.source import TableSample
from kentron.tables.table import Column, Kind, ReaderOptions, Table

MOST_LEVELS = 1000
_LEVELS_OF_FREE_TEXT = 201  # enough to show that it is no category
_PAIRS_GLANCED_AT = 1000


class ColumnSummary(NamedTuple):
    """Of one column of one piece."""

    kind: Kind
    filled: int
    unit_steps: int
    mark: str | None
    has_fault: bool
    has_na: bool
    likeness_to_codes: tuple[bool, bool]


class PartitionSummary(NamedTuple):
    """Of one piece."""

    height: int
    rows: Indices
    sample: Table
    outline: Table  # the first row, the sum of the middle ones, and the last
    columns: dict[str, ColumnSummary]
    rising: list[str]
    identity: Identifiers  # as if each column that ever rises by 1 were a counter


def summarize_partition(table: Table, size: int, typed: list[Column]) -> PartitionSummary:
    """`typed` columns may be categories although they hold numbers."""
    rows, columns = [np.linspace(0, table.height - 1, min(size, table.height)).astype(np.int64)], {}
    is_complete = table.matrix is not None and not np.isnan(table.matrix.max())
    for column in table.columns:
        gaps = np.zeros(1, bool) if is_complete or column.kind == "nested" else column.is_missing()
        rows.append(np.array([gaps.argmin(), gaps.argmax()]))
        if column.kind in ("text", "boolean") or column in typed:
            firsts = _first_of_each_value(column)
            rows.append(firsts if len(firsts) <= MOST_LEVELS else firsts[:_LEVELS_OF_FREE_TEXT])
        columns[column.name] = _evidence(column, table.height - int(gaps.sum()))
    chosen = np.unique(np.concatenate(rows))
    rising = [column.name for column in rising_at_first(table)]
    identity = find_identifiers(table, [name for name in columns if columns[name].unit_steps])
    return PartitionSummary(
        table.height, chosen, table.take(chosen), _outline(table), columns, rising, identity
    )


def agreed_reader_options(
    reading: ReaderOptions, surveys: list[PartitionSummary]
) -> ReaderOptions | None:
    """How to read the pieces again, if one may have been misread for not seeing the others."""
    marks, na_codes, is_in_doubt = {}, set(), False
    for name, pieces in _by_column(surveys).items():
        shown = [piece.mark for piece in pieces if piece.mark]
        if not reading.decimal and ("," in shown or any(piece.has_fault for piece in pieces)):
            is_in_doubt = True
        if (kind := _kind(pieces)) == "number" and shown:
            marks[name] = shown[0]
        elif kind == "text" and any(piece.has_na for piece in pieces):
            is_in_doubt = True
            all_codes, any_pair = zip(*(piece.likeness_to_codes for piece in pieces), strict=True)
            na_codes |= {name} if all(all_codes) and any(any_pair) else set()
    known = {"marks": marks, "na_codes": frozenset(na_codes)}
    return reading.model_copy(update=known) if is_in_doubt else None


def sample_table(surveys: list[PartitionSummary]) -> TableSample:
    columns = _by_column(surveys)
    kinds = [_kind(pieces) for pieces in columns.values()]
    table = stacked([piece.sample for piece in surveys], kinds)
    tops = accumulate((piece.height for piece in surveys), initial=0)
    rows = np.concatenate([piece.rows + top for piece, top in zip(surveys, tops, strict=False)])

    pairs = sum(piece.height - 1 for piece in surveys)
    steps = {name: sum(piece.unit_steps for piece in columns[name]) for name in surveys[0].rising}
    identity = find_identifiers(table, [name for name in steps if is_counter(steps[name], pairs)])
    if not all(piece.identity.first_is_distinct for piece in surveys):
        first = table.columns[0].name  # then it does not number the rows, whatever a sample shows
        others = {
            name: why
            for name, why in identity.identifiers.items()
            if (name, why) != (first, ROW_NUMBERS)
        }
        identity = Identifiers(others, False)

    mixed = [
        name for name in columns if len({piece.kind for piece in columns[name]} - {"empty"}) > 1
    ]
    faulty = [name for name in columns if any(piece.has_fault for piece in columns[name])]
    return TableSample(table, rows, identity, mixed, faulty)


def stacked(tables: list[Table], kinds: list[Kind]) -> Table:
    """The tables have the same columns."""
    columns = []
    for kind, *pieces in zip(kinds, *(table.columns for table in tables), strict=True):
        column = replace(pieces[0], kind=kind, numbers=None, cells=None, fault=None)
        if kind in ("number", "boolean", "empty"):
            heights = (table.height for table in tables)
            column.numbers = np.concatenate(list(map(_numbers_or_gaps, pieces, heights)))
        if column.numbers is None or any(piece.cells is not None for piece in pieces):
            cells = [piece.texts() if piece.cells is None else piece.cells for piece in pieces]
            is_mixed = len({each.dtype for each in cells}) > 1
            column.cells = pl.concat(
                [each.cast(pl.String) for each in cells] if is_mixed else cells
            )
        columns.append(column)
    return Table(columns, sum(table.height for table in tables))


def _numbers_or_gaps(column: Column, height: int) -> Matrix:
    return np.full(height, np.nan) if column.numbers is None else column.numbers


def _by_column(surveys: list[PartitionSummary]) -> dict[str, list[ColumnSummary]]:
    return {name: [piece.columns[name] for piece in surveys] for name in surveys[0].columns}


def _kind(pieces: list[ColumnSummary]) -> Kind:
    votes = Counter[Kind]()
    for piece in pieces:
        votes[piece.kind] += piece.filled
    return votes.most_common(1)[0][0]


def _evidence(column: Column, filled: int) -> ColumnSummary:
    numbers, cells, steps, mark = column.numbers, column.cells, 0, None
    if numbers is not None:
        stride = len(numbers) // _PAIRS_GLANCED_AT + 1
        if any(unit_steps(np.stack([numbers[:-1:stride], numbers[1::stride]]))):
            (steps,) = unit_steps(numbers[:, None])
    if column.kind == "number" and cells is not None and cells.dtype == pl.String:
        mark, _ = own_mark(cells)
    likeness = likeness_to_codes(column) if column.kind == "text" else (not filled, False)
    return ColumnSummary(
        column.kind, filled, steps, mark, bool(column.fault), column.has_na, likeness
    )


def _first_of_each_value(column: Column) -> Indices:
    if column.cells is not None:
        return column.cells.arg_unique().to_numpy().astype(np.int64)
    return np.unique(column.categories.codes, return_index=True)[1]


def _outline(table: Table) -> Table:
    outline = table.take(np.unique(np.minimum([0, 1, table.height - 1], table.height - 1)))
    if table.matrix is None and table.height > 2:
        for column, whole in zip(outline.columns, table.columns, strict=True):
            if column.numbers is not None and whole.numbers is not None:
                with np.errstate(all="ignore"):
                    column.numbers[1] = np.nansum(whole.numbers[1:-1])
    return outline
