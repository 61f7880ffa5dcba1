"""What `explain` and `compare` get of a finished job, beside its model."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from kentron.algorithms.arrays import Labels
from kentron.methods import method_of
from kentron.results.output import Output
from kentron.schemas.kmeans import KMeansOptions
from kentron.schemas.registry import TASKS
from kentron.tables.source import MemorySource, TableSource
from kentron.tables.table import Table


class InputReader(Protocol):
    def __call__[Answer](self, job: Callable[[TableSource], Answer], may_split: bool) -> Answer:
        """Run `job` on the input, which is read as it was for the job that stored it."""


class EarlierJob(NamedTuple):
    labels: Labels
    options: dict[str, Any]  # with those that the data decided
    row_names: Callable[[], list[str | None] | None] = lambda: None
    with_source: InputReader | None = None  # None in the library, whose results keep no input


def example_output() -> Output[Any]:
    """The job that `job="example"` stands for."""
    example = TASKS["kmeans"].example
    source = MemorySource(Table.from_matrix(np.array(example["data"], np.float64)))
    return method_of("kmeans")(source, KMeansOptions(k=example["k"]))
