"""A job on the server."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast
from urllib.parse import parse_qsl

import httpx
import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray

from kentron.client.blocking import Blocking, blocking, run
from kentron.client.connection import Connection
from kentron.errors import JobStateError, RelayedError
from kentron.schemas.fields import Array, array_fields
from kentron.schemas.jobs import DTYPES_HEADER, Delivery, Progress, Status
from kentron.schemas.registry import TASKS
from kentron.schemas.results import Result


class AsyncJob[Outcome: Result]:
    def __init__(self, connection: Connection, response: httpx.Response) -> None:
        self._connection = connection
        self._query = response.url.query.decode()  # it says whether per-row arrays come inline
        self._take(response)
        self.id: str = self.record["id"]
        self._path = f"/v1/jobs/{self.id}"

    async def status(self, wait: float = 0) -> Status:
        """Asks the server, which waits up to `wait` seconds for the job to end."""
        if not self.record["finished_at"]:
            path, headers = f"{self._path}?{self._query}", {"Prefer": f"wait={wait:.3f}"}
            self._take(await self._connection.send("GET", path, headers=headers))
        return cast(Status, self.record["status"])

    async def wait(self, on_progress: Callable[[Progress], object] | None = None) -> None:
        """Wait until the job has succeeded. If it fails or is cancelled, raise."""
        while await self.status(wait=0.1 if on_progress else 30) in ("queued", "running"):
            if on_progress:
                await self._connection.settle(on_progress(Progress(**self.record["progress"])))
        if self.record["error"]:
            raise RelayedError(self.record["error"])
        if self.record["status"] != "succeeded":
            raise JobStateError("The job was cancelled.")

    async def result(self) -> Outcome:
        """Wait for the result. Arrays of numbers come as NumPy arrays."""
        await self.wait()
        schema, fields = TASKS[self.record["task"]].result, self.record["result"] | self._per_row
        for name, marker in array_fields(schema).items():
            if name in self.record["links"]:
                fields[name] = await self._array(name, fields.get(name), marker)
        result = schema.model_validate(fields)
        result._job_id = self.id
        return cast(Outcome, result)

    async def delivery(self) -> Delivery | None:
        """Asks the server whether the job's `webhook` has been told. None if it has no webhook."""
        self._take(await self._connection.send("GET", f"{self._path}?{self._query}"))
        state = self.record.get("webhook")
        return Delivery.model_validate(state) if state else None

    async def download(self, name: str) -> bytes:
        """`name` is a path such as "table.csv", "report" or "plots/clusters.png"."""
        await self.wait()
        return (await self._connection.send("GET", f"{self._path}/{name}")).content

    async def save(self, name: str, path: str | Path) -> None:
        """As `download`, but into a file, so that it may be larger than memory."""
        await self.wait()
        await self._connection.send("GET", f"{self._path}/{name}", into=Path(path))

    async def cancel(self) -> None:
        self._take(await self._connection.send("POST", f"{self._path}/cancel"))

    async def delete(self) -> None:
        await self._connection.send("DELETE", self._path)

    def _take(self, response: httpx.Response) -> None:
        """Per-row arrays are kept apart, so that a record has the same fields at any size."""
        self.record: dict[str, Any] = orjson.loads(response.content)
        self._dtypes = dict(parse_qsl(response.headers.get(DTYPES_HEADER), separator=","))
        self._per_row = {name: self.record["result"].pop(name) for name in self._dtypes}

    async def _array(self, name: str, values: Any, marker: Array) -> Any:
        """`values` are those that came with the result, if any."""
        if "string" in marker.item:
            if values is None:
                values = await self._connection.request("GET", f"{self._path}/arrays/{name}.json")
            cells = (cell for row in values for cell in row)
            has_text = "number" not in marker.item or any(isinstance(cell, str) for cell in cells)
            return values if has_text else np.array(values, float)
        if values is not None and not marker.per_row:
            return np.array(values, None if values else int)
        if values and name in self._dtypes:
            array = np.array(values, self._dtypes[name])
            if not np.isnan(array).any():  # JSON has null for both NaN and infinity
                return array
        file = io.BytesIO()
        await self._connection.send("GET", f"{self._path}/arrays/{name}.npy", into=file)
        return _view_npy(file)


class Job[Outcome: Result](Blocking[AsyncJob[Outcome]]):
    @property
    def id(self) -> str:
        return self._wrapped.id

    @property
    def record(self) -> dict[str, Any]:
        """The job as the server last gave it, without per-row arrays."""
        return self._wrapped.record

    status = blocking(AsyncJob[Any].status)
    wait = blocking(AsyncJob[Any].wait)
    delivery = blocking(AsyncJob[Any].delivery)
    download = blocking(AsyncJob[Any].download)
    save = blocking(AsyncJob[Any].save)
    cancel = blocking(AsyncJob[Any].cancel)
    delete = blocking(AsyncJob[Any].delete)

    def result(self) -> Outcome:
        return run(self._wrapped.result())


def _view_npy(file: io.BytesIO) -> NDArray[Any]:
    """A view, because a copy would double the memory. The server writes format 1.0, by rows."""
    file.seek(npy.MAGIC_LEN)
    shape, _, dtype = npy.read_array_header_1_0(file)
    return np.frombuffer(file.getbuffer(), dtype, offset=file.tell()).reshape(shape)
