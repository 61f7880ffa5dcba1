"""A table in partitions is read and exported as it is whole."""

import polars as pl
import pytest

from tests.cluster.test_partitions import ROWS, partitioned, post

pytestmark = pytest.mark.slow


def line(row, x, y):
    """Empty rows throughout, and columns whose type or decimal mark shows only at the end."""
    is_late = row > 8000
    y = ":" if row % 1000 == 7 else f"{y:.2f}".replace(".", ",") if is_late else f"{y:.0f}"
    cells = f"{int(100 * x)};{y};{'007' if is_late else row % 9};{'0,5' if is_late else 2};-5%"
    return cells + "\r\n" * (1 + (row % 500 == 3))


LINES = "".join(line(row, x, y) for row, (x, y, _) in enumerate(ROWS))
CONTENT = f"Survey\r\nx;y;code;rate;change\r\n{LINES};;;;\r\n1;1;1;1;1\r\nSource: us\r\n".encode()


def test_notices_and_exports_are_the_same(on_dask, server):
    options = {"columns": ["x", "y"], "init": [[0, 0], [300, 3]], "max_iter": 8}
    ours = partitioned(on_dask, "kmeans", CONTENT, **options)
    whole = post(server, "kmeans", CONTENT, **options).json()
    messages = [{each["message"] for each in job["result"]["notices"]} for job in (ours, whole)]
    assert messages[0] == messages[1]

    def both(format):
        jobs = (on_dask, ours), (server, whole)
        return [
            each.http.get(f"{job['links']['self']}/table.{format}").content for each, job in jobs
        ]

    one, other = ([row.rpartition(b";")[0] for row in file.split(b"\r\n")] for file in both("csv"))
    assert one == other
    one, other = (pl.read_parquet(file).drop("distance") for file in both("parquet"))
    assert one.dtypes[:5] == [pl.Int64, pl.Float64, pl.String, pl.Float64, pl.String]
    assert one.equals(other)
