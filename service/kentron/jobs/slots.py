"""Grants workers in order of arrival, and shares the cores among the large jobs."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, Literal

from kentron.jobs.engines.interface import Engine, Worker

# The "request" lane goes first. It is for calls that an open HTTP request waits on, like exports.
type Lane = Literal["request", "small", "large"]


class Slots:
    def __init__(self, engine: Engine[Any], cores: int) -> None:
        self.engine, self._cores = engine, cores
        self._lanes: dict[Lane, deque[tuple[int, asyncio.Future[Worker]]]] = defaultdict(deque)
        self._arrivals = count()
        self._large: set[Worker] = set()
        self.paused = False

    @property
    def threads(self) -> int:
        """The number of threads for each large job. A lone job gets every core."""
        return max(1, self._cores // max(1, len(self._large)))

    @property
    def free(self) -> int:
        """The number of further jobs, of any size, that could start now."""
        if self.paused or not self.engine.has_idle() or any(self._lanes.values()):
            return 0
        return max(0, self.engine.capacity - len(self._large))

    def start(self) -> None:
        self.engine.start(self._dispatch)

    @asynccontextmanager
    async def worker(self, lane: Lane) -> AsyncIterator[Worker]:
        granted: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        self._lanes[lane].append((-1 if lane == "request" else next(self._arrivals), granted))
        self._dispatch()
        try:
            yield await granted
        finally:
            if granted.done() and not granted.cancelled():
                self._release(granted.result())

    def promote(self, worker: Worker) -> bool:
        """Count a worker's job as large from now on. Returns False if no large slot is free."""
        if has_slot := len(self._large) < self.engine.capacity:
            self._large.add(worker)
            self._share_cores()
        return has_slot

    def _release(self, worker: Worker) -> None:
        if worker in self._large:
            self._large.remove(worker)
            self._share_cores()
        self.engine.release(worker)

    def _dispatch(self) -> None:
        while self.engine.has_idle():
            open_lanes = [lane for lane in self._lanes if self._lanes[lane] and self._admits(lane)]
            if not open_lanes:
                return
            lane = min(open_lanes, key=lambda lane: self._lanes[lane][0][0])
            _, granted = self._lanes[lane].popleft()
            if not granted.cancelled():
                granted.set_result(worker := self.engine.acquire())
                if lane == "large":
                    self.promote(worker)

    def _admits(self, lane: Lane) -> bool:
        if lane == "request":
            return True
        return not self.paused and (lane == "small" or len(self._large) < self.engine.capacity)

    def _share_cores(self) -> None:
        for worker in self._large:
            worker.set_threads(self.threads)
