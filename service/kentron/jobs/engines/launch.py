"""Starting a worker process. This imports little, so that one can load while the server does."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

from kentron.settings import Settings

WORKER_MODULE = "kentron.worker"
# BLAS sums in an order that depends on its threads, so Kentron's own call it in fixed blocks.
ONE_BLAS_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")


class Launched(NamedTuple):
    process: "subprocess.Popen[bytes]"
    calls: socket.socket  # and their reports
    steering: socket.socket  # the worker exits when it closes


def launch(settings: Settings, slot: int = 0) -> Launched:
    settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    (calls, its_calls), (steering, its_steering) = socket.socketpair(), socket.socketpair()
    with its_calls, its_steering:
        theirs = its_calls.fileno(), its_steering.fileno()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", WORKER_MODULE, *map(str, (*theirs, slot))],
            pass_fds=theirs,
            stdin=subprocess.DEVNULL,
            env=_environment(settings),
            # Ctrl-C is for the server, which drains. A new session would also keep it away, but
            # Linux schedules each session as a group, within which alone priorities count.
            process_group=0,
        )
    return Launched(process, calls, steering)


def _environment(settings: Settings) -> dict[str, str]:
    cache = settings.cache_dir
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    if not os.access(cache, os.W_OK):  # a service account may have no home
        cache = settings.data_dir / "cache"
    # Huge pages spare a large job most of its page faults.
    return {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ} | {
        "KENTRON_CACHE_DIR": str(cache.resolve()),
        "MPLCONFIGDIR": str(cache.resolve() / "matplotlib"),
        "KENTRON_API_KEYS": "",
        "KENTRON_DATABASE_URL": "",
        "KENTRON_STORAGE_URL": settings.storage,
        "KENTRON_DATA_DIR": str(settings.data_dir.resolve()),
        "KENTRON_MEMORY_BYTES": str(settings.memory_bytes),
        "KENTRON_MAX_UNPACKED_BYTES": str(settings.max_unpacked_bytes),
        "KENTRON_LOG_LEVEL": settings.log_level,
        "RUST_BACKTRACE": "0",
        "POLARS_MAX_THREADS": str(settings.threads),
        **ONE_BLAS_THREAD,
    }
