"""Reading Excel workbooks."""

from collections import Counter
from functools import partial

import fastexcel
import polars as pl

from kentron.errors import DataError, OptionError, listed, nearest_hint, quoted
from kentron.tables.inference.body import Row
from kentron.tables.inference.layout import HEAD_ROWS, TAIL_ROWS, count_footer_rows, find_layout
from kentron.tables.inference.patterns import is_value
from kentron.tables.readers.frames import whole_as_integers
from kentron.tables.readers.sheets import Sheet, filled_rows, sheet_table
from kentron.tables.readers.workbook_repairs import with_plain_errors, with_short_gaps
from kentron.tables.table import Notices, ReaderOptions, Table, TextStyle

_RANKED_COLUMNS = 20  # enough to tell a table from a page of notes
_MIN_DATA_SHARE = 0.25  # of the fullest sheet's data: a cover or a list of variables has far less


def read_workbook(content: bytes, options: ReaderOptions) -> Table:
    compact = with_short_gaps(content)
    content = compact or content
    try:
        try:
            table = _read_sheet(fastexcel.read_excel(content), options)
        except fastexcel.CalamineError:
            table = _read_sheet(fastexcel.read_excel(with_plain_errors(content)), options)
    except fastexcel.FastExcelError:
        problem = "The file is an Office document, but not a readable .xlsx workbook."
        raise DataError(f"{problem} Send the table itself.") from None
    if compact:
        message = "A sheet has cells far from the rest. Its empty rows and columns were cut short."
        table.notices.add("stray_cells", message)
    return table


def _read_sheet(book: fastexcel.ExcelReader, options: ReaderOptions) -> Table:
    load = partial(book.load_sheet, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
    notices, names = Notices(), book.sheet_names
    if options.sheet is not None:
        by_position = {str(i): name for i, name in enumerate(names)}
        name = options.sheet if options.sheet in names else by_position.get(str(options.sheet))
        if not name:
            hint = nearest_hint(str(options.sheet), names)
            raise OptionError(f"There is no sheet {quoted(options.sheet)}. {hint}")
        head = load(name)
    elif len(names) == 1:
        head = load(names[0])
    else:
        head = _data_sheet(list(map(load, names)))
        message = f"Read sheet {quoted(head.name)} of {listed(names)}. Set `sheet` for another."
        notices.add("sheet", message)
    layout = find_layout(_text_rows(head.to_polars()), options, notices)
    keeps_markers = options.verbatim or options.na_values is not None
    frame, numbers = _read_body(book, head.name, layout.first_row, keeps_markers)
    footer = count_footer_rows(_text_rows(frame.tail(TAIL_ROWS)), layout.body, notices)
    frame = pl.DataFrame(list(map(_narrowed, frame.head(frame.height - footer))))
    numbers = {at: cells.head(frame.height) for at, cells in numbers.items()}
    sheet = Sheet(frame, layout.header, filled_rows(frame, notices), TextStyle(","), numbers)
    return sheet_table(sheet, options, notices)


def _narrowed(cells: pl.Series) -> pl.Series:
    """A workbook stores integers as floats, and dates as times."""
    if cells.dtype == pl.Datetime and (cells.dt.date().cast(cells.dtype) == cells).all():
        return cells.dt.date()
    return whole_as_integers(cells)


def _text_rows(frame: pl.DataFrame) -> list[Row]:
    return [["" if cell is None else str(cell) for cell in row] for row in frame.rows()]


def _data_sheet(sheets: list[fastexcel.ExcelSheet]) -> fastexcel.ExcelSheet:
    """The first visible sheet that is mostly data, or holds a fair share of the workbook's data."""
    sheets = [each for each in sheets if each.visible == "visible" and each.height] or sheets
    if not sheets:
        raise DataError("The workbook has no sheets.")
    counts = [_count_data(each.to_polars()) for each in sheets]
    most = max(data for data, _ in counts)

    def rank(at: int) -> tuple[bool, int, int]:
        data, filled = counts[at]
        is_data = 2 * data > filled or data >= _MIN_DATA_SHARE * most
        return is_data, min(sheets[at].width, 2), min(sheets[at].height, 3)

    return sheets[max(range(len(sheets)), key=rank)]


def _count_data(head: pl.DataFrame) -> tuple[int, int]:
    """Count the cells in columns of numbers or of categories, and all that are filled."""
    data = filled = 0
    for column in head.get_columns()[:_RANKED_COLUMNS]:
        cells = Counter(cell.strip() for cell in column.drop_nulls())
        alike = sum(count for cell, count in cells.items() if count > 1 or is_value(cell))
        filled += cells.total()
        data += alike if 2 * alike > cells.total() else 0
    return data, filled


def _read_body(
    book: fastexcel.ExcelReader, name: str, first_row: int, keeps_markers: bool
) -> tuple[pl.DataFrame, dict[int, pl.Series]]:
    """Read the data rows, and by position the numbers of each column that also holds text.

    fastexcel rounds those numbers to nine decimals, so a sheet with such a column is read again,
    as floats. It also parses texts as floats, but never as booleans, which tells the two apart.
    """
    load = partial(book.load_sheet, name, header_row=None, skip_rows=first_row)
    frame = load(schema_sample_rows=None).to_polars()
    gappy = [
        cells for cells in frame if cells.dtype in (pl.Float64, pl.Boolean) and cells.has_nulls()
    ]
    if (
        keeps_markers and gappy
    ):  # fastexcel drops texts such as NA from these, unless asked for text
        texts = load(dtypes="string").to_polars()
        frame = frame.with_columns(
            texts[cells.name]
            for cells in gappy
            if texts[cells.name].null_count() < cells.null_count()
        )
    rounded = frame.select(pl.col(pl.String).cast(pl.Float64, strict=False))
    if not (mixed := [cells.name for cells in rounded if cells.is_not_null().any()]):
        return frame, {}
    exact, flags = (load(dtypes=dtype).to_polars() for dtype in ("float", "boolean"))
    is_number = {
        column: flags[column].is_not_null() & rounded[column].is_not_null() for column in mixed
    }
    numbers = {frame.get_column_index(c): exact[c].set(~is_number[c], None) for c in mixed}
    frame = frame.with_columns(
        pl.when(rounded[column] != exact[column])
        .then(exact[column].cast(pl.String))
        .otherwise(frame[column])
        .alias(column)
        for column in mixed
    )
    return frame, numbers
