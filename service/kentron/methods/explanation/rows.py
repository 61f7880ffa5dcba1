"""The rows that are explained, with their labels: all that have one, or a sample of them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, JobStateError, OptionError, listed, quoted
from kentron.methods.earlier_job import EarlierJob
from kentron.models.assigners import assign
from kentron.models.model import Model
from kentron.preprocessing.batches import encode_batch, leave_out_overflowing
from kentron.preprocessing.partition_limits import check_features
from kentron.preprocessing.rows import PrepareArgs, PreparedRows, complete, encode_rows
from kentron.preprocessing.selection import row_weights
from kentron.schemas.explain import ExplainOptions
from kentron.tables.source import TableSource
from kentron.tables.table import Notices, Table, renumber_rows

_MAX_ROWS, _MIN_ROWS = 1 << 17, 10_000  # the most give a share to within 0.003
_MAX_CELLS = 1 << 23  # lowers the row limit beyond 64 columns, to bound the time and the memory
CELL_BYTES = 60  # the cells, their codes, values and bins, and a resample of each


class ExplainedRows(NamedTuple):
    table: Table  # with the cells as they were given
    prepared: PreparedRows  # of the same rows
    labels: Labels  # -1 for noise, since the rows that were left out are not here
    notices: Notices

    def sizes(self) -> Indices:
        """The rows of each label, from -1 on."""
        return np.bincount(self.labels + 1)


class _Sample(NamedTuple):
    table: Table
    rows: Indices  # their numbers in the whole table
    height: int  # of the whole table


def rows_of_job(job: EarlierJob, model: Model, options: ExplainOptions) -> ExplainedRows:
    if not job.with_source:
        raise OptionError("A result does not keep its rows. Pass them: explain(data, job=result).")
    sample = job.with_source(partial(_sample, model, options.seed), True)
    if sample.height != len(job.labels):
        raise JobStateError("This release finds other rows in the job's file. Run the job again.")
    args = PrepareArgs(model.preprocessor, model.preprocessor.find_columns(sample.table))
    with renumber_rows(sample.rows.item):
        complete(prepared := encode_rows(sample.table, args, {}))
        given = job.options.get("weights") if options.weights is None else options.weights
        weights = _weights(sample, given)
    labels = job.labels[sample.rows[prepared.in_table(np.arange(len(prepared.codes)))]]
    return _kept_rows(sample, prepared, labels, weights)


def rows_for_model(source: TableSource, model: Model, options: ExplainOptions) -> ExplainedRows:
    """The labels are those of `predict`."""
    sample = _sample(model, options.seed, source)
    table, given = sample.table, options.weights
    if given is None and (trained := model.options.get("weights")) is not None:
        given = trained if table.find_all([trained]) else None
    if given is None and options.refits and model.fitting.get("weighted"):
        message = "The model was fitted with weights, and the refits have none. Give `weights`."
        table.notices.add("unweighted", message)
    with renumber_rows(sample.rows.item):
        prepared = encode_batch(table, model.preprocessor, model.preprocessor.find_columns(table))
        complete(prepared)
        leave_out_overflowing(prepared)
        weights = _weights(sample, given)
    for name, levels in prepared.unseen.items():
        message = f"Training never saw {listed(levels)} in {quoted(name)}: counted as gaps."
        table.notices.add("unseen_categories", message)
    return _kept_rows(sample, prepared, assign(model.assigner, prepared.values)[0], weights)


def _sample(model: Model, seed: int, source: TableSource) -> _Sample:
    preprocessor = model.preprocessor
    first = source.sample(preprocessor.categorical_columns())
    if source.is_partitioned:
        check_features(preprocessor, first)
    width = sum(preprocessor.widths())
    size = min(source.height, _MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // width))
    require_memory(CELL_BYTES * size * width, "Explaining these rows", "Send fewer of them.")
    if size == source.height and not source.is_partitioned:
        return _Sample(first.table, np.arange(size), size)
    rows = np.sort(np.random.default_rng(seed).choice(source.height, size, replace=False))
    table = replace(source.take(rows), notices=first.table.notices)
    if size < source.height:
        message = f"Everything is judged on a sample of {size:,} of the {source.height:,} rows."
        table.notices.add("sampled", message)
    return _Sample(table, rows, source.height)


def _weights(sample: _Sample, given: list[float] | str | int | None) -> Floats | None:
    if isinstance(given, str | int):
        return row_weights(len(sample.rows), sample.table.find(given, "weights"))
    weights = row_weights(sample.height, given)
    return None if weights is None else weights[sample.rows]


def _kept_rows(
    sample: _Sample, prepared: PreparedRows, labels: Labels, weights: Floats | None
) -> ExplainedRows:
    table, notices = sample.table, Notices([*sample.table.notices, *prepared.notices])
    if not len(labels):
        raise DataError(f"No row is left. {notices[-1].message}")
    if (kept := prepared.kept) is not None:
        table, weights = table.take(kept), None if weights is None else weights[kept]
        prepared = replace(prepared, table=prepared.table.take(kept), kept=None)
    if weights is not None and not weights.any():
        raise DataError("Every row has a weight of 0.")
    return ExplainedRows(table, replace(prepared, weights=weights), labels, notices)
