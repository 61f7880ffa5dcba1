"""A Dask worker as a place for calls: its storage, its memory and its cores."""

import os
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from distributed import Worker
from threadpoolctl import threadpool_limits

from kentron.algorithms.runtime.execution import Control
from kentron.jobs.engines.launch import ONE_BLAS_THREAD
from kentron.jobs.messages import DaskCall
from kentron.jobs.storage import open_blobs
from kentron.jobs.storage.blobs import Blobs
from kentron.settings import usable_memory
from kentron.tasks.rehearsal import compile_the_rest, rehearse
from kentron.tasks.work import Work
from kentron.worker import USABLE_MEMORY

_IDLE_BYTES = 350 << 20


class Host:
    def __init__(self, worker: Worker) -> None:
        self.scratch = Path(worker.local_directory)
        limit = worker.memory_manager.memory_limit or usable_memory()
        # Dask pauses a worker at 80% of its limit, and restarts it at 95%.
        self.memory = max(limit * USABLE_MEMORY - _IDLE_BYTES, limit / 4)
        self.controls: dict[object, Control] = {}  # by task, from its start to its end
        self._cores = worker.state.nthreads
        self._computing: list[Control] = []
        self._lock = threading.Lock()
        self._storages: dict[tuple[str, str], Blobs] = {}

    def new_control(self) -> Control:
        return Control(self._cores, memory=self.memory)

    @contextmanager
    def sharing_cores(self, control: Control) -> Iterator[None]:
        self._count(control, is_computing=True)
        try:
            yield
        finally:
            self.stand_back(control)

    def stand_back(self, control: Control) -> None:
        """Stop counting a call that will mostly wait."""
        self._count(control, is_computing=False)

    def work(self, dask_call: DaskCall, blob_prefix: str | None = None) -> Work | None:
        """None if the errand's storage cannot be seen from here."""
        blobs = self._storages.get(key := (dask_call.storage or "", dask_call.database))
        if blobs is None:
            blobs = (
                open_blobs(dask_call.storage, self.scratch) if dask_call.storage else Blobs(None)
            )
            if dask_call.storage and not (
                blobs.owner() == dask_call.database and os.access(blobs.folder, os.W_OK)
            ):
                return None
            self._storages[key] = blobs
        return Work(
            dict(dask_call.call.parts),
            blobs,
            dask_call.max_unpacked_bytes,
            blob_prefix,
            self.scratch,
        )

    def _count(self, control: Control, is_computing: bool) -> None:
        with self._lock:
            others = [other for other in self._computing if other is not control]
            self._computing = others + [control] * is_computing
            for each in self._computing:
                each.threads = max(1, self._cores // len(self._computing))


@cache
def host_of(worker: Worker) -> Host:
    return Host(worker)


def warm_up() -> object:
    """Returns what the caller is to hold on to, while the other kernels compile."""
    os.environ.update(ONE_BLAS_THREAD)  # for SciPy's BLAS, if it has not been loaded yet
    threadpool_limits(1)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a mapping holds one
    rehearse(os.getpid())
    return compile_the_rest()
