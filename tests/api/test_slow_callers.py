"""Callers that stall, hang up or send too much cost the others nothing."""

import select
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.server import Server, assert_problem, npy, read_response, until

IMPATIENT = sys.executable, str(Path(__file__).with_name("impatient_server.py"))
POST = b"POST /v1/kmeans?k=1 HTTP/1.1\r\nHost: localhost\r\nPrefer: wait\r\n"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("impatient"), IMPATIENT, workers=1) as server:
        server.wait_for_workers(2)
        yield server


@pytest.fixture(scope="module")
def large_job(impatient):
    path = impatient.submit("preprocess", npy(np.random.default_rng(0).random((100_000, 10))))
    assert impatient.finished(f"{path}?inline=false")["status"] == "succeeded"
    return path


def get(path, request_id="any"):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: {request_id}\r\n\r\n".encode()


def test_a_silent_connection_is_closed(impatient):
    with impatient.connect() as connection:
        assert connection.recv(1) == b""


def test_dripping_headers_buys_no_time(impatient):
    with impatient.connect(POST + b"X: ") as connection:

        def drip():
            for _ in range(100):
                connection.sendall(b"x")
                time.sleep(0.1)

        with pytest.raises(ConnectionError):
            drip()


def test_stalled_headers_get_a_problem_also_on_a_used_connection(impatient):
    with impatient.connect(get("/healthz")) as connection:
        assert read_response(connection).status_code == 200
        connection.sendall(POST)
        assert_problem(read_response(connection), 408, "headers")


def test_a_stalled_body_gets_a_problem_and_leaves_no_file(impatient):
    before = impatient.blobs()
    head = POST + b"X-Request-Id: stalled\r\nContent-Length: 9000000\r\n\r\n"
    with impatient.connect(head + b"1\n" * 1_500_000) as connection:
        assert_problem(read_response(connection), 408, "body")
    assert impatient.logged("stalled")["status"] == 408
    assert impatient.blobs() == before


def test_a_slow_body_that_keeps_coming_is_served(impatient):
    with impatient.connect(POST + b"Content-Length: 20\r\n\r\n") as connection:
        for _ in range(10):
            time.sleep(0.25)
            connection.sendall(b"1\n")
        assert read_response(connection).status_code == 200


def test_waiting_for_a_job_and_idling_are_not_stalls(impatient):
    path = impatient.submit_long()
    with impatient.connect(get("/healthz")) as idle:
        read_response(idle)
        assert impatient.http.get(path, headers={"Prefer": "wait=2.5"}).status_code == 202
        idle.sendall(get("/healthz"))
        assert read_response(idle).status_code == 200
    impatient.http.delete(path)


def test_stalled_downloads_hold_little_memory_and_are_dropped(impatient, large_job):
    process = psutil.Process(impatient.process.pid)

    def memory():
        usage = process.memory_info()
        return usage.rss - usage.shared  # the stored result is mapped, and costs nothing

    def count_readers():
        peaks.append(memory())
        return sum(each.raddr[1:] in ports for each in process.net_connections())

    idle, peaks = memory(), []
    with ExitStack() as stack:
        readers = [stack.enter_context(impatient.connect(get(large_job))) for _ in range(40)]
        ports = {reader.getsockname()[1:] for reader in readers}
        until(count_readers)
        until(lambda: not count_readers(), seconds=30, pause=0.05)
        with pytest.raises(ConnectionResetError):
            read_response(readers[0])
    assert max(peaks) - idle < 100e6  # the 40 responses have 770 MB


def test_a_stalled_download_ends_cleanly_with_a_request_behind_it(impatient, large_job):
    with impatient.connect(get(large_job, "ahead") + get("/healthz")):
        assert impatient.logged("ahead")["status"] == 200
    assert '"level":"error"' not in impatient.log.read_text()


def test_a_slow_download_that_keeps_going_is_served(impatient, large_job):
    with impatient.connect(get(large_job)) as connection:
        tail = b""
        for _ in range(25):  # too slow to make room for another write within the deadline
            time.sleep(0.1)
            assert connection.recv(50_000)
        while not tail.endswith(b"\r\n0\r\n\r\n"):
            chunk = connection.recv(1 << 20)
            assert chunk
            tail = tail[-10:] + chunk


@pytest.mark.parametrize(
    ("start", "entry", "end", "status"),
    [
        (b'{"data": [1], "weights": [', b"0.123456789,", b"1]}", 202),
        (b'{"data": [1], "columns": [', b'"a column",', b"true]}", 422),
        (b'{"k": 0, "data": [', b"1," * 8, b"NaN]}", 422),
        (b"{", b'"k":1,', b'"kk":1}', 422),
    ],
    ids=["weights", "columns", "data", "members"],
)
def test_parsing_50_mb_does_not_hold_up_other_requests(impatient, start, entry, end, status):
    """The server's processor time is compared, since other tests can stretch the clock's."""
    body = start + entry * (50_000_000 // len(entry)) + end
    process, longest = psutil.Process(impatient.process.pid), 0
    head = b"POST /v1/kmeans HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    with impatient.connect() as connection, ThreadPoolExecutor(1) as thread:
        posting = thread.submit(
            lambda: connection.sendall(head + body) or read_response(connection)
        )
        while not posting.done():
            before, started = sum(process.cpu_times()[:2]), time.monotonic()
            impatient.http.get("/healthz")
            used = sum(process.cpu_times()[:2]) - before
            longest = max(longest, min(used, time.monotonic() - started))
            time.sleep(0.01)
    assert posting.result().status_code == status
    assert longest < 0.1


def test_reports_whose_callers_have_gone_are_dropped(impatient, random):
    paths = [impatient.submit("kmeans", npy(random.random((50, 2))), k=2) for _ in range(20)]
    reports = [impatient.finished(path)["links"]["report"] for path in paths]
    with ExitStack() as stack:
        for number, report in enumerate(reports):
            stack.enter_context(impatient.connect(get(report, f"report-{number}")))
        staying = impatient.connect(get(reports[-1]))
        impatient.http.get("/healthz")
    with staying:
        assert read_response(staying).status_code == 200  # though the file's other caller left
    assert impatient.logged("report-10")["status"] == 499
    impatient.job("kmeans", data=[1, 2, 3], k=2)
    with closing(sqlite3.connect(impatient.folder / "kentron.sqlite")) as database:
        (made,) = database.execute("SELECT count(*) FROM parts WHERE name LIKE 'derived/%'")
    assert made[0] <= 3  # the one that was awaited, and those that the two workers had begun
    assert impatient.http.get(reports[10]).status_code == 200


def test_a_dataset_whose_caller_has_gone_is_dropped(impatient, random):
    paths = [impatient.submit("kmeans", npy(random.random((50, 2))), k=2) for _ in range(8)]
    reports = [impatient.finished(path)["links"]["report"] for path in paths]
    blobs, body = set(impatient.blobs()), npy(np.arange(50_000.0))
    head = b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nX-Request-Id: dropped\r\n"
    with ExitStack() as stack:
        for report in reports:  # these keep the workers busy
            stack.enter_context(impatient.connect(get(report)))
        with impatient.connect(head + b"Content-Length: %d\r\n\r\n" % len(body) + body):
            uploaded = until(lambda: set(impatient.blobs()) - blobs)
            impatient.http.get("/healthz")
        assert impatient.logged("dropped")["status"] == 499
    assert not uploaded & set(impatient.blobs())
    assert impatient.http.get("/v1/datasets").json()["datasets"] == []


def test_a_job_runs_although_its_caller_has_gone(impatient):
    blocker = impatient.submit_long()
    until(lambda: impatient.status(blocker) == "running")
    body = npy(np.arange(50_000.0))
    with impatient.connect(POST + b"Content-Length: %d\r\n\r\n" % len(body) + body):
        (job,) = until(lambda: impatient.http.get("/v1/jobs?status=queued").json()["jobs"])
    impatient.http.delete(blocker)
    assert impatient.finished(job["links"]["self"])["status"] == "succeeded"


def test_stopping_lets_a_quick_upload_finish_and_refuses_a_slow_one(tmp_path):
    head = POST + b"Content-Length: 4\r\n\r\n1\n"
    endless = POST + b"Content-Length: 1000000000\r\n\r\n"
    with (
        Server(tmp_path, IMPATIENT, workers=1) as server,
        server.connect(head) as quick,
        server.connect(endless + b"1\n" * 1_000_000) as slow,
    ):
        until(server.blobs)
        server.process.terminate()
        until(lambda: "Shutting down" in server.log.read_text())
        quick.sendall(b"2\n")
        assert read_response(quick).status_code == 202
        while not select.select([slow], [], [], 0.05)[0]:
            slow.sendall(b"1\n")
        slow.sendall(b"1\n" * 100_000)
        refusal = read_response(slow)
        assert_problem(refusal, 503, "stopping")
        assert refusal.headers["Retry-After"] == "1"
        server.process.wait(30)
        assert not server.blobs()
        assert '"level":"error"' not in server.log.read_text()


def test_a_disk_fault_gets_a_problem_and_is_logged(tmp_path):
    with Server(tmp_path, workers=1) as server:
        (server.folder / "blobs").rename(server.folder / "away")
        (server.folder / "blobs").touch()
        response = server.http.post("/v1/kmeans", content=b"1\n" * 100_000)
        assert_problem(response, 500, "log")
        assert "NotADirectoryError" in server.log.read_text()
