"""A worker process: `python -m kentron.worker CALLS STEERING SLOT`. It runs one call at a time."""

import errno
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from kentron.algorithms.runtime.execution import CancelledError, Control, supervised
from kentron.errors import KentronError, StorageFullError, TooLargeError
from kentron.jobs import messages
from kentron.jobs.storage import open_blobs
from kentron.logs import configure_logging
from kentron.settings import Settings
from kentron.tasks.rehearsal import compile_the_rest, rehearse
from kentron.tasks.work import Work

_PROGRESS_SECONDS = 0.05
USABLE_MEMORY = 0.8

log = logging.getLogger("kentron.worker")


def execute(
    entry: str, work: Work, control: Control, send: Callable[[messages.Progress], None]
) -> messages.Ending:
    last_report = time.monotonic()

    def on_progress(stage: str, fraction: float) -> None:
        nonlocal last_report
        if time.monotonic() > last_report + _PROGRESS_SECONDS:
            last_report = time.monotonic()
            send(messages.Progress(stage, round(float(fraction), 3)))

    try:
        with supervised(control, on_progress):
            return work.finish(import_module(f"kentron.tasks.{entry}").run(work))
    except CancelledError:
        work.discard()
        return messages.Stopped()
    except Exception as error:  # noqa: BLE001 (the job fails; the worker lives on)
        work.discard()
        fault = explained(error)
        if isinstance(fault, TooLargeError) and (why := work.why_whole()):
            fault = TooLargeError(f"{fault} {why}")
        return messages.Failed(fault.problem())


def explained(error: Exception) -> KentronError:
    if isinstance(error, KentronError):
        return error
    if isinstance(error, MemoryError):
        return TooLargeError("The job ran out of memory. Send fewer rows or columns.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StorageFullError()
    log.error("A call failed", exc_info=error)
    return KentronError(f"Kentron failed with {type(error).__name__}. The server's log has more.")


def serve(calls: socket.socket, steering: socket.socket, slot: int) -> None:
    # A worker that wakes does not then push the server aside, which has the next jobs to hand out.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # A terminal may stop a background process group that writes to it.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    settings = Settings()
    configure_logging(settings.log_level)
    blobs = open_blobs(settings.storage, settings.data_dir)
    controls: dict[str, Control] = {}  # by the call's family
    threading.Thread(target=_steer, args=(steering, controls), daemon=True).start()

    def send(report: messages.Report) -> None:
        calls.sendall(messages.framed(report))

    rehearse(slot)
    gc.freeze()
    send(messages.Ready())
    compiler = compile_the_rest() if slot == 0 else None
    for call in map(messages.read_call, messages.frames(calls.makefile("rb"))):
        if compiler and compiler.poll() is not None:
            compiler = None
        control = controls.setdefault(call.blob_prefix, Control(call.threads))
        control.memory = settings.memory_bytes * USABLE_MEMORY
        for ended in set(controls) - {call.blob_prefix}:
            del controls[ended]
        work = Work(call.parts, blobs, settings.max_unpacked_bytes, call.blob_prefix)
        send(execute(call.entry, work, control, send))


def _steer(steering: socket.socket, controls: dict[str, Control]) -> None:
    """While the main thread computes. The socket closes when the server dies."""
    try:
        for change in map(messages.read_control_message, messages.frames(steering.makefile("rb"))):
            control = controls.setdefault(change.blob_prefix, Control())
            control.threads = change.threads
            control.cancelled |= change.cancelled
    finally:
        os._exit(0)


if __name__ == "__main__":
    *descriptors, slot = map(int, sys.argv[1:])
    calls, steering = (socket.socket(fileno=descriptor) for descriptor in descriptors)
    with suppress(ConnectionError):  # the server has died
        serve(calls, steering, slot)
