"""The conditions that a worker computes under, set up for one call and then taken down again."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
from pydantic import ValidationError

from kentron.algorithms.runtime.execution import CancelledError, Control, supervised
from kentron.errors import SetupError, TimedOutError
from kentron.library.blas import limit_this_thread, one_blas_thread
from kentron.settings import JOB_MEMORY_SHARE, LibrarySettings, explain_settings

_POLARS_VARIABLE = "_RJEM_MALLOC_CONF"  # polars sets it when first imported, and then reads it once


@cache
def settings() -> LibrarySettings:
    try:
        return LibrarySettings()
    except ValidationError as error:
        raise SetupError(explain_settings(error)) from None


@contextmanager
def limited(
    task: str, timeout: float | None = None, on_progress: Callable[[str, float], None] | None = None
) -> Iterator[None]:
    control = Control(settings().threads, memory=settings().memory_bytes * JOB_MEMORY_SHARE)
    control.prepare_helper = partial(limit_this_thread, task)
    timer = threading.Timer(timeout, setattr, (control, "cancelled", True)) if timeout else None
    had_variable = _POLARS_VARIABLE in os.environ
    try:
        if timer:
            timer.start()
        with (
            one_blas_thread(task),
            np.errstate(all="warn", under="ignore"),  # NumPy's defaults, whatever the caller set
            supervised(control, on_progress or (lambda stage, fraction: None)),
        ):
            yield
    except CancelledError:
        raise TimedOutError(f"The call took over its `timeout` of {timeout:g} s.") from None
    finally:
        if timer:
            timer.cancel()
        if not had_variable:
            os.environ.pop(_POLARS_VARIABLE, None)
