"""A worker's side of the memory budget: it asks before it takes much, and gives back after."""

import gc
import threading
from collections.abc import Callable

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
        self._changed = threading.Condition()

    def apply(self, change: ControlMessage) -> None:
        with self._changed:
            self.threads = change.threads or self.threads
            self.cancelled |= change.cancelled
            self._granted = max(self._granted, change.granted)
            self._changed.notify_all()

    def _reserve(self, size: float) -> None:
        """The server answers at once: it grants the memory, or stops the call until there is."""
        if size > self._granted:
            self._send(Reserve(float(size)))
            with self._changed:
                self._changed.wait_for(lambda: size <= self._granted or self.cancelled)
            if self.cancelled:
                raise CancelledError


class Footprint:
    """The memory that this process holds above what it held when idle."""

    def __init__(self, budget: float) -> None:
        self._process = psutil.Process()
        self.idle_bytes = self._process.memory_info().rss
        self._limit = self.idle_bytes + budget * _KEPT_SHARE

    def shrink(self) -> None:
        """Return freed memory to the system, if other workers could miss it."""
        if self._process.memory_info().rss > self._limit:
            gc.collect()  # an exception's traceback may hold a failed call's arrays
            release_freed_memory()
