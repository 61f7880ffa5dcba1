"""Reading tables whose cells come with types: Parquet, Arrow, JSON values, structured arrays."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, UnavailableError
from kentron.tables.inference.cells import infer_table
from kentron.tables.inference.layout import clean_name
from kentron.tables.readers.unpacking import MIN_BYTES_PER_CELL, check_unpacked_size
from kentron.tables.table import Notices, ReaderOptions, Table, check_width
from kentron.tables.time_zones import any_time_zone

_BYTES_PER_CELL = 24  # 8 each in the frame, in the column's numbers, and in the matrix
_HEAD_ROWS = 100  # enough to see how long a column's vectors are, even if some are null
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
    return sum(len(_expand_vectors("", _unwrap_extension(cells))) for cells in head)


def frame_table(frame: pl.DataFrame, options: ReaderOptions) -> Table:
    return _series_table([(cells.name, _unwrap_extension(cells)) for cells in frame], options)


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
        causes = "is damaged or cut short, repeats a column name, or holds 256-bit decimals"
        raise DataError(f"The {format} file {causes}.") from None


def values_table(columns: list[tuple[str, list[Any]]], options: ReaderOptions) -> Table:
    return _series_table([(name, to_series(values)) for name, values in columns], options)


def _series_table(columns: list[tuple[str, pl.Series]], options: ReaderOptions) -> Table:
    flat = [entry for name, cells in columns for entry in _expand_vectors(name, cells)]
    frame = pl.DataFrame([cells.alias(str(i)) for i, (_, cells) in enumerate(flat)])
    if frame.is_empty():
        raise DataError("The data has no rows, or no columns.")
    return infer_table(frame, [clean_name(name) for name, _ in flat], options, Notices())


def to_series(values: list[Any]) -> pl.Series:
    """Python values as a series. Mixed types become text, and nested values become JSON bytes."""
    types = frozenset(map(type, values)) - {type(None)}
    try:
        if types in _DTYPES:
            return pl.Series(values, dtype=_DTYPES[types])
        if types == {list}:
            vectors = msgspec.convert(values, list[list[float | None] | None])
            return pl.Series(vectors, dtype=pl.List(pl.Float64))
    except (OverflowError, TypeError, msgspec.ValidationError):
        pass  # integers beyond 64 bits, and lists of anything but numbers, are handled below
    except UnicodeEncodeError:  # .npy can hold a lone surrogate
        raise DataError("The data holds text that is not valid Unicode.") from None
    texts = [
        value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()
        for value in values
    ]
    dtype = pl.Binary if types and types <= {list, dict} else pl.String
    return pl.Series(texts, dtype=pl.String).cast(dtype)


def _expand_vectors(name: str, cells: pl.Series) -> list[tuple[str, pl.Series]]:
    """Split a column of equally long lists of numbers, such as embeddings, into columns."""
    if not isinstance(cells.dtype, pl.List | pl.Array) or not cells.dtype.inner.is_numeric():
        return [(name, cells)]
    lists = cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells
    lengths = lists.list.len().drop_nulls().unique()
    if len(lengths) != 1 or not lengths[0]:
        return [(name, cells)]
    check_width(lengths[0])
    fields = lists.list.to_array(lengths[0]).arr.to_struct().struct.unnest()
    return [(name and f"{name}_{i}", field) for i, field in enumerate(fields)]
