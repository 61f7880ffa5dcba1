"""Tables whose cells come with their types: Parquet, Arrow, JSON values, structured arrays."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import msgspec
import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, UnavailableError
from kentron.tables.inference.cells import typed_table
from kentron.tables.inference.layout import clean_name
from kentron.tables.readers.unpacking import check_unpacked
from kentron.tables.table import Notices, ReaderOptions, Table, check_width

_BYTES_A_CELL = 24  # as it is read, as a number, and in the matrix
_GLANCED_ROWS = 100
_NATIVE = {
    frozenset([bool]): pl.Boolean,
    frozenset([int]): pl.Int64,
    frozenset([float]): pl.Float64,
    frozenset([int, float]): pl.Float64,
    frozenset([str]): pl.String,
}

# Or polars refuses a whole file for a zone such as +05:30, which Arrow allows.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"


def read_columnar(
    content: bytes,
    kind: Literal["Parquet", "Arrow", "Arrow stream"],
    options: ReaderOptions,
    most_bytes: int,
) -> Table:
    with _damage_named(kind):
        if kind == "Arrow stream":  # it does not say how long it is
            scan = pl.read_ipc_stream(io.BytesIO(content)).lazy()
        else:
            scan = (scan_parquet if kind == "Parquet" else pl.scan_ipc)(content)
        cells = scan.select(pl.len()).collect().item() * _width(scan)
        check_unpacked(4 * cells, most_bytes)
        require_memory(len(content) + _BYTES_A_CELL * cells, "Reading this table", "Send .npy.")
        return _table_of_frame(scan.collect(), options)


def read_parquet_rows(address: str | bytes, rows: range, options: ReaderOptions) -> Table:
    with _damage_named("Parquet"):
        frame = scan_parquet(address).slice(rows.start, len(rows)).collect(engine="in-memory")
        return _table_of_frame(frame, options)


def scan_parquet(address: str | bytes) -> pl.LazyFrame:
    return pl.scan_parquet(address, glob=False, hive_partitioning=False, credential_provider=None)


def _width(scan: pl.LazyFrame) -> int:
    """With vectors spread out, as the first rows show them."""
    schema = scan.collect_schema()
    if not any(dtype.is_nested() or dtype.is_extension() for dtype in schema.values()):
        return len(schema)
    head = scan.head(_GLANCED_ROWS).collect()
    return sum(len(_spread_vectors("", _as_stored(cells))) for cells in head)


def _table_of_frame(frame: pl.DataFrame, options: ReaderOptions) -> Table:
    return _table_of_series([(cells.name, _as_stored(cells)) for cells in frame], options)


def _as_stored(cells: pl.Series) -> pl.Series:
    """Without its extension type. Numbers in one are codes, such as those of pandas' periods."""
    if not cells.dtype.is_extension():
        return cells
    stored = cells.ext.storage()
    return stored.cast(pl.String).cast(pl.Categorical) if stored.dtype.is_numeric() else stored


@contextmanager
def _damage_named(kind: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if "object-store error" in str(error):
            raise UnavailableError("The storage did not answer, or refused. Try again.") from error
        raise DataError(
            f"The {kind} file is damaged or cut short, or has two columns of one name, or one of "
            "256-bit decimals."
        ) from None


def table_of_values(columns: list[tuple[str, list[Any]]], options: ReaderOptions) -> Table:
    return _table_of_series([(name, series_of(values)) for name, values in columns], options)


def _table_of_series(columns: list[tuple[str, pl.Series]], options: ReaderOptions) -> Table:
    flat = [entry for name, cells in columns for entry in _spread_vectors(name, cells)]
    frame = pl.DataFrame([cells.alias(str(at)) for at, (_, cells) in enumerate(flat)])
    if frame.is_empty():
        raise DataError("The data has no rows, or no columns.")
    return typed_table(frame, [clean_name(name) for name, _ in flat], options, Notices())


def series_of(values: list[Any]) -> pl.Series:
    kinds = frozenset(map(type, values)) - {type(None)}
    try:
        if kinds in _NATIVE:
            return pl.Series(values, dtype=_NATIVE[kinds])
        if kinds == {list}:
            return pl.Series(
                msgspec.convert(values, list[list[float | None] | None]), dtype=pl.List(pl.Float64)
            )
    except (OverflowError, TypeError, msgspec.ValidationError):
        pass  # integers beyond 64 bits, or lists that are not of numbers
    except UnicodeEncodeError:  # a lone surrogate, which .npy can hold
        raise DataError("The data holds text that is not valid Unicode.") from None
    texts = [
        value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()
        for value in values
    ]
    return pl.Series(texts, dtype=pl.String).cast(
        pl.Binary if kinds and kinds <= {list, dict} else pl.String
    )


def _spread_vectors(name: str, cells: pl.Series) -> list[tuple[str, pl.Series]]:
    """A column of equally long lists of numbers, such as embeddings, is that many columns."""
    if not isinstance(cells.dtype, pl.List | pl.Array) or not cells.dtype.inner.is_numeric():
        return [(name, cells)]
    lists = cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells
    lengths = lists.list.len().drop_nulls().unique()
    if len(lengths) != 1 or not lengths[0]:
        return [(name, cells)]
    check_width(lengths[0])
    fields = lists.list.to_array(lengths[0]).arr.to_struct().struct.unnest()
    return [(name and f"{name}_{at}", field) for at, field in enumerate(fields)]
