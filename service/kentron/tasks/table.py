"""A job's input rows, with their cluster and distance added."""

import io

import polars as pl

from kentron.tables.table import unique_names
from kentron.tables.writing import faithful, write_frame
from kentron.tasks.work import Work


def run(work: Work) -> None:
    table = work.table()
    distances = work.read_array(
        "rows/distances" if "rows/distances" in work.parts else "arrays/distances"
    )
    # A condensed matrix has no rows to give back.
    is_matrix = work.read_json("options").get("input", "pattern") != "pattern"
    given = [] if is_matrix and 1 in (table.height, len(table.columns)) else table.columns
    columns = [
        *map(faithful, given),
        pl.Series(work.read_array("arrays/labels")),
        pl.Series(distances, nan_to_null=True),
    ]
    names = unique_names([*(column.name for column in given), "cluster", "distance"])
    write_frame(
        pl.DataFrame(dict(zip(names, columns, strict=True))),
        work.read_json("request")["format"],
        file := io.BytesIO(),
    )
    work.write("file", file.getbuffer())
