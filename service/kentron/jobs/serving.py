"""Assigns rows with named models. A call stores nothing, and seldom touches the database."""

import asyncio
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from kentron.errors import NotFoundError, RelayedError, UnavailableError
from kentron.jobs.engines.messages import Assign, Assigned, Failed
from kentron.jobs.engines.serving import ServingProcess
from kentron.jobs.storage import holders, named_models
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.schema import Version
from kentron.schemas.models import ModelReference
from kentron.settings import Settings

_REFRESH_SECONDS = 0.3  # an older lookup is repeated in the background
_STALE_SECONDS = 0.7  # a call waits for that, so that every replica follows a change within 1 s
_LOOKUP_SECONDS = 0.25  # how long it waits; past that the database is taken to be out of reach
_QUICK_MODEL_BYTES = 1 << 20  # a row is compared with a model this small in under a millisecond
_QUICK_BODY_BYTES = 16 << 10  # as quick to read, and enough for a row of 768 numbers


@dataclass
class RowCounts:
    assigned: int = 0
    unusual: int = 0


@dataclass
class _Lookup:
    """What a reference last resolved to."""

    version: Version
    read_at: float
    refreshing: asyncio.Task[None] | None = None


class Serving:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.counts: dict[tuple[str, str], RowCounts] = defaultdict(RowCounts)  # by owner and name
        self.process = ServingProcess(settings)
        self._database = database
        self._lookups: dict[tuple[str, ModelReference], _Lookup] = {}
        self._changes = Counter[tuple[str, str]]()  # by owner and name

    async def start(self) -> None:
        """A server without models does not spend the process's memory."""
        if await self._database.read(named_models.has_any):
            self.process.start()

    def note_change(self, owner: str, name: str) -> None:
        """Make the next call see a change that this replica has just committed."""
        self._changes[owner, name] += 1
        for key in [key for key in self._lookups if (key[0], key[1].name) == (owner, name)]:
            del self._lookups[key]
        self.process.start()

    async def assign(
        self, owner: str, reference: ModelReference, body: bytes, options: bytes
    ) -> bytes:
        """Returns the answer as JSON. `options` are the reading options as JSON, or empty."""
        version = await self._resolve(owner, reference)
        call = Assign(version.id, version.number, body, options)
        is_quick = version.size <= _QUICK_MODEL_BYTES and len(body) <= _QUICK_BODY_BYTES
        answer = await self.process.call(call, is_quick)
        while not isinstance(answer, Assigned | Failed):
            if not (parts := await self._database.read(holders.parts_of, call.version_id)):
                # The version was deleted since the lookup, so the name may point elsewhere now.
                version = await self._look_up(owner, reference)
                call = Assign(version.id, version.number, body, options)
            call.parts = parts
            answer = await self.process.call(call, is_quick=False)
        if isinstance(answer, Failed):
            raise RelayedError(answer.problem)
        counts = self.counts[owner, reference.name]
        counts.assigned += answer.rows
        counts.unusual += answer.unusual
        return answer.document

    async def _resolve(self, owner: str, reference: ModelReference) -> Version:
        if not (lookup := self._lookups.get(key := (owner, reference))):
            return await self._look_up(owner, reference)
        age = time.monotonic() - lookup.read_at
        if age > _REFRESH_SECONDS and not lookup.refreshing:
            lookup.refreshing = asyncio.create_task(self._refresh(lookup, owner, reference))
        if age <= _STALE_SECONDS or not lookup.refreshing:
            return lookup.version
        await asyncio.wait([lookup.refreshing], timeout=_LOOKUP_SECONDS)
        lookup.read_at = time.monotonic()  # during an outage, later calls need not wait too
        current = self._lookups.get(key)
        return current.version if current else await self._look_up(owner, reference)

    async def _refresh(self, lookup: _Lookup, owner: str, reference: ModelReference) -> None:
        try:
            await self._look_up(owner, reference)
        except NotFoundError:
            self._lookups.pop((owner, reference), None)
        except UnavailableError:  # the last known version goes on serving
            lookup.read_at = time.monotonic()
        finally:
            lookup.refreshing = None

    async def _look_up(self, owner: str, reference: ModelReference) -> Version:
        changes, read_at = self._changes[owner, reference.name], time.monotonic()
        version = await self._database.read(named_models.find_version, owner, reference)
        version.facts = ""  # not needed here, and as long as the model is wide
        if changes == self._changes[owner, reference.name]:  # or the read may have missed one
            self._lookups[owner, reference] = _Lookup(version, read_at)
        return version
