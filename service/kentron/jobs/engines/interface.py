"""The interface that the local pool and the Dask engine share."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from kentron.errors import DataError
from kentron.jobs.engines.budget import MemoryBudget
from kentron.jobs.engines.messages import Call, Outcome, Progress

type OnProgress = Callable[[Progress], None]


class WorkerDiedError(Exception):
    """A worker died during a call. The message says how."""

    def __init__(self, cause: str, aborted: bool = False) -> None:
        super().__init__(cause)
        self.aborted = aborted

    def as_damaged_file(self) -> DataError | None:
        """The Parquet and Arrow readers abort the process if a damaged length is too large."""
        return DataError("The file is damaged: its reader crashed on it.") if self.aborted else None


class Worker(Protocol):
    def start(self, call: Call, on_progress: OnProgress) -> asyncio.Future[Outcome]:
        """The first progress report marks the start. The future may raise WorkerDiedError."""

    def set_threads(self, threads: int) -> None: ...

    def stop(self) -> None: ...


class Engine[WorkerT: Worker](Protocol):
    is_local: bool
    ready_workers: int
    capacity: int  # how many large jobs can run at a time
    restarts: int  # how many workers have been lost so far
    memory: MemoryBudget

    def start(self, on_idle: Callable[[], None]) -> None: ...

    async def close(self) -> None: ...

    def has_idle(self) -> bool: ...

    def acquire(self, memory: float) -> WorkerT:
        """Take an idle worker, and reserve bytes of the budget for its call."""

    def release(self, worker: WorkerT) -> None:
        """Return a worker to the engine, abandoning its call if that has not ended."""
