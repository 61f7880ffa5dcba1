"""Limits the bytes that each tenant stores. Without a limit it does no work.

Use is measured from the tables, so no counter can drift, and replicas share no row to contend for.
Between measurements, a replica adds what it has written itself.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import sqlalchemy as sa

from kentron.errors import QuotaExceededError, UnavailableError
from kentron.jobs.storage.blobs import Parts
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.schema import datasets, is_alive, jobs, models, parts, versions

_REST_FACTOR = 10  # a measurement is trusted for this many times its duration, to bound the load
_QUICK_SECONDS = 0.1  # a request can wait this long for a measurement without anyone noticing


@dataclass
class _Account:
    stored: int = 0  # the last measurement, plus what was written since it began
    reserved: int = 0  # for the writes in progress
    is_quick: bool = True  # to measure
    trusted_until: float = 0
    has_shrunk: bool = False  # since the last measurement began
    measuring: asyncio.Task[None] | None = None


class Quota:
    def __init__(self, database: Database, limit: int | None) -> None:
        self.limit, self._database = limit, database
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)

    @asynccontextmanager
    async def reserving(self, owner: str, size: int) -> AsyncIterator[None]:
        """Hold room for a write, or raise. A write of no bytes always has room."""
        if not self.limit or not size:
            yield
            return
        account, room = self._accounts[owner], self.limit - size
        await self._refresh(owner, seems_full=account.stored + account.reserved > room)
        if (used := account.stored + account.reserved) > room:
            raise QuotaExceededError(
                f"This needs {size:,} bytes of storage, and the tenant uses {used:,} of its "
                f"{self.limit:,} (KENTRON_MAX_TENANT_BYTES). Delete jobs or datasets, and send "
                "`keep_for` to have new ones expire."
            )
        account.reserved += size
        try:
            yield
            account.stored += size
        finally:
            account.reserved -= size

    def note_deletion(self, owner: str) -> None:
        self._accounts[owner].has_shrunk = True

    async def _refresh(self, owner: str, seems_full: bool) -> None:
        """A slow measurement runs in the background, unless it could avert a refusal."""
        account = self._accounts[owner]
        may_have_room = seems_full and (account.is_quick or account.has_shrunk)
        if not account.measuring and (may_have_room or time.monotonic() >= account.trusted_until):
            account.measuring = asyncio.create_task(self._measure(owner))
        if account.measuring and (seems_full or account.is_quick):
            await asyncio.shield(account.measuring)

    async def _measure(self, owner: str) -> None:
        account = self._accounts[owner]
        began, before, account.has_shrunk = time.monotonic(), account.stored, False
        try:
            with suppress(UnavailableError):  # the write that follows reports an outage
                measured = await self._database.read(stored_bytes, owner)
                account.stored += measured - before
                seconds = time.monotonic() - began
                account.is_quick = seconds < _QUICK_SECONDS
                account.trusted_until = time.monotonic() + _REST_FACTOR * seconds
        finally:
            account.measuring = None


def size_of(named: Parts) -> int:
    return sum(part.size for part in named.values())


def stored_bytes(connection: sa.Connection, owner: str) -> int:
    """The size of an owner's unexpired parts and records. A shared blob counts once."""
    own_jobs, own_datasets = (
        sa.select(table.c.id).filter_by(owner=owner).where(is_alive(table))
        for table in (jobs, datasets)
    )
    own_models = sa.select(models.c.id).filter_by(owner=owner)
    own_versions = sa.select(versions.c.id).where(versions.c.model.in_(own_models))
    size = sa.case(
        (parts.c.blob.is_(None), sa.func.sum(parts.c.size)), else_=sa.func.max(parts.c.size)
    )
    own_parts = parts.c.holder.in_(sa.union_all(own_jobs, own_datasets, own_versions))
    by_blob = sa.select(size.label("size")).where(own_parts).group_by(parts.c.blob).subquery()
    documents = jobs.c.options, jobs.c.result, jobs.c.arrays, jobs.c.error
    queries = [
        sa.select(sa.func.sum(by_blob.c.size)),
        own_jobs.with_only_columns(*(sa.func.sum(sa.func.length(text)) for text in documents)),
        own_datasets.with_only_columns(sa.func.sum(sa.func.length(datasets.c.description))),
    ]
    rows = [connection.execute(query, {"now": time.time()}).one() for query in queries]
    return sum(int(total or 0) for row in rows for total in row)
