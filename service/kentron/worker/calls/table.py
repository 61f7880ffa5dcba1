"""A job's input rows, with their cluster and distance added."""

import io
from functools import partial

import polars as pl

from kentron.jobs.storage.blobs import Part
from kentron.tables.readers.frames import scan_parquet
from kentron.tables.source import TableSource
from kentron.tables.table import Column, unique_names
from kentron.tables.writing import export_series, stream_parquet, write_frame
from kentron.worker.context import CallContext
from kentron.worker.files import CallFiles
from kentron.worker.partition import FilePartition


def run(context: CallContext) -> None:
    is_matrix = context.files.read_json("options").get("input", "pattern") != "pattern"
    context.with_source(partial(_export, context.files, is_matrix), may_split=not is_matrix)


def _export(files: CallFiles, is_matrix: bool, source: TableSource) -> None:
    table = source.sample().table
    if source.is_partitioned:
        _concatenate(files, source.map(_export_partition))
    elif is_matrix and 1 in (table.height, len(table.columns)):  # condensed: it has no rows to show
        _write(files, [], range(len(files.read_array("arrays/labels"))))
    else:
        _write(files, table.columns, range(table.height))


def _export_partition(partition: FilePartition) -> Part:
    table, first = partition.read(), partition.first_row
    assert table
    _write(partition.files, table.columns, range(first, first + table.height))
    return partition.files.hand_over()["file"]


def _write(files: CallFiles, given: list[Column], rows: range) -> None:
    distances = "rows/distances" if "rows/distances" in files.parts else "arrays/distances"
    labels = pl.Series(files.read_rows("arrays/labels", rows))
    added = labels, pl.Series(files.read_rows(distances, rows), nan_to_null=True)
    columns = [*map(export_series, given), *added]
    names = unique_names([*(column.name for column in given), "cluster", "distance"])
    frame, file = pl.DataFrame(dict(zip(names, columns, strict=True))), io.BytesIO()
    write_frame(frame, files.read_json("request")["format"], file, header=not rows.start)
    files.write("file", file.getbuffer())


def _concatenate(files: CallFiles, parts: list[Part]) -> None:
    exports = list(map(files.stored_file, parts))
    try:
        with files.writing("file") as file:
            if files.read_json("request")["format"] == "csv":
                for export in exports:
                    file.write(export.read(0, export.size))
            else:
                scans = [scan_parquet(export.address) for export in exports]
                stream_parquet(pl.concat(scans, how="vertical_relaxed"), file.write)
    finally:
        files.delete(parts)
