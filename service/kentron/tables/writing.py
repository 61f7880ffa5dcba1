"""A table's cells on their way back to the user."""

from collections.abc import Callable
from typing import IO, cast

import orjson
import polars as pl

from kentron.tables.table import Column

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@])"
_PLAIN_NUMBER = r"^\s*[+-]?[\d.,]+(?:[eE][+-]?\d+)?$"


def faithful(column: Column) -> pl.Series:
    """Numbers as numbers, unless that would change one: a long identifier, or leading zeros."""
    cells = column.cells
    if column.kind == "empty":  # of no type, so that it joins another piece's column of any
        return pl.repeat(None, len(column.is_missing()), eager=True)
    if cells is not None and (cells.dtype != pl.String or column.numbers is None or column.fault):
        return cells
    numbers = pl.Series(column.numbers, nan_to_null=True)
    if column.kind == "boolean":
        return numbers.cast(pl.Boolean)
    if cells is None:
        is_whole = (numbers == numbers.floor()).all() and (numbers.abs() < 2**53).all()
        return numbers.cast(pl.Int64) if is_whole and numbers.dtype == pl.Float64 else numbers
    texts = column.texts()
    if texts.str.contains(r"^0\d+$").any():
        return cells
    if (whole := texts.cast(pl.Int64, strict=False)).null_count() == texts.null_count():
        return whole
    return cells if texts.str.contains(r"^-?\d{16,}$").any() else numbers


def write_frame(frame: pl.DataFrame, format: str, file: IO[bytes], header: bool = True) -> None:
    if format == "parquet":
        frame.write_parquet(file)
        return
    texts = [_as_text(cells) for cells in frame]
    if header:
        names = _as_text(pl.Series(frame.columns))
        file.write(
            pl.DataFrame([names.to_list()], orient="row").write_csv(include_header=False).encode()
        )
    pl.DataFrame(texts).write_csv(file, include_header=False)


def stream_parquet(scan: pl.LazyFrame, write: Callable[[bytes], int]) -> None:
    sink = _Sink(write)
    try:
        scan.sink_parquet(cast(IO[bytes], sink))
    except pl.exceptions.ComputeError as error:
        raise sink.error or error from None


class _Sink:
    """Keeps the error of a full disk, of which polars passes on only the words."""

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


def _as_text(cells: pl.Series) -> pl.Series:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return cells
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        values = [None if value is None else _spelt(value) for value in cells.to_list()]
        cells = pl.Series(cells.name, values, pl.String)
    cell = pl.first().cast(pl.String)
    runs = cell.str.contains(_FORMULA) & ~cell.str.contains(_PLAIN_NUMBER)
    return (
        cells.to_frame()
        .select(pl.when(runs).then("'" + cell).otherwise(cell).alias(cells.name))
        .to_series()
    )


def _spelt(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return orjson.dumps(value, default=str).decode()
