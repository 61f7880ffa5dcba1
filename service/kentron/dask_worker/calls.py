"""The functions that the server's Dask plugin and tasks call on a worker."""

import os
import resource
from contextlib import suppress
from typing import Any

from distributed import Worker, get_worker
from distributed.utils import sync
from msgspec import msgpack
from threadpoolctl import threadpool_limits

from kentron.dask_worker.actors import DaskCluster
from kentron.dask_worker.resources import resources_of
from kentron.errors import UnavailableError
from kentron.jobs.engines.launch import ONE_BLAS_THREAD
from kentron.jobs.engines.messages import STARTED, DaskCall, Done, Failed, Progress
from kentron.jobs.storage.blobs import new_blob_prefix
from kentron.worker import warmup
from kentron.worker.context import CallContext
from kentron.worker.execution import execute


def warm_up() -> object:
    """Returns the process that compiles the other kernels, which ends if it is not referenced."""
    os.environ.update(ONE_BLAS_THREAD)  # for SciPy's BLAS, if it has not been loaded yet
    threadpool_limits(1)
    _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS reports no hard limit, but refuses to lift its own
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))  # for spilled arrays
    warmup.warm_up(os.getpid())
    return warmup.compile_the_rest()


def follow(worker: Worker, key: object, state: str) -> None:
    """Cancel a call when its task is released, since Dask itself cannot stop a running task."""
    resources = resources_of(worker)
    if state == "executing":
        resources.controls[key] = resources.new_control()
    elif state != "long-running" and (control := resources.controls.pop(key, None)):
        control.cancelled = True


def run(key: str, encoded: bytes) -> bytes | None:
    """Run a `DaskCall`. Returns its ending, or None if this worker cannot see its storage."""
    call, worker = msgpack.decode(encoded, type=DaskCall), get_worker()
    resources = resources_of(worker)
    control = resources.controls.get(key) or resources.new_control()

    def event(progress: Progress) -> dict[str, Any]:
        return {"topic": call.topic, "msg": [key, progress.stage, progress.fraction]}

    try:
        # The prefix is new because, if Dask repeats the task, the first run's blobs may remain.
        if not (files := resources.open_files(call, new_blob_prefix())):
            return None
    except UnavailableError as error:
        return msgpack.encode(Failed(error.problem()))
    # This event is awaited, so the scheduler knows of the attempt however soon it kills the worker.
    sync(worker.loop, worker.scheduler.log_event, **event(STARTED))
    cluster = DaskCluster(call, lambda: resources.release_cores(control))
    context = CallContext(files, call.max_unpacked_bytes, cluster, call.partition_bytes)
    if not call.storage:
        context.cluster, context.obstacle = None, "the Dask workers cannot see the server's storage"
    with resources.sharing_cores(control):
        outcome = execute(call.call.entry, context, control, lambda p: worker.log_event(**event(p)))
    cluster.close(keep_files=isinstance(outcome, Done))
    return msgpack.encode(outcome)
