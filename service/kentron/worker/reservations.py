"""A worker's side of the memory budget: it asks before it takes much, and gives back after."""

import gc
from collections.abc import Callable
from queue import SimpleQueue

import psutil

from kentron.algorithms.runtime.execution import CancelledError, Control
from kentron.jobs.engines.allocator import release_freed_memory
from kentron.jobs.engines.messages import ControlMessage, Reserve
from kentron.settings import JOB_MEMORY_SHARE

_UNASKED_SHARE = 0.02  # of the budget; five workers' worth stays below the guard's ceiling
_KEPT_SHARE = 0.05  # of the budget; freed memory up to this is worth keeping for the next call


class CallControl(Control):
    """The `Control` of one call, which follows the server's messages."""

    def __init__(self, budget: float, send: Callable[[Reserve], None]) -> None:
        super().__init__(threads=0, memory=budget * JOB_MEMORY_SHARE, reserve=self._reserve)
        self._send, self._granted = send, budget * _UNASKED_SHARE
        self._changed: SimpleQueue[None] = SimpleQueue()

    def apply(self, change: ControlMessage) -> None:
        self.threads = change.threads or self.threads
        self.cancelled |= change.cancelled
        self._granted = max(self._granted, change.granted)
        self._changed.put(None)

    def _reserve(self, size: float) -> None:
        """The server answers at once: it grants the memory, or stops the call until there is."""
        if size > self._granted:
            self._send(Reserve(float(size)))
            while size > self._granted and not self.cancelled:
                self._changed.get()
            if self.cancelled:
                raise CancelledError


class Footprint:
    """Bounds the freed memory that this process keeps for its next call."""

    def __init__(self, budget: float) -> None:
        self._process, self._max_kept = psutil.Process(), budget * _KEPT_SHARE
        self.idle_bytes = self._resident_bytes()
        self._in_use = self.idle_bytes  # it rises as libraries load, which no trimming undoes

    def shrink(self) -> None:
        self._in_use = min(self._in_use, resident := self._resident_bytes())
        if resident > self._in_use + self._max_kept:
            gc.collect()  # an exception's traceback may hold a failed call's arrays
            release_freed_memory()
            self._in_use = self._resident_bytes()

    def _resident_bytes(self) -> int:
        return self._process.memory_info().rss
