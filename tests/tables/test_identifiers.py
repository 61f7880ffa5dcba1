import numpy as np
import polars as pl
import pytest

COUNT = 30
ROW = np.arange(COUNT)
_random = np.random.default_rng(0)
SPARSE = _random.choice(900, COUNT, replace=False)
FEW = ROW % 4 + 2


def used(run, columns, order=ROW):
    frame = pl.DataFrame({str(at): values[order] for at, (_, values) in enumerate(columns)})
    header = ",".join(name for name, _ in columns)
    return run("preprocess", f"{header}\n{frame.write_csv(include_header=False)}")["columns"]


def is_used(run, name, values, first):
    columns = [("mass", ROW / 7), ("girth", ROW / 3)]
    columns.insert(0 if first else 1, (name, values))
    answer = used(run, columns)
    assert used(run, columns, _random.permutation(COUNT)) == answer
    return answer != ["mass", "girth"]


@pytest.mark.parametrize(
    ("name", "values", "first"),
    [
        ("", ROW % 10, True),
        ("Unnamed: 0.1", FEW, False),
        ("__index_level_0__", SPARSE, False),
        ("index", SPARSE, False),
        ("index", ROW % 12, False),
        ("level_0", SPARSE[ROW % 20], True),
        ("X", SPARSE, True),
        ("visit", ROW + 1001, False),
        ("userid", FEW, False),
        ("CUSTOMERID", SPARSE, False),
        ("customer_no", FEW, False),
        ("parcelid", SPARSE, True),
        ("Meter Number", SPARSE, False),
        ("phone", SPARSE + 4155550000, False),
        ("ZipCode", FEW * 10451, False),
        ("billing_postal_code", FEW * 1010, False),
        ("order_date", SPARSE + 45000.5, False),
        ("DOB", SPARSE + 20000, True),
        ("cluster", FEW, False),
    ],
)
def test_labels_are_left_out_in_any_row_order(run, name, values, first):
    assert not is_used(run, name, values, first)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("index", SPARSE / 7),
        ("index", FEW + 95),
        ("heat_index", SPARSE),
        ("lipid", SPARSE),
        ("amountpaid", SPARSE),
        ("NO", SPARSE / 7),
        ("number_of_rooms", SPARSE),
        ("atomic_number", SPARSE),
        ("phone", ROW % 2),
        ("phone_minutes", SPARSE + 10**6),
        ("zip_population", SPARSE + 10**4),
        ("sales_to_date", SPARSE + 45000),
        ("days_before_due_date", SPARSE),
        ("salary", SPARSE + 45000),
        ("rank", ROW + 1),
        ("hour", ROW % 24),
        ("distance", ROW / 9),
    ],
)
def test_measurements_are_used_in_any_row_order(run, name, values):
    assert is_used(run, name, values, first=True)


def test_an_index_that_comes_last_may_repeat(run):
    assert used(run, [("mass", ROW / 7), ("__index_level_0__", SPARSE[ROW % 9])]) == ["mass"]


def test_an_export_keeps_the_users_own_distance(run):
    columns = [("distance", ROW / 7), ("cluster", FEW), ("distance_2", ROW / 9)]
    assert used(run, columns) == ["distance"]


def test_the_scores_in_an_export_of_density_clusters_are_left_out(run):
    added = [
        ("cluster", FEW),
        ("distance", ROW / 9),
        ("strength", ROW / 11),
        ("outlier_score", ROW / 13),
    ]
    assert used(run, [("width", ROW / 7), *added]) == ["width"]


def test_a_matrix_without_names_keeps_its_counter(run):
    assert run("preprocess", np.c_[ROW, ROW / 7])["columns"] == ["0", "1"]


def test_naming_a_column_uses_it(run):
    table = {"zip": (FEW * 10451).tolist(), "age": FEW.tolist()}
    assert "postal" in run("preprocess", table)["ignored"]["zip"]
    assert run("preprocess", table, columns=["zip", "age"])["columns"] == ["zip", "age"]
