"""Runs whole computations at the same time, each on its share of the threads.

Many short computations gain more from this than from threads within each, whose Python steps leave
the other cores idle.
"""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from threading import Lock, get_ident
from typing import Any

from kentron.algorithms.runtime.execution import (
    MAX_CALL_WORK,
    Control,
    current_control,
    parallel_for,
    report,
    supervised,
)


class _Share(Control):
    """The limits of one lane. They follow those of the whole, which another thread may change."""

    def __init__(self, whole: Control, lanes: int) -> None:
        self._whole, self._lanes, self._lock = whole, lanes, Lock()
        self.memory, self.spill = whole.memory, whole.spill
        self.reserve, self.prepare_helper = self._reserve, whole.prepare_helper
        self.errors: list[BaseException] = []

    @property
    def threads(self) -> int:  # type: ignore[override]
        return max(self._whole.threads // self._lanes, 1)

    @property
    def cancelled(self) -> bool:  # type: ignore[override]
        return self._whole.cancelled or bool(self.errors)

    def _reserve(self, size: float) -> None:
        if self._whole.reserve:
            with self._lock:
                self._whole.reserve(size)


def side_by_side(calls: Sequence[Callable[[], Any]], lanes: int) -> list[Any]:
    """Return the calls' answers in order. The caller reserves the memory of `lanes` calls at once.

    Progress is that of all the calls, under the name of the current stage. An error stops them all.
    """
    share, outer, caller = _Share(current_control(), lanes), copy_context(), get_ident()
    answers, fractions = [None] * len(calls), [0.0] * len(calls)
    waiting = iter(range(len(calls)))

    def run_call(number: int) -> None:
        def on_progress(_: str, fraction: float) -> None:
            fractions[number] = max(fractions[number], fraction)
            if get_ident() == caller:
                outer.run(report, sum(fractions) / len(calls))

        with supervised(share, on_progress):
            report(0)
            answers[number], fractions[number] = calls[number](), 1.0

    def run_lanes(start: int, stop: int) -> None:
        try:
            for number in waiting:
                outer.copy().run(run_call, number)
        except BaseException as error:  # noqa: BLE001 (the calling thread raises the first)
            share.errors.append(error)

    parallel_for(run_lanes, lanes, MAX_CALL_WORK)
    if share.errors:
        raise share.errors[0]
    return answers
