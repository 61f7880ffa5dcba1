"""Ordinary files of many programs are read, and others are told why not."""

import bz2
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse

import kentron
from kentron.algorithms.runtime.execution import Control, supervised
from kentron.errors import KentronError, TooLargeError
from tests.server import WAIT
from tests.tables.test_reading import bytes_from, cells, read, workbook

MATRIX = np.array([[0, 1.5, 0], [2, 0, 0], [0, 0, -4], [0, 1, 0]])
FRAME = pd.DataFrame({"heat": [1.5, 2.5, 9.0, 8.0], "dust": [4.0, None, 1.0, 2.0]})
ROWS = [[1.5, 4], [2.5, None], [9, 1], [8, 2]]


def names(table):
    return [column.name for column in table.columns]


def zipped(members):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return bytes_from(write)


@pytest.mark.parametrize("header", ["id,v\n", ""])
@pytest.mark.parametrize(
    "cell",
    ['"[{}, {}]"', "[{} {}]", '"[ {}\n  {} ]"', '"[np.float32({}), np.float32({})]"'],
)
def test_vectors_in_cells(header, cell):
    rows = [[0.5, -1e-7], [-2.0, 3.0], [1.0, 2.5], [4.0, 0.25]]
    text = header + "".join(f"r{i},{cell.format(*row)}\n" for i, row in enumerate(rows))
    assert [row[1:] for row in cells(read(text + "r9,\n"))] == [*rows, [None, None]]


@pytest.mark.parametrize(
    ("last", "cause"), [("[1 ... 2]", "shortened"), ("[1 2]", "length"), ("[a b c]", "numbers")]
)
def test_lists_that_are_no_vectors_stay_text(last, cause):
    table = read(f"x,v\n1,[1 2 3]\n2,{last}\n")
    assert table.columns[1].kind == "text"
    assert cause in table.notices[0].message


@pytest.mark.parametrize("marker", ["<NA>", "None", "\\N", ":", " .. ", "-", "#DIV/0!", "#SPILL!"])
def test_markers_are_gaps_only_among_numbers(marker):
    text = f"x;y;plan\n{marker};1,5;{marker}\n{marker};{marker};gold\n3;2,5;gold\n"
    table = read(text)
    assert cells(table) == [[None, 1.5, marker.strip()], [None, None, "gold"], [3, 2.5, "gold"]]
    assert [notice.code for notice in table.notices].count("gap_marker") == 1
    assert read(text, na_values=["?"]).columns[1].error


def test_a_table_keeps_its_decimal_mark_and_its_cells_as_written():
    table = read("code;x\n007;1,10\nNA;2\n", verbatim=True)
    assert [column.written.to_list() for column in table.columns] == [["007", "NA"], ["1,10", "2"]]
    assert (table.decimal, read("x\n1.5\n").decimal) == (",", ".")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("padding", ["", " "])
def test_encodings_without_a_mark(encoding, padding):
    text = f"prix,niveau{padding}\n" + "£3,élevé\n£1,modéré\n" * 20
    assert cells(read(text.encode(encoding))) == [[3, "élevé"], [1, "modéré"]] * 20


@pytest.mark.parametrize("orient", ["split", "records", "index", "columns", "table"])
@pytest.mark.parametrize("index", [[7, 0, 3, 9], list("abcd")], ids=["numbers", "names"])
def test_every_orientation_of_pandas(orient, index):
    table = read(FRAME.set_axis(index).to_json(orient=orient))
    assert names(table)[-2:] == ["heat", "dust"]
    assert [row[-2:] for row in cells(table)] == ROWS
    if index[0] == "a" and orient != "records":
        assert table.columns[0].texts().to_list() == index


def test_other_json_of_pandas():
    assert names(read(FRAME.to_json(orient="split", index=False))) == ["heat", "dust"]
    assert cells(read(FRAME["heat"].to_json())) == [row[:1] for row in ROWS]
    years = FRAME.set_axis([2020, 2021], axis=1).set_axis(list("abcd"))
    assert names(read(years.to_json())) == ["0", "2020", "2021"]
    assert cells(read(pd.DataFrame(MATRIX).to_json())) == MATRIX.tolist()
    with pytest.raises(KentronError, match="both ways"):
        read(pd.DataFrame(MATRIX).to_json(orient="index"))


def test_nan_in_json_is_a_gap_but_not_inside_a_string(server):
    records = [{"NaN": 'a "NaN" b', "x": np.nan}, {"NaN": "c", "x": 1}]
    assert cells(read(json.dumps(records))) == [['a "NaN" b', None], ["c", 1]]
    body = json.dumps({"data": records, "k": 1, "exclude": ["NaN"]})
    response = server.http.post("/v1/kmeans", content=body, headers=WAIT)
    assert response.json()["result"]["labels"] == [-1, 0]


def test_arff():
    table = read(
        "% trials\n@RELATION r\n\n@attribute 'bore size' REAL % in mm\n@attribute note string\n"
        "@attribute class{2, 1}\n@DATA\n1.500, 'it\\'s 5%, or so', 1\n% a remark\n?,b,2 % too\n"
        '{1 "c d"}\n'
    )
    assert names(table) == ["bore size", "note", "class"]
    assert cells(table) == [[1.5, "it's 5%, or so", "1"], [None, "b", "2"], [0, "c d", "2"]]


@pytest.mark.parametrize(
    "write",
    [
        lambda file: scipy.sparse.save_npz(file, scipy.sparse.csc_array(MATRIX)),
        lambda file: scipy.sparse.save_npz(file, scipy.sparse.coo_matrix(MATRIX)),
        lambda file: np.savez_compressed(file, points=MATRIX),
        lambda file: scipy.io.mmwrite(file, scipy.sparse.coo_array(MATRIX)),
        lambda file: scipy.io.mmwrite(file, MATRIX),
    ],
)
def test_sparse_files_and_npz(write):
    assert cells(read(bytes_from(write))) == MATRIX.tolist()


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.lil_array])
def test_sparse_objects(kind):
    assert kentron.preprocess(kind(MATRIX)).data.tolist() == MATRIX.tolist()
    with pytest.raises(TooLargeError, match="1,000,000 × 60,000"):
        kentron.kmeans(scipy.sparse.coo_array((10**6, 60_000)), k=2)


def test_a_matrix_market_file_too_large_to_be_dense_is_refused_with_its_size():
    content = "%%MatrixMarket matrix coordinate real general\n50000 9000 1\n1 1 1\n"
    with supervised(Control(memory=1e9)), pytest.raises(TooLargeError, match="50,000 × 9,000"):
        read(content)


NOTES = [["Survey", "Spring"], ["Year", 2024], ["Author", "Ann"], ["Contact", "Bo"]]
VARIABLES = [["name", "type", "meaning"], *([f"v{i}", "number", f"item {i}"] for i in range(4))]
DATA = [["x", "y"], *([i % 5, i % 3] for i in range(12))]


@pytest.mark.parametrize(
    "sheets",
    [
        {"Cover": NOTES, "Variables": VARIABLES, "This": DATA},
        {"Cover": NOTES, "This": [["tree", "soil"], *[["oak", "dry"], ["elm", "wet"]] * 5]},
        {"This": DATA[:4], "More": [list(range(3, 20))] * 90},
    ],
)
def test_the_first_sheet_of_data_is_read(sheets):
    assert "Read sheet 'This'" in read(workbook(sheets)).notices[0].message


@pytest.mark.parametrize("error", [b"#SPILL!", b"#GETTING_DATA", b"#DIV/0!"])
def test_an_error_in_a_workbook_is_a_gap(error):
    with zipfile.ZipFile(io.BytesIO(workbook({"A": [["x", "y"], [1, 77], [3, 4]]}))) as book:
        cell = b' t="e"><f>A1:A2</f><v>%b</v>' % error
        members = {name: book.read(name).replace(b"><v>77</v>", cell) for name in book.namelist()}
    assert cells(read(zipped(members))) == [[1, None], [3, 4]]


def arrow_stream(column):
    table = pa.table({"x": column})

    def write(file):
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)

    return bytes_from(write)


BAD_INDEX = {"format": "csr", "shape": (1, 2), "data": [1], "indices": [10**9], "indptr": [0, 1]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (arrow_stream(pa.array([[1]], pa.list_view(pa.int64()))), "list-view"),
        (bytes_from(lambda file: np.savez(file, x=MATRIX, y=MATRIX)), "arrays 'x', 'y'"),
        (bytes_from(lambda file: np.savez(file, **BAD_INDEX)), "valid sparse"),
        (zipped({"rows.csv": "1,2\n"}), "zip archive of 'rows.csv'"),
        (bz2.compress(b"1,2\n"), "compressed"),
        (b"%PDF-1.4\n1 0 obj\n", "document"),
        (b"<!DOCTYPE html>\n<p>1,2\n", "HTML"),
        (np.arange(50.0).tobytes(), "not text"),
        (np.random.default_rng(0).bytes(200), "not text"),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1]", "Matrix Market"),
        (b"@relation r\n@attribute x real\n@data\n1,2\n", "2 cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_told_the_reason(content, cause):
    with pytest.raises(KentronError, match=cause):
        read(content)
