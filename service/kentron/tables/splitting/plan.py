"""How a stored file divides into partitions."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Protocol

from kentron.tables.table import ReaderOptions, Table


class StoredFile(NamedTuple):
    """A stored file, of which only what is needed is fetched."""

    size: int
    read: Callable[[int, int], memoryview]
    address: str | bytes  # a path or URL, or the content
    is_local: bool


class SplitPlan(Protocol):
    @property
    def spans(self) -> list[range]:
        """In rows, or for text in bytes."""

    def read(self, source: StoredFile, span: range, options: ReaderOptions) -> Table | None:
        """None if the span holds no row."""


def even_spans(start: int, stop: int, at_least: float) -> list[range]:
    count = max(1, min(math.ceil(at_least), stop - start))
    edges = (start + (stop - start) * number // count for number in range(count + 1))
    return [range(*ends) for ends in pairwise(edges)]
