"""Named models on the server."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from kentron.client.blocking import Blocking, blocking, iterate, run
from kentron.client.connection import Connection, idempotency_key
from kentron.client.jobs import AsyncJob, Job
from kentron.errors import OptionError
from kentron.schemas.models import (
    Assignment,
    AssignOptions,
    ModelPage,
    ModelSummary,
    NamedModel,
    NewVersion,
)
from kentron.schemas.payloads import Data, form_fields, frame_cells, is_frame, payload
from kentron.schemas.results import Result


class AsyncModels:
    """`client.models`. Iterating over it gives the tenant's models, in the order of their names."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def put(
        self,
        name: str,
        job: Result | AsyncJob[Any] | str,
        cluster_names: Sequence[str] | None = None,
    ) -> ModelSummary:
        """Make a new version of `name` from a job, or from another model's name."""
        if isinstance(job, AsyncJob):
            await job.wait()
            job = job.id
        elif isinstance(job, Result) and not (job := job.job_id):
            raise OptionError("That result is the library's. Use `save_model`, then `put_file`.")
        new = NewVersion.parse({"job": job, "cluster_names": cluster_names})
        return await self._put(name, new.model_dump_json().encode())

    async def put_file(self, name: str, path: str | os.PathLike[str]) -> ModelSummary:
        """Make a new version from an exported file."""
        file = Path(path)
        return await self._put(name, await self._connection.encode(file, file.read_bytes))

    async def get(self, name: str) -> NamedModel:
        return NamedModel.model_validate(await self._connection.request("GET", _path(name)))

    async def __aiter__(self) -> AsyncIterator[ModelSummary]:
        async for page in self._connection.pages("/v1/models"):
            for model in ModelPage.model_validate(page).models:
                yield model

    async def assign(
        self, /, name: str, data: Data, version: int | None = None, **reading: Any
    ) -> Assignment:
        """Label up to 10,000 rows at once. Nothing is stored."""
        query = form_fields(AssignOptions, reading | {"version": version})
        content = await self._connection.encode(data, lambda: _assign_body(data))
        path = f"{_path(name)}/assign"
        record = await self._connection.request("POST", path, params=query or None, content=content)
        for field, dtype in (("labels", np.int32), ("distances", float), ("unusual", bool)):
            record[field] = np.array(record[field], dtype)
        return Assignment.model_validate(record)

    async def roll_back(self, name: str, version: int | None = None) -> ModelSummary:
        """Point the name at `version`, or at the one that the current one replaced."""
        if version is None:  # it is found here, so that a retry cannot go back twice
            version = (await self.get(name)).previous
        path = f"{_path(name)}/rollback"
        record = await self._connection.request("POST", path, json={"version": version})
        return ModelSummary.model_validate(record)

    async def delete(self, name: str, version: int | None = None) -> None:
        """Remove one version, or without one the model and all its versions."""
        suffix = "" if version is None else f"/versions/{version:d}"
        await self._connection.request("DELETE", _path(name) + suffix)

    async def export(self, name: str, version: int | None = None) -> bytes:
        """The file that `put_file` and `kentron.load_model` take."""
        return await self._download(f"{_path(name)}/export.json", version=version)

    async def sql(
        self,
        name: str,
        table: str,
        schema: str | None = None,
        columns: Sequence[str] | None = None,
        version: int | None = None,
    ) -> str:
        """One SELECT that labels `table`. `columns` are its names for the model's columns."""
        query = {"table": table, "schema": schema, "column": columns and list(columns)}
        return (
            await self._download(f"{_path(name)}/export.sql", version=version, **query)
        ).decode()

    async def _put(self, name: str, content: bytes) -> ModelSummary:
        headers = idempotency_key()
        record = await self._connection.request(
            "PUT", _path(name), content=content, headers=headers
        )
        return ModelSummary.model_validate(record)

    async def _download(self, path: str, **query: Any) -> bytes:
        given = {name: value for name, value in query.items() if value is not None}
        return (await self._connection.send("GET", path, params=given)).content


class Models(Blocking[AsyncModels]):
    __doc__ = AsyncModels.__doc__

    put_file = blocking(AsyncModels.put_file)
    get = blocking(AsyncModels.get)
    assign = blocking(AsyncModels.assign)
    roll_back = blocking(AsyncModels.roll_back)
    delete = blocking(AsyncModels.delete)
    export = blocking(AsyncModels.export)
    sql = blocking(AsyncModels.sql)

    def put(
        self, name: str, job: Result | Job[Any] | str, cluster_names: Sequence[str] | None = None
    ) -> ModelSummary:
        source = job._wrapped if isinstance(job, Job) else job
        return run(self._wrapped.put(name, source, cluster_names))

    def __iter__(self) -> Iterator[ModelSummary]:
        return iterate(aiter(self._wrapped))


def _assign_body(data: Data) -> bytes:
    if is_frame(data):  # `assign` does not take Arrow
        columns = frame_cells(data)
        rows = zip(*columns.values(), strict=True)
        is_numbered = list(columns) == [f"Unnamed: {at + 1}" for at in range(len(columns))]
        data = rows if is_numbered else (dict(zip(columns, row, strict=True)) for row in rows)
    with payload({"data": data} if isinstance(data, dict) else data) as file:
        return file.read()


def _path(name: str) -> str:
    return f"/v1/models/{quote(name, safe='').replace('.', '%2E')}"
