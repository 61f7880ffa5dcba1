"""Inferring each column's kind, and parsing its numbers, booleans and missing values."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping

import numpy as np
import polars as pl

from kentron.errors import listed, quoted
from kentron.tables import table
from kentron.tables.inference.known_cells import convert_to_known, known_columns, read_as_known
from kentron.tables.inference.layout import clean_name
from kentron.tables.inference.markers import (
    find_markers,
    marker_lists,
    set_numbers,
    without,
    without_numeric_markers,
)
from kentron.tables.inference.numbers import infer_decimal_mark, parse_booleans, parse_numbers
from kentron.tables.inference.patterns import BOOLEANS, DATE
from kentron.tables.inference.vectors import expand_vectors
from kentron.tables.table import Column, Notices, ReaderOptions, Table, cell_name

_SAMPLE_CELLS = 500  # plenty for a majority vote, and cheap to match against patterns
_PADDING_CELLS = 32  # several, since the longest values of a column have no padding


def infer_table(
    given: Iterable[pl.Series],
    names: list[str],
    options: ReaderOptions,
    notices: Notices,
    skipped: Container[int] = (),
    stored_numbers: Mapping[int, pl.Series] = {},
) -> Table:
    """Turn columns of cells into a table of typed columns. `names` has "" for an unnamed one.

    Where a file mixes numbers and text in a column, all its cells are given as text, and
    `stored_numbers` has the numbers by the column's position. No decimal mark applies to those.
    """
    names = list(map(clean_name, names))
    lengths = options.known.lengths() if options.known else {}
    flat = [
        (name, part, position)
        for position, (whole, cells) in enumerate(zip(names, given, strict=True))
        if position not in skipped
        for name, part in expand_vectors(whole, cells, notices, lengths.get(whole))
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
        columns.append(Column(unique, bool(name), "text", cells=cells, position=position))
    result = Table(columns, frame.height, notices, na_values=options.na_values)
    result.vectors = dict(Counter(names[at] for name, _, at in flat if name != names[at]))
    known, codes = known_columns(result, options), result.find_all(options.codes)
    for i, (column, (_, cells, position)) in enumerate(zip(columns, flat, strict=True)):
        if (cast := casts.get(str(i))) is None:
            _read_native(column, cells, options)
            if column in known:
                convert_to_known(column, known[column], cells, options)
        else:
            column.written = cells if options.verbatim else None
            if column in known:
                is_entry = names[position] in result.vectors  # a vector has decimal points
                stored = cast if is_entry else stored_numbers.get(position)
                read_as_known(column, known[column], cast, stored, options)
                continue
            _read_text(column, cells, cast, column in codes, options, notices)
        column.decimal = options.decimal if column.kind == "number" else None
    inferred, excluded = [c for c in columns if c not in known], result.find_all(options.excluded)
    _parse_formatted(inferred, excluded, stored_numbers, options, notices)
    if options.na_values is None:
        _resolve_na(columns, frame, options, notices)
    return result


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
        set_numbers(column, numbers, options)
    elif cells.dtype in (pl.Date, pl.Datetime):
        column.kind = "date"
    elif cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        column.kind = "nested"
    if cells.null_count() == len(cells):
        column.kind = "empty"


def _read_text(
    column: Column,
    cells: pl.Series,
    cast: pl.Series,
    is_code: bool,
    options: ReaderOptions,
    notices: Notices,
) -> None:
    """Give a column the kind of most of its cells. Formatted numbers are left unparsed.

    Codes stay text, since 007 is not 7 and 1.10 is not 1.1.
    """
    if cast.null_count() > cells.null_count():
        always, among_numbers = marker_lists(options)
        markers = always, [] if is_code else among_numbers
        column.cells = cells = _without_markers(column, cells, cast, markers, notices)
    if cast.null_count() == cells.null_count():
        column.kind = "text" if is_code else "number"
        column.cells = without_numeric_markers(cells, cast, options) if is_code else cells
        set_numbers(column, cast, options)
        return
    sample = _sample(cells)
    if not is_code and _is_numeric(sample):
        column.kind = "number"
        return
    column.cells = cells = without_numeric_markers(cells, cast, options)
    if 2 * sample.str.to_lowercase().is_in(list(BOOLEANS)).sum() > len(sample):
        if (flags := parse_booleans(cells)).null_count() == cells.null_count():
            column.kind, column.numbers = "boolean", flags.to_numpy()
    elif not is_code and 2 * sample.str.contains(DATE).sum() > len(sample):
        column.kind = "date"


def _without_markers(
    column: Column,
    cells: pl.Series,
    cast: pl.Series,
    markers: tuple[list[str], list[str]],
    notices: Notices,
) -> pl.Series:
    """Make null the cells that are no numbers, but mark a missing value in any case."""
    always, among_numbers = markers
    if not (found := find_markers(cells, cast, always + among_numbers)):
        return cells
    column.has_na = "na" in always and any(each.strip() == "NA" for each in found)
    rest = without(cells, found)
    certain = [each for each in found if each.strip().lower() in always]
    if not (doubtful := sorted({each.strip() for each in found if each not in certain})):
        return rest
    is_plain = cast.null_count() == rest.null_count()
    if rest.null_count() == len(rest) or not (is_plain or _is_numeric(_sample(rest))):
        return without(cells, certain)
    for marker in doubtful:
        message = f"{quoted(marker)} was read as missing among numbers. If not, set `na_values`."
        if all(notice.message != message for notice in notices):
            notices.add("gap_marker", message)
    return rest


def _sample(cells: pl.Series) -> pl.Series:
    present = cells.drop_nulls()
    return present.gather_every(len(present) // _SAMPLE_CELLS + 1).str.strip_chars()


def _is_numeric(sample: pl.Series) -> bool:
    """Whether at least half of the cells are numbers, with either decimal mark."""
    if 2 * sample.str.contains("[0-9]|inf").sum() < len(sample):  # far faster than parsing
        return False
    numeric = parse_numbers(sample, ".").is_not_null() | parse_numbers(sample, ",").is_not_null()
    return 2 * numeric.sum() >= len(sample)


def _parse_formatted(
    columns: list[Column],
    excluded: set[Column],
    stored_numbers: Mapping[int, pl.Series],
    options: ReaderOptions,
    notices: Notices,
) -> None:
    """Parse numbers such as $1.234,5 with their column's decimal mark, or else the table's."""
    textual = {
        column: column.cells
        for column in columns
        if column.kind == "number" and column.cells is not None and column.cells.dtype == pl.String
    }
    shown = options.decimal_marks or {}
    if all(each.numbers is not None for each in textual) and "," not in (
        options.decimal,
        *shown.values(),
    ):
        heads = (each.numbers[:_SAMPLE_CELLS] for each in textual if each.numbers is not None)
        if any((np.floor(head) < head).any() for head in heads):
            for column in textual:
                column.decimal = "."
        return
    evidence = {
        column: infer_decimal_mark(_texts_alone(cells, stored_numbers.get(column.position)))
        for column, cells in textual.items()
    }
    if options.decimal_marks is None:
        shown = {column.name: mark for column, (mark, _) in evidence.items() if mark}
    # An excluded column may hold codes such as 038.9, so it counts only if no other shows a mark.
    voters = shown.keys() - {column.name for column in excluded} or shown.keys()
    marks = {shown[name] for name in voters}
    with_commas = {name for name, mark in (options.decimal_marks or {}).items() if mark == ","}
    for column, cells in textual.items():
        own, ambiguous = shown.get(column.name), evidence[column][1]
        mark = options.decimal or own or (next(iter(marks)) if len(marks) == 1 else None)
        if mark is None and ambiguous is not None and (marks or column.numbers is None):
            column.error = (
                f"{quoted(cells[ambiguous])} in {cell_name(column.name, ambiguous)} is ambiguous: "
                'its separator may mark decimals or thousands. Set `decimal` to "." or ",".'
            )
        if mark == "," and (own or ambiguous is not None):
            with_commas.add(column.name)
        column.decimal, numbers = mark, parse_numbers(cells, mark or ".")
        if column.position in stored_numbers:
            numbers = stored_numbers[column.position].fill_null(numbers)
        if len(bad := (numbers.is_null() & cells.is_not_null()).arg_true()):
            hint = "" if bad[0] else "If that row is the header, set header=true. "
            column.error = (
                f"{quoted(cells[bad[0]])} in {cell_name(column.name, bad[0])} is not a number. "
                f"{hint}Correct or remove it, list it in `na_values`, exclude the column, or type "
                "the column as nominal."
            )
        set_numbers(column, numbers, options)
    if with_commas and not options.decimal:
        names = listed(column.name for column in columns if column.name in with_commas)
        notices.add("decimal_comma", f"Commas were read as decimal marks in {names}.")


def _texts_alone(cells: pl.Series, stored_numbers: pl.Series | None) -> pl.Series:
    return cells if stored_numbers is None else cells.set(stored_numbers.is_not_null(), None)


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
