"""Tracks the other replicas: which are alive, and how far their jobs have come.

It polls the database, because LISTEN and session locks do not survive a database restart or a
connection pooler.
"""

import asyncio
from contextlib import suppress
from itertools import count

import msgspec

from kentron.errors import UnavailableError
from kentron.jobs import leases
from kentron.jobs.engines.messages import Progress
from kentron.jobs.storage import store
from kentron.jobs.storage.database import Database

HEARTBEAT_SECONDS = 0.25  # four beats fit in the shortest `takeover_seconds` that settings allow
_POLL_SECONDS = 0.025  # the latency that waiting on another replica's job may add

_decode_progress = msgspec.json.Decoder(dict[str, Progress]).decode


class Peers:
    def __init__(self, database: Database, replica: str, takeover_seconds: float) -> None:
        self.progress: dict[str, Progress] = {}  # by id, for the jobs that other replicas run
        self._database, self._replica = database, replica
        # A peer's silence is counted in this replica's heartbeats, so no clocks are compared and a
        # database outage makes nobody look dead. On SQLite, any other replica is a dead one.
        self._max_missed = takeover_seconds / HEARTBEAT_SECONDS if database.is_shared else 0
        self._beats = count()
        self._missed: dict[tuple[str, int], int] = {}  # by replica and its latest beat
        self._waiters: dict[asyncio.Event, str] = {}  # the id of the job that each waits for
        self._poller: asyncio.Task[None] | None = None

    async def heartbeat(self, own_progress: dict[str, Progress]) -> None:
        """Renew this replica's lease, and revoke the leases of dead replicas."""
        own = leases.Heartbeat(next(self._beats), msgspec.json.encode(own_progress).decode())
        others = await self._database.write(leases.renew, self._replica, own, essential=True)
        self.progress = {}
        for other in others.values():
            self.progress |= _decode_progress(other.progress)
        latest = [(replica, other.beats) for replica, other in others.items()]
        self._missed = {beat: self._missed.get(beat, 0) + 1 for beat in latest}
        if dead := [beat[0] for beat in latest if self._missed[beat] > self._max_missed]:
            await self._database.write(leases.revoke, dead, essential=True)

    async def wait(self, job_id: str) -> None:
        """Wait until the job finishes or is deleted, or until `release_waiters` is called."""
        self._waiters[waiter := asyncio.Event()] = job_id
        if not self._poller or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            await waiter.wait()
        finally:  # also on a timeout, so that polling stops with the last waiter
            del self._waiters[waiter]

    def release_waiters(self) -> None:
        for waiter in self._waiters:
            waiter.set()

    async def _poll(self) -> None:
        """Serve all waiters with one query per round, for as long as there are any."""
        while waiters := dict(self._waiters):
            with suppress(UnavailableError):
                unfinished = await self._database.read(store.unfinished_ids, set(waiters.values()))
                for waiter, job_id in waiters.items():
                    if job_id not in unfinished:
                        waiter.set()
            await asyncio.sleep(_POLL_SECONDS)
