"""CSV, TSV and whitespace-separated text."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple

import clevercsv
import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, counted, quoted
from kentron.tables.inference.layout import HEAD_ROWS, Layout, find_layout
from kentron.tables.inference.spelling import is_value
from kentron.tables.readers.sheets import ONLY_A_HEADER, data_rows, sheet_table
from kentron.tables.table import Notices, ReaderOptions, Table, check_width, row_number

_DELIMITERS = ",;\t| "
_NO_DELIMITER = "\x1f"
_SNIFFED_LINES, _SNIFFED_BYTES, _SNIFFED_LINE_BYTES = 30, 4000, 2000
_HEAD_BYTES, _COUNTED_BYTES = 1 << 20, 1 << 18
_BYTES_A_CELL = 32
_PADDED_MARK = re.compile(r"[,;|] | [;|]|\t")
_JSON_LINE = re.compile(r'\s*(\[?\{\s*"[^"]*"\s*:|"[^"]*"\s*:|\[+-?\d[\d.]*,.*\],?$)')
_WHOLE = re.compile(r"(?:0|-?[1-9][0-9]{0,14})?")
_FRACTION = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)?")
_MAYBE_GROUPED = re.compile(r"(?:-?[0-9]+|-?[1-9][0-9]{0,2}\.[0-9]{3})?")  # 1.500 may be 1500
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*\n')

csv.field_size_limit(1 << 30)


class Dialect(NamedTuple):
    delimiter: str
    layout: Layout
    guesses: dict[int, type[pl.DataType]]  # columns that can likely be parsed straight to numbers

    def column_names(self) -> list[str]:
        """With "" for a column without one."""
        return self.layout.names or [""] * self.layout.width


def read_delimited(text: bytes, options: ReaderOptions) -> Table:
    """`text` is UTF-8."""
    notices = Notices()
    text, start, dialect = find_dialect(tidied(text), options, notices)
    frame = parse_rows(text, start, dialect, notices)
    return sheet_table(frame, dialect.layout.names, options, notices)


def tidied(text: bytes) -> bytes:
    if b"\0" in text:
        raise DataError("The file holds NUL characters, so it is not a table of text.")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def find_dialect(
    text: bytes, options: ReaderOptions, notices: Notices
) -> tuple[bytes, int, Dialect]:
    """Also gives the text as it is to be parsed, and where its data begins."""
    delimiter = options.delimiter
    if hint := _EXCEL_HINT.match(text):
        delimiter, text = delimiter or hint[1].decode(), text[hint.end() :]
    delimiter = delimiter or _sniff(text, options)
    if delimiter == " ":
        text = single_spaced(text)
    check_width(text.count(delimiter.encode(), 0, text.find(b"\n") % (len(text) + 1)))

    head, ends = [], [0]
    for record, end in islice(_records(text, delimiter), HEAD_ROWS):
        check_width(len(record))
        head.append(record)
        ends.append(end)
        if end > _HEAD_BYTES and len(head) > 4:
            break
    layout = find_layout(head, options, notices)
    if delimiter == "," and not options.delimiter:
        _refuse_split_decimals(head, layout)

    if (start := ends[layout.first_row]) == len(text):
        raise DataError(ONLY_A_HEADER)
    guesses = {} if options.verbatim else _guess_numbers(head[layout.first_row :], options)
    return text, start, Dialect(delimiter, layout, guesses)


def _guess_numbers(rows: list[list[str]], options: ReaderOptions) -> dict[int, type[pl.DataType]]:
    """The first column stays text, since it may name the rows, or hold a footnote or "Total".

    So does one column of fractions, which shows the others that the decimal mark is a point.
    """
    guesses: dict[int, type[pl.DataType]] = {}
    shows_point = False
    for at, cells in enumerate(zip_longest(*rows, fillvalue="")):
        if not any(cells):
            continue
        if all(map(_WHOLE.fullmatch, cells)):
            guesses[at] = pl.Int64
        elif all(map(_FRACTION.fullmatch, cells)) and not all(map(_MAYBE_GROUPED.fullmatch, cells)):
            if shows_point and options.decimal != ",":
                guesses[at] = pl.Float64
            shows_point = True
    guesses.pop(0, None)
    return guesses


def parse_rows(
    text: bytes,
    start: int,
    dialect: Dialect,
    notices: Notices,
    needed: int | None = None,
    is_last: bool = True,
) -> pl.DataFrame:
    """The data rows from `start` on. The last two arguments are for a piece of a file."""
    lines = text.count(b"\n", 0, _COUNTED_BYTES) * max(1, len(text) / _COUNTED_BYTES)
    size = 2 * len(text) + _BYTES_A_CELL * lines * dialect.layout.width
    require_memory(size, "Reading this many cells", "Send .npy.")
    frame = parse_cells(text, start, dialect)
    kept = data_rows(frame, notices, is_last)
    needed = needed or cells_needed(frame, dialect)
    _refuse_short_rows(text, start, dialect.delimiter, frame, kept, needed)
    return frame if kept.all() else frame.filter(kept)


def cells_needed(frame: pl.DataFrame, dialect: Dialect) -> int:
    """Columns at the end that have no name, or never a value, may be left off a row."""
    named = [at for at, name in enumerate(dialect.column_names()) if name]
    needed = named[-1] + 1 if named else frame.width
    while needed > 1 and frame[:, needed - 1].null_count() == frame.height:
        needed -= 1
    return needed


def _sniff(text: bytes, options: ReaderOptions) -> str:
    lines: list[str] = []
    for line in islice(io.BytesIO(text), 1000):
        if line.strip() and (not line.startswith(b"#") or len(text) < _SNIFFED_BYTES):
            lines.append(line[:_SNIFFED_LINE_BYTES].decode(errors="ignore").rstrip("\n"))
        if len(lines) >= _SNIFFED_LINES or (
            len(lines) > 5 and sum(map(len, lines)) > _SNIFFED_BYTES
        ):
            break
    late = lines[len(lines) // 2 :]
    if any(_JSON_LINE.match(line) for line in late):
        raise DataError(
            f"The file looks like JSON, but begins with {quoted(lines[0])}. Remove that."
        )
    candidates = [
        mark
        for mark in _DELIMITERS
        if 2 * sum(mark in line.strip(" ") for line in late) >= len(late) > 0
    ]
    if options.decimal == "," and not any('"' in line for line in late):
        candidates = [mark for mark in candidates if mark != ","]
    if " " in candidates and _is_spaced(late, alone=len(candidates) == 1):
        return " "
    candidates = [mark for mark in candidates if mark != " "]
    if len(candidates) < 2:
        return candidates[0] if candidates else _NO_DELIMITER
    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=candidates)
    return str(dialect.delimiter if dialect and dialect.delimiter else candidates[0])


def _is_spaced(lines: list[str], alone: bool) -> bool:
    """Spaces part columns if they set numbers apart, and are not padding for another mark."""
    if not alone and any(_PADDED_MARK.search(line) for line in lines):
        return False
    words = [word for line in lines for word in line.split()]
    return sum(map(is_value, words)) >= (min(len(lines), len(words)) if alone else 0.7 * len(words))


def single_spaced(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ").removeprefix(b"# ")


def _records(text: bytes, delimiter: str, start: int = 0) -> Iterator[tuple[list[str], int]]:
    """Each record, and the offset at which it ends."""
    stream = io.BytesIO(text)
    stream.seek(start)
    lines = (line.decode() for line in stream)
    for record in csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "):
        yield record, stream.tell()


def parse_cells(text: bytes, start: int, dialect: Dialect) -> pl.DataFrame:
    delimiter, width = dialect.delimiter, dialect.layout.width
    schema: dict[str, type[pl.DataType]] = {str(at): pl.String for at in range(width)}
    first_quote = text.find(b'"', start, _HEAD_BYTES)  # one byte is found far sooner than three
    if first_quote < 0 or delimiter.encode() + b' "' not in text[start:_HEAD_BYTES]:
        guessed = {name: dialect.guesses.get(int(name), pl.String) for name in schema}
        for types in [guessed, schema] if dialect.guesses else [schema]:
            with suppress(pl.exceptions.PolarsError):
                return pl.read_csv(
                    text,
                    skip_lines=text.count(b"\n", 0, start),
                    has_header=False,
                    separator=delimiter,
                    schema=types,
                    raise_if_empty=False,
                )
    # Slower, but it reads stray quotes and spare separators, and can name a row that is at fault.
    rows: list[list[str | None]] = []
    for record, end in _records(text, delimiter, start):
        if any(cell.strip() for cell in record[width:]):
            raise _ragged(sum(map(any, rows)), len(record), width)
        if (
            end == len(text)
            and record
            and record[-1].count("\n") > 1
            and text.count(b'"', start) % 2
        ):
            row = row_number(sum(map(any, rows)))
            raise DataError(f"A quote in data row {row} (counting from 1) is never closed.")
        rows.append([cell or None for cell in record[:width]] + [None] * (width - len(record)))
        start = end
    return pl.DataFrame(rows, schema=schema, orient="row")


def _refuse_short_rows(
    text: bytes, start: int, delimiter: str, frame: pl.DataFrame, kept: pl.Series, needed: int
) -> None:
    """There is no telling which cell a short row lacks."""
    suspects = frame[:, needed - 1].is_null() & kept
    if not suspects.any() or text.count(delimiter.encode(), start) == frame.height * (
        frame.width - 1
    ):
        return
    for row, ((record, _), suspect) in enumerate(
        zip(_records(text, delimiter, start), suspects, strict=False)
    ):
        if suspect and len(record) < needed:
            raise _ragged(int(kept.head(row).sum()), len(record), needed)


def _ragged(row: int, cells: int, width: int) -> DataError:
    advice = (
        "Quote cells that hold the delimiter"
        if cells > width
        else "Write missing cells as empty ones"
    )
    return DataError(
        f"Data row {row_number(row)} (counting from 1) has {counted(cells, 'cell')}, but the "
        f"table has {counted(width, 'column')}. {advice}, or set `delimiter` and `decimal`."
    )


def _refuse_split_decimals(head: list[list[str]], layout: Layout) -> None:
    above = head[layout.first_row - 1] if layout.first_row else []
    rows = [row for row in head[layout.first_row :] if row]
    if (
        layout.names is None
        and len(above) == 1
        and all(len(row) <= 2 and re.fullmatch(r"-?[\d.]+,?\d*", ",".join(row)) for row in rows)
    ):
        raise DataError(
            "One name stands above rows such as "
            + ",".join(rows[0])
            + ". For one column with decimal "
            'commas set decimal=","; for two columns under a title set delimiter=",".'
        )
