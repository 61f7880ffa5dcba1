"""Worker calls that a request waits for: looking into a dataset, and exports and plots of a job."""

import asyncio
from functools import partial

import orjson

from kentron.errors import NotReadyError, RelayedError, TimedOutError, WorkerLostError
from kentron.jobs.engines.interface import WorkerDiedError
from kentron.jobs.messages import Call, Done, Failed
from kentron.jobs.run import Resources
from kentron.jobs.slots import Slots
from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import Part, inline
from kentron.jobs.storage.store import Job

_PREFIX = "derived/"


async def call_worker(slots: Slots, entry: str, held: dict[str, Part], limit: float) -> Done:
    if not slots.engine.is_local and not slots.engine.warm:
        raise NotReadyError("No Dask worker is ready. Try again when /readyz answers 200.")
    try:
        async with asyncio.timeout(limit), slots.worker("request") as worker:
            ending = await worker.start(Call(entry, held, slots.threads), lambda _: None)
    except WorkerDiedError as death:
        raise death.while_reading() or WorkerLostError(
            f"The worker died ({death}). Try again."
        ) from None
    except TimeoutError:
        raise TimedOutError(f"This took over {limit:g} s (KENTRON_MAX_JOB_SECONDS).") from None
    if isinstance(ending, Done):
        return ending
    if isinstance(ending, Failed):
        raise RelayedError(ending.problem)
    raise WorkerLostError("The worker stopped.")


class DerivedFiles:
    """Each is made once, however many ask for it, and is kept with its job."""

    def __init__(self, resources: Resources, limit: float) -> None:
        self._limit = limit
        self._database, self._blobs, self._slots = resources
        self._making: dict[tuple[str, str], asyncio.Task[Part]] = {}

    async def get(self, job: Job, entry: str, **request: str) -> Part:
        key = job.id, _PREFIX + "/".join([entry, *request.values()])
        if key not in self._making:
            self._making[key] = asyncio.create_task(self._find_or_make(job, key[1], entry, request))
            self._making[key].add_done_callback(lambda _: self._making.pop(key))
        return await asyncio.shield(self._making[key])

    async def _find_or_make(self, job: Job, name: str, entry: str, request: dict[str, str]) -> Part:
        held = await self._database.read(partial(store.parts_of_job, job=job))
        if name in held:
            return held[name]
        facts = {
            "task": job.task,
            "options": job.options,
            "result": job.result,
            "arrays": job.arrays,
        }
        sources = {name: part for name, part in held.items() if not name.startswith(_PREFIX)}
        done = await call_worker(
            self._slots,
            entry,
            sources | {"request": inline(orjson.dumps(request | facts))},
            self._limit,
        )
        made = done.parts["file"]
        async with self._blobs.discarding_on_refusal([made]):
            kept = await self._database.write(partial(store.attach, job=job, name=name, part=made))
        if kept.blob != made.blob:
            await self._blobs.discard([made.blob])
        return kept
