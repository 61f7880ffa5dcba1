"""The user's table as it was given, for an export to add its columns to."""

from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from kentron.tables.inference.numbers import parse_booleans
from kentron.tables.readers.frames import whole_as_integers
from kentron.tables.table import Column, Original, Table

type Types = list[type[pl.DataType] | None]  # by column; None where its type stays

# Leading zeros, a plus sign, grouped digits and units say more than a number can.
_PLAIN_NUMBER = r"^-?(?:0|[1-9]\d{0,14})?(?:\.\d*)?(?:[eE][+-]?\d+)?$"
_WIDENING: Types = [pl.Null, pl.Int64, pl.Float64]


def original_of(table: Table) -> Original:
    if table.original is None:  # JSON does not tell integers from floats
        numbers = (pl.Series(column.numbers, nan_to_null=True) for column in table.columns)
        return Original(list(map(whole_as_integers, numbers)), None)
    return table.original


def original_cells(original: Original) -> list[pl.Series]:
    return [
        pl.Series(cells.astype(cells.dtype.newbyteorder("="), copy=False), nan_to_null=True)
        if isinstance(cells, np.ndarray)
        else cells
        for cells in original.columns
    ]


def in_place(values: pl.Series, original: Original) -> pl.Series:
    """Spread one value for each data row over the original's rows, with null for the empty ones."""
    if (is_kept := original.is_kept) is None:
        return values
    return values.gather((is_kept.cast(pl.Int64).cum_sum() - 1).set(~is_kept, None))


def parquet_types(table: Table, measured: Collection[str]) -> Types:
    """The type that each column of a text file can take without changing a cell.

    The `measured` columns are known to be quantities, so that 1.50 is 1.5 and NA is null in them.
    """
    original, columns = original_of(table), {column.position: column for column in table.columns}
    return [
        _parquet_type(cells, columns.get(i), measured) if original.style else None
        for i, cells in enumerate(original_cells(original))
    ]


def common_types(partitions: Iterable[Types]) -> Types:
    def common(types: set[type[pl.DataType] | None]) -> type[pl.DataType] | None:
        if types <= set(_WIDENING):
            return max(types, key=_WIDENING.index)
        return pl.Boolean if types <= {pl.Null, pl.Boolean} else None

    return [common(set(types)) for types in zip(*partitions, strict=True)]


def typed_cells(original: Original, types: Types) -> list[pl.Series]:
    return list(map(_as_type, original_cells(original), types, strict=True))


def _as_type(cells: pl.Series, dtype: type[pl.DataType] | None) -> pl.Series:
    if dtype is None or dtype is pl.Null:
        return cells
    if dtype is pl.Boolean:
        return parse_booleans(cells).cast(dtype)
    if (plain := cells.cast(dtype, strict=False)).null_count() == cells.null_count():
        return plain
    texts = cells.str.strip_chars()
    return texts.str.replace(",", ".", literal=True).cast(dtype, strict=False)


def _are_integers(texts: pl.Series) -> bool:
    parts = texts.head(16), texts  # checking the first cells usually saves a scan
    return all(p.cast(pl.Int64, strict=False).cast(pl.String).eq_missing(p).all() for p in parts)


def _parquet_type(
    cells: pl.Series, column: Column | None, measured: Collection[str]
) -> type[pl.DataType] | None:
    if cells.null_count() == len(cells):
        return pl.Null
    if column is None or column.written is None or column.numbers is None or column.error:
        return None
    is_measured = column.name in measured
    cells = column.cells if is_measured and column.cells is not None else column.written
    texts = cells.drop_nulls()
    if is_measured and column.decimal != "," and texts.str.contains(_PLAIN_NUMBER).all():
        return pl.Int64 if _are_integers(texts) else pl.Float64  # the usual case needs no stripping
    texts = texts.str.strip_chars() if is_measured else texts
    if column.kind == "boolean":
        return pl.Boolean if is_measured or texts.is_in(["true", "false"]).all() else None
    if _are_integers(texts):
        return pl.Int64
    if column.decimal == ",":  # a point then groups thousands
        texts = texts.str.replace_many([".", ","], ["?", "."])
    if is_measured:
        return pl.Float64 if texts.str.contains(_PLAIN_NUMBER).all() else None
    shown = texts.cast(pl.Float64, strict=False).cast(pl.String)
    is_same = shown.eq_missing(texts) | shown.eq_missing(texts + ".0")
    return pl.Float64 if is_same.all() else None
