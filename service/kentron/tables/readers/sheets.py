"""Handling what people leave in spreadsheets: empty rows, empty columns, and totals."""

import re
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from kentron.errors import DataError, counted, quoted
from kentron.tables.inference.cells import infer_table
from kentron.tables.inference.layout import clean_name
from kentron.tables.table import Notices, Original, ReaderOptions, Table, TextStyle

ONLY_A_HEADER = "The data has no rows. If its only row is not a header, set header=false."
_TOTAL = re.compile(r"(grand |sub ?)?totals?\b.*|sum|summe|gesamt|all", re.IGNORECASE)
_MIN_ROWS_WITHOUT_LABEL = 6  # in fewer rows, an unlabelled row may equal the sums by chance


class Sheet(NamedTuple):
    """The cells between a table's header and its footnotes."""

    frame: pl.DataFrame
    header: list[str] | None  # as it is written
    is_kept: pl.Series | None  # as `filled_rows` gives it
    style: TextStyle | None = None
    stored_numbers: Mapping[int, pl.Series] = {}  # as `infer_table` takes them

    def names(self) -> list[str]:
        """A name for each column, or "" if it has none."""
        return [*(self.header or []), *[""] * self.frame.width][: self.frame.width]

    def has_rows(self) -> bool:
        return bool(self.frame.height) and (self.is_kept is None or self.is_kept.any())

    def table(
        self, options: ReaderOptions, notices: Notices, skipped: Container[int] = ()
    ) -> Table:
        rows, numbers = self.frame, self.stored_numbers
        if self.is_kept is not None:
            rows = rows.filter(self.is_kept)
            numbers = {at: cells.filter(self.is_kept) for at, cells in numbers.items()}
        table = infer_table(rows, self.names(), options, notices, skipped, numbers)
        if options.verbatim:
            header = self.header and self.names()
            table.original = Original(self.frame.get_columns(), header, self.is_kept, self.style)
        return table


def filled_rows(
    frame: pl.DataFrame, notices: Notices, is_gap: pl.Series | None = None
) -> pl.Series | None:
    """Flag the rows that have a cell filled, or are known to be a gap. None stands for all rows."""
    kept = pl.repeat(False, frame.height, eager=True) if is_gap is None else is_gap
    for column in sorted(frame, key=lambda column: column.dtype == pl.String):  # cheapest first
        kept |= is_filled(column)
        if kept.all():
            return None
    template = "Skipped {} with no cell filled. Labels follow the others."
    notices.add_row_count("empty_rows", int((~kept).sum()), template)
    return kept


def sheet_table(sheet: Sheet, options: ReaderOptions, notices: Notices) -> Table:
    """Make a table of a whole sheet, without its empty rows and unused columns."""
    if not sheet.has_rows():
        raise DataError(ONLY_A_HEADER)
    table = sheet.table(options, notices, unused_columns(sheet, notices))
    if not options.is_batch:
        reject_totals_row(table)
    return table


def unused_columns(sheet: Sheet, notices: Notices) -> set[int]:
    """The columns with no name and no value. Checking 8 rows first usually saves a full scan."""
    frame = sheet.frame
    unused = {
        i
        for i, name in enumerate(map(clean_name, sheet.names()))
        if not (name or is_filled(frame[:8, i]).any() or is_filled(frame[:, i]).any())
    }
    last_used = max(set(range(frame.width)) - unused, default=0)
    if count := sum(i < last_used for i in unused):
        message = f"Skipped {counted(count, 'column')} with no name and no values."
        notices.add("empty_columns", message)
    return unused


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
