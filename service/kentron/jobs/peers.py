"""What a replica knows of the others: who is alive, and how their jobs are doing.

It learns all this by polling the database, which needs no session to last through a restart of
the database or behind a connection pooler.
"""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import count

import msgspec

from kentron.errors import UnavailableError
from kentron.jobs import leases
from kentron.jobs.leases import Heartbeat
from kentron.jobs.messages import Progress
from kentron.jobs.storage import store
from kentron.jobs.storage.database import Database

BEAT_SECONDS = 0.25
_WATCH_SECONDS = 0.025

_read_progress = msgspec.json.Decoder(dict[str, Progress]).decode


class Peers:
    def __init__(self, database: Database, replica: str, takeover_seconds: float) -> None:
        self.progress: dict[str, Progress] = {}  # of the jobs that the others are running
        self._database, self._replica = database, replica
        # Silence is counted in this replica's own beats. So no clocks are compared, and nobody is
        # taken for dead because the database was down. A server on SQLite has no living peer.
        self._patience = takeover_seconds / BEAT_SECONDS if database.is_shared else 0
        self._beats = count()
        self._silences: dict[tuple[str, int], int] = {}
        self._watched: dict[str, asyncio.Event] = {}
        self._watcher: asyncio.Task[None] | None = None

    async def beat(self, own_progress: dict[str, Progress]) -> None:
        """Renew this replica's lease, and end those of the dead."""
        pulse = Heartbeat(next(self._beats), msgspec.json.encode(own_progress).decode())
        others = await self._database.write(
            partial(leases.beat, replica=self._replica, pulse=pulse), frees_room=True
        )
        self.progress = {
            job: progress
            for other in others.values()
            for job, progress in _read_progress(other.progress).items()
        }
        heard = [(replica, other.beats) for replica, other in others.items()]
        self._silences = {last: self._silences.get(last, 0) + 1 for last in heard}
        if dead := [last[0] for last in heard if self._silences[last] > self._patience]:
            await self._database.write(partial(leases.dismiss, dead=dead), frees_room=True)

    async def ended(self, job_id: str) -> None:
        """Returns once the job has a final state or is gone, or `release_waiters` is called."""
        ended = self._watched.setdefault(job_id, asyncio.Event())
        if not self._watcher or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        await ended.wait()

    def release_waiters(self) -> None:
        while self._watched:
            self._watched.popitem()[1].set()

    async def _watch(self) -> None:
        """One query serves every waiter."""
        while job_ids := list(self._watched):
            with suppress(UnavailableError):
                going = await self._database.read(partial(store.unfinished, job_ids=job_ids))
                for job_id in self._watched.keys() & set(job_ids) - going:
                    self._watched.pop(job_id).set()
            await asyncio.sleep(_WATCH_SECONDS)
