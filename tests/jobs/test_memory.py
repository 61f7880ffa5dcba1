"""A real server under a memory limit, with its processes measured from outside."""

import threading
from contextlib import contextmanager, suppress

import numpy as np
import polars as pl
import psutil
import pytest

from tests.server import WAIT, Server, npy
from tests.tables.test_memory import workbook_with
from tests.tables.test_reading import bytes_from

pytestmark = pytest.mark.slow

LIMIT, WORKERS = 500_000_000, 3


def rows(*shape):
    return npy(np.random.default_rng(0).random(shape))


def long_texts(count):
    """A small Parquet file that takes 6 kB a row once read, which no estimate foresees."""
    numbers = pl.int_range(count, eager=True)
    frame = pl.DataFrame({"x": numbers % 97 / 7, "text": numbers.cast(str).str.pad_end(6000, "a")})
    return bytes_from(frame.write_parquet)


def resident_bytes(processes):
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    with Server(folder, memory_bytes=LIMIT, workers=WORKERS) as server:
        server.wait_for_workers(WORKERS + 1)
        server.idle_bytes = resident_bytes(server.workers())
        yield server


@contextmanager
def within_the_bound(server):
    server.wait_for_workers(WORKERS + 1)
    sizes, ended = [], threading.Event()

    def measure():
        workers = server.workers()
        while not ended.wait(0.003):
            sizes.append(resident_bytes(workers))
            workers = workers if len(sizes) % 50 else server.workers()

    (thread := threading.Thread(target=measure)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    assert max(sizes) - server.idle_bytes <= 1.25 * LIMIT


def ending(server, path):
    job = server.finished(f"{path}?inline=false")
    return job["error"]["status"] if job["status"] == "failed" else job["status"]


def test_jobs_that_fit_only_one_at_a_time_wait_while_small_ones_pass(server):
    content = rows(7000, 2)
    with within_the_bound(server):
        paths = [server.submit("hierarchical", content, linkage="average", k=3) for _ in range(6)]
        server.job("kmeans", data=[1, 2, 9], k=2)
        assert server.status(paths[-1]) in ("queued", "running")
        assert [ending(server, path) for path in paths] == ["succeeded"] * 6


def test_unforeseen_needs_fail_only_the_job_that_would_not_fit_alone(server):
    fitting, oversized = long_texts(50_000), long_texts(150_000)
    with within_the_bound(server):
        contents = [fitting, oversized, fitting, fitting]
        paths = [server.submit("kmeans", content, k=2, columns="x") for content in contents]
        endings = [ending(server, path) for path in paths]
    assert endings == ["succeeded", 413, "succeeded", "succeeded"]


def test_a_call_that_a_request_waits_for_shares_the_bound(server):
    fitting, oversized = long_texts(35_000), long_texts(150_000)
    with within_the_bound(server):
        path = server.submit("hierarchical", rows(7000, 2), linkage="average", k=3)
        assert server.http.post("/v1/datasets", content=fitting).status_code == 201
        assert ending(server, path) == "succeeded"
        refusal = server.http.post("/v1/datasets", content=oversized, headers=WAIT)
    assert refusal.status_code == 413
    assert "KENTRON_MEMORY_BYTES" in refusal.json()["detail"]


def zeros_stream():
    frame = pl.DataFrame(dict.fromkeys("abcdefghij", pl.zeros(10**7, eager=True)))
    return frame.write_ipc_stream(None, compression="zstd").getvalue()


def csv_with_a_quote():
    frame = pl.DataFrame(np.random.default_rng(0).integers(9999, size=(500_000, 8)))
    return frame.with_columns(part=pl.lit("pipe")).write_csv().replace("pipe", '5" pipe', 1)


@pytest.mark.parametrize(
    ("task", "make", "options", "expected"),
    [
        ("kmeans", lambda: workbook_with("XFD1048576", "checked"), {}, "succeeded"),
        ("kmeans", lambda: csv_with_a_quote().encode(), {}, "succeeded"),
        ("kmeans", zeros_stream, {}, 413),
        ("kmeans", lambda: b"[" + b"1," * 20_000_000 + b"2]", {}, 413),
        ("mixture", lambda: rows(300, 6000), {"covariance": "diag"}, "succeeded"),
        ("kmedoids", lambda: rows(200, 20_000), {}, "succeeded"),
        ("hierarchical", lambda: rows(200, 20_000), {"linkage": "average"}, "succeeded"),
        ("spectral", lambda: rows(200, 20_000), {}, "succeeded"),
        ("mixture", lambda: rows(300, 60_000), {"covariance": "diag"}, 413),
        ("spectral", lambda: rows(3_000_000, 2), {}, 413),
    ],
)
def test_a_hungry_input_stays_within_the_bound(server, task, make, options, expected):
    content = make()
    with within_the_bound(server):
        assert ending(server, server.submit(task, content, k=3, **options)) == expected
