"""A worker process: `python -m kentron.worker SOCKET SLOT`. It runs one call at a time."""

import errno
import gc
import logging
import os
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module

from kentron.algorithms.execution import CancelledError, Control, supervised
from kentron.errors import KentronError, StorageFullError, TooLargeError
from kentron.jobs import messages
from kentron.jobs.blobs import open_blobs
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


def serve(connection: socket.socket, slot: int) -> None:
    # A worker that wakes does not then push the server aside, which has the next jobs to hand out.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    settings = Settings()
    configure_logging(settings.log_level)
    blobs = open_blobs(settings.storage, settings.data_dir)
    calls: queue.SimpleQueue[tuple[messages.Call, Control]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(connection, calls), daemon=True).start()

    def send(report: messages.Report) -> None:
        connection.sendall(messages.framed(report))

    rehearse(slot)
    gc.freeze()
    send(messages.Ready())
    compiler = compile_the_rest() if slot == 0 else None
    while True:
        if compiler and compiler.poll() is not None:
            compiler = None
        call, control = calls.get()
        control.memory = settings.memory_bytes * USABLE_MEMORY
        work = Work(call.parts, blobs, settings.max_unpacked_bytes, call.family)
        send(execute(call.entry, work, control, send))


def _listen(
    connection: socket.socket, calls: "queue.SimpleQueue[tuple[messages.Call, Control]]"
) -> None:
    """Take orders while the main thread computes. The socket closes when the server dies."""
    control = Control()
    try:
        stream = connection.makefile("rb")
        while length := stream.read(messages.FRAME_LENGTH.size):
            order = messages.read_order(stream.read(*messages.FRAME_LENGTH.unpack(length)))
            if isinstance(order, messages.Call):
                calls.put((order, control := Control(order.threads)))
            elif isinstance(order, messages.Threads):
                control.threads = order.count
            else:
                control.cancelled = True
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))
