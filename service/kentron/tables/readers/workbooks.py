"""Excel workbooks."""

import io
import zipfile
from functools import partial

import fastexcel
import polars as pl

from kentron.errors import DataError, OptionError, listed, nearest_hint, quoted
from kentron.tables.inference.layout import HEAD_ROWS, find_layout
from kentron.tables.readers.sheets import data_rows, sheet_table
from kentron.tables.readers.unpacking import check_unpacked
from kentron.tables.table import Notices, ReaderOptions, Table


def read_workbook(content: bytes, options: ReaderOptions, most_bytes: int) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), most_bytes)
        return _read(fastexcel.read_excel(content), options)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError, fastexcel.FastExcelError):
        raise DataError(
            "The file is a zip archive, but not a readable .xlsx workbook. Send the table itself."
        ) from None


def _read(book: fastexcel.ExcelReader, options: ReaderOptions) -> Table:
    def head_of(name: str) -> fastexcel.ExcelSheet:
        return book.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string"
        )

    notices, names = Notices(), book.sheet_names
    if options.sheet is None:
        head = max(map(head_of, names), key=_likeness_to_data)
        if len(names) > 1:
            notices.add(
                "sheet",
                f"Read sheet {quoted(head.name)} of {listed(names)}. Set `sheet` for another.",
            )
    else:
        by_key: dict[str | int, str] = {
            key: name for at, name in enumerate(names) for key in (at, str(at))
        }
        if not (name := (by_key | {name: name for name in names}).get(options.sheet, "")):
            raise OptionError(
                f"There is no sheet {quoted(options.sheet)}. "
                f"{nearest_hint(str(options.sheet), names)}"
            )
        head = head_of(name)
    layout = find_layout(list(map(list, head.to_polars().fill_null("").rows())), options, notices)
    frame = _body(book, head.name, layout.first_row)
    return sheet_table(frame.filter(data_rows(frame, notices)), layout.names, options, notices)


def _likeness_to_data(sheet: fastexcel.ExcelSheet) -> tuple[bool, int, int]:
    """A cover sheet or a page of notes has one column, or a line or two."""
    is_shown = sheet.visible == "visible" and sheet.height > 0
    return is_shown, min(sheet.width, 2), min(sheet.height, 3)


def _body(book: fastexcel.ExcelReader, name: str, first_row: int) -> pl.DataFrame:
    """fastexcel rounds to nine decimals in a column that also has text, so those are read twice."""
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
