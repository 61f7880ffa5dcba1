"""The columns of a dataset, and which of them a job with the given options would use."""

from functools import partial
from typing import Any

import numpy as np

from kentron.errors import DataError, OptionError
from kentron.preprocessing.preparation import Requirements, encode, sample_of
from kentron.results.output import Output
from kentron.schemas.jobs import Problem
from kentron.schemas.preview import ColumnPreview, Preview, PreviewOptions
from kentron.tables.source import Partition, TableSample, TableSource
from kentron.tables.table import Column, level_text
from kentron.worker.context import CallContext

_FIRST_ROWS = 10
_MAX_CELL_CHARS = 100  # enough to recognise a value, and it bounds the size of the answer


def run(context: CallContext) -> Output[Preview]:
    options = PreviewOptions.model_validate(context.files.read_json("options"))
    return Output(context.with_source(partial(_preview, options), may_split=True), {})


def _preview(options: PreviewOptions, source: TableSource) -> Preview:
    sample, uses, problem = sample_of(source, options), {}, None
    try:
        uses = _uses(source, sample, options)
    except (DataError, OptionError) as error:  # the columns are what the user needs to mend it
        problem = Problem(**error.problem())
    table = sample.table
    first = source.take(np.arange(min(_FIRST_ROWS, source.height)))
    gaps = np.sum(source.map(_count_missing), axis=0)
    columns = [
        ColumnPreview(
            name=column.name,
            kind=column.kind,
            missing=missing,
            first_values=_as_texts(head),
            **uses.get(column.name, {}),
        )
        for column, head, missing in zip(table.columns, first.columns, gaps, strict=True)
    ]
    return Preview(rows=source.height, columns=columns, notices=table.notices, problem=problem)


def _uses(
    source: TableSource, sample: TableSample, options: PreviewOptions
) -> dict[str, dict[str, Any]]:
    if options.is_matrix:
        return {column.name: {"used": True} for column in sample.table.columns}
    requirements = Requirements(options.metric_name, options.r, keeps_empty_rows=True)
    prepared = encode(source, sample, options, requirements).prepared
    used = {each.name: {"used": True, "type": each.type} for each in prepared.preprocessor.features}
    return used | {name: {"used": False, "reason": why} for name, why in prepared.ignored.items()}


def _count_missing(partition: Partition) -> list[Any]:
    return [
        cells.null_count() if (cells := _nested(column)) is not None else column.is_missing().sum()
        for column in partition.table().columns
    ]


def _as_texts(column: Column) -> list[str | None]:
    if column.kind == "number" and column.numbers is not None and not column.error:
        return [None if np.isnan(number) else level_text(number) for number in column.numbers]
    cells = column.texts() if (nested := _nested(column)) is None else nested
    return [None if cell is None else str(cell)[:_MAX_CELL_CHARS] for cell in cells.to_list()]


def _nested(column: Column) -> Any:
    """The cells of a column of lists or objects, which have no form as texts."""
    return column.cells if column.kind == "nested" else None
