"""A worker process: `python -m kentron.worker CALLS CONTROL SLOT`. It runs one call at a time.

The first two arguments are the descriptors of its sockets to the server.
"""

import gc
import os
import signal
import socket
import sys
import threading
from contextlib import suppress

from kentron.algorithms.runtime.execution import Control
from kentron.jobs.engines import messages
from kentron.jobs.engines.allocator import reuse_freed_memory
from kentron.jobs.storage import open_blobs
from kentron.logs import configure_logging
from kentron.settings import JOB_MEMORY_SHARE, Settings
from kentron.worker.context import CallContext
from kentron.worker.execution import execute
from kentron.worker.files import CallFiles
from kentron.worker.warmup import compile_the_rest, warm_up


def serve(calls: socket.socket, control_socket: socket.socket, slot: int) -> None:
    # As a batch process, a worker that wakes does not preempt the server, which hands out the jobs.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # A terminal may stop a background process group that writes to it.
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    reuse_freed_memory()
    settings = Settings()
    configure_logging(settings.log_level)
    blobs = open_blobs(settings.storage, settings.data_dir)
    controls: dict[str, Control] = {}  # by the call's blob prefix, which identifies it
    threading.Thread(target=_follow_control, args=(control_socket, controls), daemon=True).start()

    def send(report: messages.WorkerMessage) -> None:
        calls.sendall(messages.encode_frame(report))

    warm_up(slot)
    gc.freeze()
    send(messages.Ready())
    compiler = compile_the_rest() if slot == 0 else None
    for call in map(messages.decode_call, messages.read_frames(calls.makefile("rb"))):
        if compiler and compiler.poll() is not None:
            compiler = None
        control = controls.setdefault(call.blob_prefix, Control(call.threads))
        control.memory = settings.memory_bytes * JOB_MEMORY_SHARE
        for ended in set(controls) - {call.blob_prefix}:
            del controls[ended]
        files = CallFiles(call.parts, blobs, call.blob_prefix)
        send(execute(call.entry, CallContext(files, settings.max_unpacked_bytes), control, send))


def _follow_control(control_socket: socket.socket, controls: dict[str, Control]) -> None:
    """Apply cancellations and thread counts to running calls. Exit when the server has died."""
    try:
        frames = messages.read_frames(control_socket.makefile("rb"))
        for change in map(messages.decode_control_message, frames):
            control = controls.setdefault(change.blob_prefix, Control())
            control.threads = change.threads
            control.cancelled |= change.cancelled
    finally:
        os._exit(0)


if __name__ == "__main__":
    calls, control_socket, slot = map(int, sys.argv[1:])
    with suppress(ConnectionError):  # the server has died
        serve(socket.socket(fileno=calls), socket.socket(fileno=control_socket), slot)
