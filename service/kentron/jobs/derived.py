"""Worker calls that an open request waits for: inspecting a dataset, and exporting a job."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import orjson

from kentron.errors import NotReadyError, RelayedError, TimedOutError, WorkerLostError
from kentron.jobs.engines.interface import OnProgress, WorkerDiedError
from kentron.jobs.engines.messages import Done, Failed, Progress
from kentron.jobs.run import Resources
from kentron.jobs.slots import Slots
from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import Part, Parts, inline
from kentron.jobs.storage.schema import Job

_PREFIX = "derived/"
# Dropping a call that has begun kills its worker. So it first gets about as long as a new worker
# would take to start, in which most reports and plots finish.
_ABANDONED_SECONDS = 2


async def call_worker(
    slots: Slots,
    owner: str,
    entry: str,
    parts: Parts,
    seconds: float,
    on_progress: OnProgress = lambda _: None,
) -> Done:
    """Run one call ahead of the queued jobs, with no job row, no retries and a time limit."""
    if not slots.engine.is_local and not slots.engine.ready_workers:
        raise NotReadyError("No Dask worker is ready. Try again when /readyz answers 200.")
    try:
        async with asyncio.timeout(seconds):
            outcome = await slots.call(entry, parts, on_progress, owner)
    except WorkerDiedError as error:
        lost = WorkerLostError(f"The worker died ({error}). Try again.")
        raise error.as_damaged_file() or lost from None
    except TimeoutError:
        raise TimedOutError(f"This took over {seconds:g} s (KENTRON_MAX_JOB_SECONDS).") from None
    if isinstance(outcome, Done):
        return outcome
    if isinstance(outcome, Failed):
        raise RelayedError(outcome.problem)
    raise WorkerLostError("The worker stopped.")


class _SharedCall:
    """One task for any number of callers, which is cancelled once they have all gone."""

    def __init__(self, make: Callable[[OnProgress], Coroutine[Any, Any, Part]]) -> None:
        self.task = asyncio.create_task(make(self._on_progress))
        self._callers, self._has_begun = 0, False
        self._drop: asyncio.TimerHandle | None = None

    async def result(self) -> Part:
        self._callers += 1
        if self._drop:
            self._drop.cancel()
        try:
            await asyncio.wait([self.task])  # unlike a plain await, this passes on no cancellation
            return self.task.result()
        finally:
            self._callers -= 1
            if not self._callers and not self.task.done():
                delay = _ABANDONED_SECONDS if self._has_begun else 0
                self._drop = asyncio.get_running_loop().call_later(delay, self.task.cancel)

    def _on_progress(self, _: Progress) -> None:
        self._has_begun = True


class DerivedFiles:
    """Makes each export, plot or report once, however many ask, and stores it with its job."""

    def __init__(self, resources: Resources, timeout: float) -> None:
        self._timeout = timeout
        self._database, self._blobs, self._slots, _ = resources
        self._calls: dict[tuple[str, str], _SharedCall] = {}  # by job id and part name

    async def get(self, job: Job, entry: str, **request: str) -> Part:
        """If every caller of this is cancelled, the file is not made."""
        key = job.id, _PREFIX + "/".join([entry, *request.values()])
        call = self._calls.get(key)
        if not call or call.task.cancelling():
            call = _SharedCall(partial(self._find_or_make, job, key[1], entry, request))
            call.task.add_done_callback(lambda _: self._forget(key, call))
            self._calls[key] = call
        return await call.result()

    def _forget(self, key: tuple[str, str], call: _SharedCall) -> None:
        if not call.task.cancelled():
            call.task.exception()  # or asyncio would log an error that no caller waited for
        if self._calls.get(key) is call:
            del self._calls[key]

    async def _find_or_make(
        self, job: Job, name: str, entry: str, request: dict[str, str], on_progress: OnProgress
    ) -> Part:
        _, parts = await self._database.read(store.find_with_parts, job.owner, job.id, "")
        if name in parts:
            return parts[name]
        fields = {field: getattr(job, field) for field in ("task", "options", "result", "arrays")}
        inputs = {name: part for name, part in parts.items() if not name.startswith(_PREFIX)}
        inputs["request"] = inline(orjson.dumps(request | fields))
        done = await call_worker(self._slots, job.owner, entry, inputs, self._timeout, on_progress)
        # Once the file exists it is stored, since a cancellation would leave its blob behind.
        return await asyncio.shield(self._store(job, name, done.parts["file"]))

    async def _store(self, job: Job, name: str, file: Part) -> Part:
        async with self._blobs.discarding_on_error([file]):
            stored = await self._database.write(store.attach_part, job, name, file)
        if stored.blob != file.blob:
            await self._blobs.discard([file.blob])
        return stored
