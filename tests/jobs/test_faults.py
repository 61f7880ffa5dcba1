import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest

from kentron.jobs.storage.reserve import RESERVED_BYTES
from tests.server import WAIT, Server, npy, until

UPLOAD = npy(np.random.default_rng(1).normal(size=(60_000, 4)))


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("own"), workers=1) as server:
        yield server


@pytest.fixture(scope="module")
def answer(own):
    return own.finished(own.submit("kmeans", UPLOAD, k=30))["result"]


def busiest(server):
    workers = server.workers()
    before = [worker.cpu_times().user for worker in workers]
    time.sleep(0.25)
    used = [
        worker.cpu_times().user - earlier for worker, earlier in zip(workers, before, strict=True)
    ]
    return workers[np.argmax(used)], max(used)


def start_long(server, **options):
    server.wait_for_workers(2)
    path = server.submit_long(**options)
    until(lambda: server.status(path) == "running")
    return path


def test_a_kill_at_each_write_boundary_loses_nothing(tmp_path, answer):
    """Before and after the input's sync, the row's commit, the claim and the final state."""
    server, script, accepted = (
        Server(tmp_path, workers=1),
        Path(__file__).with_name("crashing_server.py"),
        [],
    )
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
        assert all(server.finished(path)["result"] == answer for path in jobs)
        for path in jobs:
            server.http.delete(path)
        assert not server.blobs()


def test_kills_at_random_moments_lose_nothing(tmp_path, answer, random):
    server, accepted = Server(tmp_path, workers=1), []
    for delay in random.random(3):
        server.start()
        accepted += [server.submit("kmeans", UPLOAD, k=30) for _ in range(4)]
        time.sleep(delay)
        server.stop(signal.SIGKILL)
    with server:
        assert all(server.finished(path)["result"] == answer for path in accepted)


def test_a_killed_worker_touches_no_other_job(own, answer):
    path = start_long(own)
    busy, _ = busiest(own)
    (idle,) = set(own.workers()) - {busy}
    started = own.http.get(path).json()["started_at"]
    idle.kill()
    assert own.job("kmeans", data=[1, 2, 9], k=2)["status"] == "succeeded"
    assert own.http.get(path).json()["started_at"] == started
    queued = own.submit("kmeans", UPLOAD, k=30)
    busy.kill()
    assert own.finished(queued)["result"] == answer
    until(lambda: own.http.get(path).json()["started_at"] not in (None, started))
    own.http.delete(path)


def test_a_job_that_keeps_killing_workers_fails_with_the_reason(own):
    path = start_long(own)
    for _ in range(3):
        own.wait_for_workers(2)
        until(lambda: own.status(path) == "running")
        (victim := busiest(own)[0]).kill()
        until(lambda victim=victim: not victim.is_running())
    error = own.finished(path)["error"]
    assert error["type"] == "urn:kentron:worker-lost"
    assert "SIGKILL" in error["detail"]


@pytest.mark.parametrize("how", ["cancel", "timeout", "frozen"])
def test_the_cores_are_free_within_a_second(own, how):
    path = start_long(own, timeout=2 if how == "timeout" else 600)
    worker, _ = busiest(own)
    if how == "frozen":  # as deaf as one that is deep in a kernel
        worker.suspend()
    if how != "timeout":
        own.http.post(f"{path}/cancel")
    assert own.finished(path)["status"] == ("failed" if how == "timeout" else "cancelled")
    time.sleep(1)
    assert not worker.is_running() or (how != "frozen" and worker.cpu_percent(0.2) < 20)


def test_a_killed_workers_half_written_result_is_deleted(own):
    own.wait_for_workers(2)
    before = own.blobs()
    path = own.http.post("/v1/proximity", json={"data": list(range(9000)), "r": 1.5}).headers[
        "Location"
    ]
    until(lambda: own.blobs() - before, pause=0.001)
    for worker in own.workers():
        worker.send_signal(signal.SIGRTMIN + 1)
    own.http.post(f"{path}/cancel")
    until(lambda: own.blobs() == before, seconds=5)


def test_a_small_job_that_turns_out_long_gives_up_the_small_jobs_worker(own):
    own.wait_for_workers(2)
    rows = npy(np.random.default_rng(0).random((4000, 3)))
    paths = [own.submit("elbow", rows, k_max=3000) for _ in range(2)]
    assert own.job("kmeans", data=[1, 2, 9], k=2)["status"] == "succeeded"
    assert sorted(own.status(path) for path in paths) == ["queued", "running"]
    for path in paths:
        own.http.delete(path)


def test_a_file_that_crashes_its_reader_is_the_files_fault(own):
    content = (Path(__file__).parents[1] / "tables/damaged.arrows").read_bytes()
    for path in ("/v1/kmeans", "/v1/datasets"):
        response = own.http.post(path, content=content, headers=WAIT)
        assert (response.status_code, "damaged" in response.json()["detail"]) == (422, True)


def test_cancel_racing_completion_has_one_outcome(own):
    def race(delay):
        path = own.http.post("/v1/kmeans", json={"data": [[0, 1], [2, 5], [9, 9]], "k": 2}).headers[
            "Location"
        ]
        time.sleep(delay)
        return own.http.post(f"{path}/cancel").status_code, path

    with ThreadPoolExecutor(6) as threads:
        outcomes = list(threads.map(race, [0, 0, 0.001, 0.003, 0.01, 0.05] * 10))
    for code, path in outcomes:
        job = own.finished(path)
        assert (code, job["status"], job["result"] is None) in (
            (200, "cancelled", True),
            (409, "succeeded", False),
        )


def test_sigterm_lets_a_running_job_finish(tmp_path, answer):
    with Server(tmp_path, drain_seconds=30) as server, ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(server.http.post, "/v1/kmeans?k=30", content=UPLOAD, headers=WAIT)
        until(lambda: server.http.get("/v1/jobs").json()["jobs"])
        server.stop()
        assert waiting.result().json()["result"] == answer


def test_expired_jobs_and_stray_blobs_are_swept(own):
    before = own.blobs()
    path = own.submit("kmeans", UPLOAD, k=2, keep_for=0.3)
    until(lambda: own.http.get(path).status_code == 404, seconds=10)
    own.stop()
    (own.folder / "blobs" / ("0" * 32)).write_text("left by a crash")
    own.start()
    until(lambda: own.blobs() <= before, seconds=10)


def test_two_servers_on_one_folder_are_refused(own):
    second = subprocess.run(own.command, capture_output=True, text=True, timeout=60, check=False)
    assert second.returncode == 1
    assert "Another Kentron server" in second.stderr


@pytest.fixture
def small_disk(tmp_path):
    (tmp_path / "data").mkdir()
    size = f"size={RESERVED_BYTES + (7 << 20)}"
    mount = ["mount", "-t", "tmpfs", "-o", size, "tmpfs", tmp_path / "data"]
    if os.geteuid() or subprocess.run(mount, check=False).returncode:
        pytest.skip("a small disk cannot be mounted here")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path / "data"], check=True)


def test_a_full_disk_gives_507_and_harms_nothing(small_disk):
    with Server(small_disk, workers=1) as server:
        kept = server.finished(server.submit("kmeans", UPLOAD, k=2))
        blobs = server.blobs()
        assert (
            server.http.post("/v1/kmeans?k=2", content=npy(np.ones((10**6, 2)))).status_code == 507
        )
        assert server.run("proximity", data=list(range(2000))).status_code == 507
        assert server.blobs() == blobs

        with (small_disk / "data/ballast").open("wb", buffering=0) as ballast:
            ballast.write(bytes(9 << 20))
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


def test_a_disk_that_the_database_has_filled_is_emptied_by_deleting(small_disk):
    rows = npy(np.random.default_rng(0).random((3500, 2)))  # few enough to ride in the database
    with Server(small_disk, workers=1) as server:

        def fill():
            while (response := server.http.post("/v1/datasets", content=rows)).is_success:
                yield f"/v1/datasets/{response.json()['id']}"
            assert response.status_code == 507

        for _ in range(2):
            paths = list(fill())
            assert len(paths) > 30
            assert {server.http.delete(path).status_code for path in paths} == {204}


def test_only_its_owner_can_read_the_database(own):
    assert [path.stat().st_mode & 0o077 for path in own.folder.glob("kentron.sqlite*")] == [0] * 3
