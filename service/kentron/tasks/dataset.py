"""What an uploaded dataset holds."""

from kentron.schemas.jobs import Shape
from kentron.tasks.work import Work


def run(work: Work) -> Shape:
    table = work.table()
    return Shape(
        rows=table.height,
        columns=len(table.columns),
        column_names=[column.name for column in table.columns],
        column_kinds=[column.kind for column in table.columns],
    )
