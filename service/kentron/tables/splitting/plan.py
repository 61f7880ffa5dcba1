"""The plan by which a stored file is split into partitions."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Protocol

from kentron.tables.table import ReaderOptions, Table


class StoredFile(NamedTuple):
    size: int
    read: Callable[[int, int], memoryview]  # fetches only the bytes from start to stop
    address: str | bytes  # a path, a URL, or the content itself
    is_local: bool


class SplitPlan(Protocol):
    @property
    def spans(self) -> list[range]:
        """Each partition's range of rows, or of bytes if the file is text."""

    def read(self, source: StoredFile, span: range, options: ReaderOptions) -> Table | None:
        """Read one partition. Returns None if its span holds no rows."""


def even_spans(start: int, stop: int, min_count: float) -> list[range]:
    count = max(1, min(math.ceil(min_count), stop - start))
    edges = (start + (stop - start) * i // count for i in range(count + 1))
    return [range(*ends) for ends in pairwise(edges)]
