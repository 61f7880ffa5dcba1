"""Grants workers and memory to tenants in turn, and shares the cores among the large jobs."""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, Literal, NamedTuple

from kentron.jobs.engines.interface import Engine, OnProgress, Worker
from kentron.jobs.engines.messages import Call, Deferred, Outcome
from kentron.jobs.storage.blobs import Parts

# The "request" lane is for calls that an open HTTP request waits on, like exports. One such call of
# each tenant goes ahead of the jobs.
type Lane = Literal["request", "small", "large"]
type Party = tuple[Lane, str]  # a tenant in one lane; these take the turns


class _Waiter(NamedTuple):
    party: Party
    memory: float
    arrival: int
    granted: asyncio.Future[Worker]


class Slots:
    def __init__(self, engine: Engine[Any], cores: int) -> None:
        self.engine, self._cores = engine, cores
        # A party's calls that wait for memory have a queue of their own, so the others can pass.
        self._queues: dict[tuple[Party, bool], deque[_Waiter]] = defaultdict(deque)
        self._running = Counter[Party]()
        self._last_turn: dict[Party, int] = {}
        self._clock = count(1)
        self._next_for_memory: _Waiter | None = None
        self._large: set[Worker] = set()
        self.paused = False

    @property
    def threads(self) -> int:
        """The number of threads for each large job. A lone job gets every core."""
        return max(1, self._cores // max(1, len(self._large)))

    @property
    def free(self) -> int:
        """The number of further jobs, of any size, that could start now."""
        if self.paused or not self.engine.has_idle() or self._heads():
            return 0
        return max(0, self.engine.capacity - len(self._large))

    def start(self) -> None:
        self.engine.start(self._dispatch)

    @asynccontextmanager
    async def worker(self, lane: Lane, owner: str = "", memory: float = 0) -> AsyncIterator[Worker]:
        """Wait for a worker, and for `memory` bytes if the call is known to need them."""
        granted: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        waiter = _Waiter((lane, owner), memory, next(self._clock), granted)
        self._queues[waiter.party, bool(memory)].append(waiter)
        self._dispatch()
        try:
            yield await granted
        finally:
            if granted.done() and not granted.cancelled():
                self._release(granted.result(), waiter.party)
            elif waiter is self._next_for_memory:
                self._hold_memory_for(None)
                self._dispatch()

    async def call(self, entry: str, parts: Parts, on_progress: OnProgress, owner: str) -> Outcome:
        """Run a call in the "request" lane, and again whenever it has had to wait for memory."""
        outcome: Outcome = Deferred(0)
        while isinstance(outcome, Deferred):
            async with self.worker("request", owner, outcome.memory) as worker:
                outcome = await worker.start(Call(entry, parts, self.threads), on_progress)
        return outcome

    def promote(self, worker: Worker) -> bool:
        """Count a worker's job as large from now on. Returns False if no large slot is free."""
        if has_slot := len(self._large) < self.engine.capacity:
            self._large.add(worker)
            self._share_cores()
        return has_slot

    def _release(self, worker: Worker, party: Party) -> None:
        self._running[party] -= 1
        if worker in self._large:
            self._large.remove(worker)
            self._share_cores()
        self.engine.release(worker)

    def _dispatch(self) -> None:
        while self._queues and self.engine.has_idle() and (waiter := self._choose()):
            self._dequeue(waiter)
            self._running[waiter.party] += 1
            self._last_turn[waiter.party] = next(self._clock)
            if waiter is self._next_for_memory:
                self._hold_memory_for(None)
            waiter.granted.set_result(worker := self.engine.acquire(waiter.memory))
            if waiter.party[0] == "large":
                self.promote(worker)

    def _choose(self) -> _Waiter | None:
        for waiter in sorted(self._heads(), key=self._rank):
            if self._admits(waiter.party[0]):
                if self._has_memory(waiter):
                    return waiter
                if waiter.memory and not self._next_for_memory:
                    self._hold_memory_for(waiter)
        return None

    def _heads(self) -> list[_Waiter]:
        """The first waiter of each queue, once the cancelled ones are dropped."""
        for queue in list(self._queues.values()):
            while queue and queue[0].granted.cancelled():
                self._dequeue(queue[0])
        return [queue[0] for queue in self._queues.values()]

    def _dequeue(self, head: _Waiter) -> None:
        self._queues[key := (head.party, bool(head.memory))].popleft()
        if not self._queues[key]:
            del self._queues[key]

    def _rank(self, waiter: _Waiter) -> tuple[int, ...]:
        """The party with the fewest workers goes first, and then the one served longest ago."""
        party = waiter.party
        turn = self._running[party], self._last_turn.get(party, 0)
        is_urgent = party[0] == "request" and not self._running[party]
        return not is_urgent, *turn, not waiter.memory, waiter.arrival

    def _admits(self, lane: Lane) -> bool:
        if lane == "request":
            return True
        return not self.paused and (lane == "small" or len(self._large) < self.engine.capacity)

    def _has_memory(self, waiter: _Waiter) -> bool:
        if not waiter.memory and waiter.party[0] != "large":
            return True  # it probably needs next to none, and otherwise it will ask
        return self.engine.memory.has_room(waiter.memory, waiter is not self._next_for_memory)

    def _hold_memory_for(self, waiter: _Waiter | None) -> None:
        self._next_for_memory = waiter
        self.engine.memory.hold_back(waiter.memory if waiter else 0)

    def _share_cores(self) -> None:
        for worker in self._large:
            worker.set_threads(self.threads)
