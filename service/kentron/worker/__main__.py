"""A worker process: `python -m kentron.worker CALLS CONTROL SLOT`. It runs one call at a time.

The first two arguments are the descriptors of its sockets to the server.
"""

import gc
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from kentron.jobs.engines import messages
from kentron.jobs.engines.allocator import reuse_freed_memory
from kentron.jobs.storage import open_blobs
from kentron.logs import configure_logging
from kentron.settings import Settings
from kentron.worker.context import CallContext
from kentron.worker.execution import execute
from kentron.worker.files import CallFiles
from kentron.worker.reservations import CallControl, Footprint
from kentron.worker.warmup import compile_the_rest, warm_up

_BRIEF_SECONDS = 0.02  # a call this brief is not worth the system calls that measure its memory


def serve(calls: socket.socket, control_socket: socket.socket, slot: int) -> None:
    # As a batch process, a worker that wakes does not preempt the server, which hands out the jobs.
    with suppress(AttributeError, OSError):  # macOS lacks the call, and gVisor refuses it
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # A terminal may stop a background process group that writes to it.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    reuse_freed_memory()
    settings = Settings()
    configure_logging(settings.log_level)
    blobs = open_blobs(settings.storage, settings.data_dir)
    controls: dict[str, CallControl] = {}  # by the call's blob prefix, which identifies it

    def send(report: messages.WorkerMessage) -> None:
        calls.sendall(messages.encode_frame(report))

    def control_of(blob_prefix: str) -> CallControl:
        return controls.setdefault(blob_prefix, CallControl(settings.memory_bytes, send))

    threading.Thread(target=_follow_control, args=(control_socket, control_of), daemon=True).start()
    warm_up(slot)
    gc.freeze()
    footprint = Footprint(settings.memory_bytes)
    send(messages.Ready(footprint.idle_bytes))
    compiler = compile_the_rest() if slot == 0 else None
    for call in map(messages.decode_call, messages.read_frames(calls.makefile("rb"))):
        if compiler and compiler.poll() is not None:
            compiler = None
        control, started = control_of(call.blob_prefix), time.monotonic()
        control.threads = control.threads or call.threads
        for ended in set(controls) - {call.blob_prefix}:
            del controls[ended]
        files = CallFiles(call.parts, blobs, call.blob_prefix)
        outcome = execute(
            call.entry, CallContext(files, settings.max_unpacked_bytes), control, send
        )
        del files  # it may hold a model
        if time.monotonic() > started + _BRIEF_SECONDS:
            footprint.shrink()
        send(outcome)


def _follow_control(channel: socket.socket, control_of: Callable[[str], CallControl]) -> None:
    """Apply the server's messages to running calls. Exit when the server has died."""
    try:
        frames = messages.read_frames(channel.makefile("rb"))
        for change in map(messages.decode_control_message, frames):
            control_of(change.blob_prefix).apply(change)
    finally:
        os._exit(0)


if __name__ == "__main__":
    calls, control_socket, slot = map(int, sys.argv[1:])
    with suppress(ConnectionError):  # the server has died
        serve(socket.socket(fileno=calls), socket.socket(fileno=control_socket), slot)
