"""A caller's data as the table that a server would read from the client's upload."""

import os
import sys

import numpy as np

from kentron.algorithms.runtime.execution import stage
from kentron.errors import SetupError
from kentron.library.limits import settings
from kentron.schemas.options import JobOptions, ReadOptions
from kentron.schemas.payloads import Data, as_frame, is_numeric_array, payload
from kentron.tables.known import KnownTable
from kentron.tables.readers.arrays import array_table
from kentron.tables.readers.formats import read_table
from kentron.tables.table import ReaderOptions, Table
from kentron.tables.time_zones import any_time_zone

_FOR_READER = {*ReadOptions.model_fields, "types", "exclude", "job"}
_polars_processes: set[int] = set()  # a forked child finds its parent here


def read_data(data: Data, options: JobOptions, known: KnownTable | None = None) -> Table:
    given = options.model_dump(include=_FOR_READER, exclude_none=True)
    verbatim = getattr(options, "id_column", None) is not None
    are_features = getattr(options, "input", None) in (None, "pattern")
    reading = ReaderOptions.of_job(given, known, verbatim=verbatim, are_features=are_features)
    with stage("reading", 0, 0.05):
        if is_numeric_array(data):
            view = np.asarray(data).view()  # it is used in place, so nothing may write to it
            view.flags.writeable = False
            return array_table(view, reading)
        if _polars_processes - {os.getpid()}:
            raise SetupError(
                "polars, which reads tables, hangs in a process that was forked after it was used. "
                "Start processes with `spawn` or `forkserver`, or pass a NumPy array."
            )
        try:
            return _read_table(data, reading)
        finally:
            if "polars" in sys.modules:
                _polars_processes.add(os.getpid())


def _read_table(data: Data, reading: ReaderOptions) -> Table:
    if (frame := as_frame(data)) is not None:
        from kentron.tables.readers.frames import frame_table  # it loads polars

        with any_time_zone():
            return frame_table(frame, reading)
    with payload(data) as file:
        return read_table(memoryview(file.read()), reading, settings().max_unpacked_bytes)
