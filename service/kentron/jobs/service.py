"""Everything that can be done with jobs and datasets, for the API to call."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import orjson
import sqlalchemy as sa

from kentron.errors import KentronError, NotFoundError, QueueFullError, UnavailableError
from kentron.jobs import leases
from kentron.jobs.deferred_insert import DeferredInsert
from kentron.jobs.derived import DerivedFiles, call_worker
from kentron.jobs.engines.interface import Engine
from kentron.jobs.engines.launch import Launched
from kentron.jobs.engines.pool import Pool
from kentron.jobs.messages import BEGUN, Progress
from kentron.jobs.peers import BEAT_SECONDS, Peers
from kentron.jobs.run import Resources, Run
from kentron.jobs.slots import Slots
from kentron.jobs.storage import open_blobs, store
from kentron.jobs.storage.blobs import Blobs, Part
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.pairing import pair
from kentron.jobs.storage.store import Job, SharedInputs
from kentron.jobs.storage.sweeping import sweep_blobs, sweep_for_ever
from kentron.settings import Settings

_RUNS_KEEPING_INPUTS = 256
_FOLLOW_SECONDS = 0.1

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, early: Launched | None = None) -> None:
        self.settings = settings
        self.replica = store.new_id()
        settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.database = Database(settings)
        self.blobs = open_blobs(settings.storage, settings.data_dir)
        with self.database.engine.begin() as connection:
            owner = pair(connection, self.blobs, settings.storage)
        self.slots = Slots(_engine(settings, self.blobs, owner, early), settings.threads)
        self.runs: dict[str, Run] = {}
        self.on_finish: list[Callable[[Job], None]] = []
        self.reaches_database = True
        self._resources = Resources(self.database, self.blobs, self.slots)
        self.derived = DerivedFiles(self._resources, settings.max_job_seconds)
        self._peers = Peers(self.database, self.replica, settings.takeover_seconds)
        self._reads_unsynced = self.slots.engine.is_local or self.blobs.is_local  # a worker can
        self._drained = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        if not self.database.is_shared:  # then no upload or job can be in progress
            await sweep_blobs(self.database, self.blobs, age=-1)
        await self._take_stock()
        self.slots.start()
        chores = [asyncio.create_task(sweep_for_ever(self.database, self.blobs, self.settings))]
        if self.database.is_shared:
            chores.append(asyncio.create_task(self._take_stock_for_ever()))
        try:
            yield self
        finally:
            await self.drain()
            for chore in chores:
                chore.cancel()
            await self.slots.engine.close()
            with suppress(UnavailableError):
                await self.database.write(
                    partial(leases.leave, replica=self.replica), frees_room=True
                )
            self.database.close()

    async def drain(self) -> None:
        """Start nothing more, give running jobs a while, and leave the rest to another server."""
        self.slots.paused = True
        if active := [run.task for run in self.runs.values() if run.under_way]:
            await asyncio.wait(active, timeout=self.settings.drain_seconds)
        self._drained = True
        for run in list(self.runs.values()):
            run.stop()
        self._peers.release_waiters()

    async def check_room(self, owner: str, idempotency_key: str | None) -> None:
        """A repeated request needs none."""
        if len(self.runs) < self.settings.max_queued_jobs:
            return
        if not await self.database.read(partial(store.keyed, owner=owner, key=idempotency_key)):
            raise QueueFullError(
                f"{len(self.runs):,} jobs are waiting or running. Try again shortly."
            )

    async def submit(
        self, job: Job, held: dict[str, Part], borrowed: SharedInputs, patience: float = 0
    ) -> tuple[Job, Run | None]:
        """Returns once the job is on disk, which may be put off for up to `patience` seconds.

        The parts are the service's from here on.
        """
        job.replica = self.replica
        has_room = len(self.runs) < _RUNS_KEEPING_INPUTS
        begins_now = self._reads_unsynced and not any(borrowed) and has_room
        acceptance = DeferredInsert(
            self.database, self.blobs, job, held, borrowed, patience if begins_now else 0
        )
        run = self._launch(job, held, acceptance) if begins_now else None
        async with self.blobs.discarding_on_refusal(held.values()):
            try:
                stored = await acceptance.stored
            except Exception:  # not cancellation: then the row may yet commit
                self._give_up(job.id)
                raise
        if stored.id == job.id:
            return job, run or self._launch(job)
        self._give_up(job.id)
        await self.blobs.discard(part.blob for part in held.values())
        return stored, self.runs.get(stored.id)

    async def wait(self, job: Job, seconds: float) -> None:
        """Until the job ends on any replica, this one stops, or the time runs out."""
        deadline = time.monotonic() + seconds
        if run := self.runs.get(job.id):
            await asyncio.wait([run.over], timeout=seconds)
            job = run.job
        if not job.finished_at and not self._drained:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._peers.ended(job.id), deadline - time.monotonic())

    async def follow(self, job: Job) -> AsyncIterator[Job]:
        """The job, again and again, until it ends or this server stops."""
        yield job
        while not job.finished_at and not self._drained:
            await self.wait(job, _FOLLOW_SECONDS)
            if (run := self.runs.get(job.id)) and not run.over.done():
                job = run.job
            else:
                try:
                    job, _ = await self.find(job.owner, job.id)
                except NotFoundError:
                    job = job.ended("cancelled")
                except UnavailableError:
                    continue
            yield job

    def progress(self, job: Job) -> Progress:
        if job.status != "running":
            return Progress(job.status, float(job.status == "succeeded"))
        run = self.runs.get(job.id)
        return run.progress if run else self._peers.progress.get(job.id, BEGUN)

    async def find(
        self, owner: str, job_id: str, parts: str | None = None
    ) -> tuple[Job, dict[str, Part]]:
        """A job, and those of its parts whose names begin with `parts`."""

        def query(connection: sa.Connection) -> tuple[Job, dict[str, Part]]:
            job = store.find(connection, owner, job_id)
            return job, {} if parts is None else store.parts_of(connection, job_id, parts)

        return await self.database.read(query)

    async def cancel(self, owner: str, job_id: str) -> Job:
        job = await self.database.write(
            partial(store.cancel, owner=owner, job_id=job_id), frees_room=True
        )
        if job.status == "cancelled" and (run := self.runs.get(job_id)):
            run.job = job
            run.stop()
        return job

    async def delete(self, owner: str, job_id: str) -> None:
        freed = await self.database.write(
            partial(store.remove, owner=owner, job_id=job_id), frees_room=True
        )
        self._give_up(job_id)
        await self.blobs.discard(freed)

    async def add_dataset(self, owner: str, held: dict[str, Part]) -> dict[str, Any]:
        """Returns the dataset's description."""
        dataset = store.new_id()
        async with self.blobs.discarding_on_refusal(held.values()):
            syncing = asyncio.create_task(asyncio.to_thread(self.blobs.sync, held.values()))
            try:
                if not self._reads_unsynced:
                    await syncing
                done = await call_worker(self.slots, "dataset", held, self.settings.max_job_seconds)
            finally:
                await syncing
            facts = {"bytes": held["input"].size, "created_at": datetime.now(UTC).isoformat()}
            description: dict[str, Any] = {"id": dataset} | orjson.loads(done.result) | facts
            await self.database.write(
                partial(
                    store.add_dataset,
                    owner=owner,
                    dataset=dataset,
                    description=orjson.dumps(description).decode(),
                    held=held,
                )
            )
        return description

    async def dataset(self, owner: str, dataset: str) -> dict[str, Any]:
        query = partial(store.find_dataset, owner=owner, dataset=dataset)
        description: dict[str, Any] = orjson.loads(await self.database.read(query))
        return description

    async def delete_dataset(self, owner: str, dataset: str) -> None:
        removal = partial(store.remove_dataset, owner=owner, dataset=dataset)
        await self.blobs.discard(await self.database.write(removal, frees_room=True))

    def _launch(
        self,
        job: Job,
        inputs: dict[str, Part] | None = None,
        acceptance: DeferredInsert | None = None,
    ) -> Run:
        if run := self.runs.get(job.id):
            return run
        run = self.runs[job.id] = Run(self._resources, job, inputs, acceptance)
        run.task.add_done_callback(lambda _: self._retire(run))
        if self._drained:
            run.stop()
        return run

    def _give_up(self, job_id: str) -> None:
        if run := self.runs.get(job_id):
            run.stop()

    def _retire(self, run: Run) -> None:
        del self.runs[run.job.id]
        if not run.task.cancelled() and (error := run.task.exception()):
            log.error("A job was left unfinished", exc_info=error, extra={"job": run.job.id})
        elif run.job.finished_at:
            for listener in self.on_finish:
                listener(run.job)

    async def _take_stock(self) -> None:
        """Drop the jobs that are no longer this replica's, and take on those that should be."""
        runs = self.runs
        await self._peers.beat({id_: run.progress for id_, run in runs.items() if run.under_way})
        if self.slots.paused:
            return
        settle = partial(
            leases.settle,
            replica=self.replica,
            held={id_ for id_, run in runs.items() if run.is_past_acceptance},
            # Replicas on one cluster have one queue already.
            vacancies=self.slots.vacancies if self.slots.engine.is_local else 0,
        )
        gained, lost = await self.database.write(settle, frees_room=True)
        for job_id in lost:
            self._give_up(job_id)
        for job in gained:
            self._launch(job)

    async def _take_stock_for_ever(self) -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            try:
                await self._take_stock()
                self.reaches_database = True
            except (KentronError, sa.exc.SQLAlchemyError):
                if self.reaches_database:
                    log.exception("The database is unavailable")
                self.reaches_database = False


def _engine(settings: Settings, blobs: Blobs, owner: str, early: Launched | None) -> Engine[Any]:
    if not settings.dask_scheduler:
        return Pool(settings, blobs, early)
    from kentron.jobs.engines.dask import DaskEngine

    return DaskEngine(settings.dask_scheduler, settings, blobs, owner)
