"""Arrays as Parquet."""

import errno
import io
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import pytest

from kentron.algorithms.runtime.execution import Control, supervised
from kentron.jobs.storage.blobs import Blobs, inline
from kentron.tables.writing import stream_parquet
from kentron.tasks import array
from kentron.tasks.work import Work


@pytest.mark.parametrize("height", [0, 2_500_000])
def test_an_array_in_segments_is_converted_without_joining_them(height):
    values = np.where(np.arange(height) % 9, np.arange(height), np.nan).astype(np.float32)
    job = Work({}, blobs := Blobs(None))
    pieces = [inline(piece.tobytes()) for piece in np.array_split(values, 7)]
    job.join("arrays/distances", pieces, height, values.dtype)
    done = job.finish(None)
    request = {"name": "distances", "format": "parquet", "arrays": done.arrays}
    export = Work(done.parts | {"request": inline(orjson.dumps(request))}, blobs)
    with supervised(Control(memory=values.nbytes)):
        array.run(export)
    frame = pl.read_parquet(io.BytesIO(export.finish(None).parts["file"].content))
    assert frame.equals(pl.DataFrame({"distances": values}, nan_to_null=True))


def test_a_full_disk_is_still_known_as_one_behind_polars():
    with Path("/dev/full").open("wb", 0) as full, pytest.raises(OSError, match="space") as raised:
        stream_parquet(pl.LazyFrame({"x": [1]}), full.write)
    assert raised.value.errno == errno.ENOSPC
