"""The operations on jobs that the API calls."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import sqlalchemy as sa

from kentron.errors import JobStateError, KentronError, NotFoundError, UnavailableError
from kentron.jobs import leases
from kentron.jobs.backlog import Backlog
from kentron.jobs.datasets import Datasets
from kentron.jobs.deferred_insert import DeferredInsert
from kentron.jobs.derived import DerivedFiles
from kentron.jobs.engines.interface import Engine
from kentron.jobs.engines.launch import LaunchedWorker
from kentron.jobs.engines.messages import STARTED, Progress
from kentron.jobs.engines.pool import Pool
from kentron.jobs.lifecycle import Cancelled, next_state
from kentron.jobs.named_models import NamedModels
from kentron.jobs.peers import HEARTBEAT_SECONDS, Peers
from kentron.jobs.run import Resources, Run
from kentron.jobs.serving import Serving
from kentron.jobs.slots import Slots
from kentron.jobs.storage import open_blobs, store
from kentron.jobs.storage.blobs import Blobs, Parts
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.pairing import pair
from kentron.jobs.storage.quota import Quota, size_of
from kentron.jobs.storage.schema import UNFINISHED, Job
from kentron.jobs.storage.sweeping import sweep_blobs, sweep_forever
from kentron.jobs.storage.tenants import Tenants
from kentron.jobs.webhooks.dispatcher import Dispatcher
from kentron.settings import Settings

_MAX_EAGER_RUNS = 256  # runs that keep their inputs in memory: about 16 MiB of inline data
_FOLLOW_SECONDS = 0.1  # between progress updates; often enough for a smooth progress bar

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, first_worker: LaunchedWorker | None = None) -> None:
        self.settings = settings
        self.replica = store.new_id()
        settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.database = Database(settings)
        self.blobs = open_blobs(settings.storage, settings.data_dir)
        with self.database.engine.begin() as connection:
            database_id = pair(connection, self.blobs, settings.storage)
        engine = _create_engine(settings, self.blobs, database_id, first_worker)
        self.slots = Slots(engine, settings.threads)
        self.runs: dict[str, Run] = {}
        self.on_finish: list[Callable[[Job], None]] = []
        self.is_database_up = True
        self.tenants = Tenants(self.database)
        self._backlog = Backlog(settings.max_queued_jobs)
        self._quota = Quota(self.database, settings.max_tenant_bytes)
        self._resources = Resources(self.database, self.blobs, self.slots, self._quota)
        self.datasets = Datasets(self._resources, settings.max_job_seconds)
        self.derived = DerivedFiles(self._resources, settings.max_job_seconds)
        self.serving = Serving(settings, self.database)
        self.models = NamedModels(self._resources, self.serving, settings.max_job_seconds)
        self.webhooks = Dispatcher(settings, self.database)
        self._peers = Peers(self.database, self.replica, settings.takeover_seconds)
        self._workers_read_unsynced = engine.is_local or self.blobs.is_local
        self._drained = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        if not self.database.is_shared:  # no upload or job can be in progress yet
            await sweep_blobs(self.database, self.blobs, min_age=-1)
        await self.tenants.adopt()
        await self._reconcile()
        self.slots.start()
        self.webhooks.start()
        await self.serving.start()
        background = [asyncio.create_task(sweep_forever(self.database, self.blobs, self.settings))]
        if self.database.is_shared:
            background.append(asyncio.create_task(self._reconcile_forever()))
            background.append(asyncio.create_task(self.tenants.adopt_forever()))
        try:
            yield self
        finally:
            await self.drain()
            for task in background:
                task.cancel()
            await self.webhooks.close()
            await self.slots.engine.close()
            await self.serving.process.close()
            with suppress(UnavailableError):
                await self.database.write(leases.release, self.replica, essential=True)
            self.database.close()

    async def drain(self) -> None:
        """Start no more jobs, give running ones time to finish, and abandon the rest."""
        self.slots.paused = True
        if active := [run.task for run in self.runs.values() if run.is_active]:
            await asyncio.wait(active, timeout=self.settings.drain_seconds)
        self._drained = True
        for run in list(self.runs.values()):
            run.stop()
        self._peers.release_waiters()

    async def check_queue_space(self, owner: str, idempotency_key: str | None) -> None:
        """Raise if the owner's queue is full, unless the request repeats one that was accepted."""
        refusal = self._backlog.refusal(owner, self.tenants.count)
        if refusal and not await self._is_repeat(owner, idempotency_key):
            raise refusal

    async def find_shared(self, owner: str, shared: store.SharedInputs) -> Parts:
        """Returns the parts that a new job would share, or none if any of them is absent.

        The insert reports an absent one, unless the request repeats one that was accepted.
        """
        if any(shared):
            with suppress(NotFoundError, JobStateError):
                return await self.database.read(store.shared_parts, owner, shared)
        return {}

    async def submit(
        self,
        job: Job,
        inputs: Parts,
        shared: store.SharedInputs,
        max_delay: float = 0,
        shared_parts: Parts | None = None,
    ) -> tuple[Job, Run | None]:
        """Store and start a job, taking ownership of its inputs' blobs.

        Returns the job, or the earlier one with its idempotency key, and its run on this replica.
        The job is durable by then, but its insert may be deferred by up to `max_delay` seconds.
        A job that shares inputs can start before its insert only if `shared_parts` has them.
        """
        async with self.blobs.discarding_on_error(inputs.values()):
            # Other uploads may have taken the room since this one began.
            await self.check_queue_space(job.owner, job.idempotency_key)
            self._backlog.add(job)
            try:
                size = await self._added_bytes(job, inputs, shared_parts or {})
                async with self._quota.reserving(job.owner, size):
                    return await self._insert(job, inputs, shared, max_delay, shared_parts or {})
            finally:
                if job.id not in self.runs:
                    self._backlog.remove(job.id)

    async def wait(self, job: Job, seconds: float) -> None:
        """Wait until the job finishes on any replica, this server stops, or the time runs out."""
        deadline = time.monotonic() + seconds
        if run := self.runs.get(job.id):
            await asyncio.wait([run.ended], timeout=seconds)
            job = run.job
        if not job.finished_at and not self._drained:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._peers.wait(job.id), deadline - time.monotonic())

    async def follow(self, job: Job) -> AsyncIterator[Job]:
        """Yield the job's current state repeatedly, until it finishes or this server stops."""
        yield job
        while not job.finished_at and not self._drained:
            await self.wait(job, _FOLLOW_SECONDS)
            if (run := self.runs.get(job.id)) and not run.ended.done():
                job = run.job
            else:
                try:
                    job, _ = await self.find(job.owner, job.id)
                except NotFoundError:
                    job = next_state(job, Cancelled(), time.time()).job
                except UnavailableError:
                    continue
            yield job

    def progress(self, job: Job) -> Progress:
        if job.status != "running":
            return Progress(job.status, float(job.status == "succeeded"))
        run = self.runs.get(job.id)
        return run.progress if run else self._peers.progress.get(job.id, STARTED)

    async def find(self, owner: str, job_id: str, prefix: str | None = None) -> tuple[Job, Parts]:
        """Returns a job and, if `prefix` is given, its parts whose names begin with that."""
        return await self.database.read(store.find_with_parts, owner, job_id, prefix)

    async def cancel(self, owner: str, job_id: str) -> Job:
        job = await self.database.write(cancel_job, owner, job_id, essential=True)
        if job.status == "cancelled" and (run := self.runs.get(job_id)):
            run.job = job
            run.stop()
        return job

    async def delete(self, owner: str, job_id: str) -> None:
        freed = await self.database.write(store.delete_job, owner, job_id, essential=True)
        self._stop_run(job_id)
        self._quota.note_deletion(owner)
        await self.blobs.discard(freed)

    async def _insert(
        self,
        job: Job,
        inputs: Parts,
        shared: store.SharedInputs,
        max_delay: float,
        shared_parts: Parts,
    ) -> tuple[Job, Run | None]:
        job.replica = self.replica
        # An eager run starts before the job is durable.
        has_inputs = bool(shared_parts) or not any(shared)
        eager = self._workers_read_unsynced and has_inputs and len(self.runs) < _MAX_EAGER_RUNS
        max_delay = max_delay if eager else 0
        insert = DeferredInsert(self.database, self.blobs, job, inputs, shared, max_delay)
        run = self._start_run(job, inputs | shared_parts, insert) if eager else None
        try:
            stored = await insert.stored
        except Exception:  # but not on cancellation, after which the row may still commit
            self._stop_run(job.id)
            raise
        if stored.id == job.id:
            return job, run or self._start_run(job)
        self._stop_run(job.id)
        await self.blobs.discard(part.blob for part in inputs.values())
        return stored, self.runs.get(stored.id)

    async def _added_bytes(self, job: Job, inputs: Parts, shared_parts: Parts) -> int:
        """What a new job costs of a quota. It shares blobs, but has its own copy of small parts."""
        if not self._quota.limit or await self._is_repeat(job.owner, job.idempotency_key):
            return 0
        copied = sum(part.size for part in shared_parts.values() if not part.blob)
        return size_of(inputs) + copied + len(job.options)

    async def _is_repeat(self, owner: str, idempotency_key: str | None) -> bool:
        """Whether a job that has not expired has this key, so that the request stores nothing."""
        if not idempotency_key:
            return False
        earlier = await self.database.read(store.find_by_key, owner, idempotency_key)
        return earlier is not None and not store.has_passed(earlier.expires_at)

    def _start_run(
        self, job: Job, inputs: Parts | None = None, insert: DeferredInsert | None = None
    ) -> Run:
        if run := self.runs.get(job.id):
            return run
        run = self.runs[job.id] = Run(self._resources, job, inputs, insert)
        self._backlog.add(job)
        run.task.add_done_callback(lambda _: self._on_run_done(run))
        if self._drained:
            run.stop()
        return run

    def _stop_run(self, job_id: str) -> None:
        if run := self.runs.get(job_id):
            run.stop()

    def _on_run_done(self, run: Run) -> None:
        del self.runs[run.job.id]
        self._backlog.remove(run.job.id)
        if run.job.webhook:
            self.webhooks.wake()
        if not run.task.cancelled() and (error := run.task.exception()):
            log.error("A job was left unfinished", exc_info=error, extra={"job": run.job.id})
        elif run.job.finished_at:
            for listener in self.on_finish:
                listener(run.job)

    async def _reconcile(self) -> None:
        """Renew the lease, stop the runs of jobs that were lost, and start those gained."""
        runs = self.runs.items()
        await self._peers.heartbeat({id_: run.progress for id_, run in runs if run.is_active})
        if self.slots.paused:
            return
        held = {id_ for id_, run in runs if not run.is_inserting}
        # Replicas on one Dask cluster share its workers, so stealing would gain nothing.
        free_slots = self.slots.free if self.slots.engine.is_local else 0
        gained, lost = await self.database.write(
            leases.reconcile, self.replica, held, free_slots, essential=True
        )
        for job_id in lost:
            self._stop_run(job_id)
        for job in gained:
            self._start_run(job)

    async def _reconcile_forever(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            try:
                await self._reconcile()
                self.is_database_up = True
            except KentronError, sa.exc.SQLAlchemyError:
                if self.is_database_up:
                    log.exception("The database is unavailable")
                self.is_database_up = False


def cancel_job(connection: sa.Connection, owner: str, job_id: str) -> Job:
    """Cancel a job inside a transaction. A job that has finished is returned unchanged."""
    job = store.find_job(connection, owner, job_id, lock=True)
    if job.status not in UNFINISHED:
        return job
    cancelled = next_state(job, Cancelled(), time.time()).job
    store.update_job(connection, job, cancelled, {})
    return cancelled


def _create_engine(
    settings: Settings, blobs: Blobs, database_id: str, first_worker: LaunchedWorker | None
) -> Engine[Any]:
    if not settings.dask_scheduler:
        return Pool(settings, blobs, first_worker)
    from kentron.jobs.engines.dask import DaskEngine  # Dask is an optional dependency

    return DaskEngine(settings.dask_scheduler, settings, blobs, database_id)
