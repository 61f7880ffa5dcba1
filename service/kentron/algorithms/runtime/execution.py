"""Threads, progress and cancellation for the computation in hand."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

# Work is counted in rough processor cycles.
_WORTH_A_THREAD = 600_000
_LONGEST_PIECE = 100_000_000
_PIECES_PER_THREAD = 4


class CancelledError(Exception):
    """The computation was told to stop."""


@dataclass
class Control:
    """Another thread may change these while the computation runs."""

    threads: int = os.cpu_count() or 1
    cancelled: bool = False
    memory: float = math.inf  # bytes
    spill: Callable[[int], Any] | None = None  # gives zeroed buffers that are backed by a disk


class _Stage(NamedTuple):
    """Progress within it is progress from `start` over `length` of the whole."""

    control: Control
    on_progress: Callable[[str, float], None]
    name: str = ""
    start: float = 0
    length: float = 1


_UNSUPERVISED = _Stage(Control(), lambda name, fraction: None)
_current = ContextVar("stage", default=_UNSUPERVISED)
_helpers = ThreadPoolExecutor(max_workers=256, thread_name_prefix="kernel")


class _Entering:
    def __init__(self, entered: _Stage) -> None:
        self._entered = entered

    def __enter__(self) -> None:
        self._token = _current.set(self._entered)

    def __exit__(self, *error: object) -> None:
        _current.reset(self._token)


def supervised(
    control: Control, on_progress: Callable[[str, float], None] = _UNSUPERVISED.on_progress
) -> AbstractContextManager[None]:
    return _Entering(_Stage(control, on_progress))


def stage(name: str, start: float, stop: float) -> AbstractContextManager[None]:
    """Report `start`, and map the progress reported inside onto the span from `start` to `stop`."""
    control, on_progress, outer_name, base, length = _current.get()
    if control.cancelled:
        raise CancelledError
    name, base = name or outer_name, base + start * length
    on_progress(name, base)
    return _Entering(_Stage(control, on_progress, name, base, (stop - start) * length))


def current_control() -> Control:
    return _current.get().control


def check_cancelled() -> None:
    if current_control().cancelled:
        raise CancelledError


def report(fraction: float) -> None:
    """Say how far the enclosing stage has come. This is also where a computation is cancelled."""
    control, on_progress, name, start, length = _current.get()
    if control.cancelled:
        raise CancelledError
    on_progress(name, start + fraction * length)


def parallel_for(kernel: Callable[..., object], count: int, work: float, *arguments: Any) -> None:
    """Call `kernel(*arguments, start, stop)` on ranges that cover `range(count)`, in parallel.

    The ranges depend on the thread count, so a kernel treats each index on its own.
    """
    if work < _WORTH_A_THREAD:
        kernel(*arguments, 0, count)
        return
    control = current_control()
    threads = min(control.threads, count, int(work // _WORTH_A_THREAD) + 1)
    pieces = int(work // _LONGEST_PIECE) + 1
    if threads > 1:
        pieces = max(pieces, threads, min(threads * _PIECES_PER_THREAD, int(work // 2e6)))
    pieces = min(pieces, count)
    remaining = iter(range(pieces))

    def take_pieces() -> None:
        for piece in remaining:
            if control.cancelled:
                return
            kernel(*arguments, count * piece // pieces, count * (piece + 1) // pieces)

    helpers = [_helpers.submit(take_pieces) for _ in range(threads - 1)]
    try:
        take_pieces()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if control.cancelled:
        raise CancelledError
