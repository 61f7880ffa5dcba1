"""Tidying what people keep in spreadsheets: empty rows and columns, footnotes, totals."""

import re

import numpy as np
import polars as pl

from kentron.errors import DataError, counted, quoted
from kentron.tables.inference.cells import typed_table
from kentron.tables.inference.spelling import is_value
from kentron.tables.table import Notices, ReaderOptions, Table

ONLY_A_HEADER = "The data has no rows. If its only row is not a header, set header=false."
_TOTAL = re.compile(r"(grand |sub ?)?totals?\b.*|sum|summe|gesamt|all", re.IGNORECASE)
_MOST_FOOTNOTES = 20
_ROWS_FOR_AN_UNLABELLED_TOTAL = 6


def data_rows(frame: pl.DataFrame, notices: Notices, is_last: bool = True) -> pl.Series:
    """Which rows are data: not empty, and not notes that stand apart below the table.

    Unless the frame `is_last`, the table goes on below it.
    """
    kept = pl.repeat(False, frame.height, eager=True)
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):  # cheapest first
        if kept.all():
            return kept
        kept |= is_filled(column)
    end = kept.arg_true().last() or 0 if is_last else frame.height
    if empty := int((~kept.head(end)).sum()):  # type: ignore[arg-type]
        notices.tally(
            "empty_rows", empty, "Skipped {} with no cell filled. Labels follow the others."
        )
    if not is_last:
        return kept
    notes: list[int] = []
    for at in range(frame.height - 1, max(frame.height - 2 * _MOST_FOOTNOTES, 0), -1):
        cells = [
            str(cell).strip() for cell in frame.row(at) if cell is not None and str(cell).strip()
        ]
        if not cells and notes and frame.width > 1:
            notices.add(
                "footnotes", f"Skipped {counted(len(notes), 'row')} of text below the table."
            )
            kept, notes = kept.scatter(notes, False), []
        elif len(cells) == 1 and not is_value(cells[0]):
            notes.append(at)
        elif cells:
            break
    return kept


def sheet_table(
    frame: pl.DataFrame, names: list[str] | None, options: ReaderOptions, notices: Notices
) -> Table:
    """From a sheet's data rows."""
    names = [*(names or []), *[""] * frame.width][: frame.width]
    used = columns_in_use(frame, names, notices)
    if not frame.height:
        raise DataError(ONLY_A_HEADER)
    table = typed_table(frame[:, used], [names[at] for at in used], options, notices)
    refuse_totals(table)
    return table


def columns_in_use(frame: pl.DataFrame, names: list[str], notices: Notices) -> list[int]:
    used = [
        at
        for at, name in enumerate(names)
        if name or is_filled(frame[:8, at]).any() or is_filled(frame[:, at]).any()
    ]
    if unused := max(used, default=0) + 1 - len(used) if frame.height else 0:
        notices.add(
            "empty_columns", f"Skipped {counted(unused, 'column')} with no name and no values."
        )
    return used


def is_filled(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String or cells.null_count() == len(cells):
        return cells.is_not_null()
    return cells.str.contains(r"\S").fill_null(False)


def refuse_totals(table: Table) -> None:
    """A totals row would become a cluster of its own, and squeeze the others together."""
    amounts = [
        column.numbers
        for column in table.columns
        if column.kind == "number" and column.numbers is not None
    ]
    for row in (-1, 0) if table.height > 2 else ():
        others = slice(0, -1) if row else slice(1, None)
        texts = [column.cells[row] for column in table.columns[:3] if column.cells is not None]
        label = next(
            (text for text in texts if isinstance(text, str) and _TOTAL.fullmatch(text.strip())),
            None,
        )
        if not label and table.height < _ROWS_FOR_AN_UNLABELLED_TOTAL:
            continue
        given = [numbers for numbers in amounts if abs(numbers[row]) > 0]
        with np.errstate(all="ignore"):
            matches = (
                np.isclose(
                    numbers[row], np.nansum(numbers[others]), rtol=1e-3 if label else 1e-5, atol=0
                )
                and np.count_nonzero(numbers[others]) > 2 - bool(label)
                for numbers in given
            )
            is_total = any(matches) if label else len(given) > 1 and all(matches)
        if is_total:
            raise DataError(
                f"The {'last' if row else 'first'} row{f' ({quoted(label)})' if label else ''} is "
                "a totals row: it holds the sums of the others. Remove it."
            )
