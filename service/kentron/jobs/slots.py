"""Who gets a worker next, and how the cores are shared among those that have one."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, Literal, TypeAlias

from kentron.jobs.engines.interface import Engine, Worker

# "request" is for calls that an open HTTP request waits on, such as an export.
Lane: TypeAlias = Literal["request", "small", "large"]


class Slots:
    def __init__(self, engine: Engine[Any], cores: int) -> None:
        self.engine, self._cores = engine, cores
        self._lanes: dict[Lane, deque[tuple[int, asyncio.Future[Worker]]]] = {
            "request": deque(),
            "small": deque(),
            "large": deque(),
        }
        self._tickets = count()
        self._large: set[Worker] = set()
        self.paused = False

    @property
    def threads(self) -> int:
        """The share of each large job. A lone one has every core."""
        return max(1, self._cores // max(1, len(self._large)))

    @property
    def vacancies(self) -> int:
        """How many more jobs of any size could start at once."""
        if self.paused or not self.engine.has_idle() or any(self._lanes.values()):
            return 0
        return max(0, self.engine.capacity - len(self._large))

    def start(self) -> None:
        self.engine.start(self._hand_out)

    @asynccontextmanager
    async def worker(self, lane: Lane) -> AsyncIterator[Worker]:
        granted: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        self._lanes[lane].append((-1 if lane == "request" else next(self._tickets), granted))
        self._hand_out()
        try:
            yield await granted
        finally:
            if granted.done() and not granted.cancelled():
                self._take_back(granted.result())

    def promote(self, worker: Worker) -> bool:
        """Count a worker's job as large from now on, if there is room for one."""
        if has_room := len(self._large) < self.engine.capacity:
            self._large.add(worker)
            self._share_cores()
        return has_room

    def _take_back(self, worker: Worker) -> None:
        if worker in self._large:
            self._large.remove(worker)
            self._share_cores()
        self.engine.release(worker)

    def _hand_out(self) -> None:
        while self.engine.has_idle():
            open_lanes = [
                lane for lane, waiting in self._lanes.items() if waiting and self._admits(lane)
            ]
            if not open_lanes:
                return
            lane = min(open_lanes, key=lambda lane: self._lanes[lane][0][0])
            _, granted = self._lanes[lane].popleft()
            if not granted.cancelled():
                granted.set_result(worker := self.engine.take())
                if lane == "large":
                    self.promote(worker)

    def _admits(self, lane: Lane) -> bool:
        if lane == "request":
            return True
        return not self.paused and (lane == "small" or len(self._large) < self.engine.capacity)

    def _share_cores(self) -> None:
        for worker in self._large:
            worker.share(self.threads)
