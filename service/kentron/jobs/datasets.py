"""The operations on datasets that the API calls."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from kentron.jobs.derived import call_worker
from kentron.jobs.run import Resources
from kentron.jobs.storage import listing, store
from kentron.jobs.storage.blobs import Parts, inline
from kentron.jobs.storage.quota import size_of
from kentron.jobs.storage.schema import Dataset

type _WaitFor = Callable[[Coroutine[Any, Any, str]], Awaitable[str]]


class NewDataset(NamedTuple):
    owner: str
    parts: Parts
    keep_for: float | None = None
    idempotency_key: str | None = None
    fingerprint: str | None = None


class Datasets:
    def __init__(self, resources: Resources, timeout: float) -> None:
        self._database, self._blobs = resources.database, resources.blobs
        self._slots, self._quota = resources.slots, resources.quota
        self._timeout = timeout

    async def add(self, new: NewDataset, wait_for: _WaitFor) -> Dataset:
        """Store an upload, taking ownership of its blobs. A repeat gets the earlier dataset.

        `wait_for` awaits the inspection, which may queue for long, and raises to give up.
        """
        dataset_id = store.new_id()
        async with self._blobs.discarding_on_error(new.parts.values()):
            stored = await self._find_repeated(new) or await self._insert(dataset_id, new, wait_for)
        if stored.id != dataset_id:
            await self._blobs.discard(part.blob for part in new.parts.values())
        return stored

    async def find(self, owner: str, dataset_id: str) -> Dataset:
        return await self._database.read(store.find_dataset, owner, dataset_id)

    async def preview(self, owner: str, dataset_id: str, options: bytes) -> str:
        """Returns a `Preview` as JSON. Nothing is stored."""
        shared = store.SharedInputs({"input": dataset_id}, None)
        parts = await self._database.read(store.shared_parts, owner, shared)
        parts["options"] = inline(options)
        return (await call_worker(self._slots, owner, "preview", parts, self._timeout)).result

    async def page(self, owner: str, before: str | None, limit: int) -> tuple[list[Dataset], bool]:
        """Returns the newest datasets, and whether there are older ones."""
        return await self._database.read(listing.list_datasets, owner, before, limit)

    async def delete(self, owner: str, dataset_id: str) -> None:
        freed = await self._database.write(store.delete_dataset, owner, dataset_id, essential=True)
        self._quota.note_deletion(owner)
        await self._blobs.discard(freed)

    async def _find_repeated(self, new: NewDataset) -> Dataset | None:
        """Spares a repeat the worker and the quota. The insert settles a race with the first."""
        if not (key := new.idempotency_key):
            return None
        earlier = await self._database.read(store.find_dataset_by_key, new.owner, key)
        return earlier if earlier and store.is_repeat(earlier, new.fingerprint) else None

    async def _insert(self, dataset_id: str, new: NewDataset, wait_for: _WaitFor) -> Dataset:
        async with self._quota.reserving(new.owner, size_of(new.parts)):
            shape = orjson.loads(await wait_for(self._inspect(new.owner, new.parts)))
            now = time.time()
            created_at = datetime.fromtimestamp(now, UTC).isoformat()
            upload = {"bytes": new.parts["input"].size, "created_at": created_at}
            dataset = Dataset(
                id=dataset_id,
                owner=new.owner,
                description=orjson.dumps({"id": dataset_id} | shape | upload).decode(),
                idempotency_key=new.idempotency_key,
                fingerprint=new.fingerprint,
                expires_at=new.keep_for and now + new.keep_for,
            )
            return await self._database.write(store.insert_dataset, dataset, new.parts)

    async def _inspect(self, owner: str, parts: Parts) -> str:
        """Have a worker find the table's shape while the parts are made durable."""
        syncing = asyncio.create_task(asyncio.to_thread(self._blobs.sync, parts.values()))
        try:
            if not (self._slots.engine.is_local or self._blobs.is_local):
                await syncing  # workers elsewhere cannot read the staging folder
            return (await call_worker(self._slots, owner, "dataset", parts, self._timeout)).result
        finally:
            await syncing
