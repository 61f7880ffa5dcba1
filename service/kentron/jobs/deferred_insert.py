"""A new job's first write, which may be its only one.

A caller that waits for the result does not know the job's id yet, so the insert of a small job can
be delayed briefly. If the job finishes in that time, it is inserted in its final state.
"""

import asyncio

from kentron.jobs.storage.blobs import Blobs, Parts
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.schema import Job
from kentron.jobs.storage.store import SharedInputs, insert_job

_MAX_DELAY_SECONDS = 0.25  # bounds how long a queued job is unlisted; a running one flushes sooner


class DeferredInsert:
    def __init__(
        self,
        database: Database,
        blobs: Blobs,
        job: Job,
        inputs: Parts,
        shared: SharedInputs,
        max_delay: float,
    ) -> None:
        """`max_delay` is how many seconds the caller would wait for the result anyway."""
        loop = asyncio.get_running_loop()
        self._job, self._parts = job, inputs
        self._due: asyncio.Future[None] = loop.create_future()
        delay = min(max_delay, _MAX_DELAY_SECONDS) if job.small and _are_inline(inputs) else 0
        self._timer = loop.call_later(delay, self._begin)
        self.stored = asyncio.create_task(self._write(database, blobs, shared))

    async def flush(self, state: Job, outputs: Parts) -> bool:
        """Complete the insert now. Returns whether it stored `state` rather than the queued job.

        It can do so only if it has not begun, `state` is final, and the outputs are inline.
        """
        if not self._due.done() and state.finished_at and _are_inline(outputs):
            self._job, self._parts = state, self._parts | outputs
        self._begin()
        if not self.stored.done():
            await asyncio.wait([self.stored])
        succeeded = not self.stored.cancelled() and not self.stored.exception()
        return succeeded and self.stored.result() is state

    def _begin(self) -> None:
        self._timer.cancel()
        if not self._due.done():
            self._due.set_result(None)

    async def _write(self, database: Database, blobs: Blobs, shared: SharedInputs) -> Job:
        await self._due
        if not _are_inline(self._parts):
            await asyncio.to_thread(blobs.sync, self._parts.values())
        return await database.write(insert_job, self._job, self._parts, shared)


def _are_inline(parts: Parts) -> bool:
    return not any(part.blob for part in parts.values())
