"""What a real server keeps through restarts, deletions and repeated requests."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.server import Server, npy, until

ROWS = np.random.default_rng(1).normal(size=(30_000, 3))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), workers=1, drain_seconds=0.2) as server:
        yield server


def test_a_blob_is_deleted_with_its_last_reference(server):
    before = server.blobs()
    blocker = server.submit_long()
    dataset = server.http.post("/v1/datasets", content=npy(ROWS)).headers["Location"]
    request = {"dataset": dataset.split("/")[-1], "k": 3}
    queued = server.http.post("/v1/kmeans", json=request).headers["Location"]
    assert server.http.delete(dataset).status_code == 204
    assert server.status(queued) == "queued"
    server.http.delete(blocker)
    assert server.finished(queued)["status"] == "succeeded"
    server.http.delete(queued)
    until(lambda: server.blobs() == before, seconds=5)


def test_a_refused_upload_leaves_nothing(server):
    before = server.blobs()
    assert (
        server.http.post("/v1/kmeans", files={"file": npy(ROWS)}, data={"k": 0}).status_code == 422
    )
    assert (
        server.http.post(
            "/v1/predict", files={"file": npy(ROWS)}, data={"job": "0" * 32}
        ).status_code
        == 404
    )
    assert server.blobs() == before


def test_small_jobs_overtake_long_ones(server):
    long_jobs = [server.submit_long(), server.submit_long()]
    assert server.job("kmeans", data=[1, 2, 9], k=2)["result"]["sizes"] == [2, 1]
    for path in long_jobs:
        assert server.status(path) in ("queued", "running")
        server.http.delete(path)


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)]
)
def test_jobs_results_and_models_survive_a_restart(server, how):
    done = server.finished(server.submit("kmeans", npy(ROWS), k=5))
    running, queued = server.submit_long(), server.submit("kmeans", npy(ROWS), k=5)
    until(lambda: server.status(running) == "running")
    workers = server.workers()
    server.stop(how)
    assert not [
        worker
        for worker in psutil.wait_procs(workers, timeout=3)[1]
        if worker.status() != psutil.STATUS_ZOMBIE
    ]
    server.start()
    assert server.http.get(done["links"]["self"]).json() == done
    until(lambda: server.status(running) == "running")
    server.http.delete(running)
    assert server.finished(queued)["result"] == done["result"]
    assert (
        server.finished(server.submit("predict", npy(ROWS), job=done["id"]))["result"]["labels"]
        == done["result"]["labels"]
    )


@pytest.mark.slow
def test_a_small_job_that_was_waited_for_is_intact_after_a_kill(server):
    done = server.job("kmeans", data=ROWS[:50].tolist(), k=3)
    server.stop(signal.SIGKILL)
    server.start()
    assert server.http.get(done["links"]["self"]).json() == done
    assert server.http.get(done["links"]["table"]).text.count("\n") == 51
    again = server.job("predict", data=ROWS[:50].tolist(), job=done["id"])
    assert again["result"]["labels"] == done["result"]["labels"]


@pytest.mark.parametrize("wait", [0.01, 0.4])
@pytest.mark.slow
def test_a_small_job_is_stored_before_a_wait_runs_out(server, wait):
    server.wait_for_workers(2)
    for worker in server.workers():
        worker.suspend()
    request = {"data": [1, 2, 9], "k": 2}
    answer = server.http.post("/v1/kmeans", json=request, headers={"Prefer": f"wait={wait}"})
    for worker in server.workers():
        worker.kill()
    server.stop(signal.SIGKILL)
    server.start()
    assert answer.status_code == 202
    assert server.finished(answer.headers["Location"])["result"]["sizes"] == [2, 1]


@pytest.mark.slow
def test_a_terminal_cannot_stop_a_worker_for_logging(server):
    server.wait_for_workers(2)
    for worker in server.workers():
        worker.send_signal(signal.SIGTTOU)
    request = {"data": [1, 2, 9], "k": 2}
    assert (
        server.http.post("/v1/kmeans", json=request, headers={"Prefer": "wait=5"}).status_code
        == 200
    )


def test_racing_small_jobs_with_one_key_get_one_result(server):
    def post(_):
        headers = {"Idempotency-Key": "small race", "Prefer": "wait"}
        return server.http.post(
            "/v1/kmeans", json={"data": [1, 2, 9], "k": 2}, headers=headers
        ).json()

    with ThreadPoolExecutor(8) as threads:
        first, *others = threads.map(post, range(8))
    assert first["result"]["labels"] == [0, 0, 1]
    assert others == [first] * 7


def test_racing_equal_keys_make_one_job(server):
    def post(_):
        return server.http.post(
            "/v1/kmeans?k=2", content=npy(ROWS), headers={"Idempotency-Key": "race"}
        ).json()["id"]

    with ThreadPoolExecutor(8) as threads:
        (only,) = set(threads.map(post, range(8)))
    assert server.finished(f"/v1/jobs/{only}")["status"] == "succeeded"
