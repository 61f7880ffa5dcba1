"""Reading Excel workbooks."""

import io
import zipfile
from functools import partial

import fastexcel
import polars as pl

from kentron.errors import DataError, OptionError, listed, nearest_hint, quoted
from kentron.tables.inference.layout import HEAD_ROWS, find_layout
from kentron.tables.readers.sheets import data_rows, sheet_table
from kentron.tables.readers.unpacking import check_unpacked_size
from kentron.tables.table import Notices, ReaderOptions, Table


def read_workbook(content: bytes, options: ReaderOptions, max_bytes: int) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()), max_bytes)
        return _read_sheet(fastexcel.read_excel(content), options)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError, fastexcel.FastExcelError):
        problem = "The file is a zip archive, but not a readable .xlsx workbook."
        raise DataError(f"{problem} Send the table itself.") from None


def _read_sheet(book: fastexcel.ExcelReader, options: ReaderOptions) -> Table:
    load = partial(book.load_sheet, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
    notices, names = Notices(), book.sheet_names
    if options.sheet is None:
        head = max(map(load, names), key=_sheet_rank)
        if len(names) > 1:
            message = f"Read sheet {quoted(head.name)} of {listed(names)}. Set `sheet` for another."
            notices.add("sheet", message)
    else:
        by_position = {str(i): name for i, name in enumerate(names)}
        name = options.sheet if options.sheet in names else by_position.get(str(options.sheet))
        if not name:
            hint = nearest_hint(str(options.sheet), names)
            raise OptionError(f"There is no sheet {quoted(options.sheet)}. {hint}")
        head = load(name)
    layout = find_layout(list(map(list, head.to_polars().fill_null("").rows())), options, notices)
    frame = _read_body(book, head.name, layout.first_row)
    return sheet_table(frame.filter(data_rows(frame, notices)), layout.names, options, notices)


def _sheet_rank(sheet: fastexcel.ExcelSheet) -> tuple[bool, int, int]:
    """Rank visible sheets first, and tables above cover sheets of one column or two lines."""
    is_shown = sheet.visible == "visible" and sheet.height > 0
    return is_shown, min(sheet.width, 2), min(sheet.height, 3)


def _read_body(book: fastexcel.ExcelReader, name: str, first_row: int) -> pl.DataFrame:
    """Read the data rows.

    fastexcel rounds numbers to nine decimals in a column that also holds text, so a sheet with such
    a column is read a second time, as floats.
    """
    load = partial(book.load_sheet, name, header_row=None, skip_rows=first_row)
    frame = load(schema_sample_rows=None).to_polars()
    rounded = frame.select(pl.col(pl.String).cast(pl.Float64, strict=False))
    if not (mixed := [cells.name for cells in rounded if cells.is_not_null().any()]):
        return frame
    exact = load(dtypes="float").to_polars()
    return frame.with_columns(
        pl.when(rounded[column] != exact[column])
        .then(exact[column].cast(pl.String))
        .otherwise(frame[column])
        .alias(column)
        for column in mixed
    )
