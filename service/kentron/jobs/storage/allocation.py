"""Takes disk space for a file in advance."""

import errno
import os
from typing import IO

_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP)
_BLOCK_BYTES = 1 << 20  # written at a time; more would be no faster


def allocate(file: IO[bytes], size: int) -> None:
    """Write to the file where the system or the file system has no quicker way."""
    if hasattr(os, "posix_fallocate"):
        try:
            return os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    block = os.urandom(_BLOCK_BYTES)  # a file system that compresses would give zeros no space
    file.writelines(block[: size - start] for start in range(0, size, _BLOCK_BYTES))
    file.flush()
    return os.fsync(file)
