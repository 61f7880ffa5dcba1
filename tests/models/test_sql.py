"""A model as SQL gives the labels of `predict`, in each database."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import psycopg
import pytest

import kentron
from kentron.errors import OptionError
from kentron.library.running import model_of
from kentron.models.sql_query import model_sql
from kentron.sql import identifier
from tests.models.customers import FITS, NUMBERS, PLAN, SPEND, TYPES, customers

TABLE = 'my "table"; --'
SQL_TYPES = {bool: "BOOLEAN", int: "INTEGER", float: "DOUBLE PRECISION", str: "TEXT"}
FITS_BY_CENTER = {
    "skip": FITS["kmeans"],
    "mean": ("kmeans", {"k": 5, "types": TYPES, "missing": "mean", "column_weights": {"age": 3}}),
    "pca": ("kmeans", {"k": 3, "types": TYPES, "missing": "mean", "components": 3}),
    "cosine": ("kmeans", {"k": 3, "metric": "cosine", "missing": "drop_rows", **NUMBERS}),
    "one": ("kmeans", {"k": 1, "columns": ["age"], "na_values": [33]}),
    "gower": FITS["gower"],
    "minkowski": ("kmedoids", {"k": 3, "metric": "minkowski", "r": 3, "types": TYPES}),
}
ODD_CELLS = [
    {"age": -999},  # a code for no value
    {"age": 999},  # which may be one
    {SPEND: -5.0},
    {SPEND: 1e7},
    {PLAN: "never seen"},
    {PLAN: " ÉLAN "},
    {PLAN: "\xa0élan\t\r"},
    {"happy": "AGREE"},
    {"stars": 3},
    {"stars": 20},
    {"lat": 95.0},
    {"lon": None},
]


@pytest.fixture(params=["SQLite", "DuckDB", pytest.param("PostgreSQL", marks=pytest.mark.slow)])
def labels_in_sql(request):
    if request.param == "PostgreSQL":
        database = psycopg.connect(request.getfixturevalue("postgres").new_database())
    else:
        database = (sqlite3 if request.param == "SQLite" else duckdb).connect(":memory:")

    def labels(rows, query):
        rows = [{"row": number} | row for number, row in enumerate(rows)]
        kinds = [next(type(row[name]) for row in rows if row[name] is not None) for name in rows[0]]
        columns = (f"{identifier(n)} {SQL_TYPES[k]}" for n, k in zip(rows[0], kinds, strict=True))
        database.execute(f"CREATE TABLE {identifier(TABLE)} ({', '.join(columns)})")
        marks = f"({', '.join(['%s' if request.param == 'PostgreSQL' else '?'] * len(kinds))})"
        insert = f"INSERT INTO {identifier(TABLE)} VALUES {', '.join([marks] * len(rows))}"
        database.execute(insert, [cell for row in rows for cell in row.values()])
        found = (cursor := database.execute(query)).fetchall()
        assert [column[0] for column in cursor.description] == [*rows[0], "cluster"]
        return [row[-1] for row in sorted(found, key=lambda row: row[0])]

    with closing(database):
        yield labels


@pytest.mark.parametrize("name", FITS_BY_CENTER)
def test_sql_gives_the_labels_of_predict(labels_in_sql, name):
    task, options = FITS_BY_CENTER[name]
    result = getattr(kentron, task)(customers(0), **options)
    (complete,) = customers(2, 1, gaps=0)
    rows = [*customers(1, 60), *(complete | odd for odd in ODD_CELLS), dict.fromkeys(complete)]
    expected = kentron.predict(rows, job=result).labels.tolist()
    assert set(expected) >= {-1, 0}
    assert labels_in_sql(rows, model_sql(model_of(result), TABLE, None, None)) == expected


def test_numbers_that_were_imported_as_text(labels_in_sql):
    result = kentron.kmeans({"x": [1, 2, 10, 11], "y": [1, 2, 10, 11]}, k=2)
    cells = [("9", " 12.5 "), ("", "1e1"), ("NA", "10"), ("many", "10"), ("1", "-")]
    rows = [{"x": x, "y": y} for x, y in cells]
    assert labels_in_sql(rows, model_sql(model_of(result), TABLE, None, None)) == [1, 1, 1, -1, 0]


def test_text_that_only_has_a_numbers_characters_gets_no_cluster(labels_in_sql):
    result = kentron.kmeans({"x": [1, 2, 10, 11], "y": [1, 2, 10, 11]}, k=2)
    numbers = ["+9", "9.", ".9e1", "900E-2", "1.0e+01", "-0"]
    others = ["30-40", "2024-01-05", "1.2.3", "e", "+", "1e", "e5", "1e--5", "1e1.5", "--1", "-.e1"]
    rows = [{"x": x, "y": 10} for x in numbers + others]
    found = labels_in_sql(rows, model_sql(model_of(result), TABLE, None, None))
    assert found == [1] * 5 + [0] + [-1] * len(others)


def test_a_model_that_read_decimal_commas_reads_them_in_sql(labels_in_sql):
    result = kentron.kmeans(b"x;y\n1,5;1\n2,5;2\n10,5;10\n11,5;11\n", k=2)
    rows = [{"x": "1,25", "y": 1}, {"x": "10,75", "y": 10}]
    assert labels_in_sql(rows, model_sql(model_of(result), TABLE, None, None)) == [0, 1]


def test_unnamed_columns_many_clusters_and_ties(labels_in_sql):
    grid = np.array([(x, y) for x in range(0, 48, 2) for y in range(0, 48, 2)], float)
    result = kentron.kmeans(grid, init=grid[::-1])
    rows = np.random.default_rng(0).integers(48, size=(30, 2)).astype(float)
    query = model_sql(model_of(result), TABLE, None, ["a", "b"])
    found = labels_in_sql([{"a": a, "b": b} for a, b in rows.tolist()], query)
    assert found == kentron.predict(rows, job=result).labels.tolist()


@pytest.mark.parametrize(
    ("task", "data", "options", "words"),
    [
        ("hierarchical", None, NUMBERS, "not assign by center"),
        ("mixture", None, NUMBERS, "not assign by center"),
        ("kmeans", None, {"missing": "knn"}, "missing=mean"),
        ("kmedoids", None, {"metric": "chebyshev"}, "chebyshev"),
        ("kmeans", [[1, 2], [3, 5], [9, 9]], {}, "no names"),
        ("kmeans", {"v": [[1, 2], [3, 5], [9, 9]]}, {}, "vectors in 'v'"),
        ("kmeans", {"d": ["2024-01-31", "2024-03-15"]}, {"columns": ["d"]}, "days in 'd'"),
    ],
)
def test_what_sql_cannot_express_is_refused(task, data, options, words):
    result = getattr(kentron, task)(data or customers(0, 40), k=2, **options)
    with pytest.raises(OptionError, match=words):
        model_sql(model_of(result), TABLE, None, None)
