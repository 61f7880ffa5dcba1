"""Named models on the server."""

import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from kentron.client.connection import Connection
from kentron.client.jobs import Job
from kentron.errors import OptionError
from kentron.schemas.models import (
    Assignment,
    AssignOptions,
    ModelPage,
    ModelSummary,
    NamedModel,
    NewVersion,
)
from kentron.schemas.payloads import Data, as_frame, form_fields, payload
from kentron.schemas.results import Result


class Models:
    """`client.models`. Iterating over it gives the tenant's models, in the order of their names."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def put(
        self, name: str, job: Result | Job[Any] | str, cluster_names: Sequence[str] | None = None
    ) -> ModelSummary:
        """Make a new version of `name` from a job, or from another model's name."""
        if isinstance(job, Job):
            job.wait()
        source = job if isinstance(job, str) else job.id if isinstance(job, Job) else job.job_id
        if source is None:
            raise OptionError("That result is the library's. Use `save_model`, then `put_file`.")
        new = NewVersion.parse({"job": source, "cluster_names": cluster_names})
        return self._put(name, new.model_dump_json().encode())

    def put_file(self, name: str, path: str | os.PathLike[str]) -> ModelSummary:
        """Make a new version from an exported file."""
        return self._put(name, Path(path).read_bytes())

    def get(self, name: str) -> NamedModel:
        return NamedModel.model_validate(self._connection.request("GET", _path(name)))

    def __iter__(self) -> Iterator[ModelSummary]:
        query: dict[str, str] = {}
        while True:
            record = self._connection.request("GET", "/v1/models", params=query)
            yield from (page := ModelPage.model_validate(record)).models
            if not page.next:
                return
            query = {"after": page.models[-1].name}

    def assign(
        self, name: str, data: Data, version: int | None = None, **reading: Any
    ) -> Assignment:
        """Label up to 10,000 rows at once. Nothing is stored."""
        query = form_fields(AssignOptions, reading | {"version": version})
        if (frame := as_frame(data)) is not None:  # `assign` does not take Arrow
            is_numbered = frame.columns == [f"Unnamed: {at + 1}" for at in range(frame.width)]
            data = frame.rows() if is_numbered else frame.to_dicts()
        with payload({"data": data} if isinstance(data, dict) else data) as file:
            content = file.read()
        path = f"{_path(name)}/assign"
        record = self._connection.request("POST", path, params=query, content=content)
        for field, dtype in (("labels", np.int32), ("distances", float), ("unusual", bool)):
            record[field] = np.array(record[field], dtype)
        return Assignment.model_validate(record)

    def roll_back(self, name: str, version: int | None = None) -> ModelSummary:
        """Point the name at `version`, or at the one that the current one replaced."""
        if version is None:  # it is found here, so that a retry cannot go back twice
            version = self.get(name).previous
        path = f"{_path(name)}/rollback"
        record = self._connection.request("POST", path, json={"version": version})
        return ModelSummary.model_validate(record)

    def delete(self, name: str, version: int | None = None) -> None:
        """Remove one version, or without one the model and all its versions."""
        suffix = "" if version is None else f"/versions/{version:d}"
        self._connection.request("DELETE", _path(name) + suffix)

    def export(self, name: str, version: int | None = None) -> bytes:
        """The file that `put_file` and `kentron.load_model` take."""
        return self._download(f"{_path(name)}/export.json", version=version)

    def sql(
        self,
        name: str,
        table: str,
        schema: str | None = None,
        columns: Sequence[str] | None = None,
        version: int | None = None,
    ) -> str:
        """One SELECT that labels `table`. `columns` are its names for the model's columns."""
        query = {"table": table, "schema": schema, "column": columns and list(columns)}
        return self._download(f"{_path(name)}/export.sql", version=version, **query).decode()

    def _put(self, name: str, content: bytes) -> ModelSummary:
        headers = {"Idempotency-Key": uuid.uuid4().hex}  # so that a retry makes no second version
        record = self._connection.request("PUT", _path(name), content=content, headers=headers)
        return ModelSummary.model_validate(record)

    def _download(self, path: str, **query: Any) -> bytes:
        given = {name: value for name, value in query.items() if value is not None}
        return self._connection.stream("GET", path, b"".join, params=given)


def _path(name: str) -> str:
    return f"/v1/models/{quote(name, safe='').replace('.', '%2E')}"
