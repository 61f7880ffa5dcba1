"""One piece of a large table, on the worker that loads it."""

import io
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np
import orjson

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.kmeans.partitioned import PartitionData
from kentron.algorithms.matrix.columns import ColumnStats, column_stats
from kentron.algorithms.matrix.ranks import Keys, sorted_keys
from kentron.algorithms.runtime.memory import spillable_copy
from kentron.errors import DataError, OptionError
from kentron.jobs.storage.blobs import Part
from kentron.models.assigners import NearestCenter
from kentron.preprocessing.prepared import Prepared, complete, encode_like, matching_columns
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.preprocessing.selection import row_weights
from kentron.schemas.fields import ColumnKey
from kentron.tables.splitting.plan import SplitPlan
from kentron.tables.splitting.summaries import PartitionSummary, summarize_partition
from kentron.tables.splitting.text import TextSplitPlan
from kentron.tables.table import Column, Notices, ReaderOptions, Table, rows_numbered
from kentron.tasks.clustering import for_every_row
from kentron.tasks.digests import Digest, digest_of
from kentron.tasks.models import load_model
from kentron.tasks.profiles import profiled_columns
from kentron.tasks.work import Work, as_bytes


class Placing(NamedTuple):
    plan: SplitPlan
    options: ReaderOptions
    typed: list[ColumnKey]  # columns whose cells may be needed although they are numbers
    first_rows: dict[int, int]  # of each piece, as far as they are known


class Recipe(NamedTuple):
    preprocessor: Preprocessor
    weights: ColumnKey | None = None
    id_column: str | None = None


class Measure(NamedTuple):
    """Of the rows that are kept."""

    height: int
    has_weight: bool
    stats: ColumnStats
    unseen: dict[str, list[str]]
    notices: Notices
    profiled: list[str]
    unprofiled: list[str]  # although they have values
    stats_as_read: ColumnStats


class _Encoded(NamedTuple):
    rows: Prepared
    stats_as_read: ColumnStats
    unseen: dict[str, list[str]]

    def measure(self) -> Measure:
        """Before the rows are completed, which fills their gaps."""
        rows, table, stats = self.rows, self.rows.table, self.stats_as_read
        if len(rows.codes) and (rows.rows is not None or rows.preprocessor.log1p):
            stats = column_stats(rows.codes, rows.weights)
        profiled = [column.name for column in profiled_columns(rows)]
        filled = {column.name for column in table.columns if column.kind != "empty"}
        return Measure(
            height=len(rows.codes),
            has_weight=len(rows.codes) > 0 if rows.weights is None else bool(rows.weights.any()),
            stats=stats,
            unseen=self.unseen,
            notices=table.notices,
            profiled=profiled,
            unprofiled=sorted(filled - set(profiled)),
            stats_as_read=self.stats_as_read,
        )


class Output(NamedTuple):
    segments: dict[str, Part]
    digest: Digest | None = None  # of a fit's rows
    measure: Measure | None = None  # of new rows


class Partition:
    """Between steps it holds only spillable arrays, and its parsed rows in a local file."""

    def __init__(self, work: Work, number: int) -> None:
        self._work, self._number = work, number
        self._shelf: IO[bytes] | None = None
        self._share: PartitionData | None = None
        self._sorted: list[Keys] = []

    def count_quotes(self, plan: TextSplitPlan) -> int:
        return plan.count_quotes(self._work.source(), self._number)

    def place(self, placing: Placing, is_read_anew: bool = False) -> None:
        self._placing = placing
        self._top = placing.first_rows.get(self._number, 0)
        if is_read_anew:
            self._shelf = None

    def survey(self, size: int) -> PartitionSummary | DataError | None:
        """An error is returned, since its row number is not known yet."""
        try:
            with self._numbering():
                table = self._read()
        except DataError as error:
            return error
        if table is None:
            return None
        typed = self._typed(table)
        found = summarize_partition(table, size, typed)
        self._shelve(table, typed)
        return found

    def raise_fault(self, number: int) -> None:
        if number == self._number:
            with self._numbering():
                self._read()

    def take(self, rows: Indices) -> Table | None:
        with self._table() as table:
            own = rows[(rows >= self._top) & (rows < self._top + (table.height if table else 0))]
            return table.take(own - self._top) if table and len(own) else None

    def export(self, write: Callable[[Work, Table, int, IO[bytes]], None]) -> Part | None:
        with self._numbering():
            if not (table := self._read()):
                return None
        write(self._work, table, self._top, file := io.BytesIO())
        self._work.write("file", file.getbuffer())
        return self._work.hand_over()["file"]

    def measure(self, recipe: Recipe) -> Measure | None:
        with self._encoded(recipe) as found:
            return found and found.measure()

    def sort_columns(self, recipe: Recipe) -> None:
        with self._encoded(recipe) as found:
            self._sorted = (
                [spillable_copy(sorted_keys(column)) for column in found.rows.codes.T]
                if found
                else []
            )

    def load(self, recipe: Recipe) -> Measure | None:
        self._sorted = []
        with self._encoded(recipe) as found:
            if not found:
                return None
            measure = found.measure()
            complete(rows := found.rows)
            if len(rows.values):
                weights = None if rows.weights is None else spillable_copy(rows.weights)
                spherical = recipe.preprocessor.metric_name == "cosine"
                self._share = PartitionData(
                    self._number, spillable_copy(rows.values), weights, spherical
                )
            return measure._replace(height=len(rows.values))

    def relay(self, question: Callable[..., Any], *arguments: Any) -> Any:
        return self._share and question(self._share, *arguments)

    def digest(self, recipe: Recipe, rule: NearestCenter) -> Digest | None:
        with self._encoded(recipe) as found:
            if not found or not self._share:
                return None
            complete(rows := found.rows)
            labels, distances = rule.assign(rows.values)
            return digest_of(rows, labels, distances, len(rule.centers), [])

    def label(self, recipe: Recipe, rule: NearestCenter, profiled: list[str]) -> Output | None:
        """Write the rows' labels, distances and names, and keep the distances for `count_up_to`."""
        self._share, self._sorted = None, []
        with self._encoded(recipe) as found:
            if not found:
                return None
            complete(rows := found.rows)
            labels, distances, digest = np.empty(0, np.int32), np.empty(0), None
            if len(rows.values):
                labels, distances = rule.assign(rows.values)
                columns = [rows.table.find(name, "") for name in profiled]
                digest = digest_of(rows, labels, distances, len(rule.centers), columns, self._top)
            self._sorted = [spillable_copy(sorted_keys(distances))]
            self._write(rows, "arrays/labels", labels, -1)
            self._write(rows, "rows/distances", distances, np.nan)
            if rows.id_column:
                entries = orjson.dumps(rows.id_column.texts().to_list())[1:-1]
                self._work.write("arrays/row_names", b"," + entries if self._top else entries)
            return Output(self._work.hand_over(), digest=digest)

    def predict(self) -> Output | None:
        model = load_model(self._work)
        with self._encoded(Recipe(model.preprocessor)) as found:
            if not found:
                return None
            measure = found.measure()
            complete(rows := found.rows)
            for name, (values, absent) in model.predictions(rows.values).items():
                self._write(rows, f"arrays/{name}", values, absent)
            return Output(self._work.hand_over(), measure=measure)

    def count_up_to(self, ceilings: Keys) -> Indices:
        """`ceilings` has an entry for each array that was last sorted."""
        counts = np.zeros(ceilings.shape, np.int64)
        for at, keys in enumerate(self._sorted):
            counts[at] = keys.searchsorted(ceilings[at], "right")
        return counts

    def _write(self, rows: Prepared, name: str, values: Any, absent: float) -> None:
        self._work.write(name, as_bytes(for_every_row(rows, values, absent)))

    @contextmanager
    def _encoded(self, recipe: Recipe) -> Iterator[_Encoded | None]:
        with self._table() as table:
            if table is None:
                yield None
                return
            weights: Floats | None = None
            if recipe.weights is not None:
                weights = row_weights(table.height, table.find(recipe.weights, "weights"))
            columns = matching_columns(table, recipe.preprocessor)
            found = _Encoded(*encode_like(table, recipe.preprocessor, columns, weights))
            found.rows.id_column = table.named(recipe.id_column) if recipe.id_column else None
            yield found

    @contextmanager
    def _table(self) -> Iterator[Table | None]:
        with self._numbering():
            table: Table | None
            if self._shelf:
                self._shelf.seek(0)
                stored = pickle.load(self._shelf)
                table = stored if isinstance(stored, Table) else Table.of_matrix(stored)
            elif table := self._read():
                self._shelve(table, self._typed(table))
            yield table and replace(table, notices=Notices())

    def _read(self) -> Table | None:
        plan, options, *_ = self._placing
        return plan.read(self._work.source(), plan.spans[self._number], options)

    def _shelve(self, table: Table, typed: list[Column]) -> None:
        """So that it is fetched and parsed once. Not with a fault, whose row is not known yet."""
        is_at_hand = table.matrix is not None and self._work.source().is_local
        if is_at_hand or any(column.fault for column in table.columns):
            return
        for column in table.columns[1:]:
            if column.kind == "number" and column not in typed:
                column.cells = None
        self._shelf = tempfile.TemporaryFile(dir=self._work.scratch)  # noqa: SIM115
        pickle.dump(table if table.matrix is None else table.matrix, self._shelf, protocol=5)

    def _typed(self, table: Table) -> list[Column]:
        columns = []
        for key in self._placing.typed:
            with suppress(OptionError):  # choosing the columns will say so
                columns.append(table.find(key, ""))
        return columns

    def _numbering(self) -> AbstractContextManager[None]:
        return rows_numbered(lambda row: self._top + row)
