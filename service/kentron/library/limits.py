"""The conditions that a worker computes under, set up for one call and then taken down again."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from pydantic import ValidationError
from threadpoolctl import ThreadpoolController

from kentron.algorithms.runtime.execution import CancelledError, Control, supervised
from kentron.errors import SetupError, TimedOutError
from kentron.settings import JOB_MEMORY_SHARE, ComputeSettings, explain_settings


class _OneBlasThread:
    """BLAS sums in an order that depends on its thread count, so every call runs it with one.

    The count is global to the process. The last of the overlapping calls restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: set[object] = set()
        self._original: dict[str, tuple[Any, int]] = {}  # each library and its count, by its path

    @contextmanager
    def during(self, libraries: list[Any]) -> Iterator[None]:
        call = object()
        try:
            with self._lock:
                self._calls.add(call)
                for library in libraries:
                    self._original.setdefault(library.filepath, (library, library.num_threads))
                    library.set_num_threads(1)
            yield
        finally:
            with self._lock:
                self._calls.discard(call)
                while self._original and not self._calls:
                    library, count = self._original.popitem()[1]
                    library.set_num_threads(count)


_one_blas_thread = _OneBlasThread()


@cache
def settings() -> ComputeSettings:
    try:
        return ComputeSettings()
    except ValidationError as error:
        raise SetupError(explain_settings(error)) from None


@cache
def _blas_libraries(task: str) -> list[Any]:
    """Searching takes milliseconds. It is done for each task, whose module may load SciPy's."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def limited(
    task: str, timeout: float | None = None, on_progress: Callable[[str, float], None] | None = None
) -> Iterator[None]:
    control = Control(settings().threads, memory=settings().memory_bytes * JOB_MEMORY_SHARE)
    timer = threading.Timer(timeout, setattr, (control, "cancelled", True)) if timeout else None
    try:
        if timer:
            timer.start()
        with (
            _one_blas_thread.during(_blas_libraries(task)),
            np.errstate(all="warn", under="ignore"),  # NumPy's defaults, whatever the caller set
            supervised(control, on_progress or (lambda stage, fraction: None)),
        ):
            yield
    except CancelledError:
        raise TimedOutError(f"The call took over its `timeout` of {timeout:g} s.") from None
    finally:
        if timer:
            timer.cancel()
