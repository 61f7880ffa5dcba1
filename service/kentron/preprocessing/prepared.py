"""A whole table after preparation, wherever its rows are."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kentron.algorithms.matrix.columns import ColumnStats
from kentron.preprocessing.rows import PrepareArgs, PreparedRows, complete, encode_rows
from kentron.schemas.options import TableOptions
from kentron.tables.source import Partition, TableSource
from kentron.tables.table import Table


@dataclass
class Prepared:
    source: TableSource
    sample: Table
    options: TableOptions
    args: PrepareArgs
    ignored: dict[str, str]  # each unused column, and the reason
    resolved: dict[str, Any] = field(default_factory=dict)  # the options that the data decided
    stats: ColumnStats = field(init=False)  # of all kept rows' codes, before any was imputed
    is_fitted: bool = False  # so `map` gives completed rows, and not just encoded ones

    def __post_init__(self) -> None:
        self.preprocessor, self.notices = self.args.preprocessor, self.sample.notices

    @cached_property
    def rows(self) -> PreparedRows:
        """The sample's rows, which are all the rows unless the source is partitioned."""
        return encode_rows(self.sample, self.args)

    def forget_rows(self) -> None:
        """Call this after a change to how the preprocessor encodes or transforms."""
        vars(self).pop("rows", None)

    def map[Answer](
        self, step: Callable[..., Answer | None], *arguments: Any, replay: bool = False
    ) -> list[Answer]:
        """Call `step(partition, its rows, *arguments)` on each partition.

        Partitions prepare their rows again for each step, since together they exceed the memory.
        """
        if not self.source.is_partitioned:
            return self.source.map(step, self.rows, *arguments)
        applied = self.args, self.is_fitted, replay, step, arguments
        return self.source.map(_with_rows, *applied, replay=replay)


def _with_rows(
    partition: Partition,
    args: PrepareArgs,
    is_fitted: bool,
    replaces_state: bool,
    step: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> Any:
    if replaces_state:  # free the old state's memory first
        partition.state.clear()
    rows = encode_rows(partition.table(), args)
    if is_fitted:
        complete(rows)
    return step(partition, rows, *arguments)
