"""Reading and writing tables leaves the process as it was. Each check needs a fresh process."""

import csv
import ctypes
import io
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

ZONE_SWITCH = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
LONG_CELL = "a" * 200_000  # the csv module's default limit is 128 KiB
OFFSET_TIME = pa.timestamp("ms", "+05:30")


@pytest.mark.parametrize("host_settings", [{}, {ZONE_SWITCH: "0"}], ids=["unset", "set"])
def test_importing_reading_and_writing_change_no_global_state(host_settings):
    environment = {name: value for name, value in os.environ.items() if name != ZONE_SWITCH}
    command = [sys.executable, "-W", "error", __file__]
    run = subprocess.run(
        command, env=environment | host_settings, capture_output=True, text=True, check=False
    )
    assert (run.returncode, run.stderr) == (0, "")


def global_state():
    getenv = ctypes.CDLL(None).getenv  # sees `os.putenv`, which `os.environ` does not
    getenv.restype = ctypes.c_char_p
    return (
        dict(os.environ),
        getenv(ZONE_SWITCH.encode()),
        csv.field_size_limit(),
        sys.modules["_csv"],
    )


def files_with_an_offset_zone():
    times = pa.array([86_400_000], OFFSET_TIME)
    table = pa.table({"time": times, "times": pa.ListArray.from_arrays([0, 1], times)})
    for new_writer in (pa.parquet.ParquetWriter, pa.ipc.new_file, pa.ipc.new_stream):
        with new_writer(file := io.BytesIO(), table.schema) as writer:
            writer.write_table(table)
        yield file.getvalue()


def main():
    csv.field_size_limit(1000)
    before = global_state()

    from kentron.tables.inference.dates import days_since_1970
    from kentron.tables.readers.formats import read_table
    from kentron.tables.readers.frames import read_parquet_rows, scan_parquet
    from kentron.tables.table import ReaderOptions, TextStyle
    from kentron.tables.writing import stream_parquet, write_csv, write_parquet

    def read(content):
        return read_table(memoryview(content), ReaderOptions(verbatim=True), 1 << 24)

    def check_zone(content):
        table = read(content)
        original, table.original = table.original, None
        assert days_since_1970(pickle.loads(pickle.dumps(table)).columns[0]).tolist() == [1]
        write_csv(original.columns, original.names, io.BytesIO(), TextStyle())
        write_parquet(original.columns, original.names, file := io.BytesIO())
        assert read_parquet_rows(file.getvalue(), range(1), ReaderOptions()).height == 1
        scans = [scan_parquet(file.getvalue())] * 2
        stream_parquet(pl.concat(scans, how="vertical_relaxed"), (joined := io.BytesIO()).write)
        assert pa.parquet.read_schema(joined).field("time").type == OFFSET_TIME

    def check_long_cell(text):
        assert read(text.encode()).columns[0].texts()[0] == LONG_CELL

    checks = [(check_zone, content) for content in files_with_an_offset_zone()]
    checks += [(check_long_cell, f"note,x\n{LONG_CELL},1\n{last},2\n") for last in ("b", '5" b')]
    with ThreadPoolExecutor(4) as pool:
        for future in [pool.submit(*check) for check in checks * 5]:
            future.result()
    assert global_state() == before


if __name__ == "__main__":
    main()
