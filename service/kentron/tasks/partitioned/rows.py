"""Preparing a partitioned table for k-means, and describing its clusters.

The decisions are those for a whole table, made on a stand-in and on statistics of every row.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.kmeans.fit import TINY, Fit
from kentron.algorithms.kmeans.partitioned import PartitionedKMeans
from kentron.algorithms.matrix.columns import ColumnStats, merged_stats
from kentron.algorithms.matrix.ranks import values_at
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, IndivisibleError, quoted
from kentron.models.assigners import NearestCenter
from kentron.preprocessing.preparation import Extent, Requirements, choose_columns, fit_columns
from kentron.preprocessing.prepared import encode_like
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.preprocessing.scales import QUARTILES
from kentron.schemas.kmeans import CentroidOptions
from kentron.tables.source import TableSample
from kentron.tables.splitting.summaries import MOST_LEVELS
from kentron.tables.table import Notices, rows_numbered
from kentron.tasks.clustering import clustering_fields, usual_rank
from kentron.tasks.digests import merged_digests
from kentron.tasks.partitioned.partition import Measure, Partition, Recipe
from kentron.tasks.partitioned.table import PartitionedTable
from kentron.tasks.work import Work

_BYTES_A_CENTER_CELL = 1000  # a summary has 40 rows for each center, and is copied


class PartitionedRows:
    def __init__(
        self,
        work: Work,
        options: CentroidOptions,
        requirements: Requirements,
        k: int,
        table: PartitionedTable,
    ) -> None:
        self._work, self._options, self._table, self._crew = work, options, table, table.crew
        sample, numbers, identity, *_ = table.stand_in
        _check_options(options, table)
        with rows_numbered(numbers.item):
            selection, preprocessor = choose_columns(sample, options, requirements, identity)
        check_features(preprocessor, table.stand_in)
        _check_method(preprocessor, options)
        require_memory(
            _BYTES_A_CENTER_CELL * min(k, table.height) * sum(preprocessor.widths()),
            f"The summary for {k:,} centers",
            "Ask for fewer, or use fewer columns.",
        )
        assert not isinstance(options.weights, list)
        id_column = selection.id_column.name if selection.id_column else None
        self._recipe = Recipe(preprocessor, options.weights, id_column)

        measures = self._measured(self._crew.ask(Partition.measure, self._recipe))
        stats = merged_stats([measure.stats for measure in measures])
        _check_values(preprocessor, stats, measures)
        height = sum(measure.height for measure in measures)
        extent = Extent(height, stats, lambda: self._quartiles(height - stats.missing))
        unheard = replace(sample, notices=Notices())  # the partitions have told of their own rows
        rows, _, _ = encode_like(unheard, preprocessor, list(selection.used), selection.weights)
        rows.table = sample
        self.fitted = fit_columns(rows, extent, selection, options, requirements)

        self._measured(self._crew.tell(Partition.load, self._recipe))
        shown = {name for measure in measures for name in measure.profiled}
        shown -= {name for measure in measures for name in measure.unprofiled}
        self._profiled = [column.name for column in sample.columns if column.name in shown]
        self.kmeans = PartitionedKMeans(self._ask_shares, preprocessor.metric_name == "cosine")

    def center_codes(self, fit: Fit) -> Floats:
        digests = self._crew.ask(Partition.digest, self._recipe, NearestCenter(fit.centers, True))
        return reduce(merged_digests, filter(None, digests)).means.values

    def describe(
        self, fit: Fit, order: Indices, centers: Floats, rule: NearestCenter
    ) -> dict[str, Any]:
        answers = self._crew.tell(Partition.label, self._recipe, rule, self._profiled)
        outputs = list(filter(None, answers))
        self._table.publish(outputs, "arrays/labels", np.int32)
        self._table.publish(outputs, "rows/distances", np.float64)
        if self._recipe.id_column:
            self._table.publish(outputs, "arrays/row_names", None)
        digest = reduce(merged_digests, (output.digest for output in outputs if output.digest))
        usual = self._values_at(np.array([[usual_rank(int(digest.sizes.sum()))]])).item()
        return clustering_fields(
            self._work, self._options, self.fitted, digest, centers, rule, usual
        )

    def _ask_shares(self, question: Callable[..., Any], *arguments: Any, **_: Any) -> list[Any]:
        answers = self._crew.ask(Partition.relay, question, *arguments)
        return [answer for answer in answers if answer is not None]

    def _measured(self, answers: list[Measure | None]) -> list[Measure]:
        """Those of the partitions that have rows left."""
        notices, measures = Notices(), list(filter(None, answers))
        notices.merge(measure.notices for measure in measures)
        self._table.notices.extend(new for new in notices if new not in self._table.notices)
        if not (measures := [measure for measure in measures if measure.height]):
            raise DataError(f"No row is left. {notices[-1].message}")
        if not any(measure.has_weight for measure in measures):
            raise DataError("Every row has a weight of 0.")
        return measures

    def _quartiles(self, counts: Floats) -> Floats:
        self._crew.tell(Partition.sort_columns, self._recipe)
        positions = (counts[:, None] - 1) * QUARTILES
        ranks = np.stack([np.floor(positions), np.ceil(positions)], axis=-1).astype(np.int64)
        below, above = self._values_at(ranks).T
        quartiles: Floats = below + (above - below) * (positions % 1).T
        return quartiles

    def _values_at(self, ranks: Indices) -> Floats:
        return values_at(ranks, lambda keys: np.sum(self._crew.ask(Partition.count_up_to, keys), 0))


def check_features(preprocessor: Preprocessor, stand_in: TableSample) -> None:
    """Refuse columns whose reading depends on all their cells at once."""
    for feature in preprocessor.features:
        column, name = stand_in.table.named(feature.name), quoted(feature.name)
        if column is None:  # matched by position
            continue
        is_text = column.cells is not None and not column.cells.dtype.is_temporal()
        if feature.type == "date" and is_text:
            raise IndivisibleError(f"the dates of {name} are text")
        if feature.is_category and column.name in stand_in.mixed + stand_in.faulty:
            raise IndivisibleError(f"the categories of {name} read differently from part to part")


def _check_options(options: CentroidOptions, table: PartitionedTable) -> None:
    if options.components:
        raise IndivisibleError("PCA needs the whole matrix")
    if isinstance(options.weights, list):
        raise IndivisibleError("`weights` is a list, not a column")
    if options.input is None and len(table.stand_in.table.columns) - table.height in (0, 1):
        raise IndivisibleError("a square table may be a proximity matrix (set input=pattern)")
    sample = table.stand_in.table
    candidates = [sample.find(key, "columns") for key in options.columns or ()] or sample.columns
    excluded = [sample.find(key, "exclude") for key in options.exclude or ()]
    for column in candidates:
        if column.name in table.stand_in.mixed and column not in excluded:
            raise IndivisibleError(
                f"{quoted(column.name)} holds different kinds of thing from part to part "
                "(correct it, or exclude it)"
            )


def _check_method(preprocessor: Preprocessor, options: CentroidOptions) -> None:
    is_cosine = preprocessor.metric_name == "cosine"
    if sum(preprocessor.widths()) == 1 and not is_cosine and not getattr(options, "init", None):
        raise IndivisibleError("one column is solved exactly, from all its values in order")
    if is_cosine and any(feature.type == "nominal" for feature in preprocessor.features):
        raise IndivisibleError("it has both cosine and categories")


def _check_values(preprocessor: Preprocessor, stats: ColumnStats, measures: list[Measure]) -> None:
    if unseen := [name for measure in measures for name in measure.unseen]:
        raise IndivisibleError(f"{quoted(unseen[0])} has over {MOST_LEVELS:,} categories")
    gappy = [
        feature for feature, gaps in zip(preprocessor.features, stats.missing, strict=True) if gaps
    ]
    needs_modes = preprocessor.missing == "mean" and any(feature.is_category for feature in gappy)
    if needs_modes or (gappy and preprocessor.missing in ("knn", "em")):
        raise IndivisibleError(
            f"missing={preprocessor.missing} is not partitioned for {quoted(gappy[0].name)} "
            "(`skip` and `drop_rows` are, and `mean` for numbers)"
        )
    if 0 < np.maximum(stats.high, -stats.low).max() < TINY:
        raise IndivisibleError("the values are too small to square")
