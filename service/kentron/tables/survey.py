"""A small table that stands in for all the pieces of a large one when its columns are chosen.

It has evenly spaced rows of each piece, and a row for every category and every column's first gap
and first value. What depends on the order or the whole of a column is judged piece by piece.
"""

from collections import Counter
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from kentron.algorithms.arrays import Indices
from kentron.tables.selection import Identity, find_identity
from kentron.tables.table import Column, Table

MOST_LEVELS = 1000
_LEVELS_OF_FREE_TEXT = 201  # enough to show that it is no category
_AGREEMENT = 0.9


class Survey(NamedTuple):
    """Of one piece."""

    height: int
    rows: Indices
    sample: Table
    identity: Identity
    outline: Table  # the first row, the sum of the middle ones, and the last


class StandIn(NamedTuple):
    table: Table
    rows: Indices  # of the whole
    identity: Identity
    unsettled: set[str]  # columns that the pieces read as different kinds of thing


def survey(table: Table, size: int, typed: list[Column]) -> Survey:
    """`typed` columns may be categories although they hold numbers."""
    rows = [np.linspace(0, table.height - 1, min(size, table.height)).astype(np.int64)]
    complete = table.matrix is not None and not np.isnan(table.matrix.max())
    for column in table.columns:
        if not complete and column.kind != "nested":
            gaps = column.gaps()
            rows.append(np.array([gaps.argmin(), gaps.argmax()]))
        if column.kind in ("text", "boolean") or column in typed:
            firsts = _first_of_each_value(column)
            rows.append(firsts if len(firsts) <= MOST_LEVELS else firsts[:_LEVELS_OF_FREE_TEXT])
    chosen = np.unique(np.concatenate(rows))
    return Survey(table.height, chosen, table.take(chosen), find_identity(table), _outline(table))


def stand_in(surveys: list[Survey]) -> StandIn:
    heights = [piece.height for piece in surveys]
    votes = Counter[tuple[str, str]]()
    for piece in surveys:
        votes.update(dict.fromkeys(piece.identity.identifiers.items(), piece.height))
    identity = Identity(
        dict(verdict for verdict, rows in votes.items() if rows >= _AGREEMENT * sum(heights)),
        all(piece.identity.first_is_distinct for piece in surveys),
    )
    samples = [piece.sample for piece in surveys]
    unsettled = {
        pieces[0].name
        for pieces in zip(*(sample.columns for sample in samples), strict=True)
        if len({column.kind for column in pieces} - {"empty"}) > 1
        or any(column.fault for column in pieces)
    }
    tops = accumulate(heights, initial=0)
    rows = np.concatenate([piece.rows + top for piece, top in zip(surveys, tops, strict=False)])
    table = stacked(samples)
    first = table.columns[0]
    is_distinct = identity.first_is_distinct and first.is_distinct()
    return StandIn(table, rows, identity._replace(first_is_distinct=is_distinct), unsettled)


def stacked(tables: list[Table]) -> Table:
    """The tables have the same columns. Each becomes the kind that most of its rows were."""
    columns = []
    for pieces in zip(*(table.columns for table in tables), strict=True):
        kinds = Counter[str]()
        for column, table in zip(pieces, tables, strict=True):
            kinds[column.kind] += table.height * (column.kind != "empty")
        column = replace(max(pieces, key=lambda piece: kinds[piece.kind]), fault=None, cells=None)
        if column.numbers is not None:
            column.numbers = np.concatenate(
                [
                    np.full(table.height, np.nan) if piece.numbers is None else piece.numbers
                    for piece, table in zip(pieces, tables, strict=True)
                ]
            )
        if any(piece.cells is not None for piece in pieces):
            column.cells = _stacked_cells(pieces)
        columns.append(column)
    return Table(columns, sum(table.height for table in tables))


def _stacked_cells(pieces: tuple[Column, ...]) -> pl.Series:
    cells = [piece.texts() if piece.cells is None else piece.cells for piece in pieces]
    is_mixed = len({each.dtype for each in cells}) > 1
    return pl.concat([each.cast(pl.String) for each in cells] if is_mixed else cells)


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
