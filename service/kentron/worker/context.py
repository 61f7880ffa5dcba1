"""How a call gets its input table: in partitions where that is possible, and otherwise whole."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import IndivisibleError
from kentron.tables.readers.formats import read_table
from kentron.tables.source import MemorySource, TableSource
from kentron.tables.table import Table
from kentron.worker.actors import Cluster
from kentron.worker.files import CallFiles

_WHOLE_INPUT_MEMORY = 2.5  # times a file's size: the bytes, the numbers, and a method's sketch


@dataclass
class CallContext:
    files: CallFiles
    max_unpacked_bytes: int
    cluster: Cluster | None = None
    partition_bytes: float = math.inf  # if a larger input is read whole, the user is told why
    obstacle: str = "only `kmeans`, `elbow`, `predict` and `explain` run in partitions"
    why_whole: str | None = None  # set once such an input is read whole

    def with_source[Answer](self, job: Callable[[TableSource], Answer], may_split: bool) -> Answer:
        """Run `job` on the input. If partitions turn out not to suit it, run it again whole."""
        if self.cluster and may_split:
            from kentron.worker.partitioned_source import split_input  # it loads polars

            try:
                if source := split_input(self.files, self.cluster, self.max_unpacked_bytes):
                    return job(source)
            except IndivisibleError as obstacle:
                self.obstacle, self.partition_bytes = str(obstacle), 0
                self.cluster.close()
        return job(MemorySource(self.read_table()))

    def read_table(self, name: str = "input") -> Table:
        if (size := float(self.files.parts[name].size)) > self.partition_bytes:
            self.why_whole = f"The job is not partitioned, because {self.obstacle}."
            size *= _WHOLE_INPUT_MEMORY
        require_memory(size, "The input", "Send less of it.")
        with stage("reading", 0, 0.05):
            options = self.files.reader_options(name)
            table = read_table(self.files.read(name), options, self.max_unpacked_bytes)
        if self.why_whole:
            table.notices.add("one_worker", self.why_whole)
        return table
