"""A Dask worker's storage, memory and cores, which its calls and actors share."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from distributed import Worker

from kentron.algorithms.runtime.execution import Control
from kentron.jobs.engines.messages import DaskCall
from kentron.jobs.storage import open_blobs
from kentron.jobs.storage.blobs import Blobs
from kentron.settings import JOB_MEMORY_SHARE, usable_memory
from kentron.worker.files import CallFiles

_IDLE_BYTES = 350 << 20  # what a worker uses with Dask and the kernels loaded


class WorkerResources:
    def __init__(self, worker: Worker) -> None:
        self.folder = Path(worker.local_directory)
        limit = worker.memory_manager.memory_limit or usable_memory()
        # Dask pauses a worker at 80% of its limit, and restarts it at 95%.
        self.memory = max(limit * JOB_MEMORY_SHARE - _IDLE_BYTES, limit / 4)
        self.controls: dict[object, Control] = {}  # by the key of each running task
        self._cores = worker.state.nthreads
        self._computing: list[Control] = []
        self._lock = threading.Lock()
        self._storages: dict[tuple[str, str], Blobs] = {}

    def new_control(self) -> Control:
        return Control(self._cores, memory=self.memory)

    @contextmanager
    def sharing_cores(self, control: Control) -> Iterator[None]:
        self._share_cores(control, is_computing=True)
        try:
            yield
        finally:
            self.release_cores(control)

    def release_cores(self, control: Control) -> None:
        """Give a call's cores to the others, because it has ended or will mostly wait."""
        self._share_cores(control, is_computing=False)

    def open_files(self, call: DaskCall, blob_prefix: str | None = None) -> CallFiles | None:
        """Returns None if the call's storage cannot be seen or written from here."""
        if not (blobs := self._storages.get(key := (call.storage or "", call.database_id))):
            blobs = open_blobs(call.storage, self.folder) if call.storage else Blobs(None)
            is_ours = blobs.owner() == call.database_id if call.storage else False
            if call.storage and not (is_ours and os.access(blobs.folder, os.W_OK)):
                return None
            self._storages[key] = blobs
        return CallFiles(call.call.parts, blobs, blob_prefix, self.folder)

    def _share_cores(self, control: Control, is_computing: bool) -> None:
        with self._lock:
            others = [other for other in self._computing if other is not control]
            self._computing = [*others, control] if is_computing else others
            for each in self._computing:
                each.threads = max(1, self._cores // len(self._computing))


@cache
def resources_of(worker: Worker) -> WorkerResources:
    return WorkerResources(worker)
