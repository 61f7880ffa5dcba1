"""Whole jobs on Dask workers, and what becomes of jobs when a part of the cluster dies."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from kentron.schemas.registry import TASKS
from tests.backends import Dask
from tests.conftest import need
from tests.server import Server, npy, until

pytestmark = pytest.mark.slow

ROWS = np.random.default_rng(1).normal(size=(60_000, 4))
FATAL_BHC = Path(__file__).with_name("fatal_bhc.py")


def start_long(server, partitioned=False, **options):
    rows = np.random.default_rng(0).random((60_000 if partitioned else 4000, 3))
    path = server.submit("elbow", npy(rows), k_max=3000, effort="best", **options)
    until(lambda: server.http.get(path).json()["progress"]["stage"] in ("sweeping", "failed"))
    return path


def load_of(dask):
    workers = dask.workers()
    before = sum(worker.cpu_times().user for worker in workers)
    time.sleep(0.4)
    return (sum(worker.cpu_times().user for worker in workers) - before) / 0.4


def holds_nothing(dask):
    return not dask.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def test_every_task_answers_as_the_local_pool_does(on_dask, server):
    assert not on_dask.workers()
    for name, task in TASKS.items():
        assert (
            on_dask.job(name, **task.example)["result"]
            == server.job(name, **task.example)["result"]
        )


def test_the_server_loads_no_kernels(on_dask):
    maps = f"/proc/{on_dask.process.pid}/maps"
    assert subprocess.run(["grep", "-q", "llvmlite", maps], check=False).returncode == 1


@pytest.mark.parametrize(
    ("how", "partitioned"), [("cancel", False), ("timeout", False), ("cancel", True)]
)
def test_a_stopped_job_frees_the_cluster(on_dask, dask, how, partitioned):
    path = start_long(on_dask, partitioned, timeout=1.5 if how == "timeout" else 600)
    if how == "cancel":
        on_dask.http.post(f"{path}/cancel")
    assert on_dask.finished(path)["status"] == ("cancelled" if how == "cancel" else "failed")
    until(lambda: load_of(dask) < 0.2 and holds_nothing(dask), seconds=3)


def test_a_jobs_time_does_not_run_while_it_waits_in_dask(on_dask):
    blockers = [start_long(on_dask) for _ in range(2)]
    path = on_dask.submit("kmeans", b"1\n2\n9\n", k=2, timeout=0.5)
    time.sleep(1)
    assert on_dask.status(path) == "queued"
    for blocker in blockers:
        on_dask.http.delete(blocker)
    assert on_dask.finished(path)["status"] == "succeeded"


def test_a_dead_server_leaves_no_work_behind(on_dask, dask):
    path = start_long(on_dask, partitioned=True)
    on_dask.stop(signal.SIGKILL)
    until(lambda: load_of(dask) < 0.2 and holds_nothing(dask), seconds=5)
    on_dask.start()
    until(lambda: on_dask.status(path) == "running")
    on_dask.http.delete(path)


@pytest.mark.parametrize("victim", ["coordinator", "other"])
def test_a_killed_worker_changes_no_bit_of_a_partitioned_job(on_dask, dask, victim):
    options = {"k": 30, "tol": 0, "max_iter": 60}
    expected = on_dask.finished(on_dask.submit("kmeans", npy(ROWS[:30_000]), **options))
    path = on_dask.submit("kmeans", npy(ROWS[:30_000]), **options)
    until(lambda: on_dask.http.get(path).json()["progress"]["stage"] == "iterating", pause=0.002)
    directs = dask.client.run(lambda dask_worker: bool(dask_worker.state.long_running))
    (address,) = (
        at for at, is_director in directs.items() if is_director == (victim == "coordinator")
    )
    os.kill(dask.client.run(os.getpid)[address], signal.SIGKILL)
    assert on_dask.finished(path)["result"] == expected["result"]
    dask.wait_for_workers()


@pytest.fixture(scope="module")
def on_one_worker(tmp_path_factory):
    """It has two threads, and obeys files' modes even if it is root's."""
    plain = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    preload = {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(FATAL_BHC)])}
    folder = tmp_path_factory.mktemp("on_one_worker")
    with (
        Dask(workers=1, threads=2, environment=preload, prefix=plain) as dask,
        Server(folder, dask_scheduler=dask.address, partition_bytes=20_000) as server,
    ):
        yield server, dask


def test_a_worker_that_may_not_use_the_folder_gets_the_bytes_through_dask(on_one_worker):
    """As when it is another user's."""
    server, _ = on_one_worker
    notices = []
    for mode in (0o000, 0o500, 0o700):
        (server.folder / "blobs").chmod(mode)
        job = server.finished(server.submit("kmeans", npy(ROWS[:1000]), k=2))
        notices += [notice["code"] for notice in job["result"]["notices"]]
    assert notices == ["one_worker", "one_worker", "partitioned"]


def test_a_job_that_kills_its_worker_has_three_tries_and_fails_no_other(on_one_worker):
    server, dask = on_one_worker
    rows = np.random.default_rng(0).random((1000, 2))
    neighbour = server.submit("elbow", npy(rows), k_max=25, effort="best")
    until(lambda: server.status(neighbour) == "running")
    killer = server.submit("bhc", b"1\n2\n9\n")
    assert "died 3 times" in server.finished(killer)["error"]["detail"]
    assert server.finished(neighbour)["status"] == "succeeded"
    events = [event for _, event in dask.client.get_events("all")]
    deaths = [event for event in events if event["action"] == "remove-worker"]
    assert len(deaths) == 3
    assert len(deaths[0]["processing-tasks"]) == 2


def test_workers_elsewhere_and_a_scheduler_that_restarts(tmp_path, run, request):
    probe = subprocess.run(["unshare", "--mount", "true"], capture_output=True, check=False)
    need(request, probe.returncode == 0, "a folder cannot be hidden from a process here")
    (tmp_path / "data").mkdir()
    hiding = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path]
    with (
        Dask(workers=1, prefix=hiding) as dask,
        Server(tmp_path, dask_scheduler=dask.address, partition_bytes=100_000) as server,
    ):
        result = server.finished(server.submit("kmeans", npy(ROWS), k=5))["result"]
        assert result["labels"] == run("kmeans", ROWS, k=5)["labels"].tolist()
        assert "cannot see the server's storage" in result["notices"][0]["message"]

        path = start_long(server)
        started = server.http.get(path).json()["started_at"]
        dask.kill(dask.scheduler)
        until(lambda: server.http.get("/readyz").status_code == 503)
        dask.start_scheduler()
        dask.start_workers()
        until(lambda: server.http.get(path).json()["started_at"] not in (None, started))
