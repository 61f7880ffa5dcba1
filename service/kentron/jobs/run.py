"""One job's way from the queue to a final state.

The job computes while its input, its row and its claim are being made durable. Nothing is
published until they are, and then only if the row is as this run left it.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple, TypeVar

import orjson
from msgspec.structs import replace

from kentron.errors import StorageFullError, TimedOutError, UnavailableError, WorkerLostError
from kentron.jobs.deferred_insert import DeferredInsert
from kentron.jobs.engines.interface import Worker, WorkerDiedError
from kentron.jobs.messages import BEGUN, Call, Done, Ending, Failed, Progress
from kentron.jobs.slots import Slots
from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import Blobs, Part
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.store import Job

Value = TypeVar("Value")

MOST_CRASHES = 3
# A job that ends sooner goes from queued to its final state in one write.
_CLAIM_DELAY_SECONDS = 0.02
_RETRY_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 15
# A small job that runs longer gives way if it holds the worker kept for small ones.
_SMALL_JOB_SECONDS = 2

log = logging.getLogger(__name__)


class Resources(NamedTuple):
    database: Database
    blobs: Blobs
    slots: Slots


class Run:
    def __init__(
        self,
        resources: Resources,
        job: Job,
        inputs: dict[str, Part] | None = None,
        acceptance: DeferredInsert | None = None,
    ) -> None:
        """Without `inputs`, they are read from the database once a worker is free."""
        self.job = job  # as stored, or as it is about to be
        self.progress = BEGUN
        self.outputs: dict[str, Part] | None = None  # once the final state is this run's own
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._database, self._blobs, self._slots = resources
        self._inputs, self._acceptance = inputs, acceptance
        self._worker: Worker | None = None
        self._claim: asyncio.Task[bool] | None = None
        self._queueing = True
        self._pause = self._waited = 0.0  # for the storage: before the next attempt, and so far
        self._stopped = self._overdue = self._demoted = False
        self.task = asyncio.create_task(self._see_through())

    @property
    def under_way(self) -> bool:
        return not self._queueing

    @property
    def is_past_acceptance(self) -> bool:
        return not self._acceptance or self._acceptance.stored.done()

    def stop(self) -> None:
        """Give the job up. Its row is the caller's to change."""
        self._stopped = True
        if self._worker:
            self._worker.stop()
        elif self._queueing:
            self.task.cancel()
        self._announce()

    def _announce(self) -> None:
        if not self.over.done():
            self.over.set_result(None)

    async def _see_through(self) -> None:
        try:
            while self.job.status == "queued" and not self._stopped:
                await self._attempt()
        finally:
            self._announce()

    async def _attempt(self) -> None:
        job, self._queueing, self._claim = self.job, True, None
        if self._pause:
            await asyncio.sleep(self._pause)
            self._waited, self._pause = self._waited + self._pause, 0
        async with self._slots.worker("small" if job.small else "large") as worker:
            stored_inputs = partial(self._database.read, partial(store.parts_of, holder=job.id))
            inputs = self._inputs or await _insist(stored_inputs)
            self._queueing = False
            if not inputs:  # another replica has deleted the job
                self.stop()
                return
            running, ending = await self._compute(worker, inputs)
        outputs = ending.parts if isinstance(ending, Done) else {}
        if self._claim:
            await self._claim
        refusal = None
        try:
            if await self._advance(self._next_state(running, ending), outputs):
                self.outputs = None if self.job.status == "queued" else outputs
                return
        except StorageFullError as error:
            refusal = error.problem()
        await self._blobs.discard(part.blob for part in outputs.values())
        if refusal:
            await self._advance(running.failed(refusal), {})

    async def _compute(
        self, worker: Worker, inputs: dict[str, Part]
    ) -> tuple[Job, Ending | WorkerDiedError]:
        """The job as it was while it ran, and how that ended."""
        running = replace(self.job, status="running", attempt=self.job.attempt + 1)
        timers: list[asyncio.TimerHandle] = []

        def on_progress(progress: Progress) -> None:
            self.progress = progress
            if not timers:  # on a cluster, the call may have waited until now
                running.started_at = time.time()
                later = asyncio.get_running_loop().call_later
                timers.append(later(_CLAIM_DELAY_SECONDS, claim))
                timers.append(later(running.timeout, expire))
                timers.append(later(_SMALL_JOB_SECONDS, outgrow))

        def claim() -> None:
            self._claim = asyncio.create_task(self._advance(running, {}))

        def expire() -> None:
            self._overdue = True
            worker.stop()

        def outgrow() -> None:
            if running.small and not self._slots.promote(worker):
                self._demoted = True
                worker.stop()

        self._worker = worker
        try:
            is_last_try = running.crashes + 1 == MOST_CRASHES
            call = Call(running.task, inputs, self._slots.threads, is_last_try=is_last_try)
            return running, await worker.start(call, on_progress)
        except WorkerDiedError as death:
            return running, death
        finally:
            self._worker = None
            for timer in timers:
                timer.cancel()

    def _next_state(self, job: Job, ending: Ending | WorkerDiedError) -> Job:
        if isinstance(ending, Done):
            options = orjson.dumps(orjson.loads(job.options) | orjson.loads(ending.options))
            return job.ended(
                "succeeded", options=options.decode(), result=ending.result, arrays=ending.arrays
            )
        requeued = replace(job, status="queued", started_at=None)
        if isinstance(ending, Failed):
            if ending.problem["status"] != UnavailableError.status or self._waited > job.timeout:
                return job.failed(ending.problem)
            self._pause = min(max(_RETRY_SECONDS, self._waited), _LONGEST_PAUSE_SECONDS)
            # The storage is at fault, so the attempt is not counted.
            return replace(requeued, attempt=job.attempt - 1)
        if self._overdue:
            detail = f"The job ran for over {job.timeout:g} s. Raise `timeout`, or ask for less."
            return job.failed(TimedOutError(detail).problem())
        if (
            isinstance(ending, WorkerDiedError)
            and self.progress.stage == "reading"
            and (damage := ending.while_reading())
        ):
            return job.failed(damage.problem())
        if self._demoted and job.small:
            return replace(requeued, small=False)
        if job.crashes + 1 < MOST_CRASHES:
            return replace(requeued, crashes=job.crashes + 1)
        detail = (
            f"The job's worker died {MOST_CRASHES} times, the last time {ending}. "
            "That usually means that memory ran out: send less data, or give the workers more."
        )
        return job.failed(WorkerLostError(detail).problem())

    async def _advance(self, after: Job, outputs: dict[str, Part]) -> bool:
        """Store the next state. If the row has changed hands, stop instead."""
        if self._acceptance and await self._acceptance.hasten(after, outputs):
            self.job = after
            return True
        write = partial(
            self._database.write,
            partial(store.advance, before=self.job, after=after, held=outputs),
            frees_room=not outputs,
        )
        # Results that do not fit are given up; a bare change of state waits for room.
        transient = (UnavailableError,) if outputs else (UnavailableError, StorageFullError)
        if self._stopped or not await _insist(write, transient):
            self.stop()
            return False
        self.job = after
        return True


async def _insist(
    attempt: Callable[[], Awaitable[Value]],
    transient: tuple[type[Exception], ...] = (UnavailableError,),
) -> Value:
    while True:
        try:
            return await attempt()
        except transient:
            log.warning("The database is unavailable; trying again")
            await asyncio.sleep(_RETRY_SECONDS)
