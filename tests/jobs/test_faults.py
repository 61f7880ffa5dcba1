"""A real server under killed processes, races and full disks."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from kentron.jobs.storage.reserve import RESERVED_BYTES
from tests.conftest import need
from tests.server import WAIT, Server, npy, until

UPLOAD = npy(np.random.default_rng(1).normal(size=(60_000, 4)))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), workers=1) as server:
        yield server


@pytest.fixture(scope="module")
def expected(server):
    return server.finished(server.submit("kmeans", UPLOAD, k=30))["result"]


def busiest_worker(server):
    workers = server.workers()
    before = [worker.cpu_times().user for worker in workers]
    time.sleep(0.25)
    used = [
        worker.cpu_times().user - earlier for worker, earlier in zip(workers, before, strict=True)
    ]
    return workers[np.argmax(used)]


def start_long(server, **options):
    server.wait_for_workers(2)
    path = server.submit_long(**options)
    until(lambda: server.status(path) == "running")
    return path


@pytest.mark.slow
def test_a_kill_at_each_write_boundary_loses_nothing(tmp_path, expected):
    """The server dies before and after the input's sync and each of the job's three commits."""
    server, accepted = Server(tmp_path, workers=1), []
    script = Path(__file__).with_name("crashing_server.py")
    command = server.command
    for boundary in range(1, 9):
        server.command = [sys.executable, script, str(boundary), *command[3:]]
        server.start()
        until(
            lambda: (
                not server.http.get("/v1/jobs?status=queued").json()["jobs"]
                + server.http.get("/v1/jobs?status=running").json()["jobs"]
            )
        )
        try:
            accepted.append(server.submit("kmeans", UPLOAD, k=30))
        except httpx.TransportError:
            assert boundary <= 6
        assert server.process.wait(60) == -signal.SIGKILL
    server.command = command
    with server:
        jobs = [job["links"]["self"] for job in server.http.get("/v1/jobs").json()["jobs"]]
        assert set(accepted) <= set(jobs)
        assert len(jobs) == 5
        assert all(server.finished(path)["result"] == expected for path in jobs)
        for path in jobs:
            server.http.delete(path)
        assert not server.blobs()


def stored_attempts(server, status):
    """Returns the attempt counts by job id. Opening read-only leaves recovery to the server."""
    uri = (server.folder / "kentron.sqlite").as_uri() + "?mode=ro"
    with closing(sqlite3.connect(uri, uri=True)) as database:
        return dict(database.execute("SELECT id, attempt FROM jobs WHERE status = ?", [status]))


@pytest.mark.slow
def test_kills_in_the_middle_of_jobs_lose_nothing(tmp_path, expected, random):
    """A kill may fall between two jobs, so the test goes on until three have interrupted one."""
    server, accepted, interrupted = Server(tmp_path, workers=1), [], []
    for delay in random.uniform(0.02, 0.2, size=12):
        server.start()
        accepted += [server.submit("kmeans", UPLOAD, k=30) for _ in range(4)]
        time.sleep(delay)
        server.stop(signal.SIGKILL)
        interrupted += stored_attempts(server, "running").items()
        if len(interrupted) == 3:
            break
    assert len(interrupted) == 3
    with server:
        assert all(server.finished(path)["result"] == expected for path in accepted)
        attempts = stored_attempts(server, "succeeded")
    assert all(attempts[job_id] > attempt for job_id, attempt in interrupted)


@pytest.mark.slow
def test_a_killed_worker_affects_no_other_job(server, expected):
    path = start_long(server)
    busy = busiest_worker(server)
    (idle,) = set(server.workers()) - {busy}
    started = server.http.get(path).json()["started_at"]
    idle.kill()
    assert server.job("kmeans", data=[1, 2, 9], k=2)["status"] == "succeeded"
    assert server.http.get(path).json()["started_at"] == started
    queued = server.submit("kmeans", UPLOAD, k=30)
    busy.kill()
    assert server.finished(queued)["result"] == expected
    until(lambda: server.http.get(path).json()["started_at"] not in (None, started))
    server.http.delete(path)


@pytest.mark.slow
def test_a_job_that_keeps_killing_workers_fails_with_the_reason(server):
    path = start_long(server)
    for _ in range(3):
        server.wait_for_workers(2)
        until(lambda: server.status(path) == "running")
        (victim := busiest_worker(server)).kill()
        until(lambda victim=victim: not victim.is_running())
    error = server.finished(path)["error"]
    assert error["type"] == "urn:kentron:worker-lost"
    assert "SIGKILL" in error["detail"]


@pytest.mark.parametrize(
    "how", ["cancel", *(pytest.param(how, marks=pytest.mark.slow) for how in ("timeout", "frozen"))]
)
def test_the_cores_are_free_within_a_second(server, how):
    path = start_long(server, timeout=2 if how == "timeout" else 600)
    worker = busiest_worker(server)
    if how == "frozen":  # it then ignores a cancellation, like a worker in a long kernel
        worker.suspend()
    if how != "timeout":
        server.http.post(f"{path}/cancel")
    assert server.finished(path)["status"] == ("failed" if how == "timeout" else "cancelled")
    time.sleep(1)
    assert not worker.is_running() or (how != "frozen" and worker.cpu_percent(0.2) < 20)


@pytest.mark.slow
def test_a_killed_workers_half_written_result_is_deleted(server):
    server.wait_for_workers(2)
    before = server.blobs()
    path = server.http.post("/v1/proximity", json={"data": list(range(9000)), "r": 1.5}).headers[
        "Location"
    ]
    until(lambda: server.blobs() - before, pause=0.001)
    for worker in server.workers():
        worker.send_signal(signal.SIGRTMIN + 1)
    server.http.post(f"{path}/cancel")
    until(lambda: server.blobs() == before, seconds=5)


@pytest.mark.slow
def test_a_small_job_that_turns_out_long_gives_up_the_small_jobs_worker(server):
    server.wait_for_workers(2)
    rows = npy(np.random.default_rng(0).random((4000, 3)))
    paths = [server.submit("elbow", rows, k_max=3000) for _ in range(2)]
    assert server.job("kmeans", data=[1, 2, 9], k=2)["status"] == "succeeded"
    assert sorted(server.status(path) for path in paths) == ["queued", "running"]
    for path in paths:
        server.http.delete(path)


@pytest.mark.parametrize(
    ("name", "words"), [("aborting.parquet", "crashed"), ("damaged.arrows", "damaged")]
)
def test_a_file_that_breaks_its_reader_is_reported_as_damaged(server, name, words):
    content = (Path(__file__).parents[1] / "tables" / name).read_bytes()
    for path in ("/v1/kmeans", "/v1/datasets"):
        response = server.http.post(path, content=content, headers=WAIT)
        assert (response.status_code, words in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize(("first", "code"), [("cancelled", 200), ("succeeded", 409)])
def test_the_first_of_cancellation_and_completion_wins(server, first, code):
    """Suspended workers force the order. test_service.py forces it between the two commits."""
    server.wait_for_workers(2)
    workers = server.workers()
    for worker in workers:
        worker.suspend()
    try:
        path = server.submit("kmeans", b"1\n2\n9\n", k=2)
        until(lambda: server.status(path) == "running")
        if first == "cancelled":
            response = server.http.post(f"{path}/cancel")
    finally:
        for worker in workers:
            with suppress(psutil.NoSuchProcess):  # the server kills a worker that does not stop
                worker.resume()
    until(lambda: "kentron_jobs_running 0.0" in server.http.get("/metrics").text)
    if first == "succeeded":
        response = server.http.post(f"{path}/cancel")
    job = server.http.get(path).json()
    assert (response.status_code, job["status"]) == (code, first)
    assert (job["result"] is None) == (first == "cancelled")


@pytest.mark.slow
def test_sigterm_lets_a_running_job_finish(tmp_path, expected):
    with Server(tmp_path, drain_seconds=30) as server, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(server.http.post, "/v1/kmeans?k=30", content=UPLOAD, headers=WAIT)
        until(lambda: server.http.get("/v1/jobs").json()["jobs"])
        server.stop()
        assert waiting.result().json()["result"] == expected


@pytest.mark.slow
def test_expired_jobs_and_stray_blobs_are_swept(server):
    before = server.blobs()
    path = server.submit("kmeans", UPLOAD, k=2, keep_for=0.3)
    until(lambda: server.http.get(path).status_code == 404, seconds=10)
    server.stop()
    (server.folder / "blobs" / ("0" * 32)).write_text("left by a crash")
    server.start()
    until(lambda: server.blobs() <= before, seconds=10)


def test_two_servers_on_one_folder_are_refused(server):
    second = subprocess.run(server.command, capture_output=True, text=True, timeout=60, check=False)
    assert second.returncode == 1
    assert "Another Kentron server" in second.stderr


@pytest.fixture
def small_disk(tmp_path, request):
    (tmp_path / "data").mkdir()
    size = f"size={RESERVED_BYTES + (7 << 20)}"
    mount = ["mount", "-t", "tmpfs", "-o", size, "tmpfs", tmp_path / "data"]
    is_mounted = os.geteuid() == 0 and subprocess.run(mount, check=False).returncode == 0
    need(request, is_mounted, "a small disk cannot be mounted here")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path / "data"], check=True)


@pytest.mark.slow
def test_a_full_disk_gives_507_and_harms_nothing(small_disk):
    with Server(small_disk, workers=1) as server:
        kept = server.finished(server.submit("kmeans", UPLOAD, k=2))
        blobs = server.blobs()
        assert (
            server.http.post("/v1/kmeans?k=2", content=npy(np.ones((10**6, 2)))).status_code == 507
        )
        assert server.run("proximity", data=list(range(2000))).status_code == 507
        assert server.blobs() == blobs

        with (small_disk / "data/filler").open("wb", buffering=0) as filler:
            filler.write(bytes(9 << 20))
        codes = {
            server.http.post("/v1/kmeans", json={"data": [1, 2], "k": 1}).status_code
            for _ in range(5)
        }
        assert 507 in codes <= {202, 507}
        assert server.http.get(kept["links"]["self"]).json() == kept
        server.stop(signal.SIGKILL)
        server.start()
        assert server.http.delete(kept["links"]["self"]).status_code == 204
        assert server.job("kmeans", data=[1, 2], k=1)["result"]["cost"] == 0.5


@pytest.mark.slow
def test_a_disk_that_the_database_has_filled_is_emptied_by_deleting(small_disk):
    rows = npy(np.random.default_rng(0).random((3500, 2)))  # small enough to be stored inline
    with Server(small_disk, workers=1) as server:

        def fill():
            while (response := server.http.post("/v1/datasets", content=rows)).is_success:
                yield f"/v1/datasets/{response.json()['id']}"
            assert response.status_code == 507

        for _ in range(2):
            paths = list(fill())
            assert len(paths) > 30
            assert {server.http.delete(path).status_code for path in paths} == {204}


def test_only_its_owner_can_read_the_database(server):
    assert [path.stat().st_mode & 0o077 for path in server.folder.glob("kentron.sqlite*")] == [
        0
    ] * 3
