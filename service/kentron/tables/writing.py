"""Writing tables as CSV or Parquet."""

import codecs
from collections.abc import Callable
from datetime import datetime
from typing import IO, cast

import orjson
import polars as pl

from kentron.tables.table import TextStyle
from kentron.tables.time_zones import any_time_zone

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
# A signed number in any notation, or a dash for none: without an operator there is nothing to run.
_NUMBER = r"^\s*[+-]*[\d.,'\u2019\s$€£¥₹%]*(?:[eE][+-]?\d+)?$|^[+-](?i:inf|infinity)$"


@any_time_zone()
def write_parquet(columns: list[pl.Series], names: list[str], file: IO[bytes]) -> None:
    pl.DataFrame(dict(zip(names, columns, strict=True))).write_parquet(file)


@any_time_zone()
def write_csv(
    columns: list[pl.Series], header: list[str] | None, file: IO[bytes], style: TextStyle
) -> None:
    """Write UTF-8. Where the input was anything else, a BOM tells spreadsheets so."""
    delimiter = style.delimiter or ","
    # Without quotes, an empty cell would vanish between spaces, or become an empty line.
    null = '""' if delimiter == " " or len(columns) == 1 else ""
    frames = [pl.DataFrame({str(i): _for_csv(cells) for i, cells in enumerate(columns)})]
    if header:
        file.write(b"" if style.is_plain_utf8 else codecs.BOM_UTF8)
        names = _for_csv(pl.Series([name or None for name in header], dtype=pl.String))
        frames.insert(0, names.to_frame().transpose())
    for frame in frames:
        frame.write_csv(
            file,
            include_header=False,
            separator=delimiter,
            line_terminator=style.line_end,
            null_value=null,
        )


@any_time_zone()
def stream_parquet(scan: pl.LazyFrame, write: Callable[[bytes], int]) -> None:
    sink = _Sink(write)
    try:
        scan.sink_parquet(cast(IO[bytes], sink))
    except pl.exceptions.ComputeError as error:
        raise sink.error or error from None


class _Sink:
    """A file that keeps its OSError, such as a full disk, since polars passes on only the text."""

    def __init__(self, write: Callable[[bytes], int]) -> None:
        self._write = write
        self.error: OSError | None = None

    def write(self, chunk: bytes) -> int:
        try:
            return self._write(chunk)
        except OSError as error:
            self.error = error
            raise

    def flush(self) -> None:
        pass


def _for_csv(cells: pl.Series) -> pl.Series:
    """Make text of what polars cannot write, and put an apostrophe before what would be run."""
    dtype = (cells := cells.ext.storage() if cells.dtype.is_extension() else cells).dtype
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        return _with_offset(cells, dtype)
    if dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return cells
    if dtype.is_nested() or dtype == pl.Binary:
        values = [None if value is None else _serialize(value) for value in cells.to_list()]
        cells = pl.Series(values, dtype=pl.String)
    cells = cells.cast(pl.String)
    rows = cells.str.contains(_FORMULA).arg_true()
    if len(rows) and len(rows := rows.filter(~cells.gather(rows).str.contains(_NUMBER))):
        return cells.clone().scatter(rows, "'" + cells.gather(rows))
    return cells


def _with_offset(times: pl.Series, dtype: pl.Datetime) -> pl.Series:
    """Format times in a zone such as +05:30, which polars can hold but cannot format."""
    zone = str(dtype.time_zone)
    offset = datetime.strptime(zone.ljust(5, "0"), "%z").utcoffset()
    local = times.to_physical().cast(pl.Datetime(dtype.time_unit)) + offset
    return local.dt.to_string("iso:strict") + zone


def _serialize(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
