"""Threads, progress reports and cancellation for the current computation."""

import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, NamedTuple

# Work is counted in estimated processor cycles. 3e6 cycles are about a millisecond.
_WORK_PER_THREAD = 600_000  # less work would not repay waking a thread
_MIN_CHUNK_WORK = 2e6  # extra chunks must be long enough to hide the cost of a call
_MAX_CHUNK_WORK = 100_000_000  # bounds the delay before a cancellation takes effect
MAX_CALL_WORK = 5e8  # rough cycles before a kernel returns to Python, where Ctrl-C is seen
_CHUNKS_PER_THREAD = 4  # lets fast threads take over work from slow ones
_MAX_HELPERS = 256  # threads in the process, however many computations run at once


class CancelledError(Exception):
    """The computation was told to stop."""


@dataclass
class Control:
    """Limits and cancels a computation. Another thread may change the fields while it runs."""

    threads: int = os.cpu_count() or 1
    cancelled: bool = False
    memory: float = math.inf  # bytes
    reserve: Callable[[float], None] | None = None  # claims n bytes of a shared budget, or raises
    spill: Callable[[int], Any] | None = None  # allocates a zeroed, disk-backed buffer of n bytes
    prepare_helper: Callable[[], None] | None = None  # is run in a helper thread before its chunks


class _Stage(NamedTuple):
    """Maps a stage's own progress, 0 to 1, onto `length` of the whole from `start` on."""

    control: Control
    on_progress: Callable[[str, float], None]
    name: str = ""
    start: float = 0
    length: float = 1


_UNSUPERVISED = _Stage(Control(), lambda name, fraction: None)
_current = ContextVar("stage", default=_UNSUPERVISED)


class _StageContext:
    def __init__(self, entered: _Stage) -> None:
        self._entered = entered

    def __enter__(self) -> None:
        self._token = _current.set(self._entered)

    def __exit__(self, *error: object) -> None:
        _current.reset(self._token)


def supervised(
    control: Control, on_progress: Callable[[str, float], None] = _UNSUPERVISED.on_progress
) -> AbstractContextManager[None]:
    """Return a context in which computations obey `control` and call `on_progress`."""
    return _StageContext(_Stage(control, on_progress))


def stage(name: str, start: float, stop: float) -> AbstractContextManager[None]:
    """Report `start`, and map the progress reported inside onto the span from `start` to `stop`."""
    control, on_progress, outer_name, base, length = _current.get()
    if control.cancelled:
        raise CancelledError
    name, base = name or outer_name, base + start * length
    on_progress(name, base)
    return _StageContext(_Stage(control, on_progress, name, base, (stop - start) * length))


def current_control() -> Control:
    return _current.get().control


def check_cancelled() -> None:
    if current_control().cancelled:
        raise CancelledError


def report(fraction: float) -> None:
    """Report the progress of the current stage, from 0 to 1. Raise if it has been cancelled."""
    control, on_progress, name, start, length = _current.get()
    if control.cancelled:
        raise CancelledError
    on_progress(name, start + fraction * length)


_Inbox = SimpleQueue[Callable[[], None]]


class _HelperPool:
    """Reuses threads. Unlike `ThreadPoolExecutor`, it is safe to interrupt and to fork."""

    def __init__(self) -> None:
        self._inboxes: list[_Inbox] = []  # one per thread
        self._idle: list[_Inbox] = []
        for inboxes in (self._inboxes, self._idle):  # a forked child inherits no threads
            os.register_at_fork(after_in_child=inboxes.clear)

    def offer(self, task: Callable[[], None]) -> None:
        """Run `task` on an idle or new thread. If none is available, the task is dropped."""
        with suppress(IndexError):
            self._idle.pop().put(task)
            return
        if len(self._inboxes) < _MAX_HELPERS:
            inbox = _Inbox()
            inbox.put(task)
            with suppress(RuntimeError):  # the system allows no more threads
                Thread(target=self._serve, args=[inbox], name="kernel", daemon=True).start()
                self._inboxes.append(inbox)

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            inbox.get()()
            self._idle.append(inbox)


_helpers = _HelperPool()


def parallel_for(kernel: Callable[..., object], count: int, work: float, *arguments: Any) -> None:
    """Call `kernel(*arguments, start, stop)` in parallel on chunks that cover `range(count)`.

    `work` estimates the total cycles. The chunks depend on the thread count, so the kernel must
    treat each index independently. After an exception in any thread, the others finish only their
    current chunk. No chunk is still running when this function returns or raises.
    """
    if work < _WORK_PER_THREAD:
        kernel(*arguments, 0, count)
        return
    control = current_control()
    threads = min(control.threads, count, int(work // _WORK_PER_THREAD) + 1)
    chunks = int(work // _MAX_CHUNK_WORK) + 1
    if threads > 1:
        balanced = min(threads * _CHUNKS_PER_THREAD, int(work // _MIN_CHUNK_WORK))
        chunks = max(chunks, threads, balanced)
    chunks = min(chunks, count)
    remaining = iter(range(chunks))
    errors: list[BaseException] = []

    def run_chunks() -> None:
        for chunk in remaining:
            if errors or control.cancelled:
                return
            kernel(*arguments, count * chunk // chunks, count * (chunk + 1) // chunks)

    def run_as_helper(lock: Lock) -> None:
        with lock:
            try:
                if control.prepare_helper:
                    control.prepare_helper()
                run_chunks()
            except BaseException as error:  # noqa: BLE001 (the calling thread raises it)
                errors.append(error)

    # A helper holds its lock while it runs chunks. One that starts late finds nothing to do.
    locks = [Lock() for _ in range(threads - 1)]
    try:
        for lock in locks:
            _helpers.offer(partial(run_as_helper, lock))
        run_chunks()
        _wait_for(locks)
    except BaseException as error:
        errors.append(error)
        _wait_for(locks)
        raise
    if errors:
        raise errors[0]
    if control.cancelled:
        raise CancelledError


def _wait_for(locks: list[Lock]) -> None:
    """Wait until each lock has been free. An interrupt is raised only after that."""
    try:
        for lock in locks:
            with lock:
                pass
    except BaseException:
        _wait_for(locks)
        raise
