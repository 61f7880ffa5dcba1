"""A job's input rows, with their cluster and distance added."""

import io
from functools import partial
from typing import IO

import polars as pl

from kentron.tables.readers.frames import scan_parquet
from kentron.tables.table import Column, Table, unique_names
from kentron.tables.writing import faithful, stream_parquet, write_frame
from kentron.tasks.partitioned import in_partitions
from kentron.tasks.partitioned.partition import Partition
from kentron.tasks.partitioned.table import PartitionedTable
from kentron.tasks.work import Work


def run(work: Work) -> None:
    is_matrix = work.read_json("options").get("input", "pattern") != "pattern"
    if not is_matrix and in_partitions(work, partial(_join_pieces, work)):
        return
    table, file = work.table(), io.BytesIO()
    if is_matrix and 1 in (table.height, len(table.columns)):  # condensed: no rows to give back
        _write(work, [], range(len(work.read_array("arrays/labels"))), file)
    else:
        _write_piece(work, table, 0, file)
    work.write("file", file.getbuffer())


def _join_pieces(work: Work, table: PartitionedTable) -> bool:
    pieces = list(filter(None, table.crew.ask(Partition.export, _write_piece)))
    sources = [work.source(piece) for piece in pieces]
    try:
        with work.writing("file") as file:
            if work.read_json("request")["format"] == "csv":
                for source in sources:
                    file.write(source.read(0, source.size))
            else:
                scans = [scan_parquet(source.address) for source in sources]
                stream_parquet(pl.concat(scans, how="vertical_relaxed"), file.write)
    finally:
        work.delete(pieces)
    return True


def _write_piece(work: Work, table: Table, first_row: int, file: IO[bytes]) -> None:
    _write(work, table.columns, range(first_row, first_row + table.height), file)


def _write(work: Work, given: list[Column], rows: range, file: IO[bytes]) -> None:
    distances = "rows/distances" if "rows/distances" in work.parts else "arrays/distances"
    columns = [
        *map(faithful, given),
        pl.Series(work.read_rows("arrays/labels", rows)),
        pl.Series(work.read_rows(distances, rows), nan_to_null=True),
    ]
    names = unique_names([*(column.name for column in given), "cluster", "distance"])
    frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
    write_frame(frame, work.read_json("request")["format"], file, header=not rows.start)
