"""Servers that share PostgreSQL and S3."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import orjson
import pytest
from obstore.store import S3Store

from tests.backends import Relay
from tests.server import WAIT, Server, npy, until

ROWS = np.random.default_rng(1).normal(size=(60_000, 4))
UPLOAD = npy(ROWS)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared(postgres, s3):
    return {"database_url": postgres.new_database(), "storage_url": s3.new_storage()}


@pytest.fixture(scope="module")
def replicas(shared, tmp_path_factory):
    """The two servers start together, so their migrations race."""
    settings = shared | {"workers": 1, "takeover_seconds": 2, "drain_seconds": 0}
    servers = [Server(tmp_path_factory.mktemp("replica"), **settings) for _ in range(2)]
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        yield list(threads.map(stack.enter_context, servers))


@pytest.fixture(scope="module")
def expected(run):
    return run("kmeans", ROWS, k=30)["labels"].tolist()


def stored_keys(shared):
    return {entry["path"] for entry in S3Store.from_url(shared["storage_url"]).list().collect()}


def start_long(server):
    path = server.submit_long()
    until(lambda: server.status(path) == "running")
    return path


def is_running_a_job(server):
    return "kentron_jobs_running 1.0" in server.http.get("/metrics").text


def test_any_replica_waits_on_reads_and_deletes_any_job(replicas, shared, expected):
    one, other = replicas
    before = stored_keys(shared)
    dataset = one.http.post("/v1/datasets", content=UPLOAD).json()["id"]
    path = other.http.post("/v1/kmeans", json={"dataset": dataset, "k": 30}).headers["Location"]
    job = one.finished(path)
    assert job["result"]["labels"] == expected
    assert one.http.get(f"{path}/arrays/labels.npy").content == npy(np.int32(expected))
    assert one.http.get(f"{path}/table.csv").text == other.http.get(f"{path}/table.csv").text
    predicted = one.job("predict", data=ROWS[:50].tolist(), job=job["id"])
    assert predicted["result"]["labels"] == expected[:50]
    for gone in (f"/v1/datasets/{dataset}", path, predicted["links"]["self"]):
        assert one.http.delete(gone).status_code == 204
    assert stored_keys(shared) == before
    assert not [path for server in replicas for path in (server.folder / "staging").iterdir()]


def test_progress_and_cancellation_cross_replicas(replicas):
    one, other = replicas
    path = start_long(one)
    with other.http.stream("GET", f"{path}/events") as events:
        jobs = (orjson.loads(line[5:]) for line in events.iter_lines() if line)
        next(job for job in jobs if job["progress"]["fraction"] > 0.1)
        assert other.http.post(f"{path}/cancel").status_code == 200
        assert [job["status"] for job in jobs][-1] == "cancelled"
    until(lambda: not is_running_a_job(one), seconds=2)


def test_an_idle_replica_takes_a_job_that_waits_at_a_busy_one(replicas, expected):
    one, _ = replicas
    blocker = start_long(one)
    response = one.http.post("/v1/kmeans?k=30", content=UPLOAD, headers=WAIT)
    assert response.json()["result"]["labels"] == expected
    assert one.status(blocker) == "running"
    one.http.delete(blocker)


def test_a_dead_replicas_jobs_are_taken_over(replicas, expected):
    one, other = replicas
    long = start_long(one)
    queued = [one.submit("kmeans", UPLOAD, k=30) for _ in range(2)]
    started = one.http.get(long).json()["started_at"]
    one.stop(signal.SIGKILL)
    until(lambda: other.http.get(long).json()["started_at"] not in (None, started), seconds=20)
    other.http.delete(long)
    assert all(other.finished(path)["result"]["labels"] == expected for path in queued)
    one.start()


def test_a_replica_that_wakes_from_a_freeze_stops_the_jobs_that_were_taken_over(replicas):
    one, other = replicas
    path = start_long(one)
    one.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: is_running_a_job(other), seconds=60)
    finally:
        one.process.send_signal(signal.SIGCONT)
    until(lambda: not is_running_a_job(one), seconds=5)
    assert (one.status(path), is_running_a_job(other)) == ("running", True)
    one.http.delete(path)


def test_killing_postgresql_loses_nothing(replicas, postgres, expected):
    one, other = replicas
    until(lambda: not is_running_a_job(other))  # it may not have seen the last test's delete yet
    long = start_long(one)
    started = one.http.get(long).json()["started_at"]
    workers = other.workers()
    for worker in workers:  # so that the jobs are still unfinished when the database dies
        worker.suspend()
    paths = [other.submit("kmeans", UPLOAD, k=30) for _ in range(4)]
    postgres.crash()
    for worker in workers:
        worker.resume()
    try:
        for response in (one.http.get(long), one.run("kmeans", data=[1, 2], k=1)):
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        until(lambda: one.http.get("/readyz").status_code == 503, seconds=5)
        until(lambda: "trying again" in other.log.read_text())
    finally:
        postgres.start()
    assert all(other.finished(path)["result"]["labels"] == expected for path in paths)
    assert one.http.get(long).json()["started_at"] == started
    one.http.delete(long)


def test_readiness_and_downloads_get_503_while_s3_is_down(s3, tmp_path):
    server = Server(tmp_path, workers=1, storage_url=s3.new_storage())
    with Relay(s3.environment["AWS_ENDPOINT_URL"]) as relay:
        server.environment["AWS_ENDPOINT_URL"] = relay.url
        with server, ThreadPoolExecutor() as threads:
            job = server.finished(server.submit("kmeans", UPLOAD, k=2))
            files = [f"{job['links']['self']}/arrays/labels.{end}" for end in ("npy", "csv")]
            relay.is_cut = True
            downloads = threads.map(server.http.get, files)
            until(lambda: "storage" in server.http.get("/readyz").text, seconds=10)
            assert server.http.get("/readyz").status_code == 503
            assert [response.status_code for response in downloads] == [503, 503]
            relay.is_cut = False
            until(lambda: server.http.get("/readyz").status_code == 200, seconds=10)
            assert server.http.get(files[0]).content == npy(np.int32(job["result"]["labels"]))


def startup_error(server):
    ended = subprocess.run(
        server.command,
        env=server.environment,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert (ended.returncode, "Traceback" in ended.stderr) == (1, False)
    return ended.stderr


def test_a_server_that_shares_only_half_is_refused(replicas, shared, tmp_path):
    only_database = Server(tmp_path / "a", database_url=shared["database_url"])
    assert "same KENTRON_STORAGE_URL" in startup_error(only_database)
    only_storage = Server(tmp_path / "b", storage_url=shared["storage_url"])
    assert "same KENTRON_DATABASE_URL" in startup_error(only_storage)


def test_a_database_that_is_not_there_is_named_without_its_password(tmp_path):
    server = Server(tmp_path)
    server.environment["KENTRON_DATABASE_URL"] = f"postgres://me:hush@127.0.0.1:{server.port}/db"
    message = startup_error(server)
    assert "database cannot be opened" in message
    assert "hush" not in message


@pytest.mark.parametrize("alone", ["postgres", "s3", "folder"])
def test_each_setting_works_alone(alone, request, tmp_path, expected):
    settings = {
        "postgres": lambda: {"database_url": request.getfixturevalue("postgres").new_database()},
        "s3": lambda: {"storage_url": request.getfixturevalue("s3").new_storage()},
        "folder": lambda: {"storage_url": (tmp_path / "shared folder").as_uri()},
    }[alone]()
    with Server(tmp_path, workers=1, **settings) as server:
        assert (
            server.finished(server.submit("kmeans", UPLOAD, k=30))["result"]["labels"] == expected
        )
        assert bool(server.blobs()) == (alone == "postgres")
