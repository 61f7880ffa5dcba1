"""The order in which calls get workers and memory."""

import asyncio
import random
from functools import wraps

from kentron.jobs.engines.budget import MemoryBudget
from kentron.jobs.slots import Slots


class Worker:
    def set_threads(self, threads):
        pass


class Engine:
    """It has 100 bytes, and a worker for small jobs beside its `capacity`."""

    def __init__(self, capacity):
        self.capacity, self.memory = capacity, MemoryBudget(100)

    def start(self, on_idle):
        self._on_idle = on_idle

    def has_idle(self):
        return len(self.memory.claims) <= self.capacity

    def acquire(self, memory):
        self.memory.open(worker := Worker(), memory)
        return worker

    def release(self, worker):
        self.memory.close(worker)
        self._on_idle()


class Calls:
    """Calls that hold their workers until the test ends them. A name begins with its tenant."""

    def __init__(self, capacity):
        self.slots, self.running, self._tasks = Slots(Engine(capacity), cores=1), {}, {}
        self.slots.start()

    async def add(self, *names, lane="large", memory=0):
        for name in names:
            self._tasks[name] = asyncio.create_task(self._hold(name, lane, memory))
        await asyncio.sleep(0.001)

    async def end(self, name):
        self._tasks[name].cancel()
        await asyncio.wait([self._tasks.pop(name)])
        await asyncio.sleep(0)

    async def _hold(self, name, lane, memory):
        async with self.slots.worker(lane, name[0], memory) as self.running[name]:
            try:
                await asyncio.Future()
            finally:
                del self.running[name]


def asynchronous(test):
    return wraps(test)(lambda: asyncio.run(test()))


@asynchronous
async def test_tenants_take_turns_and_each_keeps_its_own_order():
    calls, order = Calls(capacity=1), []
    await calls.add("a1", "a2", "a3", "a4", "b1", "b2", "c1")
    while calls.running:
        order += calls.running
        await calls.end(order[-1])
    assert order == ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]


@asynchronous
async def test_a_free_worker_goes_to_the_tenant_that_has_fewest():
    calls = Calls(capacity=3)
    await calls.add("a1", "a2", "b1", "a3", "b2")
    await calls.end("b1")
    assert set(calls.running) == {"a1", "a2", "b2"}


@asynchronous
async def test_a_flood_of_exports_does_not_hold_up_another_tenants_job():
    calls = Calls(capacity=1)
    await calls.add("a1", "a2", "a3", "a4", lane="request")
    await calls.add("b1", lane="small")
    await calls.end("a1")
    assert set(calls.running) == {"a2", "b1"}


@asynchronous
async def test_a_flood_of_small_jobs_does_not_hold_up_another_tenants_large_one():
    calls = Calls(capacity=1)
    await calls.add("a1", "a2", "a3", "a4", lane="small")
    await calls.add("b1")
    await calls.end("a1")
    assert set(calls.running) == {"a2", "b1"}


@asynchronous
async def test_calls_pass_one_that_waits_for_memory_only_if_they_cannot_delay_it():
    calls = Calls(capacity=4)
    await calls.add("a1", memory=50)
    await calls.add("b1", memory=80)
    await calls.add("c1", memory=30)
    await calls.add("d1", memory=20)
    await calls.add("b2", lane="small")
    assert set(calls.running) == {"a1", "d1", "b2"}
    budget = calls.slots.engine.memory
    assert not budget.extend(calls.running["b2"], 10)
    assert budget.extend(calls.running["a1"], 70)
    await calls.end("a1")
    assert set(calls.running) == {"d1", "b2", "b1"}


@asynchronous
async def test_memory_is_no_longer_held_for_a_cancelled_call():
    calls = Calls(capacity=4)
    await calls.add("a1", memory=50)
    await calls.add("b1", "c1", memory=80)
    await calls.add("d1", memory=30)
    await calls.end("b1")
    assert set(calls.running) == {"a1"}
    await calls.end("c1")
    assert set(calls.running) == {"a1", "d1"}


@asynchronous
async def test_any_mix_of_calls_ends_within_the_budget():
    slots, choose = Calls(capacity=3).slots, random.Random(0)
    budget = slots.engine.memory

    async def call(lane, owner, steps):
        need = 0
        while steps:
            async with slots.worker(lane, owner, need) as worker:
                while steps and budget.extend(worker, steps[0]):
                    assert sum(claim.reserved for claim in budget.claims.values()) <= 100
                    steps.pop(0)
                    await asyncio.sleep(0)
                need = steps and budget.next_need(worker, steps[0])

    async with asyncio.timeout(10), asyncio.TaskGroup() as group:
        for _ in range(300):
            lane, owner = choose.choice(["request", "small", "large"]), choose.choice("abc")
            group.create_task(call(lane, owner, sorted(choose.sample(range(1, 101), 3))))
    assert not budget.claims
