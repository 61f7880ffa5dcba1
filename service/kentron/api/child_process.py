"""Runs a function in a process of its own.

A parser written in C holds the interpreter's lock, so even from a thread it would stop the event
loop. A process for each call also gives its memory back at once, and cannot outlive a killed
server for long, as the idle members of a pool would.
"""

import asyncio
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from kentron.errors import TooLargeError

_COMMAND = (sys.executable, "-P", "-m", "kentron.api.child_main")


class ChildProcesses:
    def __init__(self, at_a_time: int) -> None:
        self._threads = ThreadPoolExecutor(at_a_time)

    async def run[*Arguments, Value](
        self, function: Callable[[*Arguments], Value], *arguments: *Arguments
    ) -> Value:
        """Returns the function's value, or raises its exception."""
        loop = asyncio.get_running_loop()
        return cast(Value, await loop.run_in_executor(self._threads, _call, function, arguments))


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    pipe = subprocess.PIPE
    # In a group of its own it misses Ctrl-C, so that the server can finish the request.
    child = subprocess.Popen(_COMMAND, stdin=pipe, stdout=pipe, process_group=0)
    assert child.stdin
    assert child.stdout
    try:
        with child:
            # Through a file, pickle moves large byte strings without holding the lock to copy them.
            pickle.dump((function, arguments), child.stdin)
            child.stdin.close()
            outcome = pickle.load(child.stdout)
    except BrokenPipeError, EOFError, pickle.UnpicklingError:
        if child.wait() != -signal.SIGKILL:
            raise
        outcome = MemoryError()  # which is why the kernel kills
    if isinstance(outcome, MemoryError):
        raise TooLargeError("The server has too little memory to parse this request.")
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
