"""Measures the workers' memory, and stops what the estimates let through.

The server does this because a thread in the worker would not run while a parser holds the GIL, and
`RLIMIT_DATA` counts addresses that are never touched.
"""

import asyncio
import logging
from collections.abc import Callable

from kentron.errors import TooLargeError
from kentron.jobs.engines.budget import MemoryBudget
from kentron.jobs.engines.messages import Deferred, Failed
from kentron.jobs.engines.process import WorkerProcess
from kentron.settings import JOB_MEMORY_SHARE, PEAK_MEMORY_SHARE, Settings

_CEILING_SHARE = 1.1  # of the budget: above it, to allow for calls too small to reserve anything
_IDLE_SLACK_SHARE = 0.02  # of the budget; idle workers are not worth replacing for less
_MIN_BYTES = 400_000_000  # loading libraries and compiling kernels must fit, whatever the budget
_FILL_RATE = 5e9  # bytes a second that one thread can touch, in huge pages
_MAX_FILL_THREADS = 4  # more are held back by the memory's bandwidth
_MIN_SECONDS, _MAX_SECONDS = 0.002, 0.25  # between measurements, which take about 0.1 ms

log = logging.getLogger(__name__)


class MemoryGuard:
    """All sizes are resident bytes above those of a worker that has just become ready."""

    def __init__(
        self, settings: Settings, budget: MemoryBudget, on_measured: Callable[[], None]
    ) -> None:
        self.workers: set[WorkerProcess] = set()
        self._budget, self._on_measured = budget, on_measured
        limit = max(budget.total, _MIN_BYTES)
        self._ceiling, self._peak = limit * _CEILING_SHARE, limit * PEAK_MEMORY_SHARE
        # A worker that keeps more than this between calls has no room for the largest job.
        self._max_kept = self._ceiling - limit * JOB_MEMORY_SHARE
        self._idle_slack = limit * _IDLE_SLACK_SHARE
        self._fill_rate = _FILL_RATE * min(settings.threads, _MAX_FILL_THREADS)
        self._last_total = 0
        self._timer: asyncio.TimerHandle | None = None

    def watch(self) -> None:
        """Measure again before the workers could reach the peak, so seldom if it is far off."""
        if not self._timer:
            seconds = (self._peak - self._last_total) / self._fill_rate
            seconds = min(max(seconds, _MIN_SECONDS), _MAX_SECONDS)
            self._timer = asyncio.get_running_loop().call_later(seconds, self._measure)

    def inspect(self, worker: WorkerProcess) -> None:
        """Replace a worker whose call has ended, if it kept too much of that call's memory."""
        was_large = self._budget.claims[worker].used > self._max_kept
        if was_large and worker.growth() > self._max_kept:
            worker.kill()

    def _measure(self) -> None:
        self._timer, claims = None, self._budget.claims
        sizes = {worker: worker.growth() for worker in self.workers if not worker.killed}
        for worker in sizes.keys() & claims.keys():
            claims[worker].used = sizes[worker]
            if sizes[worker] > self._ceiling:
                self._refuse(worker, sizes.pop(worker))
        while victim := self._victim(sizes):
            log.info("Stopped a worker to free memory", extra={"bytes": sizes.pop(victim)})
            victim.kill(Deferred(self._budget.next_need(victim)) if victim in claims else None)
        self._last_total = sum(sizes.values())
        if claims:
            self.watch()
            self._on_measured()

    def _refuse(self, worker: WorkerProcess, size: int) -> None:
        log.warning("A call outgrew the memory limit", extra={"bytes": size})
        error = TooLargeError(
            f"This needs more than the {self._budget.total / 1e6:,.0f} MB of memory that jobs may "
            "use (KENTRON_MEMORY_BYTES). Send fewer rows or columns."
        )
        worker.kill(Failed(error.problem()))

    def _victim(self, sizes: dict[WorkerProcess, int]) -> WorkerProcess | None:
        """An idle worker if that can be enough, or else the one furthest over its reservation."""
        claims, total = self._budget.claims, self._budget.total
        idle = {worker: size for worker, size in sizes.items() if worker not in claims}
        busy_bytes = sum(sizes.values()) - sum(idle.values())
        if busy_bytes > self._ceiling:
            # One that has reserved the whole budget is spared, so every call gets to its end.
            others = (each for each in sizes if each in claims and claims[each].reserved < total)
            return max(others, key=lambda worker: sizes[worker] - claims[worker].reserved)
        if sum(sizes.values()) > self._ceiling + self._idle_slack:
            return max(idle, key=idle.__getitem__)
        return None
