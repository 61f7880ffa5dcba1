"""What kind of thing each column of a frame holds."""

import numpy as np
import polars as pl

from kentron.errors import listed, quoted
from kentron.tables.inference.numbers import as_numbers, decimal_marks
from kentron.tables.inference.spelling import BOOLEANS, DATE, MISSING
from kentron.tables.table import (
    Column,
    Notices,
    ReaderOptions,
    Table,
    cell_name,
    check_width,
    level_text,
    unique_names,
)

_SAMPLE = 500


def typed_table(
    frame: pl.DataFrame, names: list[str], options: ReaderOptions, notices: Notices
) -> Table:
    """`names` has "" for a column without one."""
    check_width(frame.width)
    given = [name.strip() or str(at) for at, name in enumerate(names)]
    columns = []
    # One parallel cast settles the usual column: plain numbers.
    casts = frame.select(pl.col(pl.String).cast(pl.Float64, strict=False))
    for cells, name, spelt, unique in zip(frame, given, names, unique_names(given), strict=True):
        if unique != name and spelt.strip():
            notices.add(
                "repeated_name", f"Another column named {quoted(name)} is called {quoted(unique)}."
            )
        column = Column(unique, bool(spelt.strip()), "text", cells=cells)
        if cells.dtype == pl.String:
            _read_text(column, cells, casts[cells.name], options)
        else:
            _read_native(column, cells, options)
        columns.append(column)
    _read_spelt_numbers(columns, options, notices)
    if options.na_values is None:
        _explain_na(columns, frame, options, notices)
    return Table(columns, frame.height, notices)


def _read_native(column: Column, cells: pl.Series, options: ReaderOptions) -> None:
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Duration):
        seconds = cells.dt.total_microseconds() / 1e6 if cells.dtype == pl.Duration else cells
        numbers = seconds.cast(pl.Float32 if cells.dtype == pl.Float32 else pl.Float64)
        column.kind = "boolean" if cells.dtype == pl.Boolean else "number"
        column.cells = cells if cells.dtype.is_integer() else None
        _set_numbers(column, numbers, options)
    elif cells.dtype in (pl.Date, pl.Datetime):
        column.kind = "date"
    elif cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        column.kind = "nested"
    if cells.null_count() == len(cells):
        column.kind = "empty"


def _read_text(column: Column, cells: pl.Series, cast: pl.Series, options: ReaderOptions) -> None:
    """Leaves numbers that need a decimal mark as "number" with no values yet."""
    if cast.null_count() > cells.null_count():
        markers = MISSING if options.na_values is None else map(level_text, options.na_values)
        any_marker = "|".join(map(pl.escape_regex, markers))
        is_missing = cast.is_null() & cells.str.contains(rf"(?i)^\s*(?:{any_marker})?\s*$")
        if is_missing.any():
            column.has_na = (cells.filter(is_missing).str.strip_chars() == "NA").any()
            column.cells = cells = cells.clone().scatter(is_missing.arg_true(), None)
    if cast.null_count() == cells.null_count():
        column.kind = "number"
        _set_numbers(column, cast, options)
        return
    present = cells.drop_nulls()
    sample = present.gather_every(len(present) // _SAMPLE + 1).str.strip_chars()
    numeric = as_numbers(sample, ".").is_not_null() | as_numbers(sample, ",").is_not_null()
    if 2 * numeric.sum() >= len(sample):
        column.kind = "number"
    elif 2 * sample.str.to_lowercase().is_in(list(BOOLEANS)).sum() > len(sample):
        flags = (
            cells.str.strip_chars()
            .str.to_lowercase()
            .replace_strict(BOOLEANS, default=None, return_dtype=pl.Float64)
        )
        if flags.null_count() == cells.null_count():
            column.kind, column.numbers = "boolean", flags.to_numpy()
    elif 2 * sample.str.contains(DATE).sum() > len(sample):
        column.kind = "date"


def _set_numbers(column: Column, numbers: pl.Series, options: ReaderOptions) -> None:
    column.numbers = numbers.to_numpy()
    if options.na_values:
        markers = as_numbers(pl.Series([level_text(value) for value in options.na_values]), ".")
        column.numbers = np.where(
            np.isin(column.numbers, markers.drop_nulls().to_numpy()), np.nan, column.numbers
        )
    if np.isnan(column.numbers[:16]).all() and np.isnan(column.numbers).all() and not column.fault:
        column.kind = "empty"


def _read_spelt_numbers(columns: list[Column], options: ReaderOptions, notices: Notices) -> None:
    """Each column's own cells say which mark is the decimal one, or else the other columns' do."""
    textual = {
        column: column.cells
        for column in columns
        if column.kind == "number" and column.cells is not None and column.cells.dtype == pl.String
    }
    pending = [column for column in textual if column.numbers is None]
    marks = set((options.marks or {}).values())
    if not pending and "," not in (options.decimal, *marks):
        return
    evidence = {column: own_mark(cells) for column, cells in textual.items()}
    if options.marks is None:
        marks = {mark for mark, _ in evidence.values() if mark}
    with_commas = []
    for column, cells in textual.items():
        own, ambiguous = evidence[column]
        own = own if options.marks is None else options.marks.get(column.name)
        mark = options.decimal or own or (next(iter(marks)) if len(marks) == 1 else None)
        if mark is None and ambiguous is not None and (marks or column.numbers is None):
            column.fault = (
                f"{quoted(cells[ambiguous])} in {cell_name(column.name, ambiguous)} is ambiguous: "
                'its mark may be a decimal one, or group thousands. Set `decimal` to "." or ",".'
            )
        if mark == "," and (own or ambiguous is not None):
            with_commas.append(column.name)
        numbers = as_numbers(cells, mark or ".")
        if len(bad := (numbers.is_null() & cells.is_not_null()).arg_true()):
            hint = "" if bad[0] else "If that row is the header, set header=true. "
            column.fault = (
                f"{quoted(cells[bad[0]])} in {cell_name(column.name, bad[0])} is not a number. "
                f"{hint}Correct or remove it, list it in `na_values`, exclude the column, or type "
                "the column as nominal."
            )
        _set_numbers(column, numbers, options)
    if with_commas and not options.decimal:
        notices.add("decimal_comma", f"Commas were read as decimal marks in {listed(with_commas)}.")


def own_mark(cells: pl.Series) -> tuple[str | None, int | None]:
    """The column's decimal mark if it shows one, and its first cell that either mark could read."""
    points, commas, ambiguous = decimal_marks(cells.head(_SAMPLE))
    if points == commas and len(cells) > _SAMPLE:
        points, commas, ambiguous = decimal_marks(cells)
    return "," if commas > points else "." if points else None, ambiguous


def likeness_to_codes(column: Column) -> tuple[bool, bool]:
    """Whether all its other values are a few capitals, and whether any is two.

    Among such codes, NA is likelier Namibia or North America than a gap.
    """
    texts = (texts := column.texts()).filter(texts != "NA")
    return texts.str.contains("^[A-Z]{2,5}$").all(), (texts.str.len_chars() == 2).any()


def _explain_na(
    columns: list[Column], frame: pl.DataFrame, options: ReaderOptions, notices: Notices
) -> None:
    as_gap, as_code = [], []
    for column, cells in zip(columns, frame, strict=True):
        if not column.has_na or column.cells is None:
            continue
        if options.na_codes is None:
            is_code = column.kind == "text" and all(likeness_to_codes(column))
        else:
            is_code = column.name in options.na_codes
        if is_code:
            column.cells = column.cells.set(
                (cells.str.strip_chars() == "NA").fill_null(False), "NA"
            )
            column.kind, column.numbers = "text", None
            as_code.append(column.name)
        elif column.kind == "text":
            as_gap.append(column.name)
    if as_gap:
        notices.add(
            "na_as_missing",
            f"'NA' was read as missing in {listed(as_gap)}. If it is a code, set `na_values`.",
        )
    if as_code:
        notices.add(
            "na_as_code",
            f"'NA' was read as a code like the others in {listed(as_code)}. If it is missing, set "
            "`na_values`.",
        )
