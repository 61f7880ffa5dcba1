"""A large table, as the call that directs its partitions sees it."""

from itertools import accumulate, takewhile

from numpy.typing import DTypeLike

from kentron.algorithms.arrays import Indices
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, IndivisibleError
from kentron.schemas.fields import ColumnKey
from kentron.tables.readers.sheets import refuse_totals
from kentron.tables.splitting.plan import SplitPlan
from kentron.tables.splitting.summaries import (
    PartitionSummary,
    agreed_reader_options,
    sample_table,
    stacked,
)
from kentron.tables.splitting.text import TextSplitPlan
from kentron.tables.table import Notices, Table
from kentron.tasks.crew import Cluster
from kentron.tasks.partitioned.partition import Output, Partition, Placing
from kentron.tasks.work import Work

MEMORY_FOR_A_PIECE = 8  # in pieces, while one is being read
_SAMPLE_ROWS, _FEWEST_ROWS_OF_A_PIECE = 4096, 16


class PartitionedTable:
    def __init__(self, work: Work, cluster: Cluster, plan: SplitPlan, typed: list[ColumnKey]):
        require_memory(
            MEMORY_FOR_A_PIECE * min(cluster.partition_bytes, work.source().size),
            "Reading a partition",
            "Lower KENTRON_PARTITION_BYTES, or give the Dask workers more.",
        )
        self._work = work
        self.crew = cluster.hire(Partition, len(plan.spans))
        head_notices = Notices()
        if isinstance(plan, TextSplitPlan):
            plan = plan.counted(self.crew.ask(Partition.count_quotes, plan))
            head_notices = plan.notices
        placing = Placing(plan, work.read_options(), typed, {})
        surveys = self._survey(placing)
        if reading := agreed_reader_options(placing.options, surveys):
            surveys = self._survey(placing._replace(options=reading))
        self.height = sum(piece.height for piece in surveys)
        self.stand_in = sample_table(surveys)
        self._kinds = [column.kind for column in self.stand_in.table.columns]
        if isinstance(plan, TextSplitPlan):
            refuse_totals(stacked([piece.outline for piece in surveys], self._kinds))
        self.notices = self.stand_in.table.notices
        self.notices.merge([head_notices, *(piece.sample.notices for piece in surveys)])
        self.notices.add("partitioned", f"The rows were handled in {len(surveys):,} partitions.")

    def take(self, rows: Indices) -> Table:
        return stacked(list(filter(None, self.crew.ask(Partition.take, rows))), self._kinds)

    def publish(self, outputs: list[Output], name: str, dtype: DTypeLike | None) -> None:
        """Make one array of the partitions' segments. Without a type, they are JSON."""
        self._work.join(name, [output.segments[name] for output in outputs], self.height, dtype)

    def _survey(self, placing: Placing) -> list[PartitionSummary]:
        size = max(_FEWEST_ROWS_OF_A_PIECE, _SAMPLE_ROWS // len(placing.plan.spans))
        self.crew.tell(Partition.place, placing, is_read_anew=True)
        answers = self.crew.ask(Partition.survey, size)
        sound = takewhile(lambda answer: not isinstance(answer, DataError), answers)
        heights = [answer.height if isinstance(answer, PartitionSummary) else 0 for answer in sound]
        self.crew.tell(
            Partition.place,
            placing._replace(first_rows=dict(enumerate(accumulate(heights, initial=0)))),
        )
        if len(heights) < len(answers):
            self.crew.ask(Partition.raise_fault, len(heights))
        if not (surveys := [answer for answer in answers if isinstance(answer, PartitionSummary)]):
            raise DataError("The data has no rows.")
        if len({tuple(piece.columns) for piece in surveys}) > 1:
            raise IndivisibleError("a column of lists reads differently from part to part")
        return surveys
