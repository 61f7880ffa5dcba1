import asyncio
import os
import signal

import pytest

from kentron.api.child_process import ChildProcesses
from kentron.errors import TooLargeError


def run(function, *arguments):
    return asyncio.run(ChildProcesses(at_a_time=1).run(function, *arguments))


def test_values_and_exceptions_come_back_from_another_process():
    assert run(os.getppid) == os.getpid()
    with pytest.raises(ValueError, match="invalid literal"):
        run(int, "x")


def test_a_child_that_the_kernel_kills_means_too_large():
    with pytest.raises(TooLargeError, match="memory"):
        run(signal.raise_signal, signal.SIGKILL)
