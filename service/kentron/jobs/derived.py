"""Worker calls that an open request waits for: inspecting a dataset, and exporting a job."""

import asyncio

import orjson

from kentron.errors import NotReadyError, RelayedError, TimedOutError, WorkerLostError
from kentron.jobs.engines.interface import WorkerDiedError
from kentron.jobs.engines.messages import Done, Failed
from kentron.jobs.run import Resources
from kentron.jobs.slots import Slots
from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import Part, Parts, inline
from kentron.jobs.storage.schema import Job

_PREFIX = "derived/"


async def call_worker(slots: Slots, entry: str, parts: Parts, seconds: float) -> Done:
    """Run one call ahead of the queued jobs, with no job row, no retries and a time limit."""
    if not slots.engine.is_local and not slots.engine.ready_workers:
        raise NotReadyError("No Dask worker is ready. Try again when /readyz answers 200.")
    try:
        async with asyncio.timeout(seconds):
            outcome = await slots.call(entry, parts, lambda _: None)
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


class DerivedFiles:
    """Makes each export, plot or report once, however many ask, and stores it with its job."""

    def __init__(self, resources: Resources, timeout: float) -> None:
        self._timeout = timeout
        self._database, self._blobs, self._slots = resources
        self._tasks: dict[tuple[str, str], asyncio.Task[Part]] = {}  # by job id and part name

    async def get(self, job: Job, entry: str, **request: str) -> Part:
        key = job.id, _PREFIX + "/".join([entry, *request.values()])
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._find_or_make(job, key[1], entry, request))
            self._tasks[key].add_done_callback(lambda _: self._tasks.pop(key))
        return await asyncio.shield(self._tasks[key])

    async def _find_or_make(self, job: Job, name: str, entry: str, request: dict[str, str]) -> Part:
        _, parts = await self._database.read(store.find_with_parts, job.owner, job.id, "")
        if name in parts:
            return parts[name]
        fields = {field: getattr(job, field) for field in ("task", "options", "result", "arrays")}
        inputs = {name: part for name, part in parts.items() if not name.startswith(_PREFIX)}
        inputs["request"] = inline(orjson.dumps(request | fields))
        file = (await call_worker(self._slots, entry, inputs, self._timeout)).parts["file"]
        async with self._blobs.discarding_on_error([file]):
            stored = await self._database.write(store.attach_part, job, name, file)
        if stored.blob != file.blob:
            await self._blobs.discard([file.blob])
        return stored
