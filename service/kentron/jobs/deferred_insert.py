"""A new job's first write, which may be its only one.

A caller that waits for the result has not been told of its job yet. So the row of a small job is
put off for a moment, and if the job ends meanwhile, it is written in its final state.
"""

import asyncio
from functools import partial

from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import Blobs, Part
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.store import Job, SharedInputs

_LONGEST_DELAY_SECONDS = 0.25  # in the queue; a run hastens the write when it claims the job


class DeferredInsert:
    def __init__(
        self,
        database: Database,
        blobs: Blobs,
        job: Job,
        held: dict[str, Part],
        borrowed: SharedInputs,
        patience: float,
    ) -> None:
        """`patience` is how long the caller would wait anyway, while the job computes."""
        loop = asyncio.get_running_loop()
        self._job, self._held = job, held
        self._due: asyncio.Future[None] = loop.create_future()
        delay = min(patience, _LONGEST_DELAY_SECONDS) if job.small and _are_inline(held) else 0
        self._timer = loop.call_later(delay, self._begin)
        self.stored = asyncio.create_task(self._write(database, blobs, borrowed))

    async def hasten(self, state: Job, outputs: dict[str, Part]) -> bool:
        """Begin the write if it has not begun, with a final `state` in place of the queued one.

        Waits for it, and returns whether `state` is what it stored.
        """
        if not self._due.done() and state.finished_at and _are_inline(outputs):
            self._job, self._held = state, self._held | outputs
        self._begin()
        if not self.stored.done():
            await asyncio.wait([self.stored])
        succeeded = not self.stored.cancelled() and not self.stored.exception()
        return succeeded and self.stored.result() is state

    def _begin(self) -> None:
        self._timer.cancel()
        if not self._due.done():
            self._due.set_result(None)

    async def _write(self, database: Database, blobs: Blobs, borrowed: SharedInputs) -> Job:
        """Gives the job as stored, or the earlier one that has its idempotency key."""
        await self._due
        if not _are_inline(self._held):
            await asyncio.to_thread(blobs.sync, self._held.values())
        accept = partial(store.accept, job=self._job, held=self._held, borrowed=borrowed)
        return await database.write(accept)


def _are_inline(parts: dict[str, Part]) -> bool:
    return not any(part.blob for part in parts.values())
