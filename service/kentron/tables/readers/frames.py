"""Reading tables whose cells come with types: Parquet, Arrow, JSON values, structured arrays."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import msgspec
import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, UnavailableError, UnsupportedFormatError
from kentron.tables.inference.cells import infer_table
from kentron.tables.inference.vectors import expand_vectors
from kentron.tables.readers.unpacking import MIN_BYTES_PER_CELL, check_unpacked_size
from kentron.tables.table import EXACT_INTEGER_LIMIT, Notices, Original, ReaderOptions, Table
from kentron.tables.time_zones import any_time_zone

_BYTES_PER_CELL = 24  # 8 each in the frame, in the column's numbers, and in the matrix
_HEAD_ROWS = 100  # enough to see how long a column's vectors are, even if some are null
# polars has no exception of its own for a valid file that it cannot read.
_UNSUPPORTED = re.compile("not yet implemented|not support|could not import|Int256|Decimal256")
_DTYPES = {
    frozenset([bool]): pl.Boolean,
    frozenset([int]): pl.Int64,
    frozenset([float]): pl.Float64,
    frozenset([int, float]): pl.Float64,
    frozenset([str]): pl.String,
}


def read_columnar(content: bytes, format: str, options: ReaderOptions, max_bytes: int) -> Table:
    """Read a file whose `format` is "Parquet", "Arrow" or "Arrow stream"."""
    with any_time_zone(), _translate_errors(format):
        if format == "Arrow stream":  # a stream does not state its length, so it is read first
            scan = pl.read_ipc_stream(io.BytesIO(content)).lazy()
        else:
            scan = (scan_parquet if format == "Parquet" else pl.scan_ipc)(content)
        cells = scan.select(pl.len()).collect().item() * _expanded_width(scan)
        check_unpacked_size(MIN_BYTES_PER_CELL * cells, max_bytes)
        require_memory(len(content) + _BYTES_PER_CELL * cells, "Reading this table", "Send .npy.")
        return frame_table(scan.collect(), options)


def read_parquet_rows(address: str | bytes, rows: range, options: ReaderOptions) -> Table:
    with any_time_zone(), _translate_errors("Parquet"):
        frame = scan_parquet(address).slice(rows.start, len(rows)).collect(engine="in-memory")
        return frame_table(frame, options)


def scan_parquet(address: str | bytes) -> pl.LazyFrame:
    return pl.scan_parquet(address, glob=False, hive_partitioning=False, credential_provider=None)


def _expanded_width(scan: pl.LazyFrame) -> int:
    """The number of columns once vectors are expanded, judging by the first rows."""
    schema = scan.collect_schema()
    if not any(dtype.is_nested() or dtype.is_extension() for dtype in schema.values()):
        return len(schema)
    head = scan.head(_HEAD_ROWS).collect()
    return sum(len(expand_vectors("", _unwrap_extension(cells), Notices())) for cells in head)


def frame_table(frame: pl.DataFrame, options: ReaderOptions) -> Table:
    table = _series_table(list(map(_unwrap_extension, frame)), frame.columns, options)
    table.original = Original(frame.get_columns(), frame.columns) if options.verbatim else None
    return table


def _unwrap_extension(cells: pl.Series) -> pl.Series:
    """Drop an Arrow extension type. Numbers inside one are codes, as in pandas' periods."""
    if not cells.dtype.is_extension():
        return cells
    stored = cells.ext.storage()
    return stored.cast(pl.String).cast(pl.Categorical) if stored.dtype.is_numeric() else stored


@contextmanager
def _translate_errors(format: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if "object-store error" in str(error):
            raise UnavailableError("The storage did not answer, or refused. Try again.") from error
        if isinstance(error, pl.exceptions.DuplicateError):
            raise DataError(f"The {format} file repeats a column name. Rename one.") from None
        if _UNSUPPORTED.search(str(error)):
            raise UnsupportedFormatError(
                f"The {format} file uses a feature that cannot be read: dictionary deltas, or a "
                "run-end, list-view, union, interval or 256-bit decimal column. Convert or drop it."
            ) from None
        raise DataError(f"The {format} file is damaged or cut short.") from None


def values_table(columns: list[tuple[str, list[Any]]], options: ReaderOptions) -> Table:
    names, series = [name for name, _ in columns], [to_series(values) for _, values in columns]
    texts = [cells.cast(pl.String) if cells.dtype == pl.Binary else cells for cells in series]
    series = texts if options.known else series  # so that a nested value costs only its own row
    numbers = {
        at: pl.Series([v if type(v) is float else None for v in values], dtype=pl.Float64)
        for at, (_, values) in enumerate(columns)
        if series[at].dtype == pl.String and float in map(type, values)
    }
    table = _series_table(series, names, options, numbers)
    if options.verbatim:
        table.original = Original(texts, names if any(names) else None)
    return table


def _series_table(
    columns: list[pl.Series],
    names: list[str],
    options: ReaderOptions,
    stored_numbers: Mapping[int, pl.Series] = {},
) -> Table:
    if not columns or columns[0].is_empty():
        raise DataError("The data has no rows, or no columns.")
    return infer_table(columns, names, options, Notices(), (), stored_numbers)


def to_series(values: list[Any]) -> pl.Series:
    """Python values as a series. Mixed types become text, and nested values become JSON bytes."""
    types = frozenset(map(type, values)) - {type(None)}
    try:
        if types in _DTYPES:
            return pl.Series(values, dtype=_DTYPES[types])
        if types == {list}:
            vectors = msgspec.convert(values, list[list[float | None] | None])
            entries = chain.from_iterable(filter(None, values))
            are_whole = not any(isinstance(entry, float) for entry in entries)
            lists = pl.Series(vectors, dtype=pl.List(pl.Float64))
            return pl.Series(values, dtype=pl.List(pl.Int64)) if are_whole else lists
    except OverflowError, TypeError, msgspec.ValidationError:
        pass  # integers beyond 64 bits, and lists of anything but numbers, are handled below
    except UnicodeEncodeError:  # .npy can hold a lone surrogate
        raise DataError("The data holds text that is not valid Unicode.") from None
    texts = [
        value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()
        for value in values
    ]
    dtype = pl.Binary if types and types <= {list, dict} else pl.String
    return pl.Series(texts, dtype=pl.String).cast(dtype)


def whole_as_integers(cells: pl.Series) -> pl.Series:
    """For formats that store every number as a float."""
    if cells.dtype != pl.Float64 or not (cells.head(16) % 1 == 0).all():  # usually saves a scan
        return cells
    is_whole = ((cells % 1 == 0) & (cells.abs() < EXACT_INTEGER_LIMIT)).all()
    return cells.cast(pl.Int64) if is_whole else cells
