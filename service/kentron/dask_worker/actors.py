"""Partitions as Dask actors, which keep state on a worker and are called without the scheduler."""

import asyncio
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError as FutureCancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from distributed import Client, Future, KilledWorker, get_client, get_worker, secede

from kentron.algorithms.runtime.execution import CancelledError, check_cancelled, supervised
from kentron.dask_worker.resources import resources_of
from kentron.dask_worker.spilling import SpillAllocator
from kentron.errors import IndivisibleError, RelayedError, WorkerLostError
from kentron.jobs.engines.dask import ready_threads
from kentron.jobs.engines.messages import DaskCall
from kentron.worker.actors import READING_MEMORY_FACTOR
from kentron.worker.execution import explain_error
from kentron.worker.files import CallFiles

_POLL_SECONDS = 0.2  # how soon a wait notices a cancellation or a lost worker
_START_POLL_SECONDS = 0.001  # an actor starts in a few of these
_MAX_ATTEMPTS = 3  # at one step, as for a whole job
_RESIDENT_SHARE = 0.8  # of a job's memory for partitions' arrays; the rest is for temporary ones
# What Dask raises, depending on the moment, when an actor's worker is gone.
_LOST = (OSError, RuntimeError, KeyError, FutureCancelledError, KilledWorker)


class DaskCluster:
    def __init__(self, call: DaskCall, on_start: Callable[[], None]) -> None:
        self.partition_bytes, self._call, self._on_start = call.partition_bytes, call, on_start
        self._groups: list[DaskActorGroup] = []

    def start(self, make: Callable[[CallFiles, int], object], count: int) -> DaskActorGroup:
        self._on_start()
        secede()  # otherwise the actors might be queued behind this very thread
        self._groups.append(DaskActorGroup(get_client(), partial(Actor, self._call, make), count))
        return self._groups[-1]

    def close(self, keep_files: bool = False) -> None:
        while self._groups:
            self._groups.pop().close(keep_files)


class Actor:
    """Holds one object on a worker, and calls its methods under that worker's limits."""

    def __init__(self, call: DaskCall, make: Callable[[CallFiles, int], Any], number: int) -> None:
        self._resources = resources = resources_of(get_worker())
        budget = resources.memory * _RESIDENT_SHARE - READING_MEMORY_FACTOR * call.partition_bytes
        self._allocator = SpillAllocator(resources.folder, budget)
        self._control = resources.new_control()
        self._control.spill = self._allocator.allocate
        self._call, self._make, self._number = call, make, number
        self._files: CallFiles | None = None
        self._object: Any = None
        self._busy = threading.Lock()

    def run(self, requests: list[bytes]) -> bytes:
        """Returns the last request's (answer, error), pickled since Dask turns tuples to lists."""
        answer, failure = None, None
        try:
            with (
                self._busy,
                self._resources.sharing_cores(self._control),
                supervised(self._control),
            ):
                self._object = self._object or self._make_object()
                for method, arguments in map(pickle.loads, requests):
                    check_cancelled()
                    answer = method(self._object, *arguments)
        except Exception as error:  # noqa: BLE001 (the job fails; the worker lives on)
            is_signal = isinstance(error, IndivisibleError | CancelledError)
            failure = error if is_signal else RelayedError(explain_error(error).problem())
        self._allocator.page_out()
        return pickle.dumps((answer, failure))

    async def abandon(self) -> None:
        """Stop, and delete what was written. As a coroutine, this is not queued behind `run`."""
        self._control.cancelled = True
        await asyncio.to_thread(self._discard)

    def _discard(self) -> None:
        with self._busy:
            if self._files:
                self._files.discard()

    def _make_object(self) -> Any:
        self._files = self._resources.open_files(self._call)
        if not self._files:
            raise IndivisibleError("a Dask worker cannot see the server's storage")
        return self._make(self._files, self._number)


@dataclass
class ActorHandle:
    future: Future[Any]  # of the actor's creation
    actor: Any = None
    worker: str = ""
    replayed: int = 0  # how many of the group's replayed requests this actor has been sent
    pending: Any = None  # the future of its current request


class DaskActorGroup:
    def __init__(self, client: Client, make_actor: Callable[[int], Actor], count: int) -> None:
        self._client, self._make_actor, self._numbers = client, make_actor, range(count)
        self._history: list[bytes] = []  # the requests that a replacement must be sent first
        self._handles: dict[int, ActorHandle] = {}

    def map(self, method: Callable[..., Any], *arguments: Any, replay: bool = False) -> list[Any]:
        requests = [pickle.dumps((method, arguments))]
        if replay:
            self._history.append(requests.pop())
        replies = self._replies(requests)
        if error := next((error for _, error in replies if error), None):
            raise error
        return [answer for answer, _ in replies]

    def close(self, keep_files: bool) -> None:
        for handle in () if keep_files else self._handles.values():
            with suppress(*_LOST):
                if handle.actor:
                    handle.actor.abandon().result(_POLL_SECONDS)
        self._remove(list(self._handles))

    def _replies(self, requests: list[bytes]) -> list[tuple[Any, Exception | None]]:
        check_cancelled()
        replies: dict[int, bytes] = {}
        for _ in range(_MAX_ATTEMPTS):
            self._start_missing()
            waiting = {n: handle for n, handle in self._handles.items() if n not in replies}
            for handle in waiting.values():
                self._send(handle, requests)
            replies |= {
                n: reply for n, handle in waiting.items() if (reply := self._receive(handle))
            }
            if len(replies) == len(self._numbers):
                return [pickle.loads(replies[number]) for number in self._numbers]
            self._remove([number for number in waiting if number not in replies])
        raise WorkerLostError(
            f"A partition's Dask worker died {_MAX_ATTEMPTS} times. If memory ran out, lower "
            "KENTRON_PARTITION_BYTES."
        )

    def _start_missing(self) -> None:
        """Start each actor that is missing, on the worker with the fewest for each thread."""
        if not (missing := [number for number in self._numbers if number not in self._handles]):
            return
        threads = self._client.sync(ready_threads, self._client)
        loads = dict.fromkeys(threads, 0)
        for handle in self._handles.values():
            loads[handle.worker] = loads.get(handle.worker, 0) + 1
        submit = partial(self._client.submit, actor=True, pure=False, allow_other_workers=True)
        for number in missing:
            worker = min(threads, key=lambda worker: (loads[worker] + 1) / threads[worker])
            loads[worker] += 1
            self._handles[number] = ActorHandle(submit(self._make_actor, number, workers=[worker]))
        for number in missing:
            with suppress(*_LOST):
                self._wait_for_actor(self._handles[number])

    def _wait_for_actor(self, handle: ActorHandle) -> None:
        # `result` gets no timeout: that would cancel a fetch which other calls may be sharing.
        while not handle.future.done():
            check_cancelled()
            time.sleep(_START_POLL_SECONDS)
        handle.actor = handle.future.result()
        # This attribute is internal to Dask. The public `who_has` would ask the scheduler.
        handle.worker = handle.actor._address

    def _send(self, handle: ActorHandle, requests: list[bytes]) -> None:
        unsent = self._history[handle.replayed :]
        handle.replayed, handle.pending = len(self._history), None
        with suppress(*_LOST):
            handle.pending = handle.actor and handle.actor.run(unsent + requests)

    def _receive(self, handle: ActorHandle) -> bytes | None:
        """Returns None if the actor is lost."""
        while handle.pending:
            try:
                reply: bytes = handle.pending.result(_POLL_SECONDS)
                return reply
            except TimeoutError:
                check_cancelled()
                if handle.worker not in self._client.nthreads():
                    break
            except _LOST:
                break
        return None

    def _remove(self, numbers: list[int]) -> None:
        # Releasing the futures would not be enough: each proxy of an actor holds one of its own.
        with suppress(*_LOST):
            self._client.cancel([self._handles.pop(number).future for number in numbers])
