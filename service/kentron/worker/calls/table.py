"""A job's input rows, with their cluster and distance added."""

import io
from functools import partial
from typing import NamedTuple

import orjson
import polars as pl

from kentron.errors import JobStateError
from kentron.jobs.engines.messages import decode_arrays
from kentron.jobs.storage.blobs import Part
from kentron.schemas.models import CLUSTER_NAMES
from kentron.tables import export
from kentron.tables.readers.frames import scan_parquet
from kentron.tables.source import TableSource
from kentron.tables.table import Original, Table, TextStyle, unique_names
from kentron.tables.writing import stream_parquet, write_csv, write_parquet
from kentron.worker.context import CallContext
from kentron.worker.files import CallFiles
from kentron.worker.partition import FilePartition


class _Notation(NamedTuple):
    """What is decided for the whole table, so that all its partitions are written alike."""

    decimal: str
    types: export.Types | None  # None for CSV


def run(context: CallContext) -> None:
    is_matrix = context.files.read_json("options").get("input") not in (None, "pattern")
    context.with_source(partial(_export, context.files, is_matrix), may_split=not is_matrix)


def _export(files: CallFiles, is_matrix: bool, source: TableSource) -> None:
    table, request = source.sample().table, files.read_json("request")
    (count,) = decode_arrays(request["arrays"])["labels"].shape
    if source.height != count and not is_matrix:
        raise JobStateError("This release finds other rows in the job's file. Run the job again.")
    if source.height != count:  # a condensed matrix or a triangle has no row for each label
        table.original = Original([], None)
    types, measured = None, _measured_columns(request, table)
    if request["format"] == "parquet" and source.is_partitioned:
        types = export.common_types(source.map(_partition_types, measured))
    elif request["format"] == "parquet":
        types = export.parquet_types(table, measured)
    notation = _Notation(table.decimal, types)
    if source.is_partitioned:
        _concatenate(files, source.map(_export_partition, notation))
    else:
        _write(files, table, range(count), notation)


def _measured_columns(request: dict[str, str], table: Table) -> set[str]:
    """The columns that the job used, less those that it took for codes."""
    types = orjson.loads(request["options"]).get("types") or {}
    coded = {table.find(key, "types").name for key, kind in types.items() if kind != "ratio"}
    return set(orjson.loads(request["result"]).get("columns") or ()) - coded


def _partition_types(partition: FilePartition, measured: set[str]) -> export.Types:
    table = partition.read()
    assert table
    return export.parquet_types(table, measured)


def _export_partition(partition: FilePartition, notation: _Notation) -> Part:
    table, first = partition.read(), partition.first_row
    assert table
    _write(partition.files, table, range(first, first + table.height), notation)
    return partition.files.hand_over()["file"]


def _write(files: CallFiles, table: Table, rows: range, notation: _Notation) -> None:
    original, file = export.original_of(table), io.BytesIO()
    stored = "rows/distances" if "rows/distances" in files.parts else "arrays/distances"
    arrays = {"cluster": "arrays/labels", "distance": stored}
    if has_noise := "arrays/outlier_scores" in files.parts:
        arrays |= {"strength": "arrays/strengths", "outlier_score": "arrays/outlier_scores"}
    added = {
        title: export.in_place(pl.Series(files.read_rows(name, rows), nan_to_null=True), original)
        for title, name in arrays.items()
    }
    if (part := f"source/{CLUSTER_NAMES}") in files.parts:  # a model's, or those a refit keeps
        known = dict(enumerate(files.read_json(part)))
        added["cluster_name"] = added["cluster"].replace_strict(known, default=None)
    if has_noise:  # a row that was left out has the same label, but no score
        added["noise"] = (added["cluster"] < 0).set(added["outlier_score"].is_null(), None)
    given = original.names or list(map(str, range(len(original.columns))))
    names = unique_names([*(name or str(i) for i, name in enumerate(given)), *added])
    if notation.types is not None:
        write_parquet([*export.typed_cells(original, notation.types), *added.values()], names, file)
    else:
        style = original.style or TextStyle()
        if original.style and notation.decimal == ",":
            style = style._replace(delimiter=style.delimiter or ";")
            for title, cells in added.items():
                if cells.dtype.is_float():
                    added[title] = cells.cast(pl.String).str.replace(".", ",", literal=True)
        header = None if rows.start else [*given, *names[len(given) :]]
        write_csv([*export.original_cells(original), *added.values()], header, file, style)
    files.write("file", file.getbuffer())


def _concatenate(files: CallFiles, parts: list[Part]) -> None:
    stored = list(map(files.stored_file, parts))
    try:
        with files.writing("file") as file:
            if files.read_json("request")["format"] == "csv":
                for each in stored:
                    file.write(each.read(0, each.size))
            else:
                scans = [scan_parquet(each.address) for each in stored]
                stream_parquet(pl.concat(scans, how="vertical_relaxed"), file.write)
    finally:
        files.delete(parts)
