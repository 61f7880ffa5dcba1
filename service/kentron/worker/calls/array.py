"""An array of a result, in a format that the server does not write itself."""

import io
import math
from collections.abc import Iterator

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from kentron.errors import UnsupportedFormatError
from kentron.jobs.engines.messages import ArrayInfo, decode_arrays
from kentron.tables.readers.frames import to_series
from kentron.tables.table import TextStyle, check_width
from kentron.tables.writing import stream_parquet, write_csv, write_parquet
from kentron.worker.context import CallContext
from kentron.worker.files import CallFiles

_BLOCK_ROWS = 1 << 20  # at most 8 MiB of numbers


def run(context: CallContext) -> None:
    request = (files := context.files).read_json("request")
    name, format = request["name"], request["format"]
    info = decode_arrays(request["arrays"])[name]
    if format == "npy":
        raise UnsupportedFormatError(f"`{name}` holds text. Ask for .json, .csv or .parquet.")
    if info.dtype != "json" and len(info.shape) == 1:  # it may exceed this worker's memory
        with files.writing("file") as writer:
            stream_parquet(_scan(files, name, *info.shape), writer.write)
    else:
        columns, file = _columns(files, name, info), io.BytesIO()
        if format == "csv":
            write_csv(columns, None, file, TextStyle())
        else:
            names = [name] if len(info.shape) == 1 else list(map(str, range(len(columns))))
            write_parquet(columns, names, file)
        files.write("file", file.getbuffer())


def _scan(files: CallFiles, name: str, height: int) -> pl.LazyFrame:
    def block(rows: range) -> pl.DataFrame:
        return pl.DataFrame({name: files.read_rows(f"arrays/{name}", rows)}, nan_to_null=True)

    def blocks(*_: object) -> Iterator[pl.DataFrame]:
        for top in range(0, height, _BLOCK_ROWS):
            yield block(range(height)[top : top + _BLOCK_ROWS])

    return register_io_source(blocks, schema=block(range(0)).schema)


def _columns(files: CallFiles, name: str, info: ArrayInfo) -> list[pl.Series]:
    check_width(width := math.prod(info.shape[1:]))
    if info.dtype == "json":
        cells = np.array(files.read_json(f"arrays/{name}"), object).reshape(info.shape[0], width)
        return [to_series(values.tolist()) for values in cells.T]
    numbers = files.read_array(f"arrays/{name}").reshape(info.shape[0], width)
    return [pl.Series(values, nan_to_null=True) for values in numbers.T]
