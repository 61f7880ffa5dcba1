"""Lets polars accept time zones such as +05:30, which Arrow allows but polars rejects."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SWITCH = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"  # polars has no argument or Config option for this
_lock, _active_blocks = threading.Lock(), 0


@contextmanager
def any_time_zone() -> Iterator[None]:
    """Turn off polars' check of time zones for as long as any thread is inside such a block."""
    global _active_blocks  # noqa: PLW0603
    with _lock:
        _active_blocks += 1
        os.putenv(_SWITCH, "1")  # leaves `os.environ` alone, which another thread may be copying
    try:
        yield
    finally:
        with _lock:
            _active_blocks -= 1
            if not _active_blocks and _SWITCH in os.environ:
                os.putenv(_SWITCH, os.environ[_SWITCH])
            elif not _active_blocks:
                os.unsetenv(_SWITCH)
