"""Inferring each column's kind, and parsing its numbers, booleans and missing values."""

from collections.abc import Container, Iterable

import numpy as np
import polars as pl

from kentron.errors import listed, quoted
from kentron.tables import table
from kentron.tables.inference.layout import clean_name
from kentron.tables.inference.numbers import count_decimal_marks, parse_numbers
from kentron.tables.inference.patterns import BOOLEANS, DATE, MISSING, MISSING_NUMBERS
from kentron.tables.inference.vectors import expand_vectors
from kentron.tables.table import Column, Notices, ReaderOptions, Table, cell_name, level_text

_SAMPLE_CELLS = 500  # plenty for a majority vote, and cheap to match against patterns
_PADDING_CELLS = 32  # several, since the longest values of a column have no padding


def infer_table(
    given: Iterable[pl.Series],
    names: list[str],
    options: ReaderOptions,
    notices: Notices,
    skipped: Container[int] = (),
) -> Table:
    """Turn columns of cells into a table of typed columns. `names` has "" for an unnamed one."""
    flat = [
        (name, part, position)
        for position, (whole_name, cells) in enumerate(zip(names, given, strict=True))
        if position not in skipped
        for name, part in expand_vectors(clean_name(whole_name), cells, notices)
    ]
    table.check_width(len(flat))
    frame = pl.DataFrame([part.alias(str(i)) for i, (_, part, _) in enumerate(flat)])
    labels = [name or str(i) for i, (name, *_) in enumerate(flat)]
    columns, casts = [], _plain_numbers(frame)
    for i, unique in enumerate(table.unique_names(labels)):
        name, cells, position = flat[i]
        if name and unique != name:
            message = f"Another column named {quoted(name)} is called {quoted(unique)}."
            notices.add("repeated_name", message)
        column = Column(unique, bool(name), "text", cells=cells, position=position)
        if cells.dtype == pl.String:
            column.written = cells if options.verbatim else None
            _read_text(column, cells, casts[str(i)], options, notices)
        else:
            _read_native(column, cells, options)
        column.decimal = options.decimal if column.kind == "number" else None
        columns.append(column)
    _parse_formatted(columns, options, notices)
    if options.na_values is None:
        _resolve_na(columns, frame, options, notices)
    return Table(columns, frame.height, notices)


def _plain_numbers(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Cast the text columns in parallel, which handles the usual case: plain, or padded."""
    casts = frame.select(pl.col(pl.String).cast(pl.Float64, strict=False)).to_dict()
    padded = [name for name in casts if _has_padded_numbers(frame[name], casts[name])]
    stripped = pl.all().str.strip_chars().cast(pl.Float64, strict=False)
    return casts | frame[padded].select(stripped).to_dict() if padded else casts


def _has_padded_numbers(cells: pl.Series, cast: pl.Series) -> bool:
    """Judge by the first cells. Padding that is missed only costs time."""
    if cast.null_count() == cells.null_count():
        return False
    return any(cell and cell != cell.strip() for cell in cells[:_PADDING_CELLS].to_list())


def _read_native(column: Column, cells: pl.Series, options: ReaderOptions) -> None:
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Duration):
        values = cells.dt.total_microseconds() / 1e6 if cells.dtype == pl.Duration else cells
        numbers = values.cast(pl.Float32 if cells.dtype == pl.Float32 else pl.Float64)
        column.kind = "boolean" if cells.dtype == pl.Boolean else "number"
        column.cells = cells if cells.dtype.is_integer() else None
        _set_numbers(column, numbers, options)
    elif cells.dtype in (pl.Date, pl.Datetime):
        column.kind = "date"
    elif cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        column.kind = "nested"
    if cells.null_count() == len(cells):
        column.kind = "empty"


def _read_text(
    column: Column, cells: pl.Series, cast: pl.Series, options: ReaderOptions, notices: Notices
) -> None:
    """Give a column the kind of most of its cells. Formatted numbers are left unparsed."""
    if cast.null_count() > cells.null_count():
        column.cells = cells = _without_markers(column, cells, cast, options, notices)
    if cast.null_count() == cells.null_count():
        column.kind = "number"
        _set_numbers(column, cast, options)
        return
    if _is_numeric(sample := _sample(cells)):
        column.kind = "number"
    elif 2 * sample.str.to_lowercase().is_in(list(BOOLEANS)).sum() > len(sample):
        words = cells.str.strip_chars().str.to_lowercase()
        flags = words.replace_strict(BOOLEANS, default=None, return_dtype=pl.Float64)
        if flags.null_count() == cells.null_count():
            column.kind, column.numbers = "boolean", flags.to_numpy()
    elif 2 * sample.str.contains(DATE).sum() > len(sample):
        column.kind = "date"


def _without_markers(
    column: Column, cells: pl.Series, cast: pl.Series, options: ReaderOptions, notices: Notices
) -> pl.Series:
    """Make null the cells that are no numbers, but mark a missing value in any case."""
    always, among_numbers = ["", *MISSING], list(MISSING_NUMBERS)
    if options.na_values is not None:
        always, among_numbers = ["", *(level_text(each).lower() for each in options.na_values)], []
    if not (found := _find_markers(cells, cast, always + among_numbers)):
        return cells
    column.has_na = "na" in always and any(each.strip() == "NA" for each in found)
    rest = _without(cells, found)
    certain = [each for each in found if each.strip().lower() in always]
    if not (doubtful := sorted({each.strip() for each in found if each not in certain})):
        return rest
    is_plain = cast.null_count() == rest.null_count()
    if rest.null_count() == len(rest) or not (is_plain or _is_numeric(_sample(rest))):
        return _without(cells, certain)
    for marker in doubtful:
        message = f"{quoted(marker)} was read as missing among numbers. If not, set `na_values`."
        if all(notice.message != message for notice in notices):
            notices.add("gap_marker", message)
    return rest


def _find_markers(cells: pl.Series, cast: pl.Series, markers: list[str]) -> list[str]:
    """The markers, in any case and with any padding, among the cells that failed the cast."""
    failed = cells.filter(cast.is_null())
    if len(failed) > _SAMPLE_CELLS:  # for fewer cells, Python is faster than a call to polars
        # Comparing last letters rules out most cells, far faster than lowering them all.
        ends = {case(marker[-1:]) for marker in markers for case in (str.lower, str.upper)}
        failed = failed.filter(failed.str.strip_chars_end().str.tail(1).is_in(list(ends))).unique()
        failed = failed.filter(failed.str.strip_chars().str.to_lowercase().is_in(markers))
    known = set(markers)
    return [each for each in set(failed.to_list()) - {None} if each.strip().lower() in known]


def _without(cells: pl.Series, spellings: list[str]) -> pl.Series:
    if not spellings:
        return cells
    is_listed = cells == spellings[0] if len(spellings) == 1 else cells.is_in(spellings)
    return cells.set(is_listed, None)


def _sample(cells: pl.Series) -> pl.Series:
    present = cells.drop_nulls()
    return present.gather_every(len(present) // _SAMPLE_CELLS + 1).str.strip_chars()


def _is_numeric(sample: pl.Series) -> bool:
    """Whether at least half of the cells are numbers, with either decimal mark."""
    if 2 * sample.str.contains("[0-9]|inf").sum() < len(sample):  # far faster than parsing
        return False
    numeric = parse_numbers(sample, ".").is_not_null() | parse_numbers(sample, ",").is_not_null()
    return 2 * numeric.sum() >= len(sample)


def _set_numbers(column: Column, numbers: pl.Series, options: ReaderOptions) -> None:
    values = numbers.to_numpy()
    if options.na_values:
        markers = parse_numbers(pl.Series([level_text(each) for each in options.na_values]), ".")
        values = np.where(np.isin(values, markers.drop_nulls().to_numpy()), np.nan, values)
    column.numbers = values
    # Checking the first 16 values first usually saves a scan of the whole column.
    if np.isnan(values[:16]).all() and np.isnan(values).all() and not column.error:
        column.kind = "empty"


def _parse_formatted(columns: list[Column], options: ReaderOptions, notices: Notices) -> None:
    """Parse numbers such as $1.234,5 with their column's decimal mark, or else the table's."""
    textual = {
        column: column.cells
        for column in columns
        if column.kind == "number" and column.cells is not None and column.cells.dtype == pl.String
    }
    marks = set((options.decimal_marks or {}).values())
    if all(each.numbers is not None for each in textual) and "," not in (options.decimal, *marks):
        return
    evidence = {column: infer_decimal_mark(cells) for column, cells in textual.items()}
    if options.decimal_marks is None:
        marks = {mark for mark, _ in evidence.values() if mark}
    with_commas = {name for name, mark in (options.decimal_marks or {}).items() if mark == ","}
    for column, cells in textual.items():
        own, ambiguous = evidence[column]
        own = own if options.decimal_marks is None else options.decimal_marks.get(column.name)
        mark = options.decimal or own or (next(iter(marks)) if len(marks) == 1 else None)
        if mark is None and ambiguous is not None and (marks or column.numbers is None):
            column.error = (
                f"{quoted(cells[ambiguous])} in {cell_name(column.name, ambiguous)} is ambiguous: "
                'its separator may mark decimals or thousands. Set `decimal` to "." or ",".'
            )
        if mark == "," and (own or ambiguous is not None):
            with_commas.add(column.name)
        column.decimal, numbers = mark, parse_numbers(cells, mark or ".")
        if len(bad := (numbers.is_null() & cells.is_not_null()).arg_true()):
            hint = "" if bad[0] else "If that row is the header, set header=true. "
            column.error = (
                f"{quoted(cells[bad[0]])} in {cell_name(column.name, bad[0])} is not a number. "
                f"{hint}Correct or remove it, list it in `na_values`, exclude the column, or type "
                "the column as nominal."
            )
        _set_numbers(column, numbers, options)
    if with_commas and not options.decimal:
        names = listed(column.name for column in columns if column.name in with_commas)
        notices.add("decimal_comma", f"Commas were read as decimal marks in {names}.")


def infer_decimal_mark(cells: pl.Series) -> tuple[str | None, int | None]:
    """The column's decimal mark if its cells show one, and its first ambiguous row if any."""
    points, commas, ambiguous = count_decimal_marks(cells.head(_SAMPLE_CELLS))
    if points == commas and len(cells) > _SAMPLE_CELLS:
        points, commas, ambiguous = count_decimal_marks(cells)
    return "," if commas > points else "." if points else None, ambiguous


def code_evidence(column: Column) -> tuple[bool, bool]:
    """Whether all values other than NA are 2 to 5 capitals, and whether any has just two."""
    texts = (texts := column.texts()).filter(texts != "NA")
    return texts.str.contains("^[A-Z]{2,5}$").all(), (texts.str.len_chars() == 2).any()


def _resolve_na(
    columns: list[Column], frame: pl.DataFrame, options: ReaderOptions, notices: Notices
) -> None:
    """Restore NA among short codes, where it more likely means Namibia than a missing value."""
    as_missing, as_code = [], []
    for column, cells in zip(columns, frame, strict=True):
        if not column.has_na or column.cells is None:
            continue
        if options.na_code_columns is None:
            is_code = column.kind == "text" and all(code_evidence(column))
        else:
            is_code = column.name in options.na_code_columns
        if is_code:
            is_na = (cells.str.strip_chars() == "NA").fill_null(False)
            column.kind, column.numbers, column.cells = "text", None, column.cells.set(is_na, "NA")
            as_code.append(column.name)
        elif column.kind == "text":
            as_missing.append(column.name)
    if as_missing:
        message = f"'NA' was read as missing in {listed(as_missing)}."
        notices.add("na_as_missing", f"{message} If it is a code, set `na_values`.")
    if as_code:
        message = f"'NA' was read as a code like the others in {listed(as_code)}."
        notices.add("na_as_code", f"{message} If it is missing, set `na_values`.")
