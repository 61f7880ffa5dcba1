"""One BLAS thread for the length of a call, because BLAS's sums depend on its thread count."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_calls: set[object] = set()  # those that are running now
_original: dict[str, tuple[Any, int]] = {}  # by path: a library, and its count before those calls


@cache
def blas_libraries(task: str) -> tuple[list[Any], list[Any]]:
    """Those whose count is global to the process, and those that have one for each thread.

    Searching takes milliseconds. It is done once for each task, whose module may load SciPy's BLAS.
    """
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    local = [
        library
        for library in found
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    ]
    return [library for library in found if library not in local], local


def limit_this_thread(task: str) -> None:
    for library in blas_libraries(task)[1]:
        library.set_num_threads(1)


@contextmanager
def one_blas_thread(task: str) -> Iterator[None]:
    """A global count is restored by the last of the calls that overlap."""
    (shared, local), call = blas_libraries(task), object()
    with ExitStack() as undo:
        for library in local:
            undo.callback(library.set_num_threads, library.num_threads)
        limit_this_thread(task)
        undo.callback(_release, call)
        with _lock:
            _calls.add(call)
            for library in shared:
                _original.setdefault(library.filepath, (library, library.num_threads))
                _set_global_count(library, 1)
        yield


def _release(call: object) -> None:
    with _lock:
        _calls.discard(call)
        while _original and not _calls:
            _set_global_count(*_original.popitem()[1])


def _forget_other_threads() -> None:
    """A forked child inherits the calls of its parent's threads, which will never end there."""
    _calls.clear()
    _lock.release()
    _release(None)


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
)


def _set_global_count(library: Any, count: int) -> None:
    # threadpoolctl silently ignores every thread but the first that set OpenBLAS's count.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()
