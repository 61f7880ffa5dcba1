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
from kentron.results.output import Output
from kentron.schemas.predict import PredictResult
from kentron.tables.writing import stream_parquet
from kentron.worker.context import CallContext
from kentron.worker.execution import run_call
from kentron.worker.files import CallFiles, SegmentedArray


@pytest.mark.parametrize("height", [0, 2_500_000])
def test_an_array_in_segments_is_converted_without_joining_them(height):
    values = np.where(np.arange(height) % 9, np.arange(height), np.nan).astype(np.float32)
    segments = [inline(segment.tobytes()) for segment in np.array_split(values, 7)]
    distances = SegmentedArray(segments, height, values.dtype.str)
    result = PredictResult.model_construct(distances=distances)
    done = CallFiles({}, Blobs(None)).finish(Output(result, {}))
    request = {"name": "distances", "format": "parquet", "arrays": done.arrays}
    files = CallFiles(done.parts | {"request": inline(orjson.dumps(request))}, Blobs(None))
    with supervised(Control(memory=values.nbytes)):
        export = run_call("array", CallContext(files, 0))
    frame = pl.read_parquet(io.BytesIO(export.parts["file"].content))
    assert frame.equals(pl.DataFrame({"distances": values}, nan_to_null=True))


def test_a_full_disk_is_still_known_as_one_behind_polars():
    with Path("/dev/full").open("wb", 0) as full, pytest.raises(OSError, match="space") as raised:
        stream_parquet(pl.LazyFrame({"x": [1]}), full.write)
    assert raised.value.errno == errno.ENOSPC
