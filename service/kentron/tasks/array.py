"""An array of a result, in a format that the server does not write itself."""

import io
import math
from collections.abc import Iterator

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from kentron.errors import UnsupportedFormatError
from kentron.jobs.messages import ArrayInfo, read_arrays
from kentron.tables.readers.frames import series_of
from kentron.tables.table import check_width
from kentron.tables.writing import stream_parquet, write_frame
from kentron.tasks.work import Work

_ROWS_AT_ONCE = 1 << 20


def run(work: Work) -> None:
    request = work.read_json("request")
    name, format = request["name"], request["format"]
    info = read_arrays(request["arrays"])[name]
    if format == "npy":
        raise UnsupportedFormatError(
            f"`{name}` holds text, which .npy does not suit. Ask for .json, .csv or .parquet."
        )
    if info.dtype != "json" and len(info.shape) == 1:  # it may be larger than this worker
        with work.writing("file") as writer:
            stream_parquet(_scan(work, name, *info.shape), writer.write)
    else:
        write_frame(_frame(work, name, info), format, file := io.BytesIO(), header=False)
        work.write("file", file.getbuffer())


def _scan(work: Work, name: str, height: int) -> pl.LazyFrame:
    def block(rows: range) -> pl.DataFrame:
        return pl.DataFrame({name: work.read_rows(f"arrays/{name}", rows)}, nan_to_null=True)

    def blocks(*_: object) -> Iterator[pl.DataFrame]:
        for top in range(0, height, _ROWS_AT_ONCE):
            yield block(range(height)[top : top + _ROWS_AT_ONCE])

    return register_io_source(blocks, schema=block(range(0)).schema)


def _frame(work: Work, name: str, info: ArrayInfo) -> pl.DataFrame:
    check_width(width := math.prod(info.shape[1:]))
    if info.dtype == "json":
        cells = np.array(work.read_json(f"arrays/{name}"), object).reshape(info.shape[0], width)
        columns = [series_of(values.tolist()) for values in cells.T]
    else:
        numbers = work.read_array(f"arrays/{name}").reshape(info.shape[0], width)
        columns = [pl.Series(values, nan_to_null=True) for values in numbers.T]
    names = [name] if len(info.shape) == 1 else map(str, range(width))
    return pl.DataFrame(dict(zip(names, columns, strict=True)))
