"""Where a method gets its rows: from one table in memory, or from partitions on other machines."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from kentron.algorithms.arrays import Indices
from kentron.schemas.fields import ColumnKey
from kentron.tables.inference.identifiers import Identifiers
from kentron.tables.table import Table

MAX_LEVELS = 1000  # of a column in a sample, which needs a row for each and must stay small

# One entry for each row: an array or a list, or a handle to segments that partitions have stored.
type RowArray = Any


class TableSample(NamedTuple):
    """The rows from which columns and types are chosen. A table in memory is its own sample."""

    table: Table  # its notices are the whole job's
    rows: Indices | None = None  # their numbers in the whole table
    identifiers: Identifiers | None = None  # found from all the rows, since a sample can mislead
    mixed: Sequence[str] = ()  # columns that hold different kinds of value in different partitions
    invalid: Sequence[str] = ()  # columns with a cell that cannot be read, in any partition


class Partition(Protocol):
    """Consecutive rows of a table, in the process that holds them."""

    number: int
    first_row: int
    state: dict[str, Any]  # what one step leaves for later steps

    def table(self) -> Table: ...

    def store(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """Keep this partition's segments of result arrays, and return what `join` needs."""


class TableSource(Protocol):
    is_partitioned: bool
    height: int  # known once `sample` has been called

    def sample(self, categorical: Iterable[ColumnKey] = ()) -> TableSample:
        """Call this first. Numeric columns that may be `categorical` have every level sampled."""

    def map[Answer](
        self, step: Callable[..., Answer | None], *arguments: Any, replay: bool = False
    ) -> list[Answer]:
        """Call `step(partition, *arguments)` on each partition. Answers of None are dropped.

        A step that leaves `state` needs `replay`, so that it is repeated if a partition is lost.
        """

    def join(self, stored: list[dict[str, Any]]) -> dict[str, RowArray]:
        """Assemble whole arrays from what each partition's `store` returned."""

    def take(self, rows: Indices) -> Table:
        """Gather these rows, whose numbers must ascend, into one table."""


class MemorySource:
    """A table in memory: a source, and also its only partition."""

    is_partitioned, number, first_row = False, 0, 0

    def __init__(self, table: Table) -> None:
        self._table, self.height = table, table.height
        self.state: dict[str, Any] = {}

    def sample(self, categorical: Iterable[ColumnKey] = ()) -> TableSample:
        return TableSample(self._table)

    def map[Answer](
        self, step: Callable[..., Answer | None], *arguments: Any, replay: bool = False
    ) -> list[Answer]:
        return [] if (answer := step(self, *arguments)) is None else [answer]

    def join(self, stored: list[dict[str, Any]]) -> dict[str, RowArray]:
        return stored[0]

    def take(self, rows: Indices) -> Table:
        return self._table.take(rows)

    def table(self) -> Table:
        return self._table

    def store(self, arrays: dict[str, Any]) -> dict[str, Any]:
        return arrays
