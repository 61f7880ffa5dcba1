"""Writing tables as CSV or Parquet."""

from collections.abc import Callable
from typing import IO, cast

import orjson
import polars as pl

from kentron.tables.table import EXACT_INTEGER_LIMIT, Column
from kentron.tables.time_zones import any_time_zone

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
_PLAIN_NUMBER = r"^\s*[+-]?[\d.,]+(?:[eE][+-]?\d+)?$"


def export_series(column: Column) -> pl.Series:
    """The column's values for export. Numbers stay text if parsing would lose digits or zeros."""
    cells = column.cells
    if column.kind == "empty":  # the Null type concatenates with any type in another partition
        return pl.repeat(None, len(column.is_missing()), eager=True)
    if cells is not None and (cells.dtype != pl.String or column.numbers is None or column.error):
        return cells
    numbers = pl.Series(column.numbers, nan_to_null=True)
    if column.kind == "boolean":
        return numbers.cast(pl.Boolean)
    if cells is None:
        whole = (numbers == numbers.floor()).all() and (numbers.abs() < EXACT_INTEGER_LIMIT).all()
        return numbers.cast(pl.Int64) if whole and numbers.dtype == pl.Float64 else numbers
    texts = column.texts()
    if texts.str.contains(r"^0\d+$").any():
        return cells
    if (integers := texts.cast(pl.Int64, strict=False)).null_count() == texts.null_count():
        return integers
    return cells if texts.str.contains(r"^-?\d{16,}$").any() else numbers  # float64 keeps 15 digits


@any_time_zone()
def write_frame(frame: pl.DataFrame, format: str, file: IO[bytes], header: bool = True) -> None:
    if format == "parquet":
        frame.write_parquet(file)
        return
    if header:
        names = pl.DataFrame([_for_csv(pl.Series(frame.columns)).to_list()], orient="row")
        file.write(names.write_csv(include_header=False).encode())
    pl.DataFrame([_for_csv(cells) for cells in frame]).write_csv(file, include_header=False)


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
    """Serialize nested cells, and put an apostrophe before text that a spreadsheet would run."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return cells
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        values = [None if value is None else _serialize(value) for value in cells.to_list()]
        cells = pl.Series(cells.name, values, pl.String)
    cell = pl.first().cast(pl.String)
    is_formula = cell.str.contains(_FORMULA) & ~cell.str.contains(_PLAIN_NUMBER)
    escaped = pl.when(is_formula).then("'" + cell).otherwise(cell)
    return cells.to_frame().select(escaped.alias(cells.name)).to_series()


def _serialize(value: object) -> str:
    raw = value if isinstance(value, bytes) else orjson.dumps(value, default=str)
    return raw.decode(errors="replace")
