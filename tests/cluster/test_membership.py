"""Dask clusters whose workers are absent, or cannot compute."""

import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from distributed import LocalCluster

from tests.backends import Dask
from tests.server import Server, npy, until

pytestmark = pytest.mark.slow


@contextmanager
def alive(server):
    """Run a server that may never be ready."""
    with ExitStack() as stack:
        stack.push(server.start(probe="/healthz"))
        yield


def test_a_worker_that_cannot_warm_up_is_not_ready_and_gets_no_work(tmp_path):
    (obstacle := tmp_path / "file").touch()
    with Dask(workers=1, environment={"KENTRON_CACHE_DIR": str(obstacle)}) as dask:
        server = Server(tmp_path, dask_scheduler=dask.address, partition_bytes=20_000)
        with alive(server):
            until(lambda: "NotADirectoryError" in server.log.read_text())
            paths = [server.submit("kmeans", npy(np.eye(100)[:, :50]), k=2) for _ in range(3)]
            time.sleep(1.5)
            assert server.http.get("/readyz").status_code == 503
            dask.start_workers(environment={})
            assert [server.finished(path)["status"] for path in paths] == ["succeeded"] * 3
            assert "kentron_workers_ready 1.0" in server.http.get("/metrics").text


def test_an_adaptive_cluster_grows_from_zero(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:
        cluster.adapt(minimum=0, maximum=1)
        server = Server(tmp_path, dask_scheduler=cluster.scheduler_address)
        with alive(server):
            path = server.submit("kmeans", npy(np.random.default_rng(0).random((20_000, 2))), k=2)
            assert server.finished(path)["status"] == "succeeded"
