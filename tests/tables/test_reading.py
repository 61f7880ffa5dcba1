import datetime
import gzip
import io
import json
import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from kentron.algorithms.runtime.execution import Control, supervised
from kentron.errors import DataError, KentronError, TooLargeError
from kentron.preprocessing.features import feature_of
from kentron.tables.readers.formats import read_table
from kentron.tables.table import ReaderOptions
from tests.server import npy

NAMES = ["café", "width", "depth"]
ROWS = [["Ada", 1.5, 2000.0], ["Bo, Jr", -2.25, 30.5], ["Cy", 3.0, None], ["Dée", 4.125, 7.0]]
CLEAN = 'café,width,depth\nAda,1.5,2000\n"Bo, Jr",-2.25,30.5\nCy,3,\nDée,4.125,7\n'
EUROPEAN = "café;width;depth\nAda;1,5;2.000\nBo, Jr;-2,25;30,5\nCy;3;\nDée;4,125;7\n"
FRAME = pl.DataFrame(ROWS, NAMES, orient="row")


def read(content, max_bytes=1 << 24, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_table(memoryview(content), ReaderOptions(**options), max_bytes)


def cells(table):
    def values(column):
        if column.kind == "text":
            return column.texts().to_list()
        numbers = (
            feature_of(column, None).encode(column)[0]
            if column.kind != "empty"
            else [np.nan] * table.height
        )
        return [None if np.isnan(number) else number for number in numbers]

    return [list(row) for row in zip(*map(values, table.columns), strict=True)]


def bytes_from(write):
    write(file := io.BytesIO())
    return file.getvalue()


def parquet(**columns):
    return bytes_from(lambda file: pa.parquet.write_table(pa.table(columns), file))


def workbook(sheets, top=0, left=0):
    def write(file):
        with xlsxwriter.Workbook(file) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for index, row in enumerate(rows):
                    sheet.write_row(top + index, left, row)
                sheet.hide() if name == "Hidden" else sheet.activate()

    return bytes_from(write)


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs": EUROPEAN.replace(";", "\t"),
    "pipes": FRAME.write_csv(separator="|"),
    "all quoted": FRAME.write_csv(quote_style="always"),
    "sep line": "sep=;\n" + EUROPEAN,
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Survey 2026\n\n" + CLEAN,
    "padded title and metadata": "Survey,,\nExported,today,\n,,\n" + CLEAN,
    "comments": "# made by hand, mostly\n# second line\n" + CLEAN,
    "footnote": CLEAN + "\nSource: nobody\n",
    "empty rows": "\n" + CLEAN.replace("Cy", ",,\n\nCy") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separators after rows only": CLEAN.replace("\n", ",\n").replace("depth,", "depth"),
    "spaces around": "café , width ,depth\nAda , 1.5 , 2000\n"
    '"Bo, Jr", -2.25, 30.5\nCy, 3, \nDée, 4.125, 7\n',
    "aligned by spaces": "café      width  depth\nAda        1.5   2000\n"
    '"Bo, Jr"  -2.25  30.5\nCy  3  NA\nDée 4.125 7\n',
    "formatted numbers": 'café,width,depth\nAda,$1.50,"2,000"\n'
    '"Bo, Jr",($2.25),30.5%\nCy,+3e0,n/a\nDée,4.125,7\n',
    "gzip": gzip.compress(CLEAN.encode()),
    "records": json.dumps(FRAME.to_dicts()),
    "records under a name": json.dumps({"people": FRAME.to_dicts()}),
    "JSON in UTF-16": json.dumps(FRAME.to_dicts()).encode("utf-16"),
    "JSON rows under a header": json.dumps([NAMES, *ROWS]),
    "JSON columns": json.dumps(FRAME.to_dict(as_series=False)),
    "JSON split": json.dumps({"columns": NAMES, "index": [0, 1, 2, 3], "data": ROWS}),
    "JSON Lines": FRAME.write_ndjson(),
    "Parquet": bytes_from(FRAME.write_parquet),
    "Arrow": bytes_from(FRAME.write_ipc),
    "Arrow stream": bytes_from(FRAME.write_ipc_stream),
    "xlsx": workbook({"People": [NAMES, *ROWS]}),
    "xlsx behind a hidden sheet": workbook({"Hidden": [[1, 2]] * 9, "People": [NAMES, *ROWS]}),
    "xlsx with a title, away from the corner": workbook(
        {"Blank": [], "People": [["Survey"], [], NAMES, *ROWS]}, 2, 1
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_format_gives_the_same_table(variant):
    table = read(VARIANTS[variant])
    assert [column.name for column in table.columns] == NAMES
    assert cells(table) == ROWS


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2\n3,4\n", "01", [[1, 2], [3, 4]]),
        ("1,\n3,4\n5,6\n", "01", [[1, None], [3, 4], [5, 6]]),
        ("1.5 2\n3.5 4\n", "01", [[1.5, 2], [3.5, 4]]),
        ("100 200\n300 400\n", "01", [[100, 200], [300, 400]]),
        ("1,5 2,5\n3,5 4,5\n", "01", [[1.5, 2.5], [3.5, 4.5]]),
        ("# a b\n1 2\n3 4\n", "ab", [[1, 2], [3, 4]]),
        ("a,1\nb,2\nc,3\n", "01", [["a", 1], ["b", 2], ["c", 3]]),
        ("x,y\n1,2\n", "xy", [[1, 2]]),
        ("x,y\nNA,NA\n1,2\n3,4\n", "xy", [[None, None], [1, 2], [3, 4]]),
        ("5\n6\n", "0", [[5], [6]]),
        ("My title\nbody mass\n5\n6\n", ["body mass"], [[5], [6]]),
        ("full name\nAnn Lee\nBo Ek\n", ["full name"], [["Ann Lee"], ["Bo Ek"]]),
        ("a,b\nr1,1,2\nr2,3,4\n", "0ab", [["r1", 1, 2], ["r2", 3, 4]]),
        ("0,1\n0.5,1.5\n2.5,3.5\n", "01", [[0.5, 1.5], [2.5, 3.5]]),
        ("land,2019,2020\na,1,2\nb,3,4\n", ["land", "2019", "2020"], [["a", 1, 2], ["b", 3, 4]]),
        ("y,n\nn,n\ny,y\n", "01", [["y", "n"], ["n", "n"], ["y", "y"]]),
        ("a,a\n1,2\n", ["a", "a_2"], [[1, 2]]),
        ("ok,x\nTRUE,1\nfalse,2\n", ["ok", "x"], [[1, 1], [0, 2]]),
        ('pipe,x\n5" wide,1\nnarrow,2\n', ["pipe", "x"], [['5" wide', 1], ["narrow", 2]]),
        ('note,x\n"two\nlines",1\nb,2\n', ["note", "x"], [["two\nlines", 1], ["b", 2]]),
        ("land,x\nNA,1\nDE,2\n", ["land", "x"], [["NA", 1], ["DE", 2]]),
        ("sex,x\nNA,1\nmale,2\n", ["sex", "x"], [[None, 1], ["male", 2]]),
        ('[{"v": [1, 2]}, {"v": [3, 4]}]', ["v_0", "v_1"], [[1, 2], [3, 4]]),
        ("[1, 2]\n[3, 4]\n", "01", [[1, 2], [3, 4]]),
    ],
)
def test_layouts(text, names, rows):
    table = read(text)
    assert ([column.name for column in table.columns], cells(table)) == (list(names), rows)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("x,y\n", "no rows"),
        ('{"data": [[1, 2]], "data": []}', "no rows"),
        ("x,y\ncm,kg\n1,2\n3,4\n", "units row"),
        ("who,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "totals row"),
        ("x,y\n1,9\n2,4\n4,4\n8,1\n3,2\n18,20\n", "totals row"),
        ("x,y\n1,2\n3,4o\n5,6\n", "'4o' in column 'y', row 2"),
        ("x,y\n1,2\n3\n5,6\n", "row 2 .* 1 cell"),
        ("x,y\n1,2\n3,4,5\n5,6\n", "row 2 .* 3 cells"),
        ('x,y\n1,2\n"3,4\n5,6\n7,8\n', "quote"),
        ('x,y\n"1,234",1\n"5,678",2\n', "decimal"),
        ("width\n1,5\n2,5\n", "decimal"),
        ("0,1,2\n5,3,9\n4,4,1\n", "header"),
        ("day,x\n01/02/2024,1\n03/04/2024,2\n", "day or the month"),
        ("[[1, 2], [3, Infinity]]", "no infinity"),
        ("[[1, 2], 3]", "row 2"),
        (npy(np.zeros((2, 2, 2))), "shape"),
        (npy(np.zeros((9, 2)))[:-8], "cut short"),
        (npy(np.array([{}, {}])), "pickled"),
        (npy(np.ones(3, complex)), "complex"),
        (npy(np.array(["a", "\ud800"])), "Unicode"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (VARIANTS["Parquet"][:-20], "damaged"),
        (VARIANTS["xlsx"][:-200], "workbook"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_errors_for_ambiguous_or_broken_files_name_the_cause(content, cause):
    with pytest.raises(DataError, match=cause):
        cells(read(content))


def test_options_override_what_the_file_suggests():
    assert cells(read("width\n1,5\n2,5\n", decimal=",")) == [[1.5], [2.5]]
    assert cells(read('x\n"1,234"\n"5,678"\n', decimal=".")) == [[1234], [5678]]
    assert cells(read("7,8\n1,2\n", header=True)) == [[1, 2]]
    assert cells(read("a,b\nc,d\n", header=False)) == [["a", "b"], ["c", "d"]]
    assert cells(read("x:y\n1:-999\n-:2\n3:4\n", delimiter=":", na_values=["-", -999])) == [
        [1, None],
        [None, 2],
        [3, 4],
    ]
    assert cells(read("x,y\nж,1\n".encode("cp1251"), encoding="cp1251")) == [["ж", 1]]
    assert cells(read(workbook({"A": [[1]], "B": [["x"], [1 / 3]]}), sheet="B")) == [[1 / 3]]


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d.%m.%Y",
        "%m/%d/%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%Y-%m-%dT00:00:00Z",
        "%m/%d/%Y 12:00 AM",
    ],
)
def test_dates_become_days_since_1970(date_format):
    dates = [datetime.date(2024, 1, 2), datetime.date(2024, 5, 25)]
    text = "day;x\n" + "".join(f"{date.strftime(date_format)};1\n" for date in dates)
    assert [row[0] for row in cells(read(text))] == [19724, 19868]


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "f2", "i1", "u8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_any_type_and_order(dtype, order):
    assert cells(read(npy(np.array([[0, 1, 1], [1, 0, 0]], dtype, order=order)))) == [
        [0, 1, 1],
        [1, 0, 0],
    ]


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("names", [["é"], ["цена", "é"], [f"column_{i}" for i in range(600)]])
def test_structured_arrays_keep_their_field_names(names):
    table = read(npy(np.ones(2, [(name, "f8") for name in names])))
    assert [column.name for column in table.columns] == names


def test_workbook_numbers_keep_their_digits_in_a_column_with_text():
    rows = [[1.25e-10, "007"], [1 / 3, 8], [-2e-12, "?"]]
    table = read(workbook({"A": [["x", "code"], *rows, [], ["Source: us"]]}))
    assert [row[0] for row in cells(table)] == [row[0] for row in rows]
    assert table.columns[1].texts().to_list() == ["007", "8", None]


@pytest.mark.parametrize(
    ("column", "rows"),
    [
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2)), [[1, 0], [0, 1]]),
        (pa.array(["{}"], pa.json_()), [["{}"]]),
        (pa.array([600], pa.opaque(pa.int64(), "period", "pandas")), [["600"]]),
        (pa.array([86_400], pa.timestamp("s", "+05:30")), [[1]]),
    ],
    ids=["tensor", "JSON", "code", "offset"],
)
def test_uncommon_arrow_types(column, rows):
    assert cells(read(parquet(x=column))) == rows


def test_skipped_rows_and_columns_get_notices():
    table = read("Title\n\nx,,y\n1,,2\n\n3,,4\n\nSource: me\n")
    assert {notice.code for notice in table.notices} == {
        "title_rows",
        "empty_rows",
        "empty_columns",
        "footnotes",
    }


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"1\n" * 10**6),
        bytes_from(pl.DataFrame({"x": np.zeros(10**6)}).write_parquet),
        bytes_from(pl.DataFrame({"x": np.zeros((10**4, 100))}).write_parquet),
        pl.DataFrame({"x": np.zeros(10**6)}).write_ipc_stream(None, compression="lz4").getvalue(),
        b"[" * 10**6,
        b"1," * 10**5,
    ],
    ids=["gzip", "Parquet", "vectors", "Arrow stream", "nesting", "columns"],
)
def test_input_past_a_limit_is_refused(content):
    with pytest.raises(TooLargeError):
        read(content, max_bytes=10**6)


@pytest.mark.parametrize(
    "content",
    [npy(np.ones(10**6, bool)), gzip.compress(npy(np.ones(10**6)))],
    ids=["booleans", "gzip"],
)
def test_input_that_would_exceed_the_memory_limit_is_refused(content):
    with supervised(Control(memory=4e6)), pytest.raises(TooLargeError):
        read(content)


def test_a_pickle_is_not_loaded():
    with pytest.raises(KentronError):
        read(pickle.dumps(np.eye(3)))


@settings(max_examples=5 * settings().max_examples)
@given(
    st.sampled_from(
        [
            *(VARIANTS[name] for name in VARIANTS if not name.startswith(("Parquet", "Arrow"))),
            npy(np.eye(3)),
        ]
    ),
    st.data(),
)
def test_a_damaged_file_gives_a_table_or_a_client_error(content, data):
    damaged = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, len(damaged)))
        damaged[start : start + data.draw(st.integers(0, 5))] = data.draw(
            st.binary(max_size=2) | st.text('\n,;"[]{}. e-\0', max_size=3).map(str.encode)
        )
    try:
        assert read(bytes(damaged)).height > 0
    except KentronError as error:
        assert 400 <= error.status < 500  # noqa: PT017


@pytest.mark.parametrize(
    "late_cell", ["", "NA", "1.500", "2,5", " 7 ", "oops", "1e400", "9" * 18, '"3"']
)
@pytest.mark.parametrize("column", range(4))
def test_guessing_numbers_from_the_head_changes_nothing(late_cell, column):
    rows = [[f"{row}.25", str(row * 7), f"{row}.5", f"-{row}.125e-2"] for row in range(300)]
    rows[250][column] = late_cell
    text = "\n".join(";".join(row) for row in [list("abcd"), *rows]).encode()
    guessed, verbatim = (
        read_table(memoryview(text), options, len(text))
        for options in (ReaderOptions(), ReaderOptions(verbatim=True))
    )
    assert guessed.notices == verbatim.notices
    for one, other in zip(guessed.columns, verbatim.columns, strict=True):
        assert (one.kind, one.error) == (other.kind, other.error)
        np.testing.assert_array_equal(one.numbers, other.numbers)
