"""What computes calls: this machine's pool, or a Dask cluster."""

import asyncio
from collections.abc import Callable
from typing import Protocol, TypeVar

from kentron.errors import DataError
from kentron.jobs.messages import Call, Ending, Progress


class WorkerDiedError(Exception):
    """The message says how."""

    def __init__(self, how: str, aborted: bool = False) -> None:
        super().__init__(how)
        self.aborted = aborted

    def while_reading(self) -> DataError | None:
        """The Parquet and Arrow readers abort the process on a length that cannot be allocated."""
        return DataError("The file is damaged: its reader crashed on it.") if self.aborted else None


class Worker(Protocol):
    def start(
        self, call: Call, on_progress: Callable[[Progress], None]
    ) -> "asyncio.Future[Ending]":
        """The first progress says that the call has begun. It may end in a WorkerDiedError."""

    def share(self, threads: int) -> None: ...

    def stop(self) -> None: ...


Kind = TypeVar("Kind", bound=Worker)


class Engine(Protocol[Kind]):
    is_local: bool
    warm: int  # workers that can run a call
    capacity: int  # large jobs at a time
    restarts: int

    def start(self, on_idle: Callable[[], None]) -> None: ...

    async def close(self) -> None: ...

    def has_idle(self) -> bool: ...

    def take(self) -> Kind: ...

    def release(self, worker: Kind) -> None:
        """A call that has not ended is abandoned."""
