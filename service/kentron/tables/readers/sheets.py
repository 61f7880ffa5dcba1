"""Handling what people leave in spreadsheets: empty rows and columns, footnotes, and totals."""

import re

import numpy as np
import polars as pl

from kentron.errors import DataError, counted, quoted
from kentron.tables.inference.cells import infer_table
from kentron.tables.inference.patterns import is_value
from kentron.tables.table import Notices, ReaderOptions, Table

ONLY_A_HEADER = "The data has no rows. If its only row is not a header, set header=false."
_TOTAL = re.compile(r"(grand |sub ?)?totals?\b.*|sum|summe|gesamt|all", re.IGNORECASE)
_MAX_FOOTER_ROWS = 40  # room for 20 footnotes, each below an empty row
_MIN_ROWS_WITHOUT_LABEL = 6  # in fewer rows, an unlabelled row may equal the sums by chance


def data_rows(frame: pl.DataFrame, notices: Notices, is_last: bool = True) -> pl.Series:
    """Flag the rows that are neither empty nor footnotes. Only the last partition has a footer."""
    kept = pl.repeat(False, frame.height, eager=True)
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):  # cheapest first
        if kept.all():
            return kept
        kept |= is_filled(column)
    end = kept.arg_true().last() or 0 if is_last else frame.height
    if empty := int((~kept.head(end)).sum()):  # type: ignore[arg-type]
        template = "Skipped {} with no cell filled. Labels follow the others."
        notices.add_row_count("empty_rows", empty, template)
    if not is_last:
        return kept
    notes: list[int] = []  # rows with a single text, which are footnotes if an empty row is above
    for row in range(frame.height - 1, max(frame.height - _MAX_FOOTER_ROWS, 0), -1):
        cells = [str(cell).strip() for cell in frame.row(row) if cell is not None]
        cells = [cell for cell in cells if cell]
        if not cells and notes and frame.width > 1:
            message = f"Skipped {counted(len(notes), 'row')} of text below the table."
            notices.add("footnotes", message)
            kept, notes = kept.scatter(notes, False), []
        elif len(cells) == 1 and not is_value(cells[0]):
            notes.append(row)
        elif cells:
            break
    return kept


def sheet_table(
    frame: pl.DataFrame, names: list[str] | None, options: ReaderOptions, notices: Notices
) -> Table:
    """Make a table of a sheet's data rows, without its unused columns."""
    names = [*(names or []), *[""] * frame.width][: frame.width]
    used = columns_in_use(frame, names, notices)
    if not frame.height:
        raise DataError(ONLY_A_HEADER)
    table = infer_table(frame[:, used], [names[i] for i in used], options, notices)
    reject_totals_row(table)
    return table


def columns_in_use(frame: pl.DataFrame, names: list[str], notices: Notices) -> list[int]:
    """The columns with a name or a value. Checking 8 rows first usually saves a full scan."""
    used = [
        i
        for i, name in enumerate(names)
        if name or is_filled(frame[:8, i]).any() or is_filled(frame[:, i]).any()
    ]
    if frame.height and (unused := max(used, default=0) + 1 - len(used)):
        message = f"Skipped {counted(unused, 'column')} with no name and no values."
        notices.add("empty_columns", message)
    return used


def is_filled(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String or cells.null_count() == len(cells):
        return cells.is_not_null()
    return cells.str.contains(r"\S").fill_null(False)


def reject_totals_row(table: Table) -> None:
    """Refuse a first or last row of totals: it would form a cluster, and distort the scaling."""
    numeric = [column.numbers for column in table.columns if column.kind == "number"]
    for row in (-1, 0) if table.height > 2 else ():
        others = slice(0, -1) if row else slice(1, None)
        cells = [column.cells[row] for column in table.columns[:3] if column.cells is not None]
        texts = (cell for cell in cells if isinstance(cell, str))
        label = next((text for text in texts if _TOTAL.fullmatch(text.strip())), None)
        if not label and table.height < _MIN_ROWS_WITHOUT_LABEL:
            continue
        # With a label such as "Total", one rounded sum is enough. Without one, every column must
        # match closely. Sums of very few terms do not count, since they match by chance.
        tolerance, min_terms = (1e-3, 2) if label else (1e-5, 3)
        nonzero = [numbers for numbers in numeric if numbers is not None and abs(numbers[row]) > 0]
        with np.errstate(all="ignore"):
            matches = (
                np.isclose(numbers[row], np.nansum(numbers[others]), rtol=tolerance, atol=0)
                and np.count_nonzero(numbers[others]) >= min_terms
                for numbers in nonzero
            )
            is_total = any(matches) if label else len(nonzero) > 1 and all(matches)
        if is_total:
            which = f"The {'last' if row else 'first'} row{f' ({quoted(label)})' if label else ''}"
            raise DataError(f"{which} is a totals row: it holds the sums of the others. Remove it.")
