"""An export is the user's table, with two more columns."""

import datetime
import decimal
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from kentron.cli.local import LocalJob
from kentron.errors import JobStateError
from kentron.jobs.storage.blobs import inline
from tests.server import npy
from tests.tables.test_reading import parquet, workbook


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setattr("kentron.cli.local._refuse_if_reader_crashes", lambda _: None)  # it forks

    def export(content, name="table.csv", task="kmeans", swapped=None, **options):
        content = content.encode() if isinstance(content, str) else content
        (job := LocalJob(task, content, {"k": 2} | options, tmp_path)).wait()
        job._parts |= {"input": inline(swapped)} if swapped else {}
        job.save(name, tmp_path / "saved")
        return (tmp_path / "saved").read_bytes()

    return export


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "x;y\r\n1,50;1\r\n2,5;1\r\n9;1\r\n",
            "x;y;cluster;distance\r\n1,50;1;0;0,5\r\n2,5;1;0;0,5\r\n9;1;1;0,0\r\n",
        ),
        (
            "Title\n\n,x,,x \na,1,,NA\n\n,,,\nb, 9 ,,2\n,,,\nSource: us\n",
            ",x,,x ,cluster,distance\na,1,,NA,0,0.0\n,,,,,\n,,,,,\nb, 9 ,,2,1,0.0\n",
        ),
        ('x\n1\n""\n\n9\n', 'x,cluster,distance\n1,0,0.0\n"",-1,\n,,\n9,1,0.0\n'),
        (",\n1,5\n9,5\n,\n", "0,1,cluster,distance\n,,,\n1,5,0,0.0\n9,5,1,0.0\n,,,\n"),
        (
            'a\tv\n"b\r\nc"\t[1 2]\nd, e\t[9 9]\n',
            'a\tv\tcluster\tdistance\n"b\r\nc"\t[1 2]\t0\t0.0\nd, e\t[9 9]\t1\t0.0\n',
        ),
        (
            "a   x\nb   1\nc   9\nd   NA\n",
            'a x cluster distance\nb 1 0 0.0\nc 9 1 0.0\nd NA -1 ""\n',
        ),
        ("é,x\na,1\nb,9\n".encode("cp1252"), "\ufeffé,x,cluster,distance\na,1,0,0.0\nb,9,1,0.0\n"),
        (
            workbook({"A": [["n", "x"], ["a", 1], [], ["b", 9]]}),
            "n,x,cluster,distance\na,1,0,0.0\n,,,\nb,9,1,0.0\n",
        ),
        (
            json.dumps([{"v": [1, 2], "o": {"a": 1}}, {"v": [9, 9], "o": None}]),
            'v,o,cluster,distance\n"[1,2]","{""a"":1}",0,0.0\n"[9,9]",,1,0.0\n',
        ),
        (npy(np.array([[1, 5], [9, 5]], ">i2")), "0,1,cluster,distance\n1,5,0,0.0\n9,5,1,0.0\n"),
    ],
    ids=range(10),
)
def test_csv_has_the_cells_and_the_dialect_of_the_input(export, text, expected):
    assert export(text, scale="none").decode() == expected


CODES = ["038.9", "+4420794601", "1E5", "5%", "1.10", "NA", "TRUE", "-5%", "-$1 200", "-", " 7"]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_unused_cells_are_unchanged(export, format):
    columns = {f"c{i}": [code, "2"] for i, code in enumerate(CODES)}
    content = pl.DataFrame({"x": [1, 9]} | columns).write_csv()
    file = export(content, f"table.{format}", columns=["x"])
    frame = pl.read_csv(file, infer_schema=False) if format == "csv" else pl.read_parquet(file)
    assert frame[list(columns)].to_dict(as_series=False) == columns


def test_numbers_of_a_text_file_are_numbers_in_parquet(export):
    text = "x;n;z;code\n1,50;9007199254740993;0,25;1,10\n\nNA;;3;2\n9;7;1;2\n"
    options = {"columns": ["x"], "types": {"code": "nominal"}}
    assert pl.read_parquet(export(text, "table.parquet", **options))[:, :4].rows() == [
        (1.5, 9007199254740993, 0.25, "1,10"),
        (None, None, None, None),
        (None, None, 3.0, "2"),
        (9.0, 7, 1.0, "2"),
    ]


@pytest.mark.parametrize("cell", ["=1+1", "-1+1", "+A1", "@SUM(1)", "-2-3", " =1"])
def test_formulas_are_guarded(export, cell):
    assert export(f"x,note\n1,{cell}\n9,b\n", columns=["x"]).split(b"\n")[1][2:3] == b"'"


TYPED = {
    "x": pa.array([1, 9], pa.float32()),
    "tags": pa.array([[1, 2], [3, 4]], pa.large_list(pa.int16())),
    "sum": pa.array([decimal.Decimal("-12345678901234567.89"), None], pa.decimal128(20, 2)),
    "wait": pa.array([datetime.timedelta(seconds=90), None], pa.duration("ms")),
    "time": pa.array([0, None], pa.timestamp("ms", "+05:30")),
    "whole": pa.array([2.0, None]),
    "none": pa.array([None, None], pa.int8()),
}


def test_parquet_keeps_its_types(export):
    file = export(parquet(**TYPED), "table.parquet", columns=["x"])
    assert pa.parquet.read_table(io.BytesIO(file)).select(list(TYPED)).equals(pa.table(TYPED))
    assert export(parquet(**TYPED), columns=["x"]).decode().splitlines()[1] == (
        '1.0,"[1,2]",-12345678901234567.89,PT1M30S,1970-01-01T05:30:00.000+05:30,2.0,,0,0.0'
    )


def test_a_triangle_without_a_row_for_each_object_gives_only_the_labels(export):
    file = export("1\n9,8\n", task="hierarchical", input="dissimilarity")
    assert pl.read_csv(file)["cluster"].to_list() == [0, 0, 1]


def test_labels_are_never_put_beside_other_rows(export):
    with pytest.raises(JobStateError, match="again"):
        export("1\n2\n9\n", swapped=b"x\n2\n9\n")


def test_a_gap_in_an_array_is_no_blank_line(server):
    job = server.job("kmeans", data=[[1, 1], [2, 2], [9, 9]], k=2)
    path = server.job("predict", data=[[1, 1], [None, None], [9, 9]], job=job["id"])["links"][
        "self"
    ]
    distances = server.http.get(f"{path}/arrays/distances.csv").content
    assert pd.read_csv(io.BytesIO(distances), header=None)[0].isna().tolist() == [0, 1, 0]


def test_a_workbook_keeps_its_markers_among_numbers(export):
    content = workbook({"Data": [["x", "y"], [1, "NA"], [9, 0.1234567890123], [9, None]]})
    lines = export(content, columns=["x"]).decode().splitlines()
    assert [line.split(",")[1] for line in lines] == ["y", "NA", "0.1234567890123", ""]
