"""Starts a worker process. This module imports little, so a worker loads while the server does."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

from kentron.settings import Settings

WORKER_MODULE, SERVING_MODULE = "kentron.worker", "kentron.worker.serving"
# BLAS's summing order depends on its thread count, so Kentron splits the work on its own threads.
ONE_BLAS_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")


class LaunchedWorker(NamedTuple):
    process: subprocess.Popen[bytes]
    calls: socket.socket  # carries calls to the worker, and its messages back
    control: socket.socket  # carries control messages; the worker exits when it closes


def launch(settings: Settings, slot: int = 0, module: str = WORKER_MODULE) -> LaunchedWorker:
    settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    (calls, child_calls), (control, child_control) = socket.socketpair(), socket.socketpair()
    with child_calls, child_control:
        descriptors = child_calls.fileno(), child_control.fileno()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *map(str, (*descriptors, slot))],
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            env=_environment(settings),
            # Only the server should get Ctrl-C, so that it can drain. A new session would do that
            # too, but Linux applies scheduling priorities only within a session.
            process_group=0,
        )
    return LaunchedWorker(process, calls, control)


def _environment(settings: Settings) -> dict[str, str]:
    cache = settings.cache_dir
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    if not os.access(cache, os.W_OK):  # a service account may have no home
        cache = settings.data_dir / "cache"
    # Huge pages save a large job most of its page faults.
    return {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ} | {
        "KENTRON_CACHE_DIR": str(cache.resolve()),
        "MPLCONFIGDIR": str(cache.resolve() / "matplotlib"),
        "KENTRON_PORT": "",  # it may be invalid, if --port overrides it
        "KENTRON_API_KEYS": "",
        "KENTRON_TENANT_KEYS": "",
        "KENTRON_WEBHOOK_HOSTS": "",
        "KENTRON_WEBHOOK_SECRET": "",
        "KENTRON_DATABASE_URL": "",
        "KENTRON_STORAGE_URL": settings.storage,
        "KENTRON_DATA_DIR": str(settings.data_dir.resolve()),
        "KENTRON_MEMORY_BYTES": str(settings.memory_bytes),
        "KENTRON_MODEL_CACHE_BYTES": str(settings.model_cache_bytes),
        "KENTRON_MAX_UNPACKED_BYTES": str(settings.max_unpacked_bytes),
        "KENTRON_LOG_LEVEL": settings.log_level,
        "RUST_BACKTRACE": "0",
        "POLARS_MAX_THREADS": str(settings.threads),
        **ONE_BLAS_THREAD,
    }
