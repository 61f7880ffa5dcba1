"""Threads, progress and cancellation for the computation in hand."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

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


_Listener = Callable[[str, float], None]
_supervision: ContextVar[tuple[Control, _Listener]] = ContextVar("supervision")
_UNSUPERVISED: tuple[Control, _Listener] = Control(), lambda name, fraction: None
_helpers = ThreadPoolExecutor(max_workers=256, thread_name_prefix="kernel")


@contextmanager
def supervised(control: Control, on_progress: _Listener = _UNSUPERVISED[1]) -> Iterator[None]:
    token = _supervision.set((control, on_progress))
    try:
        yield
    finally:
        _supervision.reset(token)


def control_in_force() -> Control:
    return _supervision.get(_UNSUPERVISED)[0]


def check_cancelled() -> None:
    if control_in_force().cancelled:
        raise CancelledError


def report(fraction: float) -> None:
    """Say how far the enclosing stage has come. This is also where a computation is cancelled."""
    control, on_progress = _supervision.get(_UNSUPERVISED)
    if control.cancelled:
        raise CancelledError
    on_progress("", fraction)


@contextmanager
def stage(name: str, start: float, stop: float) -> Iterator[None]:
    """Map the progress reported inside onto the span from `start` to `stop`."""
    control, outer = _supervision.get(_UNSUPERVISED)

    def on_progress(inner_name: str, fraction: float) -> None:
        outer(inner_name or name, start + fraction * (stop - start))

    token = _supervision.set((control, on_progress))
    try:
        report(0)
        yield
    finally:
        _supervision.reset(token)


def spread(kernel: Callable[..., object], count: int, work: float, *arguments: Any) -> None:
    """Call `kernel(*arguments, start, stop)` on ranges that cover `range(count)`, in parallel.

    The ranges depend on the thread count, so a kernel treats each index on its own.
    """
    control, _ = _supervision.get(_UNSUPERVISED)
    if work < _WORTH_A_THREAD:
        kernel(*arguments, 0, count)
        return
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
