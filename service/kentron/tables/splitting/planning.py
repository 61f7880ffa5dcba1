"""Cutting a large .npy, Parquet or text file into pieces that are read apart."""

import math
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, IndivisibleError
from kentron.tables.readers.formats import NPY_HEADER_BYTES, NpyHeader, array_table, format_of
from kentron.tables.readers.unpacking import check_unpacked
from kentron.tables.splitting.plan import SplitPlan, StoredFile, even_spans
from kentron.tables.table import ReaderOptions, Table

_MOST_GROWTH_OF_TEXT = 4  # a digit and a comma become eight bytes


def plan_split(
    source: StoredFile, options: ReaderOptions, partition_bytes: int, most_bytes: int
) -> SplitPlan | None:
    """None if the file, and the numbers that it unpacks to, fit in one piece."""
    plan: SplitPlan | None = None
    match format_of(head := source.read(0, NPY_HEADER_BYTES)):
        case "npy":
            header = NpyHeader.of(head, source.size)
            # Numbers are read as float64, unless they are floats already.
            item = max(header.dtype.itemsize, 4 if header.dtype.kind == "f" else 8)
            pieces = math.prod(header.shape) * item / partition_bytes
            if len(header.shape) in (1, 2):
                plan = _Rows(even_spans(0, header.shape[0], pieces), header)
        case "Parquet":
            plan = _Rows(_parquet_spans(source, partition_bytes, most_bytes), None)
        case "text" if source.size * _MOST_GROWTH_OF_TEXT > partition_bytes:
            from kentron.tables.splitting.text import cut_text

            with suppress(IndivisibleError) if source.size <= partition_bytes else nullcontext():
                plan = cut_text(source, options, partition_bytes)
        case other if source.size > partition_bytes:
            raise IndivisibleError(f"{other} files can only be read whole")
    return plan if plan and len(plan.spans) > 1 else None


def _parquet_spans(source: StoredFile, partition_bytes: int, most_bytes: int) -> list[range]:
    import pyarrow.parquet  # polars does not tell of row groups

    footer = int.from_bytes(source.read(source.size - 8, source.size - 4), "little") + 8
    try:
        tail = pyarrow.BufferReader(source.read(max(0, source.size - footer), source.size))
        layout = pyarrow.parquet.read_metadata(tail)
    except (pyarrow.ArrowException, OSError):
        raise DataError("The Parquet file is damaged or cut short.") from None
    groups = list(map(layout.row_group, range(layout.num_row_groups)))
    sizes = [group.total_byte_size for group in groups]
    # A column of lists has more values than rows.
    cells = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
    check_unpacked(4 * cells, most_bytes)
    if not source.is_local:  # then a row group is fetched whole for any part of it
        advice = "Write the file with smaller row groups."
        require_memory(2 * max(sizes, default=0), "One of the Parquet file's row groups", advice)
    return even_spans(0, layout.num_rows, max(8 * cells, sum(sizes), source.size) / partition_bytes)


class _Rows(NamedTuple):
    spans: list[range]
    npy: NpyHeader | None  # None for Parquet

    def read(self, source: StoredFile, span: range, options: ReaderOptions) -> Table:
        if self.npy is None:
            from kentron.tables.readers.frames import read_parquet_rows

            return read_parquet_rows(source.address, span, options)
        (height, *rest), is_by_column, dtype, offset = self.npy

        def cells(start: int, stop: int) -> NDArray[Any]:
            ends = (offset + at * dtype.itemsize for at in (start, stop))
            return np.frombuffer(source.read(*ends), dtype)

        width = math.prod(rest)
        if is_by_column:
            tops = range(0, height * width, height)
            array = np.stack([cells(top + span.start, top + span.stop) for top in tops], axis=1)
        else:
            array = cells(span.start * width, span.stop * width)
        return array_table(array.reshape(len(span), *rest), options)
