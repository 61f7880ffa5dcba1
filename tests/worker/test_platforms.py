"""Workers where Linux's own calls are missing or refused, and among Kubernetes' variables."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from kentron.dask_worker.spilling import SpillAllocator
from tests.server import Server

SIMULATIONS = {
    "macOS": "import os\ndel os.sched_setscheduler, os.SCHED_BATCH, os.sched_param",
    "gVisor": "import os\ndef refuse(*_): raise OSError(22, '')\nos.sched_setscheduler = refuse",
}
SERVICE_LINKS = {
    "KENTRON_PORT": "tcp://127.0.0.1:8000",
    "KENTRON_PORT_8000_TCP": "tcp://127.0.0.1:8000",
    "KENTRON_SERVICE_HOST": "127.0.0.1",
    "KENTRON_SERVICE_PORT": "8000",
}


@pytest.mark.slow
@pytest.mark.parametrize("platform", SIMULATIONS)
def test_a_job_runs_without_the_scheduling_hint(tmp_path, platform):
    (tmp_path / "sitecustomize.py").write_text(SIMULATIONS[platform])
    server = Server(tmp_path, workers=1)
    paths = filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])
    server.environment |= SERVICE_LINKS | {"PYTHONPATH": os.pathsep.join(paths)}
    with server:
        assert server.job("kmeans", data=[1, 2, 9], k=2)["status"] == "succeeded"
        assert {os.sched_getscheduler(each.pid) for each in server.workers()} == {os.SCHED_OTHER}


@pytest.mark.slow
def test_the_command_runs_beside_a_service_named_kentron(tmp_path):
    table = Path(__file__).parents[2] / "examples" / "customers.csv"
    command = [sys.executable, "-m", "kentron", "run", "kmeans", table, "--data-dir", tmp_path]
    done = subprocess.run(command, env=os.environ | SERVICE_LINKS, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


def test_partitions_spill_without_posix_fallocate(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "posix_fallocate")
    assert SpillAllocator(tmp_path, budget=0).allocate(1_500_000)[:] == bytes(1_500_000)
