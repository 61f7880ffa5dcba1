"""What the server's Dask plugin and tasks call on a worker."""

from typing import Any

from distributed import Worker, get_worker
from distributed.utils import sync
from msgspec import msgpack

from kentron.dask_worker.crew import DaskCluster
from kentron.dask_worker.host import host_of, warm_up
from kentron.errors import UnavailableError
from kentron.jobs.messages import BEGUN, DaskCall, Done, Failed, Progress
from kentron.jobs.storage.blobs import new_blob_prefix
from kentron.worker import execute

__all__ = ["follow", "run", "warm_up"]


def follow(worker: Worker, key: object, state: str) -> None:
    """Dask cannot stop a running task, but it does say when nobody wants one any more."""
    host = host_of(worker)
    if state == "executing":
        host.controls[key] = host.new_control()
    elif state != "long-running" and (control := host.controls.pop(key, None)):
        control.cancelled = True


def run(key: str, order: bytes) -> bytes | None:
    """An errand's ending, or None if this worker cannot see its storage."""
    dask_call, worker = msgpack.decode(order, type=DaskCall), get_worker()
    host = host_of(worker)
    control = host.controls.get(key) or host.new_control()

    def event(progress: Progress) -> dict[str, Any]:
        return {"topic": dask_call.topic, "msg": [key, progress.stage, progress.fraction]}

    try:
        # If Dask runs the task again, the first run's blobs may still be there.
        if not (work := host.work(dask_call, new_blob_prefix())):
            return None
    except UnavailableError as error:
        return msgpack.encode(Failed(error.problem()))
    # Awaited, so that the scheduler knows of this try however soon it kills the worker.
    sync(worker.loop, worker.scheduler.log_event, **event(BEGUN))
    work.whole_above = dask_call.partition_bytes
    cluster = DaskCluster(dask_call, lambda: host.stand_back(control))
    if dask_call.storage:
        work.cluster = cluster
    else:
        work.whole_because = "the Dask workers cannot see the server's storage"
    with host.sharing_cores(control):
        ending = execute(
            dask_call.call.entry, work, control, lambda now: worker.log_event(**event(now))
        )
    cluster.dismiss(keeps_files=isinstance(ending, Done))
    return msgpack.encode(ending)
