"""Memory for the arrays that partitions keep: the process's own up to a budget, then files."""

import mmap
import os
import tempfile
import weakref
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np

_BLOCK_BYTES = 1 << 20  # of zeros written at a time; more would be no faster


class SpillAllocator:
    """Each partition has one. Only the worker's actor thread uses them, so they need no lock."""

    _resident: ClassVar[weakref.WeakValueDictionary[int, Any]] = weakref.WeakValueDictionary()

    def __init__(self, folder: Path, budget: float) -> None:
        """The budget, in bytes, is for all the process's partitions together."""
        self._folder, self._budget = folder, budget
        self._mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    def allocate(self, size: int) -> Any:
        if size + sum(map(len, self._resident.values())) <= self._budget:
            memory = np.zeros(size, np.uint8)
            self._resident[id(memory)] = memory
            return memory
        with tempfile.TemporaryFile(dir=self._folder) as file:
            _take_disk_space(file, size)  # otherwise a full disk would cause SIGBUS
            self._mapped.add(mapping := mmap.mmap(file.fileno(), size))
        return mapping

    def page_out(self) -> None:
        """Drop the files' pages from the process. The system caches them as long as it can."""
        for mapping in self._mapped:
            mapping.madvise(mmap.MADV_DONTNEED)


def _take_disk_space(file: IO[bytes], size: int) -> None:
    try:
        os.posix_fallocate(file.fileno(), 0, size)
    except AttributeError, OSError:  # macOS lacks the call; on a full disk, writing fails too
        file.writelines(bytes(_BLOCK_BYTES) for _ in range(0, size, _BLOCK_BYTES))
        file.flush()
