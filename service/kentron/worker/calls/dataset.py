"""The size and the columns of an uploaded dataset."""

from kentron.results.output import Output
from kentron.schemas.jobs import Shape
from kentron.tables.source import TableSource
from kentron.worker.context import CallContext


def run(context: CallContext) -> Output[Shape]:
    return Output(context.with_source(_shape, may_split=True), {})


def _shape(source: TableSource) -> Shape:
    columns = source.sample().table.columns
    names, kinds = [column.name for column in columns], [str(column.kind) for column in columns]
    return Shape(rows=source.height, columns=len(columns), column_names=names, column_kinds=kinds)
