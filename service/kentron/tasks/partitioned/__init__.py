"""k-means, predictions and exports for a table that is too large for one worker."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from kentron.algorithms.runtime.execution import stage
from kentron.errors import IndivisibleError
from kentron.schemas.fields import ColumnKey
from kentron.tables.splitting.planning import plan_split
from kentron.tasks.work import Work

if TYPE_CHECKING:
    from kentron.tasks.partitioned.table import PartitionedTable

Value = TypeVar("Value")


def in_partitions(
    work: Work, job: Callable[["PartitionedTable"], Value], typed: Iterable[ColumnKey] = ()
) -> Value | None:
    """None if the input is to be read whole. `typed` are columns that may be categories."""
    if not (cluster := work.cluster):
        return None
    from kentron.tasks.partitioned.table import PartitionedTable  # it loads polars

    try:
        plan = plan_split(
            work.source(), work.read_options(), cluster.partition_bytes, work.max_unpacked_bytes
        )
        if plan:
            with stage("reading", 0, 0.05):
                table = PartitionedTable(work, cluster, plan, list(typed))
            return job(table)
    except IndivisibleError as reason:
        work.whole_because, work.whole_above = str(reason), 0
        cluster.dismiss()
    return None
