"""Choosing how to split a large .npy, Parquet or text file."""

import math
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, IndivisibleError
from kentron.tables.readers.arrays import NPY_HEADER_BYTES, NpyHeader, array_table
from kentron.tables.readers.formats import detect_format
from kentron.tables.readers.unpacking import MIN_BYTES_PER_CELL, check_unpacked_size
from kentron.tables.splitting.plan import SplitPlan, StoredFile, even_spans
from kentron.tables.table import ReaderOptions, Table

_MAX_TEXT_GROWTH = 4  # at worst, a digit and a comma become an eight-byte float


def plan_split(
    source: StoredFile, options: ReaderOptions, partition_bytes: int, max_bytes: int
) -> SplitPlan | None:
    """Plan the partitions. Returns None if the file and its parsed numbers each fit in one."""
    plan: SplitPlan | None = None
    match detect_format(head := source.read(0, NPY_HEADER_BYTES)):
        case "npy":
            header = NpyHeader.parse(head, source.size)
            # Floats take at least 4 bytes once they are read, and other numbers become float64.
            item_bytes = max(header.dtype.itemsize, 4 if header.dtype.kind == "f" else 8)
            count = math.prod(header.shape) * item_bytes / partition_bytes
            if len(header.shape) in (1, 2):
                plan = _RowSplitPlan(even_spans(0, header.shape[0], count), header)
        case "Parquet":
            plan = _RowSplitPlan(_parquet_spans(source, partition_bytes, max_bytes), None)
        case "text" if source.size * _MAX_TEXT_GROWTH > partition_bytes:
            from kentron.tables.splitting.text import plan_text_split

            with suppress(IndivisibleError) if source.size <= partition_bytes else nullcontext():
                plan = plan_text_split(source, options, partition_bytes)
        case other if source.size > partition_bytes:
            raise IndivisibleError(f"{other} files can only be read whole")
    return plan if plan and len(plan.spans) > 1 else None


def _parquet_spans(source: StoredFile, partition_bytes: int, max_bytes: int) -> list[range]:
    import pyarrow.parquet  # polars does not expose row groups

    # A Parquet file ends with its metadata, the metadata's length (4 bytes) and "PAR1".
    footer = int.from_bytes(source.read(source.size - 8, source.size - 4), "little") + 8
    try:
        tail = pyarrow.BufferReader(source.read(max(0, source.size - footer), source.size))
        layout = pyarrow.parquet.read_metadata(tail)
    except pyarrow.ArrowException, OSError:
        raise DataError("The Parquet file is damaged or cut short.") from None
    groups = list(map(layout.row_group, range(layout.num_row_groups)))
    sizes = [group.total_byte_size for group in groups]
    # Values are counted instead of rows, because a column of lists has several in each row.
    cells = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    check_unpacked_size(MIN_BYTES_PER_CELL * cells, max_bytes)
    if not source.is_local:  # a remote row group is fetched whole to read any part of it
        advice = "Write the file with smaller row groups."
        require_memory(2 * max(sizes, default=0), "One of the Parquet file's row groups", advice)
    return even_spans(0, layout.num_rows, max(8 * cells, sum(sizes), source.size) / partition_bytes)


class _RowSplitPlan(NamedTuple):
    spans: list[range]
    npy: NpyHeader | None  # None for Parquet

    def read(self, source: StoredFile, span: range, options: ReaderOptions) -> Table:
        if self.npy is None:
            from kentron.tables.readers.frames import read_parquet_rows

            return read_parquet_rows(source.address, span, options)
        (height, *rest), fortran_order, dtype, offset = self.npy

        def cells(start: int, stop: int) -> NDArray[Any]:
            ends = (offset + index * dtype.itemsize for index in (start, stop))
            return np.frombuffer(source.read(*ends), dtype)

        width = math.prod(rest)
        if fortran_order:
            tops = range(0, height * width, height)  # the index of each column's first cell
            array = np.stack([cells(top + span.start, top + span.stop) for top in tops], axis=1)
        else:
            array = cells(span.start * width, span.stop * width)
        return array_table(array.reshape(len(span), *rest), options)
