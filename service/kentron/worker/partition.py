"""One partition of a large stored file, on the worker that loads it."""

import pickle
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, Any, NamedTuple

import orjson

from kentron.errors import DataError
from kentron.jobs.storage.blobs import Part
from kentron.models.model import Model
from kentron.schemas.fields import ColumnKey
from kentron.tables.splitting.plan import SplitPlan
from kentron.tables.splitting.summaries import PartitionSummary, summarize_partition
from kentron.tables.splitting.text import TextSplitPlan
from kentron.tables.table import ReaderOptions, Table, renumber_rows
from kentron.worker.files import CallFiles, as_bytes


class ReadPlan(NamedTuple):
    split: SplitPlan
    options: ReaderOptions
    categorical: list[ColumnKey]  # columns whose cells are needed as written, even if numbers
    first_rows: dict[int, int]  # by partition, as far as the heights before it are known


class FilePartition:
    """Between steps it holds only `state`, and keeps its parsed rows in a local spill file."""

    def __init__(self, files: CallFiles, number: int) -> None:
        self.files, self.number, self.first_row = files, number, 0
        self.state: dict[str, Any] = {}
        self._spill_file: IO[bytes] | None = None

    def count_quotes(self, split: TextSplitPlan) -> int:
        return split.count_quotes(self.files.stored_file(), self.number)

    def set_plan(self, plan: ReadPlan) -> None:
        self._plan, self.first_row = plan, plan.first_rows.get(self.number, 0)
        if not plan.first_rows:  # the file is about to be read with new options
            self._spill_file = None

    def summarize(self, sample_size: int) -> PartitionSummary | DataError | None:
        """An error is returned, not raised: its row number is wrong until `first_row` is known."""
        try:
            if not (table := self.read()):
                return None
        except DataError as error:
            return error
        summary = summarize_partition(table, sample_size, table.find_all(self._plan.categorical))
        self._spill(table)
        return summary

    def raise_error(self, number: int) -> None:
        """Read again in the partition that failed, now that it can name the right row."""
        if number == self.number:
            self.read()

    def apply(self, step: Callable[..., Any], arguments: list[Any]) -> Any:
        """Run a step of `TableSource.map`. The class `Model` stands for the call's stored model."""
        if self._plan.first_rows[self.number + 1] == self.first_row:  # this partition has no rows
            return None
        with self._row_numbers():
            return step(self, *(self.files.read_model() if a is Model else a for a in arguments))

    def read(self) -> Table | None:
        """Parse the stored bytes, and keep every cell as it was written."""
        split, options = self._plan.split, self._plan.options
        with self._row_numbers():
            return split.read(self.files.stored_file(), split.spans[self.number], options)

    def table(self) -> Table:
        if self._spill_file:
            self._spill_file.seek(0)
            spilled = pickle.load(self._spill_file)
            return spilled if isinstance(spilled, Table) else Table.from_matrix(spilled)
        table = self.read()
        assert table
        self._spill(table)
        return table

    def store(self, arrays: dict[str, Any]) -> dict[str, tuple[Part, str]]:
        for name, values in arrays.items():
            if isinstance(values, list):  # a run of a JSON list's entries, without its brackets
                self.files.write(name, b"," if self.first_row else b"", orjson.dumps(values)[1:-1])
            else:
                self.files.write(name, as_bytes(values))
        return {
            name: (part, "json" if isinstance(arrays[name], list) else arrays[name].dtype.str)
            for name, part in self.files.hand_over().items()
        }

    def _spill(self, table: Table) -> None:
        """Save the table, so that it is fetched and parsed only once."""
        is_mapped = table.matrix is not None and self.files.stored_file().is_local
        # A table with bad cells is not saved: their messages have row numbers that may be wrong.
        if is_mapped or any(column.error for column in table.columns):
            return
        categorical, table.original = table.find_all(self._plan.categorical), None
        for column in table.columns[1:]:  # the first may name the rows
            if column.kind == "number" and column not in categorical:
                column.cells = column.written = None
        self._spill_file = tempfile.TemporaryFile(dir=self.files.spill_folder)  # noqa: SIM115
        pickle.dump(table if table.matrix is None else table.matrix, self._spill_file, protocol=5)

    def _row_numbers(self) -> AbstractContextManager[None]:
        return renumber_rows(lambda row: self.first_row + row)
