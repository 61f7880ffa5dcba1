"""Calls as tasks of a Dask cluster, which queues them and places them."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from distributed import Client, Future, KilledWorker, Scheduler, SchedulerPlugin, WorkerPlugin
from msgspec import msgpack
from msgspec.structs import replace

from kentron.errors import KentronError
from kentron.jobs.engines.interface import WorkerDiedError
from kentron.jobs.messages import (
    Call,
    DaskCall,
    Done,
    Ending,
    Failed,
    Progress,
    Stopped,
    read_ending,
)
from kentron.jobs.storage.blobs import Blobs, BlobWriter, Part, inline
from kentron.jobs.storage.store import new_id
from kentron.settings import Settings

CALLS_MODULE = "kentron.dask_worker.calls"
_PREFIX = "kentron-"
_POLL_SECONDS = 0.5
# A Dask resource. A call takes one, but on its last try all, so that no other can be its death.
_ROOM, _WHOLE_WORKER = "kentron", 1 << 20

log = logging.getLogger(__name__)


class _SchedulerPlugin(SchedulerPlugin):
    name, idempotent = "kentron", True

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        # When the worker itself says so, it is too late for the tasks that already wait for one.
        scheduler.add_resources(worker, {_ROOM: _WHOLE_WORKER})

    def log_event(self, topic: str, msg: Any) -> None:
        """Dask is not to repeat a call that has begun: the server does, and counts the tries."""
        if topic.startswith(_PREFIX) and (task := self._scheduler.tasks.get(msg[0])):
            task.suspicious = self._scheduler.allowed_failures


class _WorkerPlugin(WorkerPlugin):
    name, idempotent = "kentron", True
    _follow: Callable[[Any, str], None] | None = None

    async def setup(self, worker: Any) -> None:
        calls = await asyncio.to_thread(import_module, CALLS_MODULE)
        self._compiler = await asyncio.to_thread(calls.warm_up)
        self._follow = partial(calls.follow, worker)
        await worker.set_resources(**{_ROOM: _WHOLE_WORKER})

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if self._follow and str(key).startswith(_PREFIX):
            self._follow(key, finish)


def _run(key: str, order: bytes) -> Any:
    return import_module(CALLS_MODULE).run(key, order)


class DaskEngine:
    is_local = False

    def __init__(self, address: str, settings: Settings, blobs: Blobs, database: str) -> None:
        self.warm = self.capacity = self.restarts = 0
        self._address, self._blobs = address, blobs
        self._dask_call = DaskCall(
            Call("", {}),
            _PREFIX + new_id(),
            settings.storage,
            database,
            settings.max_unpacked_bytes,
            settings.partition_bytes,
        )
        self._client: Client | None = None
        self._seats = self._taken = 0
        self._listeners: dict[str, Callable[[Progress], None]] = {}

    def start(self, on_idle: Callable[[], None]) -> None:
        self._on_idle = on_idle
        self._keeper = asyncio.create_task(self._keep_connected())

    async def close(self) -> None:
        self._keeper.cancel()
        await asyncio.wait([self._keeper])

    def has_idle(self) -> bool:
        is_connected = self._client is not None and self._client.status == "running"
        return is_connected and self._taken < self._seats

    def take(self) -> "DaskSlot":
        self._taken += 1
        return DaskSlot(self)

    def release(self, worker: "DaskSlot") -> None:
        worker.stop()
        self._taken -= 1
        self._on_idle()

    async def compute(self, call: Call, on_progress: Callable[[Progress], None]) -> Ending:
        dask_call = replace(self._dask_call, call=call)
        if ending := await self._submit(dask_call, on_progress):
            return ending
        # The worker cannot see the storage, so the bytes go by way of Dask.
        try:
            carried = replace(call, parts=await asyncio.to_thread(self._loaded, call.parts))
            ending = await self._submit(replace(dask_call, call=carried, storage=None), on_progress)
            if isinstance(ending, Done):
                ending.parts = await asyncio.to_thread(self._stored, ending.parts)
        except KentronError as error:
            return Failed(error.problem())
        assert ending
        return ending

    async def _submit(
        self, dask_call: DaskCall, on_progress: Callable[[Progress], None]
    ) -> Ending | None:
        key = _PREFIX + new_id()
        self._listeners[key] = on_progress
        future: Future[Any] | None = None
        try:
            assert self._client
            future = self._client.submit(
                partial(_run, key),
                msgpack.encode(dask_call),
                key=key,
                resources={_ROOM: _WHOLE_WORKER if dask_call.call.is_last_try else 1},
            )
            reply = await future
        except KilledWorker:
            raise WorkerDiedError("lost to the Dask scheduler") from None
        except Exception as error:
            log.exception("A Dask task failed")
            raise WorkerDiedError(f"by a {type(error).__name__} in Dask") from None
        finally:
            del self._listeners[key]
            if future:
                future.release()  # which is what tells a running call to stop
        return None if reply is None else read_ending(reply)

    def _loaded(self, parts: dict[str, Part]) -> dict[str, Part]:
        return {name: inline(bytes(self._blobs.read(part))) for name, part in parts.items()}

    def _stored(self, parts: dict[str, Part]) -> dict[str, Part]:
        stored = {}
        for name, part in parts.items():
            with BlobWriter(self._blobs) as writer:
                writer.write(part.content or b"")
                stored[name] = writer.finish()
        self._blobs.sync(stored.values())
        return stored

    async def _keep_connected(self) -> None:
        while True:
            try:
                async with Client(self._address, asynchronous=True, set_as_default=False) as client:
                    await self._watch(client)
            except Exception as error:  # noqa: BLE001 (whatever it was, connect again)
                log.warning("The Dask cluster cannot be used", extra={"why": repr(error)})
            finally:
                self._client, self.warm = None, 0
            await asyncio.sleep(_POLL_SECONDS)

    async def _watch(self, client: Client) -> None:
        """Keep count of the workers, until the scheduler is another."""
        await client.register_plugin(_SchedulerPlugin())
        await client.register_plugin(_WorkerPlugin())
        client.subscribe_topic(self._dask_call.topic, self._on_event)
        self._client, stream, known = client, client.scheduler_comm, set[str]()
        while client.scheduler_comm is stream:
            threads = await client.nthreads()
            self.restarts, known = self.restarts + len(known - set(threads)), set(threads)
            self.warm, total = len(threads), sum(threads.values())
            # Where the workers have one to spare, a thread is left for small jobs.
            self.capacity, self._seats = max(self.warm, total - 1), 2 * total
            self._on_idle()
            await asyncio.sleep(_POLL_SECONDS)

    def _on_event(self, event: tuple[float, tuple[str, str, float]]) -> None:
        _, (key, stage, fraction) = event
        if listener := self._listeners.get(key):
            listener(Progress(stage, fraction))


class DaskSlot:
    """The right to have one task on the cluster."""

    def __init__(self, cluster: DaskEngine) -> None:
        self._cluster = cluster
        self._computing: asyncio.Task[Ending] | None = None

    def start(
        self, call: Call, on_progress: Callable[[Progress], None]
    ) -> "asyncio.Future[Ending]":
        self._computing = asyncio.create_task(self._cluster.compute(call, on_progress))
        return asyncio.create_task(self._ending(self._computing))

    def share(self, threads: int) -> None:
        """Each Dask worker shares out its own."""

    def stop(self) -> None:
        if self._computing:
            self._computing.cancel()

    async def _ending(self, computing: "asyncio.Task[Ending]") -> Ending:
        await asyncio.wait([computing])
        return Stopped() if computing.cancelled() else computing.result()
