"""Everything that can be done with jobs and datasets, for the API to call."""

import asyncio
import fcntl
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import orjson
import sqlalchemy as sa

from kentron.errors import (
    KentronError,
    QueueFullError,
)
from kentron.jobs import store
from kentron.jobs.blobs import Blobs, Part
from kentron.jobs.database import Database
from kentron.jobs.derived import DerivedFiles, call_worker
from kentron.jobs.run import Resources, Run
from kentron.jobs.slots import Slots
from kentron.jobs.store import Borrowed, Job
from kentron.settings import Settings

_RUNS_KEEPING_INPUTS = 256
_SWEEP_SECONDS = 30
_SWEEP_BATCH = 200
_LONGEST_UPLOAD_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


class FolderInUseError(OSError):
    pass


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._lock = (settings.data_dir / "server.lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise FolderInUseError(
                f"Another Kentron server is using {settings.data_dir}. Give each its own "
                "--data-dir."
            ) from None
        self.blobs = Blobs(settings.data_dir / "blobs")
        self.database = Database(settings.data_dir / "kentron.sqlite")
        self.slots = Slots(settings, self.blobs)
        self.runs: dict[str, Run] = {}
        self.on_finish: list[Callable[[Job], None]] = []
        self._resources = Resources(self.database, self.blobs, self.slots)
        self.derived = DerivedFiles(self._resources)
        self._drained = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        await self._sweep_blobs(age=-1)
        await self.database.write(store.fail_server_killers, frees_room=True)
        for job in await self.database.write(store.requeue_running, frees_room=True):
            self._launch(job)
        self.slots.pool.start()
        sweeper = asyncio.create_task(self._sweep_for_ever())
        try:
            yield self
        finally:
            sweeper.cancel()
            await self.drain()
            await self.slots.pool.close()
            await self.database.write(store.requeue_running, frees_room=True)
            self.database.close()
            self._lock.close()

    async def drain(self) -> None:
        """Start nothing more, give running jobs a while, and leave the rest for the next start."""
        self.slots.paused = True
        if active := [run.task for run in self.runs.values() if run.under_way]:
            await asyncio.wait(active, timeout=self.settings.drain_seconds)
        self._drained = True
        for run in list(self.runs.values()):
            run.stop()

    async def check_room(self, owner: str, idempotency_key: str | None) -> None:
        """A repeated request needs none."""
        if len(self.runs) < self.settings.max_queued_jobs:
            return
        if not await self.database.read(partial(store.keyed, owner=owner, key=idempotency_key)):
            raise QueueFullError(
                f"{len(self.runs):,} jobs are waiting or running. Try again shortly."
            )

    async def submit(
        self, job: Job, held: dict[str, Part], borrowed: Borrowed
    ) -> tuple[Job, Run | None]:
        """Returns once the job is on disk. The parts are the service's from here on."""
        accepted = asyncio.create_task(self._accept(job, held, borrowed))
        run = None
        if not any(borrowed) and len(self.runs) < _RUNS_KEEPING_INPUTS:
            run = self._launch(job, held, accepted)

        async def withdraw() -> None:
            if run:
                run.stop()
            await self.discard({part.blob for part in held.values()})

        try:
            stored = await accepted
        except Exception:  # not cancellation: then the row may yet commit, and needs its blobs
            await withdraw()
            raise
        if stored is job:
            return job, run or self._launch(job)
        await withdraw()
        return stored, self.runs.get(stored.id)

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
        if run := self.runs.get(job_id):
            run.stop()
        await self.discard(freed)

    async def add_dataset(self, owner: str, held: dict[str, Part]) -> dict[str, Any]:
        """Returns the dataset's description."""
        dataset = store.new_id()
        try:
            done, _ = await asyncio.gather(
                call_worker(self.slots, "dataset", held),
                asyncio.to_thread(self.blobs.sync, held.values()),
            )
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
        except Exception:
            await self.discard({part.blob for part in held.values()})
            raise
        return description

    async def dataset(self, owner: str, dataset: str) -> dict[str, Any]:
        query = partial(store.find_dataset, owner=owner, dataset=dataset)
        description: dict[str, Any] = orjson.loads(await self.database.read(query))
        return description

    async def delete_dataset(self, owner: str, dataset: str) -> None:
        removal = partial(store.remove_dataset, owner=owner, dataset=dataset)
        await self.discard(await self.database.write(removal, frees_room=True))

    async def discard(self, blobs: set[str | None] | set[str]) -> None:
        if any(blobs):
            await asyncio.to_thread(self.blobs.delete, blobs)

    async def _accept(self, job: Job, held: dict[str, Part], borrowed: Borrowed) -> Job:
        if any(part.blob for part in held.values()):
            await asyncio.to_thread(self.blobs.sync, held.values())
        return await self.database.write(
            partial(store.accept, job=job, held=held, borrowed=borrowed)
        )

    def _launch(
        self,
        job: Job,
        inputs: dict[str, Part] | None = None,
        accepted: "asyncio.Future[Job] | None" = None,
    ) -> Run:
        run = self.runs[job.id] = Run(self._resources, job, inputs, accepted)
        run.task.add_done_callback(lambda _: self._retire(run))
        if self._drained:
            run.stop()
        return run

    def _retire(self, run: Run) -> None:
        del self.runs[run.job.id]
        if not run.task.cancelled() and (error := run.task.exception()):
            log.error(
                "A job was left for the next start", exc_info=error, extra={"job": run.job.id}
            )
        elif run.job.finished_at:
            for listener in self.on_finish:
                listener(run.job)

    async def _sweep_for_ever(self) -> None:
        while True:
            try:
                removed = _SWEEP_BATCH
                while removed == _SWEEP_BATCH:
                    removed, freed = await self.database.write(
                        partial(store.remove_expired, most=_SWEEP_BATCH), frees_room=True
                    )
                    await self.discard(freed)
                await self._sweep_blobs(
                    max(_LONGEST_UPLOAD_SECONDS, 2 * self.settings.max_job_seconds)
                )
            except (OSError, KentronError, sa.exc.OperationalError):
                log.exception("The sweep failed")
            await asyncio.sleep(_SWEEP_SECONDS)

    async def _sweep_blobs(self, age: float) -> None:
        """Delete what a crash left behind: blobs too old to belong to work in progress."""
        if old := await asyncio.to_thread(self.blobs.older_than, age):
            await self.discard(await self.database.read(partial(store.unheld, blobs=old)))
