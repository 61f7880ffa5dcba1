"""A job on the server."""

import sys
from collections.abc import Callable, Container, Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.lib import format as npy

from kentron.client.connection import Connection
from kentron.errors import JobStateError, RelayedError
from kentron.schemas.fields import array_fields
from kentron.schemas.jobs import Delivery, Progress, Status
from kentron.schemas.registry import TASKS
from kentron.schemas.results import Result


class Job[Outcome: Result]:
    def __init__(self, connection: Connection, record: dict[str, Any]) -> None:
        self.id: str = record["id"]
        self.record = record  # as the server last gave it
        self._connection, self._path = connection, f"/v1/jobs/{self.id}"

    def status(self, wait: float = 0) -> Status:
        """Asks the server, which waits up to `wait` seconds for the job to end."""
        if not self.record["finished_at"]:
            path, headers = f"{self._path}?inline=false", {"Prefer": f"wait={wait:.3f}"}
            self.record = self._connection.request("GET", path, headers=headers)
        return cast(Status, self.record["status"])

    def wait(self, on_progress: Callable[[Progress], object] | None = None) -> None:
        """Wait until the job has succeeded. If it fails or is cancelled, raise."""
        while self.status(wait=0.1 if on_progress else 30) in ("queued", "running"):
            if on_progress:
                on_progress(Progress(**self.record["progress"]))
        if self.record["error"]:
            raise RelayedError(self.record["error"])
        if self.record["status"] != "succeeded":
            raise JobStateError("The job was cancelled.")

    def result(self) -> Outcome:
        """Wait for the result. Arrays of numbers come as NumPy arrays."""
        self.wait()
        schema, fields = TASKS[self.record["task"]].result, dict(self.record["result"])
        for name, marker in array_fields(schema).items():
            if name in self.record["links"]:
                fields[name] = self._array(name, fields.get(name), marker.item)
        result = schema.model_validate(fields)
        result._job_id = self.id
        return cast(Outcome, result)

    def delivery(self) -> Delivery | None:
        """Asks the server whether the job's `webhook` has been told. None if it has no webhook."""
        self.record = self._connection.request("GET", f"{self._path}?inline=false")
        state = self.record.get("webhook")
        return Delivery.model_validate(state) if state else None

    def download(self, name: str) -> bytes:
        """`name` is a path such as "table.csv", "report" or "plots/clusters.png"."""
        return self._read(name, b"".join)

    def save(self, name: str, path: str | Path) -> None:
        self._read(name, partial(_write, Path(path)))

    def cancel(self) -> None:
        self.record = self._connection.request("POST", f"{self._path}/cancel")

    def delete(self) -> None:
        self._connection.request("DELETE", self._path)

    def _read[Body](self, name: str, read: Callable[[Iterator[bytes]], Body]) -> Body:
        self.wait()
        return self._connection.stream("GET", f"{self._path}/{name}", read)

    def _array(self, name: str, values: Any, cell_types: Container[str]) -> Any:
        """`values` are those that came with the result, if any."""
        if "string" not in cell_types:
            if values is None:
                return self._read(f"arrays/{name}.npy", _read_npy)
            return np.array(values, None if values else int)
        if values is None:
            values = self._connection.request("GET", f"{self._path}/arrays/{name}.json")
        if "number" not in cell_types or any(
            isinstance(cell, str) for row in values for cell in row
        ):
            return values
        return np.array(values, float)


class _ChunkReader:
    """A download as a file, so that NumPy fills an array as the bytes arrive."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def read(self, size: int = sys.maxsize, /) -> bytes:
        """Returns at most one chunk, which may be less than `size`."""
        chunk = self._rest or next(self._chunks, b"")
        self._rest = chunk[size:]
        return chunk[:size]


def _read_npy(chunks: Iterator[bytes]) -> Any:
    array = npy.read_array(_ChunkReader(chunks))
    next(chunks, None)  # a connection is reused only once its answer has ended
    return array


def _write(path: Path, chunks: Iterator[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
