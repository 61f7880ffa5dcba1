"""Has Linux start writing a file to disk early, so that its `fsync` has less to wait for."""

import ctypes

_SYNC_FILE_RANGE_WRITE = 2  # queues the dirty pages, and does not wait for them

# The standard library has no wrapper, and other systems have no such call.
_sync_file_range = getattr(ctypes.CDLL(None), "sync_file_range", None)
if _sync_file_range:
    _sync_file_range.argtypes = ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint


def start_writeback(descriptor: int) -> None:
    """This makes nothing durable. A failure is ignored, since `fsync` reports any that matters."""
    if _sync_file_range:
        _sync_file_range(descriptor, 0, 0, _SYNC_FILE_RANGE_WRITE)  # a length of 0 means all
