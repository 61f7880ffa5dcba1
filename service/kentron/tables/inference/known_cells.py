"""Reading cells as a model's training table was read. Each cell is read by itself."""

import polars as pl

from kentron.errors import DataError, quoted
from kentron.tables.inference import markers
from kentron.tables.inference.dates import parse_dates
from kentron.tables.inference.numbers import infer_decimal_mark, parse_booleans, parse_numbers
from kentron.tables.known import KnownColumn
from kentron.tables.table import Column, ReaderOptions, Table, cell_name


def known_columns(table: Table, options: ReaderOptions) -> dict[Column, KnownColumn]:
    if not options.known:
        return {}
    try:
        positions = table.find_known(options.known)
    except DataError:  # the method reports it, in terms of its own options
        return {}
    pairs = zip(positions, options.known.columns, strict=True)
    return {table.columns[position]: known for position, known in pairs if known.kind}


def read_as_known(
    column: Column,
    known: KnownColumn,
    cast: pl.Series,
    stored_numbers: pl.Series | None,
    options: ReaderOptions,
) -> None:
    """Read a column of text. `cast` has those of its cells that are plain numbers."""
    assert column.cells is not None
    assert known.kind
    column.kind, column.day_first = known.kind, known.day_first
    column.cells = cells = _without_markers(column.cells, cast, known, options)
    if known.kind == "number":
        column.decimal = options.decimal or known.decimal
        numbers = _numbers(cells, cast, column.decimal)
        numbers = numbers if stored_numbers is None else stored_numbers.fill_null(numbers)
        if _lacks_some(numbers, cells):
            numbers = numbers.fill_null(parse_booleans(cells))
    elif known.kind == "date":  # a number counts days, as in `centers`
        numbers = parse_dates(cells, known.day_first).fill_null(cast)
    elif known.kind == "boolean":
        numbers = parse_booleans(cells).fill_null(
            cast.set(~cast.is_in([0.0, 1.0]).fill_null(False), None)
        )
    else:
        numbers = cast
    if _lacks_some(numbers, cells):
        if known.kind != "number" and known.levels:
            column.kind = "text"  # any text is a category, if only one that training never saw
            if known.kind == "boolean":
                column.cells = numbers.cast(pl.Boolean).cast(pl.String).fill_null(cells)
            return
        column.unreadable = (numbers.is_null() & cells.is_not_null()).to_numpy()
        row = int(column.unreadable.argmax())
        cell = f"{quoted(cells[row])} in {cell_name(column.name, row)}"
        column.error = f"{cell} is not {column.expectation()}."
    markers.set_numbers(column, numbers, options)


def convert_to_known(
    column: Column, known: KnownColumn, cells: pl.Series, options: ReaderOptions
) -> None:
    """Read typed cells of another kind as their text would be read, such as 1 among booleans."""
    if (
        known.kind in (column.kind, "text")
        or column.kind in ("empty", "nested")
        or cells.dtype.is_temporal()
    ):
        return
    texts = cells.cast(pl.String)
    column.cells, column.numbers = texts, None
    read_as_known(column, known, texts.cast(pl.Float64, strict=False), None, options)


def _without_markers(
    cells: pl.Series, cast: pl.Series, known: KnownColumn, options: ReaderOptions
) -> pl.Series:
    always, among_numbers = markers.marker_lists(options)
    found = markers.find_markers(
        cells, cast, always if known.kind == "text" else always + among_numbers
    )
    if options.known and options.na_values == options.known.na_values:
        found = [each for each in found if each.strip() not in known.levels]  # such as the code NA
    cells = markers.without(cells, found)
    return (
        cells if known.kind == "number" else markers.without_numeric_markers(cells, cast, options)
    )


def _lacks_some(numbers: pl.Series, cells: pl.Series) -> bool:
    return numbers.has_nulls() and (numbers.is_null() & cells.is_not_null()).any()


def _numbers(cells: pl.Series, cast: pl.Series, decimal: str | None) -> pl.Series:
    if decimal != "," and not _lacks_some(cast, cells):
        return cast
    if decimal:
        return parse_numbers(cells, decimal)
    # Without a known mark, a cell is read if just one mark suits it. 1.234 has a decimal point, as
    # it would in training, but is not trusted among decimal commas.
    point, comma = parse_numbers(cells, "."), parse_numbers(cells, ",")
    is_ambiguous = (point != comma).fill_null(False)
    if infer_decimal_mark(cells)[0] != ",":
        is_ambiguous &= cells.str.contains(",", literal=True)
    return point.fill_null(comma).set(is_ambiguous, None)
