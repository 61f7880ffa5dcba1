"""Who gets a worker next, and how the cores are shared among those that have one."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import Literal, TypeAlias

from kentron.jobs.blobs import Blobs
from kentron.jobs.messages import Share
from kentron.jobs.pool import Pool, Worker
from kentron.settings import Settings

# "request" is for calls that an open HTTP request waits on, such as an export.
Lane: TypeAlias = Literal["request", "small", "large"]


class Slots:
    def __init__(self, settings: Settings, blobs: Blobs) -> None:
        self._settings = settings
        self.pool = Pool(settings, blobs, self._hand_out)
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
        return max(1, self._settings.threads // max(1, len(self._large)))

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
        if has_room := len(self._large) < self._settings.workers:
            self._large.add(worker)
            self._share_cores()
        return has_room

    def _take_back(self, worker: Worker) -> None:
        if worker.ending and not worker.ending.done():
            worker.ending.cancel()
            worker.kill()
        if worker in self._large:
            self._large.remove(worker)
            self._share_cores()
        self.pool.release(worker)

    def _hand_out(self) -> None:
        while self.pool.idle:
            open_lanes = [
                lane for lane, waiting in self._lanes.items() if waiting and self._admits(lane)
            ]
            if not open_lanes:
                return
            lane = min(open_lanes, key=lambda lane: self._lanes[lane][0][0])
            _, granted = self._lanes[lane].popleft()
            if not granted.cancelled():
                granted.set_result(worker := self.pool.idle.pop())
                if lane == "large":
                    self.promote(worker)

    def _admits(self, lane: Lane) -> bool:
        if lane == "request":
            return True
        return not self.paused and (lane == "small" or len(self._large) < self._settings.workers)

    def _share_cores(self) -> None:
        for worker in self._large:
            worker.send(Share(self.threads))
