"""What an uploaded dataset holds."""

from kentron.schemas.jobs import Shape
from kentron.tables.table import Column
from kentron.tasks.partitioned import in_partitions
from kentron.tasks.work import Work


def run(work: Work) -> Shape:
    if shape := in_partitions(
        work, lambda table: _shape(table.height, table.stand_in.table.columns)
    ):
        return shape
    table = work.table()
    return _shape(table.height, table.columns)


def _shape(height: int, columns: list[Column]) -> Shape:
    return Shape(
        rows=height,
        columns=len(columns),
        column_names=[column.name for column in columns],
        column_kinds=[column.kind for column in columns],
    )
