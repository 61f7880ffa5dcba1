"""Runs each call as one task on a Dask cluster, which queues it and chooses its worker."""

import asyncio
import logging
import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from distributed import Client, Future, KilledWorker, Scheduler, SchedulerPlugin, WorkerPlugin
from msgspec import msgpack
from msgspec.structs import replace

from kentron.errors import KentronError
from kentron.jobs.engines import messages
from kentron.jobs.engines.budget import MemoryBudget
from kentron.jobs.engines.interface import OnProgress, WorkerDiedError
from kentron.jobs.engines.messages import Call, DaskCall, Done, Failed, Outcome, Progress, Stopped
from kentron.jobs.storage.blobs import Blobs, BlobWriter, Parts, inline
from kentron.jobs.storage.store import new_id
from kentron.settings import Settings

CALLS_MODULE = "kentron.dask_worker.calls"
_PREFIX = "kentron-"
_READY_TOPIC = "kentron.ready"  # a worker reports its address here once it has warmed up
_POLL_SECONDS = 0.5  # bounds how late a new or lost worker is noticed
# Each worker offers more units of this Dask resource than it can have tasks, and a call takes one.
# A last attempt reserves the whole worker, so that another job cannot crash it.
_RESOURCE, _WHOLE_WORKER = "kentron", 1 << 20

log = logging.getLogger(__name__)


class _SchedulerPlugin(SchedulerPlugin):
    name, idempotent = "kentron", True

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        scheduler.handlers["kentron_ready_threads"] = self._ready_threads

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == _READY_TOPIC:
            self._assign_waiting_tasks(msg)
        elif topic.startswith(_PREFIX):
            self._forbid_retry(msg[0])

    def _ready_threads(self) -> dict[str, int]:
        """By worker. Dask keeps one whose plugin has failed, but it never declares the resource."""
        workers = self._scheduler.workers.values()
        return {each.address: each.nthreads for each in workers if _RESOURCE in each.resources}

    def _assign_waiting_tasks(self, address: str) -> None:
        """Dask takes these internal steps when a worker joins, but not when it gains a resource."""
        scheduler = self._scheduler
        if worker := scheduler.workers.get(address):
            changes = scheduler.bulk_schedule_unrunnable_after_adding_worker(worker)
            scheduler.transitions(changes, _PREFIX + new_id())

    def _forbid_retry(self, key: str) -> None:
        """Stop Dask from retrying a call that has started: the server retries, and counts.

        `tasks` and `suspicious` are internal to the scheduler. The public `allowed-failures`
        setting would affect every task on the cluster, including those that have not started.
        """
        if task := self._scheduler.tasks.get(key):
            task.suspicious = self._scheduler.allowed_failures


class _WorkerPlugin(WorkerPlugin):
    name, idempotent = "kentron", True
    _on_transition: Callable[[Any, str], None] | None = None

    async def setup(self, worker: Any) -> None:
        calls = await asyncio.to_thread(import_module, CALLS_MODULE)
        self._compiler = await asyncio.to_thread(calls.warm_up)
        self._on_transition = partial(calls.follow, worker)
        await worker.set_resources(**{_RESOURCE: _WHOLE_WORKER})
        await worker.scheduler.log_event(topic=_READY_TOPIC, msg=worker.contact_address)

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if self._on_transition and str(key).startswith(_PREFIX):
            self._on_transition(key, finish)


async def ready_threads(client: Client) -> dict[str, int]:
    """The number of threads of each worker that can take calls."""
    assert client.scheduler
    threads: dict[str, int] = await client.scheduler.kentron_ready_threads()
    return threads


def _run(key: str, payload: bytes) -> Any:
    return import_module(CALLS_MODULE).run(key, payload)


class DaskEngine:
    is_local = False

    def __init__(self, address: str, settings: Settings, blobs: Blobs, database_id: str) -> None:
        self.ready_workers = self.capacity = self.restarts = 0
        self.memory = MemoryBudget(math.inf)  # each Dask worker has a limit of its own
        self._address, self._blobs = address, blobs
        limits = settings.max_unpacked_bytes, settings.partition_bytes
        topic = _PREFIX + new_id()
        self._template = DaskCall(Call("", {}), topic, settings.storage, database_id, *limits)
        self._client: Client | None = None
        self._max_slots = self._used_slots = 0
        self._listeners: dict[str, OnProgress] = {}

    def start(self, on_idle: Callable[[], None]) -> None:
        self._on_idle = on_idle
        self._connector = asyncio.create_task(self._keep_connected())

    async def close(self) -> None:
        self._connector.cancel()
        await asyncio.wait([self._connector])

    def has_idle(self) -> bool:
        is_connected = self._client is not None and self._client.status == "running"
        return is_connected and self._used_slots < self._max_slots

    def acquire(self, memory: float) -> DaskSlot:
        self._used_slots += 1
        return DaskSlot(self)

    def release(self, worker: DaskSlot) -> None:
        worker.stop()
        self._used_slots -= 1
        self._on_idle()

    async def compute(self, call: Call, on_progress: OnProgress) -> Outcome:
        dask_call = replace(self._template, call=call)
        if outcome := await self._submit(dask_call, on_progress):
            return outcome
        # The worker cannot reach the storage, so send the inputs and outputs through Dask.
        try:
            inputs = await asyncio.to_thread(self._load_inline, call.parts)
            dask_call = replace(dask_call, call=replace(call, parts=inputs), storage=None)
            outcome = await self._submit(dask_call, on_progress)
            if isinstance(outcome, Done):
                outcome.parts = await asyncio.to_thread(self._store_as_blobs, outcome.parts)
        except KentronError as error:
            return Failed(error.problem())
        assert outcome
        return outcome

    async def _submit(self, dask_call: DaskCall, on_progress: OnProgress) -> Outcome | None:
        """Returns None if the worker cannot reach the storage."""
        key = _PREFIX + new_id()
        self._listeners[key] = on_progress
        future: Future[Any] | None = None
        try:
            assert self._client
            resources = {_RESOURCE: _WHOLE_WORKER if dask_call.call.is_last_attempt else 1}
            payload = msgpack.encode(dask_call)
            future = self._client.submit(partial(_run, key), payload, key=key, resources=resources)
            reply = await future
        except KilledWorker:
            raise WorkerDiedError("lost to the Dask scheduler") from None
        except Exception as error:
            log.exception("A Dask task failed")
            raise WorkerDiedError(f"by a {type(error).__name__} in Dask") from None
        finally:
            del self._listeners[key]
            if future:
                future.release()  # releasing the future is what stops a running call
        return None if reply is None else messages.decode_outcome(reply)

    def _load_inline(self, parts: Parts) -> Parts:
        return {name: inline(bytes(self._blobs.read(part))) for name, part in parts.items()}

    def _store_as_blobs(self, parts: Parts) -> Parts:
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
            except Exception as error:  # noqa: BLE001 (reconnect after any error)
                log.warning("The Dask cluster cannot be used", extra={"why": repr(error)})
            finally:
                self._client, self.ready_workers = None, 0
            await asyncio.sleep(_POLL_SECONDS)

    async def _watch(self, client: Client) -> None:
        """Track the workers until the scheduler is lost. A new one needs the plugins again."""
        scheduler_id = client.scheduler_info()["id"]
        await client.register_plugin(_SchedulerPlugin())
        await client.register_plugin(_WorkerPlugin())
        client.subscribe_topic(self._template.topic, self._on_event)
        self._client, known = client, set[str]()
        while client.status == "running" and client.scheduler_info()["id"] == scheduler_id:
            threads = await ready_threads(client)
            self.restarts, known = self.restarts + len(known - set(threads)), set(threads)
            self.ready_workers, total = len(threads), sum(threads.values())
            # A spare thread is left for small jobs, and each thread has one task running and one
            # queued in Dask. Without workers one task is still sent, so an adaptive cluster grows.
            self.capacity, self._max_slots = max(len(threads), total - 1, 1), max(2 * total, 1)
            self._on_idle()
            await asyncio.sleep(_POLL_SECONDS)

    def _on_event(self, event: tuple[float, tuple[str, str, float]]) -> None:
        _, (key, stage, fraction) = event
        if listener := self._listeners.get(key):
            listener(Progress(stage, fraction))


class DaskSlot:
    """A `Worker` that stands for permission to have one task on the cluster."""

    def __init__(self, engine: DaskEngine) -> None:
        self._engine = engine
        self._computing: asyncio.Task[Outcome] | None = None

    def start(self, call: Call, on_progress: OnProgress) -> asyncio.Future[Outcome]:
        self._computing = asyncio.create_task(self._engine.compute(call, on_progress))
        return asyncio.create_task(self._outcome(self._computing))

    def set_threads(self, threads: int) -> None:
        """Does nothing, because each Dask worker divides its own cores."""

    def stop(self) -> None:
        if self._computing:
            self._computing.cancel()

    async def _outcome(self, computing: asyncio.Task[Outcome]) -> Outcome:
        await asyncio.wait([computing])
        return Stopped() if computing.cancelled() else computing.result()
