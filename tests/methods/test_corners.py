"""Repeated rows, gaps and reordered columns, where methods tend to go wrong."""

import numpy as np
import pytest

from kentron.errors import DataError

TWINS = [[1, None], [1, None], [8, 9], [9, 7]]


def test_gower_predicts_beyond_the_training_range(run):
    table = {"age": [20, 21, 22, 60, 61, 62], "plan": list("ababab")}
    fit = run("kmedoids", table, k=2, metric="gower", column_weights={"plan": 0.1})
    predicted = run("predict", {"age": [110], "plan": ["a"]}, source=fit)
    assert (predicted["labels"].tolist(), predicted["unusual"].tolist()) == ([1], [True])


def test_a_one_hot_column_is_one_feature_when_gaps_are_skipped(run):
    table = {"a": list("pqrp"), "b": [0, 0, 0, None], "c": [0, 0, 0, 3]}
    assert run("proximity", table, types={"a": "nominal"}, metric="euclidean")["matrix"][
        0, 3
    ] == pytest.approx(13.5**0.5)


def test_init_follows_the_order_of_columns(run):
    found = run(
        "kmeans", [[0, 10], [0, 11], [10, 0], [11, 0]], columns=[1, 0], init=[[10.5, 0], [0, 10.5]]
    )
    assert found["labels"].tolist() == [0, 0, 1, 1]


def test_a_refit_keeps_the_weight_column(run):
    table = {"v": [1, 2, 10, 11], "count": [1, 9, 1, 9]}
    refit = run("kmeans", table, source=run("kmeans", table, k=2, weights="count"), init="0" * 32)
    assert refit["centers"].ravel() == pytest.approx([1.9, 10.9])


def test_breaks_cover_weightless_rows(run):
    assert run("kmeans", [1, 2, 10, 11, 100], k=2, weights=[1, 1, 1, 1, 0])["breaks"].tolist() == [
        1,
        2,
        100,
    ]


@pytest.mark.parametrize("k", [2, None])
def test_medoids_settle_when_every_row_is_one(run, k):
    rows = [[4, 1], [1, 2], [4, 1], [4, 1], [1, 2], [1, 2], [4, 1], [1, 2], [1, 2]]
    assert run("kmedoids", rows, k=k)["cost"] == 0


@pytest.mark.parametrize("task", ["kmeans", "kmedoids", "hierarchical", "spectral", "mixture"])
def test_equal_rows_with_gaps_are_one_row(run, task):
    with pytest.raises(DataError, match="distinct"):
        run(task, TWINS, k=4)
    found = run(task, [*TWINS, [1, 2]])
    assert found["labels"][0] == found["labels"][1]
    assert (run("predict", [*TWINS, [1, 2]], source=found)["labels"] == found["labels"]).all()


def test_a_matrix_names_only_the_rows_that_it_holds(run):
    found = run("proximity", {"name": list("abc"), "v": [1, None, 3]}, missing="drop_rows")
    assert (found["row_names"], found["matrix"].shape) == (["a", "c"], (2, 2))


def test_two_objects_have_a_condensed_matrix_too(run):
    np.testing.assert_array_equal(
        run("hierarchical", [3], input="dissimilarity", k=2)["merges"], [[0, 1, 3, 2]]
    )
