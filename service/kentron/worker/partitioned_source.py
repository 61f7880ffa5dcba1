"""A `TableSource` for a large stored file. It coordinates the actors that hold the partitions."""

from collections.abc import Callable, Iterable
from itertools import accumulate, takewhile
from typing import Any

from kentron.algorithms.arrays import Indices
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, IndivisibleError
from kentron.models.model import Model
from kentron.schemas.fields import ColumnKey
from kentron.tables.readers.sheets import reject_totals_row
from kentron.tables.source import Partition, RowArray, TableSample
from kentron.tables.splitting.plan import SplitPlan
from kentron.tables.splitting.planning import plan_split
from kentron.tables.splitting.summaries import (
    PartitionSummary,
    concat_tables,
    reconcile_reader_options,
    sample_table,
)
from kentron.tables.splitting.text import TextSplitPlan
from kentron.tables.table import Notices, Table
from kentron.worker.actors import READING_MEMORY_FACTOR, Cluster
from kentron.worker.files import CallFiles, SegmentedArray
from kentron.worker.partition import FilePartition, ReadPlan

_SAMPLE_ROWS = 4096  # in all: enough to infer types, and quick to send
_MIN_SAMPLE_ROWS = 16  # from each partition, however many there are


class PartitionedSource:
    is_partitioned, height = True, 0

    def __init__(self, files: CallFiles, cluster: Cluster, split: SplitPlan) -> None:
        self._files, self._cluster, self._split = files, cluster, split

    def sample(self, categorical: Iterable[ColumnKey] = ()) -> TableSample:
        """Start one actor for each partition, parse the file, and merge the partitions' samples."""
        size = min(self._cluster.partition_bytes, self._files.stored_file().size)
        advice = "Lower KENTRON_PARTITION_BYTES, or give the Dask workers more memory."
        require_memory(READING_MEMORY_FACTOR * size, "Reading a partition", advice)
        with stage("reading", 0, 0.05):
            split, header_notices = self._split, Notices()
            self._actors = self._cluster.start(FilePartition, len(split.spans))
            if isinstance(split, TextSplitPlan):  # find the boundaries that are inside quotes
                split = split.with_quote_counts(self._actors.map(FilePartition.count_quotes, split))
                header_notices = split.notices
            plan = ReadPlan(split, self._files.reader_options(), list(categorical), {})
            summaries = self._read(plan)
            if corrected := reconcile_reader_options(plan.options, summaries):
                # A partition may have inferred a decimal mark, or the meaning of NA, wrongly.
                summaries = self._read(plan._replace(options=corrected))
        self.height, sample = sum(each.height for each in summaries), sample_table(summaries)
        self._kinds, notices = [each.kind for each in sample.table.columns], sample.table.notices
        if isinstance(split, TextSplitPlan) and not plan.options.is_batch:
            reject_totals_row(concat_tables([each.ends_and_sum for each in summaries], self._kinds))
        notices.merge([header_notices, *(each.sample.notices for each in summaries)])
        notices.add("partitioned", f"The rows were handled in {len(summaries):,} partitions.")
        return sample

    def map[Answer](
        self, step: Callable[..., Answer | None], *arguments: Any, replay: bool = False
    ) -> list[Answer]:
        # A model can be as large as its training rows, so each partition loads it from storage.
        # The class itself is sent as a placeholder.
        sent = [Model if isinstance(argument, Model) else argument for argument in arguments]
        answers = self._actors.map(FilePartition.apply, step, sent, replay=replay)
        return [answer for answer in answers if answer is not None]

    def join(self, stored: list[dict[str, Any]]) -> dict[str, RowArray]:
        return {
            name: SegmentedArray([segments[name][0] for segments in stored], self.height, dtype)
            for name, (_, dtype) in stored[0].items()
        }

    def take(self, rows: Indices) -> Table:
        return concat_tables(self.map(_take, rows), self._kinds)

    def _read(self, plan: ReadPlan) -> list[PartitionSummary]:
        sample_size = max(_MIN_SAMPLE_ROWS, _SAMPLE_ROWS // len(plan.split.spans))
        self._actors.map(FilePartition.set_plan, plan, replay=True)
        answers = self._actors.map(FilePartition.summarize, sample_size)
        readable = takewhile(lambda answer: not isinstance(answer, DataError), answers)
        heights = [each.height if isinstance(each, PartitionSummary) else 0 for each in readable]
        # Row offsets are known only now. With them, a partition that failed can name the right row.
        plan = plan._replace(first_rows=dict(enumerate(accumulate(heights, initial=0))))
        self._actors.map(FilePartition.set_plan, plan, replay=True)
        if len(heights) < len(answers):
            self._actors.map(FilePartition.raise_error, len(heights))
        if not (summaries := [each for each in answers if isinstance(each, PartitionSummary)]):
            raise DataError("The data has no rows.")
        if len({tuple(summary.columns) for summary in summaries}) > 1:
            raise IndivisibleError("a column of lists reads differently from part to part")
        return summaries


def split_input(files: CallFiles, cluster: Cluster, max_unpacked: int) -> PartitionedSource | None:
    """Returns None if the input fits one partition, and raises if it cannot be split."""
    file, options = files.stored_file(), files.reader_options()
    split = plan_split(file, options, cluster.partition_bytes, max_unpacked)
    return PartitionedSource(files, cluster, split) if split else None


def _take(partition: Partition, rows: Indices) -> Table | None:
    table, rows = partition.table(), rows - partition.first_row
    own = rows[(rows >= 0) & (rows < table.height)]
    return table.take(own) if len(own) else None
