"""Running one call to its end, in a worker process or on Dask."""

import errno
import logging
import time
from collections.abc import Callable
from importlib import import_module

from kentron.algorithms.runtime.execution import CancelledError, Control, supervised
from kentron.errors import KentronError, StorageFullError, TooLargeError
from kentron.jobs.engines.messages import Done, Failed, Outcome, Progress, Stopped
from kentron.schemas.registry import TASKS
from kentron.worker.calls import task
from kentron.worker.context import CallContext

_PROGRESS_SECONDS = 0.05  # between reports: smooth to watch, and too few to slow the job

log = logging.getLogger("kentron.worker")


def run_call(entry: str, context: CallContext) -> Done:
    """`entry` is a task, or a module of `calls`."""
    if entry in TASKS:
        return context.files.finish(task.run(context, entry))
    return context.files.finish(import_module(f"kentron.worker.calls.{entry}").run(context))


def execute(
    entry: str, context: CallContext, control: Control, send: Callable[[Progress], None]
) -> Outcome:
    """As `run_call`, with progress and cancellation, and with any error as the call's ending."""
    last_report = time.monotonic()

    def on_progress(stage: str, fraction: float) -> None:
        nonlocal last_report
        if time.monotonic() > last_report + _PROGRESS_SECONDS:
            last_report = time.monotonic()
            send(Progress(stage, round(float(fraction), 3)))

    try:
        with supervised(control, on_progress):
            return run_call(entry, context)
    except CancelledError:
        context.files.discard()
        return Stopped()
    except Exception as error:  # noqa: BLE001 (the job fails; the worker lives on)
        context.files.discard()
        explained = explain_error(error)
        if isinstance(explained, TooLargeError) and context.why_whole:
            explained = TooLargeError(f"{explained} {context.why_whole}")
        return Failed(explained.problem())


def explain_error(error: Exception) -> KentronError:
    if isinstance(error, KentronError):
        return error
    if isinstance(error, MemoryError):
        return TooLargeError("The job ran out of memory. Send fewer rows or columns.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StorageFullError()
    log.error("A call failed", exc_info=error)
    return KentronError(f"Kentron failed with {type(error).__name__}. The server's log has more.")
