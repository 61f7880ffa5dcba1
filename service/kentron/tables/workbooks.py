"""Excel workbooks."""

import io
import zipfile

import fastexcel
import polars as pl

from kentron.errors import DataError, OptionError, listed, nearest_hint, quoted
from kentron.tables.layout import HEAD_ROWS, find_layout
from kentron.tables.sheets import data_rows, sheet_table
from kentron.tables.table import Notices, Reading, Table
from kentron.tables.unpacking import check_unpacked


def read_workbook(content: bytes, options: Reading, most_bytes: int) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), most_bytes)
        return _read(fastexcel.read_excel(content), options)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError, fastexcel.FastExcelError):
        raise DataError(
            "The file is a zip archive, but not a readable .xlsx workbook. Send the table itself."
        ) from None


def _read(book: fastexcel.ExcelReader, options: Reading) -> Table:
    def head_of(name: str) -> pl.DataFrame:
        return book.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string"
        ).to_polars()

    notices, names = Notices(), book.sheet_names
    if options.sheet is None:
        heads = ((name, head_of(name)) for name in names)
        # A cover sheet or a page of notes has one column, or a line or two.
        name, head = max(heads, key=lambda sheet: (min(sheet[1].width, 2), min(sheet[1].height, 3)))
        if len(names) > 1:
            notices.add(
                "sheet", f"Read sheet {quoted(name)} of {listed(names)}. Set `sheet` for another."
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
    layout = find_layout([[cell or "" for cell in row] for row in head.rows()], options, notices)
    # As text, numbers would lose digits, so the body is read with its own types.
    frame = book.load_sheet(
        name, header_row=None, skip_rows=layout.first_row, schema_sample_rows=None
    ).to_polars()
    return sheet_table(frame.filter(data_rows(frame, notices)), layout.names, options, notices)
