"""Reading CSV, TSV and whitespace-separated text."""

import _csv
import importlib.util
import io
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple

import clevercsv
import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, counted, quoted
from kentron.tables.inference.layout import HEAD_ROWS, Layout, find_layout
from kentron.tables.inference.patterns import is_value
from kentron.tables.readers.sheets import ONLY_A_HEADER, data_rows, sheet_table
from kentron.tables.table import Notices, ReaderOptions, Table, check_width, row_number

_DELIMITERS = ",;\t| "
_NO_DELIMITER = "\x1f"  # a control character that text does not hold, for files of one column
_SNIFF_LINES, _SNIFF_BYTES, _SNIFF_LINE_BYTES = 30, 4000, 2000  # small, since clevercsv is slow
_HEAD_BYTES = 1 << 20  # bounds the search for the header when rows are very long
_LINE_SAMPLE_BYTES = 1 << 18  # the number of lines is extrapolated from this much text
_BYTES_PER_CELL = 32  # allows for polars' 16-byte string view, a float64, and a copy of it
_PADDED_DELIMITER = re.compile(r"[,;|] | [;|]|\t")
_JSON_LINE = re.compile(r'\s*(\[?\{\s*"[^"]*"\s*:|"[^"]*"\s*:|\[+-?\d[\d.]*,.*\],?$)')
_INTEGER = re.compile(r"(?:0|-?[1-9][0-9]{0,14})?")  # float64 keeps 15 digits
_FLOAT = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)?")
_MAYBE_GROUPED = re.compile(r"(?:-?[0-9]+|-?[1-9][0-9]{0,2}\.[0-9]{3})?")  # 1.500 may be 1500
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*\n')

_clevercsv_lock = threading.Lock()  # its detector changes a global limit, and then restores it

# The csv module refuses cells over 128 KiB, and its limit is shared with the host program. Each
# instance of the underlying C module has a limit of its own (PEP 489), so this loads a second one.
assert _csv.__spec__.loader
_private_csv = importlib.util.module_from_spec(_csv.__spec__)
_csv.__spec__.loader.exec_module(_private_csv)
_private_csv.field_size_limit(1 << 30)


class Dialect(NamedTuple):
    delimiter: str
    layout: Layout
    dtypes: dict[int, type[pl.DataType]]  # for columns that can likely be parsed as numbers

    def column_names(self) -> list[str]:
        """The header's names, with "" for an unnamed column."""
        return self.layout.names or [""] * self.layout.width


def read_delimited(utf8: bytes, options: ReaderOptions) -> Table:
    notices = Notices()
    text, start, dialect = find_dialect(normalize_lines(utf8), options, notices)
    frame = parse_rows(text, start, dialect, notices)
    return sheet_table(frame, dialect.layout.names, options, notices)


def normalize_lines(text: bytes) -> bytes:
    """Convert CRLF and CR line ends to LF, and refuse binary data."""
    if b"\0" in text:
        raise DataError("The file holds NUL characters, so it is not a table of text.")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def find_dialect(
    text: bytes, options: ReaderOptions, notices: Notices
) -> tuple[bytes, int, Dialect]:
    """Return the text to parse, the byte offset of its first data row, and its dialect."""
    delimiter = options.delimiter
    if hint := _EXCEL_HINT.match(text):
        delimiter, text = delimiter or hint[1].decode(), text[hint.end() :]
    delimiter = delimiter or _sniff_delimiter(text, options)
    if delimiter == " ":
        text = collapse_spaces(text)
    first_line_end = text.find(b"\n") % (len(text) + 1)  # -1 wraps around to the text's end
    check_width(text.count(delimiter.encode(), 0, first_line_end))

    head, ends = [], [0]
    for record, end in islice(_records(text, delimiter), HEAD_ROWS):
        check_width(len(record))
        head.append(record)
        ends.append(end)
        if end > _HEAD_BYTES and len(head) > 4:  # a few rows are needed to recognize a header
            break
    layout = find_layout(head, options, notices)
    if delimiter == "," and not options.delimiter:
        _reject_split_decimals(head, layout)

    if (start := ends[layout.first_row]) == len(text):
        raise DataError(ONLY_A_HEADER)
    dtypes = {} if options.verbatim else _guess_dtypes(head[layout.first_row :], options)
    return text, start, Dialect(delimiter, layout, dtypes)


def _guess_dtypes(rows: list[list[str]], options: ReaderOptions) -> dict[int, type[pl.DataType]]:
    """Find the columns whose first rows hold only plain numbers, which polars can parse faster."""
    dtypes: dict[int, type[pl.DataType]] = {}
    shows_point = False  # one float column stays text, as evidence of the table's decimal mark
    for i, cells in enumerate(zip_longest(*rows, fillvalue="")):
        if any(cells) and all(map(_INTEGER.fullmatch, cells)):
            dtypes[i] = pl.Int64
        elif all(map(_FLOAT.fullmatch, cells)) and not all(map(_MAYBE_GROUPED.fullmatch, cells)):
            if shows_point and options.decimal != ",":
                dtypes[i] = pl.Float64
            shows_point = True
    dtypes.pop(0, None)  # the first column may name the rows, or hold a footnote or "Total"
    return dtypes


def parse_rows(
    text: bytes,
    start: int,
    dialect: Dialect,
    notices: Notices,
    min_cells: int | None = None,
    is_last: bool = True,
) -> pl.DataFrame:
    """Parse the data rows from byte `start` on. The last two arguments are for partitions."""
    lines = text.count(b"\n", 0, _LINE_SAMPLE_BYTES) * max(1, len(text) / _LINE_SAMPLE_BYTES)
    size = 2 * len(text) + _BYTES_PER_CELL * lines * dialect.layout.width
    require_memory(size, "Reading this many cells", "Send .npy.")
    frame = parse_cells(text, start, dialect)
    kept = data_rows(frame, notices, is_last)
    min_cells = min_cells or required_cells(frame, dialect)
    _reject_short_rows(text, start, dialect.delimiter, frame, kept, min_cells)
    return frame if kept.all() else frame.filter(kept)


def required_cells(frame: pl.DataFrame, dialect: Dialect) -> int:
    """How many cells a row needs. Trailing columns without a name or a value may be left off."""
    named = [i for i, name in enumerate(dialect.column_names()) if name]
    count = named[-1] + 1 if named else frame.width
    while count > 1 and frame[:, count - 1].null_count() == frame.height:
        count -= 1
    return count


def _sniff_delimiter(text: bytes, options: ReaderOptions) -> str:
    lines: list[str] = []
    for line in islice(io.BytesIO(text), 1000):  # bounds the skipping of comments and blank lines
        if line.strip() and (not line.startswith(b"#") or len(text) < _SNIFF_BYTES):
            lines.append(line[:_SNIFF_LINE_BYTES].decode(errors="ignore").rstrip("\n"))
        if len(lines) >= _SNIFF_LINES or (len(lines) > 5 and sum(map(len, lines)) > _SNIFF_BYTES):
            break
    body = lines[len(lines) // 2 :]  # the first half may be titles
    if any(_JSON_LINE.match(line) for line in body):
        first = quoted(lines[0])
        raise DataError(f"The file looks like JSON, but begins with {first}. Remove that.")
    counts = {each: sum(each in line.strip(" ") for line in body) for each in _DELIMITERS}
    candidates = [each for each in _DELIMITERS if 2 * counts[each] >= len(body) > 0]
    if options.decimal == "," and not any('"' in line for line in body):
        candidates = [each for each in candidates if each != ","]
    if " " in candidates and _is_space_separated(body, alone=len(candidates) == 1):
        return " "
    candidates = [each for each in candidates if each != " "]
    if len(candidates) < 2:
        return candidates[0] if candidates else _NO_DELIMITER
    with _clevercsv_lock:
        dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=candidates)
    return str(dialect.delimiter if dialect and dialect.delimiter else candidates[0])


def _is_space_separated(lines: list[str], alone: bool) -> bool:
    """Whether spaces separate numbers. Unless they are `alone`, they may pad another delimiter."""
    if not alone and any(_PADDED_DELIMITER.search(line) for line in lines):
        return False
    words = [word for line in lines for word in line.split()]
    # One number a line is enough, but to beat another delimiter a clear majority must be numbers.
    return sum(map(is_value, words)) >= (min(len(lines), len(words)) if alone else 0.7 * len(words))


def collapse_spaces(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ").removeprefix(b"# ")


def _records(text: bytes, delimiter: str, start: int = 0) -> Iterator[tuple[list[str], int]]:
    """Yield each record, and the byte offset at which it ends."""
    stream = io.BytesIO(text)
    stream.seek(start)
    lines = (line.decode() for line in stream)
    for row in _private_csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "):
        yield row, stream.tell()


def parse_cells(text: bytes, start: int, dialect: Dialect) -> pl.DataFrame:
    """Parse every record from byte `start` on, with polars if it can read them."""
    delimiter, width = dialect.delimiter, dialect.layout.width
    schema: dict[str, type[pl.DataType]] = {str(i): pl.String for i in range(width)}
    # polars misreads a space before an opening quote. Searching for a quote first is far faster.
    has_quotes = text.find(b'"', start, _HEAD_BYTES) >= 0
    if not has_quotes or delimiter.encode() + b' "' not in text[start:_HEAD_BYTES]:
        guessed = {name: dialect.dtypes.get(int(name), pl.String) for name in schema}
        for types in [guessed, schema] if dialect.dtypes else [schema]:
            with suppress(pl.exceptions.PolarsError):
                return pl.read_csv(
                    text,
                    skip_lines=text.count(b"\n", 0, start),
                    has_header=False,
                    separator=delimiter,
                    schema=types,
                    raise_if_empty=False,
                )
    # Python's reader is slower, but accepts stray quotes and delimiters, and can name a bad row.
    rows: list[list[str | None]] = []
    for record, end in _records(text, delimiter, start):
        if any(cell.strip() for cell in record[width:]):
            raise _ragged_row_error(sum(map(any, rows)), len(record), width)
        swallowed_lines = end == len(text) and record and record[-1].count("\n") > 1
        if swallowed_lines and text.count(b'"', start) % 2:
            row = row_number(sum(map(any, rows)))
            raise DataError(f"A quote in data row {row} (counting from 1) is never closed.")
        rows.append([cell or None for cell in record[:width]] + [None] * (width - len(record)))
        start = end
    return pl.DataFrame(rows, schema=schema, orient="row")


def _reject_short_rows(
    text: bytes, start: int, delimiter: str, frame: pl.DataFrame, kept: pl.Series, min_cells: int
) -> None:
    """Refuse a row with too few cells, since there is no way to tell which cell it lacks."""
    suspects = frame[:, min_cells - 1].is_null() & kept
    expected_delimiters = frame.height * (frame.width - 1)
    if not suspects.any() or text.count(delimiter.encode(), start) == expected_delimiters:
        return
    records = (record for record, _ in _records(text, delimiter, start))
    for row, (record, is_suspect) in enumerate(zip(records, suspects, strict=False)):
        if is_suspect and len(record) < min_cells:
            raise _ragged_row_error(int(kept.head(row).sum()), len(record), min_cells)


def _ragged_row_error(row: int, cells: int, width: int) -> DataError:
    fix = "Quote cells that hold the delimiter" if cells > width else "Leave missing values empty"
    return DataError(
        f"Data row {row_number(row)} (counting from 1) has {counted(cells, 'cell')}, but the "
        f"table has {counted(width, 'column')}. {fix}, or set `delimiter` and `decimal`."
    )


def _reject_split_decimals(head: list[list[str]], layout: Layout) -> None:
    """Refuse rows such as 1,5 below a single name, which may be one column or two."""
    above = head[layout.first_row - 1] if layout.first_row else []
    rows = [row for row in head[layout.first_row :] if row]
    are_numbers = (len(row) <= 2 and re.fullmatch(r"-?[\d.]+,?\d*", ",".join(row)) for row in rows)
    if layout.names is None and len(above) == 1 and all(are_numbers):
        raise DataError(
            f"The file has one name above rows such as {','.join(rows[0])}. For one column with "
            'decimal commas set decimal=","; for two columns under a title set delimiter=",".'
        )
