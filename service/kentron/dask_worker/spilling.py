"""Memory for the arrays that partitions keep: the process's own up to a budget, then files."""

import mmap
import tempfile
import weakref
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from kentron.jobs.storage.allocation import allocate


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
            allocate(file, size)  # otherwise a full disk would cause SIGBUS
            self._mapped.add(mapping := mmap.mmap(file.fileno(), size))
        return mapping

    def page_out(self) -> None:
        """Drop the files' pages from the process. The system caches them as long as it can."""
        for mapping in self._mapped:
            mapping.madvise(mmap.MADV_DONTNEED)
