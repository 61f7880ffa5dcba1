"""Reading CSV, TSV and whitespace-separated text."""

import _csv
import importlib.util
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched, islice, zip_longest
from typing import NamedTuple

import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, counted
from kentron.tables.inference.body import Row
from kentron.tables.inference.delimiter import NO_DELIMITER, Delimiter, choose_delimiter
from kentron.tables.inference.layout import (
    HEAD_ROWS,
    TAIL_ROWS,
    Layout,
    count_footer_rows,
    find_layout,
)
from kentron.tables.readers.lines import collapse_runs, normalize_line_ends
from kentron.tables.readers.sheets import ONLY_A_HEADER, Sheet, filled_rows, sheet_table
from kentron.tables.readers.triangles import TRIANGLE_ADVICE, Square, find_triangle
from kentron.tables.table import Notices, ReaderOptions, Table, TextStyle, check_width, row_number

_HEAD_BYTES = 1 << 20  # bounds the search for the header when rows are very long
_TAIL_BYTES = 1 << 14  # likewise for footnotes, which are short
_LINE_SAMPLE_BYTES = 1 << 18  # the number of lines is extrapolated from this much text
_BYTES_PER_CELL = 32  # allows for polars' 16-byte string view, a float64, and a copy of it
_BATCH_CELLS = 1 << 16  # about 4 MB as Python strings
_INTEGER = re.compile(r"(?:0|-?[1-9][0-9]{0,14})?")  # float64 keeps 15 digits
_FLOAT = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)?")
_MAYBE_GROUPED = re.compile(r"(?:-?[0-9]+|-?[1-9][0-9]{0,2}\.[0-9]{3})?")  # 1.500 may be 1500
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*\r?\n')

# The csv module refuses cells over 128 KiB, and its limit is shared with the host program. Each
# instance of the underlying C module has a limit of its own (PEP 489), so this loads a second one.
assert _csv.__spec__.loader
_private_csv = importlib.util.module_from_spec(_csv.__spec__)
_csv.__spec__.loader.exec_module(_private_csv)
_private_csv.field_size_limit(1 << 30)


class Dialect(NamedTuple):
    delimiter: Delimiter
    layout: Layout
    dtypes: dict[int, type[pl.DataType]]  # for columns that can likely be parsed as numbers
    style: TextStyle


def read_delimited(utf8: bytes, options: ReaderOptions, is_plain_utf8: bool) -> Table:
    text, notices = normalize_line_ends(utf8), Notices()
    if square := find_triangle(text):
        return _square_table(square, options)
    text, start, dialect = find_dialect(text, options, notices, is_plain_utf8)
    return sheet_table(parse_rows(text, start, dialect, notices), options, notices)


def _square_table(square: Square, options: ReaderOptions) -> Table:
    if options.are_features:
        raise DataError(f"The rows differ in length. {TRIANGLE_ADVICE}")
    schema = {str(i): pl.String for i in range(len(square.rows[0]))}
    frame = pl.DataFrame(square.rows, schema, orient="row")
    sheet = Sheet(frame, square.header, None, TextStyle(square.delimiter))
    return sheet.table(options, Notices())


def find_dialect(
    text: bytes, options: ReaderOptions, notices: Notices, is_plain_utf8: bool
) -> tuple[bytes, int, Dialect]:
    """Return the text to parse, the byte offset of its first data row, and its dialect."""
    if hint := _EXCEL_HINT.match(text):
        text = text[hint.end() :]
        options = options.model_copy(update={"delimiter": options.delimiter or hint[1].decode()})
    delimiter = choose_delimiter(text, options)
    line_end = "\r\n" if text.endswith(b"\r", 0, text.find(b"\n")) else "\n"
    text = collapse_runs(text, delimiter)
    first_line_end = text.find(b"\n") % (len(text) + 1)  # -1 wraps around to the text's end
    check_width(text.count(delimiter.character.encode(), 0, first_line_end))

    head, ends = [], [0]
    for record, end in islice(_records(text, delimiter), HEAD_ROWS):
        check_width(len(record))
        head.append(record)
        ends.append(end)
        if end > _HEAD_BYTES and len(head) > 4:  # a few rows are needed to recognize a header
            break
    layout = find_layout(head, options, notices)
    if delimiter.character == "," and not options.delimiter:
        _reject_split_decimals(head, layout)

    if (start := ends[layout.first_row]) == len(text):
        raise DataError(ONLY_A_HEADER)
    stays_text = options.verbatim or options.keeps_codes
    dtypes = {} if stays_text else _guess_dtypes(head[layout.first_row :], options)
    character = None if delimiter == NO_DELIMITER else delimiter.character
    style = TextStyle(character, line_end, is_plain_utf8)
    return text, start, Dialect(delimiter, layout, dtypes, style)


def _guess_dtypes(rows: list[list[str]], options: ReaderOptions) -> dict[int, type[pl.DataType]]:
    """Find the columns whose first rows hold only plain numbers, which polars can parse faster."""
    dtypes: dict[int, type[pl.DataType]] = {}
    has_commas = options.has_decimal_commas
    shows_point = False  # one float column stays text, as evidence of the table's decimal mark
    for i, column in enumerate(zip_longest(*rows, fillvalue="")):
        cells = [cell.lstrip(" ") for cell in column]  # polars skips spaces before a number
        if any(cells) and all(map(_INTEGER.fullmatch, cells)):
            dtypes[i] = pl.Int64
        elif all(map(_FLOAT.fullmatch, cells)) and not all(map(_MAYBE_GROUPED.fullmatch, cells)):
            if shows_point and not has_commas:
                dtypes[i] = pl.Float64
            shows_point = True
    dtypes.pop(0, None)  # the first column may name the rows, or hold "Total"
    return dtypes


def parse_rows(
    text: bytes,
    start: int,
    dialect: Dialect,
    notices: Notices,
    min_cells: int | None = None,
    is_last: bool = True,
) -> Sheet:
    """Parse the rows from byte `start` on. The last two arguments are for partitions."""
    lines = text.count(b"\n", 0, _LINE_SAMPLE_BYTES) * max(1, len(text) / _LINE_SAMPLE_BYTES)
    size = 2 * len(text) + _BYTES_PER_CELL * lines * dialect.layout.width
    require_memory(size, "Reading this many cells", "Send .npy.")
    if is_last:
        text = text[: _table_end(text, start, dialect, notices)]
    frame = parse_cells(text, start, dialect)
    # In a file of one column, "" is how writers tell a missing value from an empty line.
    is_gap = frame[:, 0].eq_missing("") if frame.width == 1 else None
    kept = filled_rows(frame, notices, is_gap)
    sheet = Sheet(frame, dialect.layout.header, kept, dialect.style)
    _reject_short_rows(text, start, dialect.delimiter, sheet, min_cells or required_cells(sheet))
    return sheet


def _table_end(text: bytes, start: int, dialect: Dialect, notices: Notices) -> int:
    """The byte offset at which footnotes, or the blank lines that end the file, begin."""
    offset = max(start, len(text) - _TAIL_BYTES)
    lines = text[offset:].split(b"\n")[offset > start :]  # the first may be cut
    tail: list[tuple[Row, int]] = []  # records with their offsets, from the last one up
    record, offset = b"", len(text) + 1
    for line in reversed(lines):
        record, offset = line + b"\n" + record, offset - len(line) - 1
        if record.count(b'"') % 2 or not (tail or record.strip(b" \r\n\x1a")):
            continue  # a quoted cell began on an earlier line, or no record has been seen yet
        if not tail:
            end = text.find(b"\n", offset + len(record.rstrip(b" \r\n\x1a"))) + 1 or len(text)
        tail.append((next(_records(record, dialect.delimiter))[0], offset))
        record = b""
        if len(tail) == TAIL_ROWS:
            break
    if not tail:
        return len(text)
    count = count_footer_rows([row for row, _ in reversed(tail)], dialect.layout.body, notices)
    return tail[count - 1][1] if count else end


def required_cells(sheet: Sheet) -> int:
    """How many cells a row needs. Trailing columns without a name or a value may be left off."""
    frame, named = sheet.frame, [i for i, name in enumerate(sheet.names()) if name.strip()]
    count = named[-1] + 1 if named else frame.width
    while count > 1 and frame[:, count - 1].null_count() == frame.height:
        count -= 1
    return count


def _records(text: bytes, delimiter: Delimiter, start: int = 0) -> Iterator[tuple[Row, int]]:
    """Yield each record, and the byte offset at which it ends."""
    stream = io.BytesIO(text)
    stream.seek(start)
    lines, skips = (line.decode() for line in stream), _pads_quotes(text, delimiter, start)
    try:
        for row in _private_csv.reader(
            lines, delimiter=delimiter.character, skipinitialspace=skips
        ):
            yield row, stream.tell()
    except _private_csv.Error:
        raise DataError("The file mixes CR line ends with quotes that are not closed.") from None


def _pads_quotes(text: bytes, delimiter: Delimiter, start: int) -> bool:
    """Whether a space stands before an opening quote. Searching for a quote first is far faster."""
    padded, end = delimiter.character.encode() + b' "', start + _HEAD_BYTES
    return text.find(b'"', start, end) >= 0 and text.find(padded, start, end) >= 0


def parse_cells(text: bytes, start: int, dialect: Dialect) -> pl.DataFrame:
    """Parse every record from byte `start` on, with polars if it can read them."""
    delimiter, width = dialect.delimiter, dialect.layout.width
    schema: dict[str, type[pl.DataType]] = {str(i): pl.String for i in range(width)}
    if not _pads_quotes(text, delimiter, start):  # polars misreads those
        guessed = {name: dialect.dtypes.get(int(name), pl.String) for name in schema}
        for types in [guessed, schema] if dialect.dtypes else [schema]:
            with suppress(pl.exceptions.PolarsError):
                return pl.read_csv(
                    text,
                    skip_lines=text.count(b"\n", 0, start),
                    has_header=False,
                    separator=delimiter.character,
                    schema=types,
                    missing_columns="insert",
                    raise_if_empty=False,
                )
    # Python's reader is slower, but accepts stray quotes and delimiters, and can name a bad row.
    rows = _lenient_rows(text, start, delimiter, width)
    batches = batched(rows, _BATCH_CELLS // width + 1, strict=False)
    frames = [pl.DataFrame(batch, schema=schema, orient="row") for batch in batches]
    return pl.concat(frames, rechunk=True) if frames else pl.DataFrame(schema=schema)


def _lenient_rows(
    text: bytes, start: int, delimiter: Delimiter, width: int
) -> Iterator[list[str | None]]:
    filled = 0  # the rows so far that are not empty
    for record, end in _records(text, delimiter, start):
        if any(cell.strip() for cell in record[width:]):
            is_aligned = delimiter.character == "\t" and sum(map(bool, record)) == width
            if not is_aligned:
                raise ragged_row_error(filled, len(record), width)
            record = list(filter(None, record))
        swallowed_lines = end == len(text) and record and record[-1].count("\n") > 1
        if swallowed_lines and text.count(b'"', start) % 2:
            row = row_number(filled)
            raise DataError(f"A quote in data row {row} (counting from 1) is never closed.")
        cells = [cell if cell or len(record) == 1 else None for cell in record[:width]]
        yield cells + [None] * (width - len(record))
        start, filled = end, filled + any(cells)


def _reject_short_rows(
    text: bytes, start: int, delimiter: Delimiter, sheet: Sheet, min_cells: int
) -> None:
    """Refuse a row with too few cells, since there is no way to tell which cell it lacks."""
    frame, kept = sheet.frame, sheet.is_kept
    suspects = frame[:, min_cells - 1].is_null() & (True if kept is None else kept)
    expected_delimiters = frame.height * (frame.width - 1)
    if not suspects.any() or text.count(delimiter.character.encode(), start) == expected_delimiters:
        return
    records = (record for record, _ in _records(text, delimiter, start))
    for row, (record, is_suspect) in enumerate(zip(records, suspects, strict=False)):
        if is_suspect and len(record) < min_cells:
            row = row if kept is None else int(kept.head(row).sum())
            raise ragged_row_error(row, len(record), min_cells)


def ragged_row_error(row: int, cells: int, width: int, advice: str | None = None) -> DataError:
    fix = "Quote cells that hold the delimiter" if cells > width else "Leave missing values empty"
    advice = advice or f"{fix}, or set `delimiter` and `decimal`"
    return DataError(
        f"Data row {row_number(row)} (counting from 1) has {counted(cells, 'cell')}, but the "
        f"table has {counted(width, 'column')}. {advice}."
    )


def _reject_split_decimals(head: list[list[str]], layout: Layout) -> None:
    """Refuse rows such as 1,5 below a single name, which may be one column or two."""
    above = head[layout.first_row - 1] if layout.first_row else []
    rows = [row for row in head[layout.first_row :] if row]
    are_numbers = (len(row) <= 2 and re.fullmatch(r"-?[\d.]+,?\d*", ",".join(row)) for row in rows)
    if layout.header is None and len(above) == 1 and all(are_numbers):
        raise DataError(
            f"The file has one name above rows such as {','.join(rows[0])}. For one column with "
            'decimal commas set decimal=","; for two columns under a title set delimiter=",".'
        )
