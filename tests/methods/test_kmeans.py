import numpy as np
import pytest

from kentron.errors import DataError, OptionError
from tests.samples import blobs, same_groups, with_missing

JOB = "0" * 32


@pytest.fixture
def customers(random):
    rows, truth = blobs(random, 150, 3, 3, spread=6)
    rows = with_missing(random, np.exp(rows / 8) * [1, 50, 1000], 0.05)
    table = dict(zip(["visits", "basket", "income"], rows.T.tolist(), strict=True))
    return (
        {"name": [f"c{at}" for at in range(150)]}
        | table
        | {"plan": [["free", "pro", "team"][group] for group in truth]}
    )


PREPARATIONS = [
    {},
    {"missing": "knn"},
    {"missing": "em", "scale": "robust"},
    {"missing": "drop_rows", "transform": "log1p"},
    {"components": 2},
    {"metric": "cosine"},
    {"types": {"plan": "nominal"}, "column_weights": {"plan": 3, "basket": 0.5}},
    {"types": {"plan": {"ordinal": ["free", "pro", "team"]}}, "missing": "mean"},
    {"columns": ["income"]},
]


@pytest.mark.parametrize("options", PREPARATIONS, ids=str)
def test_predict_repeats_the_training_labels(run, customers, options):
    fit = run("kmeans", customers, k=4, **options)
    predicted = run("predict", dict(reversed(customers.items())), source=fit)
    assert (predicted["labels"] == fit["labels"]).all()
    assert 0 < predicted["unusual"].sum() <= 1


@pytest.mark.parametrize("options", PREPARATIONS, ids=str)
def test_a_refit_from_a_job_keeps_its_clusters_and_their_numbers(run, customers, options):
    fit = run("kmeans", customers, k=4, **options)
    refit = run("kmeans", customers, source=fit, init=JOB)
    assert (refit["labels"] == fit["labels"]).all()
    assert refit["cost"] == pytest.approx(fit["cost"])


def test_init_keeps_its_numbering_also_through_a_job(run):
    first = run("kmeans", [[0, 0], [1, 0], [9, 9], [8, 9]], init=[[9, 9], [0, 0]])
    assert first["labels"].tolist() == [1, 1, 0, 0]
    assert run("kmeans", [[7, 7], [2, 2], [2, 1]], source=first, init=JOB)["labels"].tolist() == [
        0,
        1,
        1,
    ]


def test_predict_reports_what_it_has_not_seen(run, customers):
    fit = run("kmeans", customers, k=3, types={"plan": "nominal"})
    rows = [
        {"visits": 1e6, "basket": 1, "income": 1, "plan": "gold"},
        dict.fromkeys(["visits", "basket", "income", "plan"]),
    ]
    predicted = run("predict", rows, source=fit)
    assert predicted["unseen_categories"] == {"plan": ["gold"]}
    assert predicted["unusual"].tolist() == [True, False]
    assert predicted["labels"][1] == -1
    with pytest.raises(DataError, match="'income'"):
        run("predict", [{"visits": 1, "basket": 1, "incom": 1, "plan": "pro"}], source=fit)


def test_a_profile_lets_a_reader_name_each_cluster(run):
    table = {
        "who": list("abcdef"),
        "age": [20, 22, 24, 60, 62, 64],
        "pay": [5, 6, 5, 5, 6, 5],
        "plan": ["free"] * 3 + ["pro"] * 3,
    }
    young, old = run("kmeans", table, k=2, scale="none")["profile"]
    assert (young["share"], young["typical_row"], young["typical_name"]) == (0.5, 1, "b")
    assert [
        (trait["column"], trait["center"], trait["overall"]) for trait in old["distinguishing"]
    ] == [("age", 62, 42)]
    assert old["categories"] == {"plan": [{"value": "pro", "share": 1, "overall_share": 0.5}]}
    assert old["description"] == (
        "age about 62, against 42 overall; 100% plan = pro, against 50% overall"
    )


def test_centers_come_back_in_the_users_units_and_words(run):
    table = {"amount": [0, 3, 99, 99], "plan": ["a", "a", "b", "b"]}
    found = run("kmeans", table, k=2, transform="log1p", types={"plan": "nominal"})
    assert found["centers"] == [[pytest.approx(1), "a"], [pytest.approx(99), "b"]]
    rows = [[0, 0], [2, 2], [10, 10], [12, 12]]
    assert run("kmeans", rows, k=2, components=1)["centers"] == pytest.approx(
        np.array([[1, 1], [11, 11]])
    )


def test_breaks_are_the_users_own_values(run):
    found = run("kmeans", [0.1, 0.3, None, 70.7, 90.9], k=2, transform="log1p", scale="zscore")
    assert found["breaks"].tolist() == [0.1, 0.3, 90.9]


def test_cosine_ignores_length_and_leaves_zero_rows_out(run):
    found = run("kmeans", [[1, 0], [50, 1], [0, 0], [0, 2], [1, 70]], k=2, metric="cosine")
    assert found["labels"].tolist() == [1, 1, -1, 0, 0]
    assert np.linalg.norm(found["centers"], axis=1) == pytest.approx(1)


def test_weights_may_be_a_column(run):
    found = run("kmeans", {"v": [0, 4], "count": [3, 1]}, k=1, weights="count")
    assert (found["centers"].tolist(), found["ignored"]) == (
        [[1]],
        {"count": "holds the row weights"},
    )


def test_without_k_it_is_chosen(run, random):
    rows, truth = blobs(random, 600, 5, 6)
    assert same_groups(run("kmeans", rows)["labels"], truth)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"k": 3, "init": [[0, 0], [1, 1]]}, "init"),
        ({"init": [[0], [1]]}, r"init\[0\]"),
        ({"k": 2, "weights": [1, 1]}, "3 rows"),
        ({"k": 2, "weights": [1, -1, 1]}, r"weights\[1\]"),
        ({"k": True}, "true or false"),
        ({"k": 2, "input": "dissimilarity"}, "kmedoids"),
    ],
)
def test_options_with_no_meaning_are_refused(run, options, cause):
    with pytest.raises(OptionError, match=cause):
        run("kmeans", [[0, 1], [2, 3], [9, 9]], **options)


def test_a_results_centers_can_start_a_job_although_a_column_is_boolean(run):
    rows = [{"size": size, "open": size in (1, 8, 9)} for size in (1, 2, 3, 7, 8, 9)]
    first = run("kmeans", rows, k=2, scale="none")
    again = run("kmeans", rows, init=first["centers"].tolist())
    assert (again["centers"] == pytest.approx(first["centers"]), again["iterations"]) == (True, 2)
