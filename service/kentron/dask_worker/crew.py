"""A crew as Dask actors, which keep their state on a worker and are called directly."""

import asyncio
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError as FutureCancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker, get_client, get_worker, secede

from kentron.algorithms.runtime.execution import CancelledError, check_cancelled, supervised
from kentron.dask_worker.host import host_of
from kentron.dask_worker.scratch import Scratch
from kentron.errors import IndivisibleError, RelayedError, WorkerLostError
from kentron.jobs.messages import DaskCall
from kentron.tasks.partitioned.table import MEMORY_FOR_A_PIECE
from kentron.tasks.work import Work
from kentron.worker import explained

_POLL_SECONDS = 0.2
_MOST_DEATHS = 3
_RESIDENT_SHARE = 0.8
_LOSSES = (OSError, RuntimeError, KeyError, FutureCancelledError, KilledWorker)


class DaskCluster:
    def __init__(self, dask_call: DaskCall, on_hiring: Callable[[], None]) -> None:
        self.partition_bytes = dask_call.partition_bytes
        self._dask_call, self._on_hiring = dask_call, on_hiring
        self._crews: list[_Crew] = []

    def hire(self, kind: Callable[[Work, int], Any], count: int) -> "_Crew":
        self._on_hiring()
        secede()  # or the members might wait for this very thread
        self._crews.append(
            crew := _Crew(get_client(), partial(Actor, self._dask_call, kind), count)
        )
        return crew

    def dismiss(self, keeps_files: bool = False) -> None:
        while self._crews:
            self._crews.pop().dismiss(keeps_files)


class _Reply(NamedTuple):
    answer: Any = None
    error: Exception | None = None


class Actor:
    def __init__(self, dask_call: DaskCall, kind: Callable[[Work, int], Any], number: int) -> None:
        self._host = host = host_of(get_worker())
        spare = host.memory * _RESIDENT_SHARE - MEMORY_FOR_A_PIECE * dask_call.partition_bytes
        self._scratch = Scratch(host.scratch, spare)
        self._control = host.new_control()
        self._control.spill = self._scratch.allocate
        self._dask_call, self._kind, self._number = dask_call, kind, number
        self._work: Work | None = None
        self._member: Any = None
        self._answering = threading.Lock()

    def answer(self, questions: list[bytes]) -> bytes:
        """The reply to the last. It is pickled here, since Dask would turn tuples into lists."""
        reply = _Reply()
        try:
            with (
                self._answering,
                self._host.sharing_cores(self._control),
                supervised(self._control),
            ):
                self._member = self._member or self._new_member()
                for question in questions:
                    check_cancelled()
                    function, arguments, named = pickle.loads(question)
                    reply = _Reply(function(self._member, *arguments, **named))
        except (IndivisibleError, CancelledError) as error:
            reply = _Reply(error=error)
        except Exception as error:  # noqa: BLE001 (the job fails; the worker lives on)
            reply = _Reply(error=RelayedError(explained(error).problem()))
        self._scratch.put_away()
        return pickle.dumps(reply)

    async def abandon(self) -> None:
        """Stop, and delete what was written. As a coroutine, it does not wait behind questions."""
        self._control.cancelled = True
        await asyncio.to_thread(self._discard)

    def _discard(self) -> None:
        with self._answering:
            if self._work:
                self._work.discard()

    def _new_member(self) -> Any:
        self._work = self._host.work(self._dask_call)
        if not self._work:
            raise IndivisibleError("a Dask worker cannot see the server's storage")
        return self._kind(self._work, self._number)


@dataclass
class _Post:
    future: Future[Any]
    actor: Any = None
    worker: str = ""
    told: int = 0
    call: Any = None


class _Crew:
    def __init__(self, client: Client, recruit: Callable[[int], Actor], count: int) -> None:
        self._client, self._recruit = client, recruit
        self._told: list[bytes] = []
        self._posts: dict[int, _Post] = {}
        self._numbers = range(count)

    def ask(self, question: Callable[..., Any], *arguments: Any, **named: Any) -> list[Any]:
        return self._answers([pickle.dumps((question, arguments, named))])

    def tell(self, question: Callable[..., Any], *arguments: Any, **named: Any) -> list[Any]:
        self._told.append(pickle.dumps((question, arguments, named)))
        return self._answers([])

    def dismiss(self, keeps_files: bool) -> None:
        for post in () if keeps_files else self._posts.values():
            with suppress(*_LOSSES):
                if post.actor:
                    post.actor.abandon().result(_POLL_SECONDS)
        self._vacate(list(self._posts))

    def _answers(self, asked: list[bytes]) -> list[Any]:
        check_cancelled()
        answers: dict[int, _Reply] = {}
        for _ in range(_MOST_DEATHS):
            self._fill_posts()
            unanswered = {at: post for at, post in self._posts.items() if at not in answers}
            for post in unanswered.values():
                self._put(post, asked)
            replies = {at: self._reply(post) for at, post in unanswered.items()}
            answers |= {at: pickle.loads(reply) for at, reply in replies.items() if reply}
            if len(answers) == len(self._numbers):
                return [_unwrapped(answers[number]) for number in self._numbers]
            self._vacate([at for at, reply in replies.items() if not reply])
        raise WorkerLostError(
            f"A partition's Dask worker died {_MOST_DEATHS} times. If memory ran out, lower "
            "KENTRON_PARTITION_BYTES."
        )

    def _fill_posts(self) -> None:
        if not (vacant := [number for number in self._numbers if number not in self._posts]):
            return
        threads = self._client.nthreads()
        loads = dict.fromkeys(threads, 0)
        for post in self._posts.values():
            loads[post.worker] = loads.get(post.worker, 0) + 1
        for number in vacant:
            worker = min(threads, key=lambda worker: (loads[worker] + 1) / threads[worker])
            loads[worker] += 1
            self._posts[number] = _Post(
                self._client.submit(
                    self._recruit,
                    number,
                    actor=True,
                    pure=False,
                    workers=[worker],
                    allow_other_workers=True,
                )
            )
        for number in vacant:
            with suppress(*_LOSSES):
                self._wait_for_actor(self._posts[number])

    def _wait_for_actor(self, post: _Post) -> None:
        while post.actor is None:
            check_cancelled()
            with suppress(TimeoutError):
                post.actor = post.future.result(_POLL_SECONDS)
        post.worker = post.actor._address

    def _put(self, post: _Post, asked: list[bytes]) -> None:
        news, post.told, post.call = self._told[post.told :], len(self._told), None
        with suppress(*_LOSSES):
            post.call = post.actor and post.actor.answer(news + asked)

    def _reply(self, post: _Post) -> bytes | None:
        """None if the actor is lost."""
        while post.call:
            try:
                reply: bytes = post.call.result(_POLL_SECONDS)
                return reply
            except TimeoutError:
                check_cancelled()
                if post.worker not in self._client.nthreads():
                    break
            except _LOSSES:
                break
        return None

    def _vacate(self, numbers: list[int]) -> None:
        # Releasing would not do: each of an actor's handles holds a future of its own.
        with suppress(*_LOSSES):
            self._client.cancel([self._posts.pop(number).future for number in numbers])


def _unwrapped(reply: _Reply) -> Any:
    if reply.error:
        raise reply.error
    return reply.answer
