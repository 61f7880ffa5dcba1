"""Drives one job from the queue to a final state, feeding events to `lifecycle.next_state`.

The job computes while its input and its database row are still being written. Its result is
published once both are stored, and only if nobody else has changed that row in the meantime.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from kentron.errors import QuotaExceededError, StorageFullError, UnavailableError
from kentron.jobs import lifecycle
from kentron.jobs.deferred_insert import DeferredInsert
from kentron.jobs.engines.interface import Worker, WorkerDiedError
from kentron.jobs.engines.messages import STARTED, Call, Deferred, Done, Failed, Outcome, Progress
from kentron.jobs.lifecycle import AttemptEnd, next_state
from kentron.jobs.slots import Lane, Slots
from kentron.jobs.storage import holders, store
from kentron.jobs.storage.blobs import Blobs, Parts
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.quota import Quota, size_of
from kentron.jobs.storage.schema import Job

_RUNNING_WRITE_SECONDS = 0.02  # a job that ends sooner never writes its "running" state
_SMALL_JOB_SECONDS = 2  # bounds how long a job may occupy the worker reserved for small jobs

log = logging.getLogger(__name__)


class Resources(NamedTuple):
    database: Database
    blobs: Blobs
    slots: Slots
    quota: Quota


class Run:
    def __init__(
        self, resources: Resources, job: Job, inputs: Parts | None, insert: DeferredInsert | None
    ) -> None:
        """If `inputs` is None, the run reads them from the database once a worker is free."""
        self.job = job  # the row as it is stored, or as `insert` is about to store it
        self.progress = STARTED
        self.is_active = False  # False while the run waits for a worker
        self.outputs: Parts | None = None  # None until a final state is stored
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._database, self._blobs, self._slots, self._quota = resources
        self._inputs, self._insert = inputs, insert
        self._worker: Worker | None = None
        self._running_write: asyncio.Task[bool] | None = None
        self._waited = 0.0  # the sum of the retry delays so far, in seconds
        self._memory = 0.0  # the bytes that an earlier attempt turned out to need
        self._stopped = False
        self.task = asyncio.create_task(self._run())

    @property
    def is_inserting(self) -> bool:
        return self._insert is not None and not self._insert.stored.done()

    def stop(self) -> None:
        """Abandon the job. The caller is responsible for its row."""
        self._stopped = True
        if self._worker:
            self._worker.stop()
        elif not self.is_active:
            self.task.cancel()
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        if not self.ended.done():
            self.ended.set_result(None)

    async def _run(self) -> None:
        delay = 0.0
        try:
            while self.job.status == "queued" and not self._stopped:
                self.is_active, self._running_write = False, None
                if delay:
                    await asyncio.sleep(delay)
                    self._waited += delay
                delay = await self._attempt()
        finally:
            self._wake_waiters()

    async def _attempt(self) -> float:
        """Compute the job once and store its next state. Returns the retry delay."""
        lane: Lane = "small" if self.job.small else "large"
        async with self._slots.worker(lane, self.job.owner, self._memory) as worker:
            read_inputs = partial(self._database.read, holders.parts_of, self.job.id)
            inputs = self._inputs or await _retry(read_inputs, UnavailableError)
            self.is_active = True
            if not inputs:  # another replica has deleted the job
                self.stop()
                return 0
            running, event, outputs = await self._compute(worker, inputs)
        if self._running_write:
            await self._running_write
        job, delay = next_state(running, event, time.time())
        failure = None
        try:
            async with self._quota.reserving(job.owner, size_of(outputs) + len(job.result or "")):
                if await self._store(job, outputs):
                    self.outputs = outputs if job.finished_at else None
                    return delay
        except (StorageFullError, QuotaExceededError) as error:
            failure = lifecycle.Failed(error.problem())
        await self._blobs.discard(part.blob for part in outputs.values())
        if failure:
            await self._store(next_state(running, failure, time.time()).job, {})
        return 0

    async def _compute(self, worker: Worker, inputs: Parts) -> tuple[Job, AttemptEnd, Parts]:
        """Returns the job in its running state, the event that ended it, and its outputs."""
        job = next_state(self.job, lifecycle.Dispatched(), time.time()).job
        timers: list[asyncio.TimerHandle] = []
        interruption: AttemptEnd | None = None

        def on_progress(progress: Progress) -> None:
            nonlocal job
            self.progress = progress
            if not timers:  # on Dask, the call may have been queued until this first report
                job = next_state(job, lifecycle.Started(), time.time()).job
                call_later = asyncio.get_running_loop().call_later
                timers.append(call_later(_RUNNING_WRITE_SECONDS, store_running))
                timers.append(call_later(job.timeout, interrupt, lifecycle.TimedOut()))
                timers.append(call_later(_SMALL_JOB_SECONDS, promote_or_preempt))

        def store_running() -> None:
            self._running_write = asyncio.create_task(self._store(job, {}))

        def interrupt(reason: AttemptEnd) -> None:
            nonlocal interruption
            interruption = reason
            worker.stop()

        def promote_or_preempt() -> None:
            """Move a slow small job to a large slot or, if none is free, requeue it as large."""
            if job.small and not self._slots.promote(worker) and interruption is None:
                interrupt(lifecycle.Preempted())

        call = Call(job.task, inputs, self._slots.threads, lifecycle.is_last_attempt(job))
        outcome: Outcome | WorkerDiedError
        self._worker = worker
        try:
            outcome = await worker.start(call, on_progress)
        except WorkerDiedError as error:
            outcome = error
        finally:
            self._worker = None
            for timer in timers:
                timer.cancel()
        if isinstance(outcome, Deferred):
            self._memory = outcome.memory
        outputs = outcome.parts if isinstance(outcome, Done) else {}
        return job, self._event(outcome, interruption), outputs

    def _event(
        self, outcome: Outcome | WorkerDiedError, interruption: AttemptEnd | None
    ) -> AttemptEnd:
        """A result or an error from the worker takes precedence over a timeout or a preemption."""
        match outcome:
            case Done():
                return lifecycle.Succeeded(outcome.options, outcome.result, outcome.arrays)
            case Failed(problem) if problem["status"] == UnavailableError.status:
                return lifecycle.StorageUnavailable(problem, self._waited)
            case Failed(problem):
                return lifecycle.Failed(problem)
            case Deferred():
                return interruption or lifecycle.Deferred()
            case WorkerDiedError() if interruption != lifecycle.TimedOut():
                if self.progress.stage == "reading" and (error := outcome.as_damaged_file()):
                    return lifecycle.Failed(error.problem())
        return interruption or lifecycle.Crashed(str(outcome))

    async def _store(self, job: Job, outputs: Parts) -> bool:
        """Store the job's next state. If someone else changed the row, stop and return False."""
        if self._insert and await self._insert.flush(job, outputs):  # the insert stored this state
            self.job = job
            return True
        update = partial(store.update_job, old=self.job, new=job, outputs=outputs)
        write = partial(self._database.write, update, essential=not outputs)
        # On a full disk, a write with outputs fails the job, and one without waits for space.
        transient = (UnavailableError,) if outputs else (UnavailableError, StorageFullError)
        if self._stopped or not await _retry(write, *transient):
            self.stop()
            return False
        self.job = job
        return True


async def _retry[Value](
    operation: Callable[[], Awaitable[Value]], *transient: type[Exception]
) -> Value:
    while True:
        try:
            return await operation()
        except transient:
            log.warning("The database is unavailable; trying again")
            await asyncio.sleep(lifecycle.MIN_RETRY_SECONDS)
