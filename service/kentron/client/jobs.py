"""A job on the server."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import numpy as np

from kentron.client.connection import Connection
from kentron.errors import JobStateError, RelayedError
from kentron.schemas.fields import array_fields
from kentron.schemas.jobs import Progress, Status
from kentron.schemas.registry import TASKS
from kentron.schemas.results import Result

Outcome = TypeVar("Outcome", bound=Result)


class Job(Generic[Outcome]):
    def __init__(self, connection: Connection, record: dict[str, Any]) -> None:
        self.id: str = record["id"]
        self.record = record  # as the server last gave it
        self._connection, self._path = connection, f"/v1/jobs/{self.id}"

    def status(self, wait: float = 0) -> Status:
        """Asks the server, which waits up to `wait` seconds for the job to end."""
        if not self.record["finished_at"]:
            self.record = self._connection.request(
                "GET", f"{self._path}?inline=false", headers={"Prefer": f"wait={wait:.3f}"}
            ).json()
        return cast(Status, self.record["status"])

    def wait(self, on_progress: Callable[[Progress], object] | None = None) -> None:
        """Until the job has succeeded. Any other end raises."""
        while self.status(wait=0.1 if on_progress else 30) in ("queued", "running"):
            if on_progress:
                on_progress(Progress(**self.record["progress"]))
        if self.record["status"] != "succeeded":
            raise (
                RelayedError(self.record["error"])
                if self.record["error"]
                else JobStateError("The job was cancelled.")
            )

    def result(self) -> Outcome:
        """Wait for it. Arrays of numbers come as NumPy arrays."""
        self.wait()
        schema, fields = TASKS[self.record["task"]].result, dict(self.record["result"])
        for name, marker in array_fields(schema).items():
            if name in self.record["links"]:
                fields[name] = self._array(
                    name,
                    fields.get(name),
                    may_be_text="string" in marker.item,
                    is_text="number" not in marker.item,
                )
        result = schema.model_validate(fields)
        result._job_id = self.id
        return cast(Outcome, result)

    def download(self, name: str) -> bytes:
        """Such as "table.csv", "report" or "plots/clusters.png"."""
        self.wait()
        return self._connection.request("GET", f"{self._path}/{name}").content

    def save(self, name: str, path: str | Path) -> None:
        Path(path).write_bytes(self.download(name))

    def cancel(self) -> None:
        self.record = self._connection.request("POST", f"{self._path}/cancel").json()

    def delete(self) -> None:
        self._connection.request("DELETE", self._path)

    def _array(self, name: str, inline: Any, may_be_text: bool, is_text: bool) -> Any:
        if inline is None and not may_be_text:
            return np.load(io.BytesIO(self.download(f"arrays/{name}.npy")))
        values = (
            self._connection.request("GET", self.record["links"][name]).json()
            if inline is None
            else inline
        )
        if not may_be_text:
            return np.array(values, int if not values else None)
        return (
            values
            if is_text or any(isinstance(cell, str) for row in values for cell in row)
            else np.array(values, float)
        )
