import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.server import Server, npy, until

ROWS = np.random.default_rng(1).normal(size=(30_000, 3))


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("own"), workers=1, drain_seconds=0.2) as server:
        yield server


def test_bytes_go_with_their_last_reference(own):
    before = own.blobs()
    blocker = own.submit_long()
    dataset = own.http.post("/v1/datasets", content=npy(ROWS)).headers["Location"]
    queued = own.http.post("/v1/kmeans", json={"dataset": dataset.split("/")[-1], "k": 3}).headers[
        "Location"
    ]
    assert own.http.delete(dataset).status_code == 204
    assert own.status(queued) == "queued"
    own.http.delete(blocker)
    assert own.finished(queued)["status"] == "succeeded"
    own.http.delete(queued)
    until(lambda: own.blobs() == before, seconds=5)


def test_a_refused_upload_leaves_nothing(own):
    before = own.blobs()
    assert own.http.post("/v1/kmeans", files={"file": npy(ROWS)}, data={"k": 0}).status_code == 422
    assert (
        own.http.post("/v1/predict", files={"file": npy(ROWS)}, data={"job": "0" * 32}).status_code
        == 404
    )
    assert own.blobs() == before


def test_small_jobs_pass_long_ones(own):
    long_jobs = [own.submit_long(), own.submit_long()]
    assert own.job("kmeans", data=[1, 2, 9], k=2)["result"]["sizes"] == [2, 1]
    for path in long_jobs:
        assert own.status(path) in ("queued", "running")
        own.http.delete(path)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_jobs_results_and_models_survive_a_restart(own, how):
    done = own.finished(own.submit("kmeans", npy(ROWS), k=5))
    running, queued = own.submit_long(), own.submit("kmeans", npy(ROWS), k=5)
    until(lambda: own.status(running) == "running")
    workers = own.workers()
    own.stop(how)
    assert not [
        worker
        for worker in psutil.wait_procs(workers, timeout=3)[1]
        if worker.status() != psutil.STATUS_ZOMBIE
    ]
    own.start()
    assert own.http.get(done["links"]["self"]).json() == done
    until(lambda: own.status(running) == "running")
    own.http.delete(running)
    assert own.finished(queued)["result"] == done["result"]
    assert (
        own.finished(own.submit("predict", npy(ROWS), job=done["id"]))["result"]["labels"]
        == done["result"]["labels"]
    )


def test_a_small_job_that_was_waited_for_is_whole_after_a_kill(own):
    done = own.job("kmeans", data=ROWS[:50].tolist(), k=3)
    own.stop(signal.SIGKILL)
    own.start()
    assert own.http.get(done["links"]["self"]).json() == done
    assert own.http.get(done["links"]["table"]).text.count("\n") == 51
    again = own.job("predict", data=ROWS[:50].tolist(), job=done["id"])
    assert again["result"]["labels"] == done["result"]["labels"]


@pytest.mark.parametrize("wait", [0.01, 0.4])
def test_a_small_job_is_stored_before_a_wait_runs_out(own, wait):
    own.wait_for_workers(2)
    for worker in own.workers():
        worker.suspend()
    request = {"data": [1, 2, 9], "k": 2}
    answer = own.http.post("/v1/kmeans", json=request, headers={"Prefer": f"wait={wait}"})
    for worker in own.workers():
        worker.kill()
    own.stop(signal.SIGKILL)
    own.start()
    assert answer.status_code == 202
    assert own.finished(answer.headers["Location"])["result"]["sizes"] == [2, 1]


def test_a_terminal_cannot_stop_a_worker_for_logging(own):
    own.wait_for_workers(2)
    for worker in own.workers():
        worker.send_signal(signal.SIGTTOU)
    request = {"data": [1, 2, 9], "k": 2}
    assert (
        own.http.post("/v1/kmeans", json=request, headers={"Prefer": "wait=5"}).status_code == 200
    )


def test_racing_small_jobs_with_one_key_get_one_result(own):
    def post(_):
        headers = {"Idempotency-Key": "small race", "Prefer": "wait"}
        return own.http.post("/v1/kmeans", json={"data": [1, 2, 9], "k": 2}, headers=headers).json()

    with ThreadPoolExecutor(8) as threads:
        first, *others = threads.map(post, range(8))
    assert first["result"]["labels"] == [0, 0, 1]
    assert others == [first] * 7


def test_racing_equal_keys_make_one_job(own):
    def post(_):
        return own.http.post(
            "/v1/kmeans?k=2", content=npy(ROWS), headers={"Idempotency-Key": "race"}
        ).json()["id"]

    with ThreadPoolExecutor(8) as threads:
        (only,) = set(threads.map(post, range(8)))
    assert own.finished(f"/v1/jobs/{only}")["status"] == "succeeded"
