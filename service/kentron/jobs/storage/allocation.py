"""Takes disk space for a file in advance."""

import errno
import os
from collections.abc import Callable
from typing import IO

_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)
_BLOCK_BYTES = 1 << 20  # written at a time; more would be no faster


def allocate(file: IO[bytes], size: int, filler: Callable[[int], bytes] = bytes) -> None:
    """Where the system has no quicker way, write what `filler` makes, which by default is zeros."""
    if hasattr(os, "posix_fallocate"):
        try:
            return os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    block = filler(_BLOCK_BYTES)
    file.writelines(block[: size - start] for start in range(0, size, _BLOCK_BYTES))
    file.flush()
    return os.fsync(file)
