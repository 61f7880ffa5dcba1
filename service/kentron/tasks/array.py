"""An array of a result, in a format that the server does not write itself."""

import io
import math

import numpy as np
import polars as pl

from kentron.errors import UnsupportedFormatError
from kentron.jobs.messages import read_arrays
from kentron.tables.frames import series_of
from kentron.tables.table import check_width
from kentron.tables.writing import write_frame
from kentron.tasks.work import Work


def run(work: Work) -> None:
    request = work.read_json("request")
    name, part = request["name"], f"arrays/{request['name']}"
    info = read_arrays(request["arrays"])[name]
    check_width(width := math.prod(info.shape[1:]))
    if info.dtype != "json":
        columns = [
            pl.Series(values, nan_to_null=True)
            for values in work.read_array(part).reshape(info.shape[0], width).T
        ]
    elif request["format"] == "npy":
        raise UnsupportedFormatError(
            f"`{name}` holds text, which .npy does not suit. Ask for .json, .csv or .parquet."
        )
    else:
        cells = np.array(work.read_json(part), object).reshape(info.shape[0], width)
        columns = [series_of(values.tolist()) for values in cells.T]
    names = [name] if len(info.shape) == 1 else map(str, range(width))
    write_frame(
        pl.DataFrame(dict(zip(names, columns, strict=True))),
        request["format"],
        file := io.BytesIO(),
        header=False,
    )
    work.write("file", file.getbuffer())
