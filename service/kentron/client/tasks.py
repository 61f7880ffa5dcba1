"""A task as a method of a client."""

from typing import Any

from kentron.client.blocking import Blocking, run
from kentron.client.connection import Connection
from kentron.client.jobs import AsyncJob, Job
from kentron.schemas.jobs import Dataset
from kentron.schemas.payloads import Data, form_fields
from kentron.schemas.registry import TASKS
from kentron.schemas.results import Result

# Up to this much data, per-row arrays cost less as JSON in the answer than as further requests.
_INLINE_BYTES = 64 << 10
_BYTES_PER_CELL = 8


class AsyncTask[**Options, Outcome: Result]:
    """Call it for the result, or `submit` it for the job. Its keywords are its schema's fields."""

    def __init__(self, connection: Connection, name: str) -> None:
        self._connection, self._name = connection, name

    async def __call__(
        self, data: Data | Dataset = None, /, *args: Options.args, **options: Options.kwargs
    ) -> Outcome:
        return await (await self._start(data, args, options, wait=True)).result()

    async def submit(
        self, data: Data | Dataset = None, /, *args: Options.args, **options: Options.kwargs
    ) -> AsyncJob[Outcome]:
        return await self._start(data, args, options, wait=False)

    async def _start(
        self, data: Data | Dataset, positional: tuple[Any, ...], options: dict[str, Any], wait: bool
    ) -> AsyncJob[Outcome]:
        if positional:
            raise TypeError("Options are given by name, as in kmeans(data, k=3).")
        stored_bytes = 0
        if isinstance(data, Dataset):
            stored_bytes = _BYTES_PER_CELL * data.rows * data.columns
            options, data = options | {"dataset": data.id}, None
        fields = form_fields(TASKS[self._name].options, options)
        with await self._connection.form(fields, data) as form:
            is_small = 0 < form.data_bytes + stored_bytes <= _INLINE_BYTES
            inline = is_small and self._name != "proximity"  # its matrix has a cell for each pair
            path = f"/v1/{self._name}?inline={str(inline).lower()}"
            return AsyncJob(self._connection, await self._connection.upload(path, form, wait))


class Task[**Options, Outcome: Result](Blocking[AsyncTask[Options, Outcome]]):
    __doc__ = AsyncTask.__doc__

    def __call__(
        self, data: Data | Dataset = None, /, *args: Options.args, **options: Options.kwargs
    ) -> Outcome:
        return run(self._wrapped(data, *args, **options))

    def submit(
        self, data: Data | Dataset = None, /, *args: Options.args, **options: Options.kwargs
    ) -> Job[Outcome]:
        return Job(run(self._wrapped.submit(data, *args, **options)))
