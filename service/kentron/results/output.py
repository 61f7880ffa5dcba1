from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from kentron.models.model import Model
from kentron.schemas.fields import Schema
from kentron.tables.source import RowArray


@dataclass
class Output[ResultType: Schema]:
    """All that a method returns. A worker stores it; the library hands back its `result`."""

    result: ResultType
    resolved: dict[str, Any]  # the options whose defaults depended on the data
    model: Model | None = None
    distances: RowArray | None = None  # from each row to its cluster, for the exported table


class LazyArray(NamedTuple):
    """A result array that is computed a block at a time, so that a worker need not hold it."""

    shape: tuple[int, ...]
    dtype: str
    write_to: Callable[[Callable[[NDArray[Any]], object]], None]  # passes each block, in C order
