"""Tunes `malloc` for processes that allocate and free large buffers over and over."""

import ctypes

_LIBC = ctypes.CDLL(None)  # only glibc has the calls used here
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from <malloc.h>
# glibc raises both thresholds as it sees large blocks freed. These are the most that it would
# reach, so a process keeps no more memory than it could anyway.
_MMAP_BYTES, _TRIM_BYTES = 32 << 20, 64 << 20


def reuse_freed_memory() -> None:
    """Keep freed buffers for the next request, which is spared a fault on each of their pages."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _MMAP_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _TRIM_BYTES)


def release_freed_memory() -> None:
    """Return every free page to the system, including those between blocks that are in use."""
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)
