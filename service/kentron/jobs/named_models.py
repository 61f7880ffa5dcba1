"""The operations on named models that the API calls."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import msgspec
import orjson
import sqlalchemy as sa

from kentron.errors import OptionError, counted
from kentron.jobs.derived import call_worker
from kentron.jobs.engines.messages import Done
from kentron.jobs.run import Resources
from kentron.jobs.serving import Serving
from kentron.jobs.storage import holders, named_models, store
from kentron.jobs.storage.blobs import Part, Parts, inline
from kentron.jobs.storage.named_models import Content, History, Request
from kentron.jobs.storage.quota import size_of
from kentron.jobs.storage.schema import Version
from kentron.schemas.models import CLUSTER_NAMES, ModelFacts, ModelReference, NewVersion

type _WaitFor = Callable[[Coroutine[Any, Any, Done]], Awaitable[Done]]


class _Outline(msgspec.Struct):
    """The fields of a job's result that describe its model."""

    k: int
    columns: list[str]


class NamedModels:
    def __init__(self, resources: Resources, serving: Serving, timeout: float) -> None:
        self._database, self._blobs, self._slots, self._quota = resources
        self._serving, self._timeout = serving, timeout

    async def add(self, request: Request, new: NewVersion) -> Version:
        """Make a version from a job or another version, whose blobs it shares."""
        if earlier := await self._database.read(named_models.find_repeated, request):
            return earlier
        parts = (await self._database.read(_content, request.owner, new)).parts
        copied = sum(part.size for part in parts.values() if not part.blob)
        async with self._quota.reserving(request.owner, copied):
            version = await self._database.write(_add, request, store.new_id(), new)
        self._serving.note_change(request.owner, request.name)
        return version

    async def add_exported(self, request: Request, file: Part, wait_for: _WaitFor) -> Version:
        """Make a version from an export, once a worker has checked it."""
        if earlier := await self._database.read(named_models.find_repeated, request):
            return earlier
        if not (self._slots.engine.is_local or self._blobs.is_local):
            await asyncio.to_thread(self._blobs.sync, [file])  # or workers elsewhere cannot read it
        done = await wait_for(self._call(request.owner, "model_import", {"input": file}))
        content, version_id = Content(done.parts, done.result, None), store.new_id()
        async with (
            self._blobs.discarding_on_error(done.parts.values()),
            self._quota.reserving(request.owner, size_of(done.parts)),
        ):
            version = await self._database.write(
                named_models.add_version, request, version_id, content
            )
        if version.id != version_id:
            await self._blobs.discard(part.blob for part in done.parts.values())
        self._serving.note_change(request.owner, request.name)
        return version

    async def find(self, owner: str, reference: ModelReference) -> Version:
        return await self._database.read(named_models.find_version, owner, reference)

    async def history(self, owner: str, name: str) -> History:
        return await self._database.read(named_models.find_history, owner, name)

    async def page(self, owner: str, after: str, limit: int) -> dict[str, Version]:
        return await self._database.read(named_models.list_models, owner, after, limit)

    async def roll_back(self, owner: str, reference: ModelReference) -> Version:
        write = self._database.write(named_models.roll_back, owner, reference, essential=True)
        version = await write
        self._serving.note_change(owner, reference.name)
        return version

    async def delete(self, owner: str, reference: ModelReference) -> None:
        freed = await self._database.write(named_models.delete, owner, reference, essential=True)
        self._serving.note_change(owner, reference.name)
        if not reference.version:
            self._serving.counts.pop((owner, reference.name), None)
        self._quota.note_deletion(owner)
        await self._blobs.discard(freed)

    async def export(self, owner: str, reference: ModelReference, **request: Any) -> Part:
        """Have a worker write the file. The caller owns its blob."""
        content = await self._database.read(named_models.find_content, owner, reference)
        asked = inline(orjson.dumps(request | {"facts": orjson.Fragment(content.facts)}))
        done = await self._call(owner, "model_export", content.parts | {"request": asked})
        return done.parts["file"]

    async def _call(self, owner: str, entry: str, parts: Parts) -> Done:
        return await call_worker(self._slots, owner, entry, parts, self._timeout)


def _add(connection: sa.Connection, request: Request, version_id: str, new: NewVersion) -> Version:
    content = _content(connection, request.owner, new, lock=True)
    return named_models.add_version(connection, request, version_id, content)


def _content(connection: sa.Connection, owner: str, new: NewVersion, lock: bool = False) -> Content:
    if reference := ModelReference.parse(new.job):
        parts, text, job_id = named_models.find_content(connection, owner, reference, lock)
        facts = ModelFacts.model_validate_json(text)
    else:
        job = store.find_job(connection, owner, job_id := new.job, lock)
        parts = store.model_parts(connection, job)
        outline = msgspec.json.decode(job.result or "", type=_Outline)
        facts = ModelFacts(task=job.task, k=outline.k, columns=outline.columns)
        # A refit keeps the numbers of the clusters that it started from, and so their names.
        if inherited := holders.parts_of(connection, job.id, f"source/{CLUSTER_NAMES}"):
            facts.cluster_names = orjson.loads(inherited.popitem()[1].content or b"")
    if new.cluster_names is not None:
        facts.cluster_names = new.cluster_names or None
    parts.pop(CLUSTER_NAMES, None)
    if names := facts.cluster_names:
        if len(names) != facts.k:
            given = counted(len(names), "name")
            raise OptionError(f"`cluster_names` has {given}, but the model's k is {facts.k:,}.")
        parts[CLUSTER_NAMES] = inline(orjson.dumps(names))
    return Content(parts, facts.model_dump_json(), job_id)
