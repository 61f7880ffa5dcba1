"""A proximity matrix is the same in every way of writing it."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from kentron.errors import DataError, OptionError
from kentron.preprocessing.proximities import read_proximities
from tests.tables.test_reading import read

SQUARE = [[0, 3, 7, 8], [3, 0, 6, 9], [7, 6, 0, 2], [8, 9, 2, 0]]
NAMES = list("abcd")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("3\n7,6\n8,9,2\n", None),
        ("3 7 8\n  6 9\n    2\n", None),
        ("3,0\n7,0;6,0\n8,0;9,0;2,0\n", None),
        ("0\r\n3\t0\r\n7\t6\t0\r\n8\t9\t2\t0\r\n", None),
        ("3,\n7,6,\n8,9,2,\n", None),
        ("3,,\n7,6,\n8,9,2\n", None),
        (",,,\n3,,,\n7,6,,\n8,9,2,\n", None),
        (",3,7,8\n,,6,9\n,,,2\n", None),
        ("[[3], [7, 6], [8, 9, 2]]", None),
        ("[[3, 7, 8], [6, 9], [2], []]", None),
        ("a\nb,3\nc,7,6\nd,8,9,2\n", NAMES),
        ("a,b,c,d\n3\n7,6\n8,9,2\n", NAMES),
        ("  a b c\nb 3\nc 7 6\nd 8 9 2\n", NAMES),
        (",b,c,d\na,3,7,8\nb,,6,9\nc,,,2\n", NAMES),
        (",a,b,c,d\na,,,,\nb,3,,,\nc,7,6,,\nd,8,9,2,\n", NAMES),
        ("  4\na 0 3 7 8\nb 3 0 6 9\nc 7 6 0 2\nd 8 9 2 0\n", NAMES),
        ("4\na 0 3\n 7 8\nb 3 0\n 6 9\nc 7 6\n 0 2\nd 8 9\n 2 0\n", NAMES),
        ("4\na\nb\t3\nc\t7\t6\nd\t8\t9\t2\n", NAMES),
        ("4\na 0\nb 3 0\nc 7 6 0\nd 8 9 2 0\n", NAMES),
        ("4\na 3 7 8\nb 6 9\nc 2\nd\n", NAMES),
        ("4\n11\n12 3\n13 7 6\n14 8 9 2\n", ["11", "12", "13", "14"]),
        (
            "4\nStrain 1  \nStrain 2  3\nStrain 3  7 6\nStrain 4  8 9 2\n",
            [f"Strain {i}" for i in "1234"],
        ),
    ],
)
def test_every_triangle_gives_the_square(text, names):
    found = read_proximities(read(text), "dissimilarity")
    assert (found.matrix.tolist(), found.names) == (SQUARE, names)


@pytest.mark.parametrize("text", ["0.2\n0.9,0.4\n", "1\n0.2,1\n0.9,0.4,1\n", "0.2,0.9\n0.4\n"])
def test_a_triangle_of_similarities(text):
    matrix = read_proximities(read(text), "similarity").matrix
    assert matrix.tolist() == [[1, 0.2, 0.9], [0.2, 1, 0.4], [0.9, 0.4, 1]]


def test_equal_neighbouring_distances_are_no_diagonal():
    assert read_proximities(read("1\n2,1\n3,2,1\n"), "dissimilarity").matrix[0, 3] == 3


@pytest.mark.parametrize("text", ["1\n0.2,1\n0.9,0.4,1\n", "0\n2,0.5\n9,4,0\n"])
def test_a_wrong_diagonal_is_not_taken_for_a_missing_one(text):
    with pytest.raises(DataError, match="zero diagonal"):
        read_proximities(read(text), "dissimilarity")


def test_a_valid_diagonal_with_a_zero_is_kept():
    gram = [[4, 1, 0], [1, 2, 0], [0, 0, 0]]
    assert read_proximities(read(str(gram)), "similarity").matrix.tolist() == gram


@pytest.mark.parametrize(
    "text", ["3,,\n7,6,\n8,9,2\n", "3\n7,-6\n8,9,2\n", "[[1], [2, 3], [4, 5, 6]]"]
)
def test_a_triangle_is_not_clustered_as_rows(run, text):
    with pytest.raises((DataError, OptionError), match="input=dissimilarity"):
        run("kmeans", text, k=2)


def test_a_triangle_may_be_a_dataset(server):
    dataset = server.http.post("/v1/datasets", content="3\n7,6\n8,9,2\n").json()["id"]
    job = server.job("hierarchical", dataset=dataset, input="dissimilarity", k=2)
    assert job["result"]["labels"] == [0, 0, 1, 1]


GROUPS = np.arange(12) % 2
DISTANCES = squareform(pdist(np.random.default_rng(1).normal(size=(12, 2)) + 9 * GROUPS[:, None]))
WEIGHTS = np.exp(-DISTANCES / 5) - np.eye(12)


@pytest.mark.parametrize("task", ["spectral", "hierarchical"])
@pytest.mark.parametrize(
    "graph", [1.0 * (WEIGHTS > 0.3), 7 * WEIGHTS * (WEIGHTS > 0.3), WEIGHTS], ids=range(3)
)
def test_an_adjacency_matrix_is_a_similarity(run, task, graph):
    assert run(task, graph, input="similarity", k=2)["labels"].tolist() == GROUPS.tolist()
    with pytest.raises(OptionError, match="input=similarity"):
        run(task, graph, k=2)


@pytest.mark.parametrize(
    "rows", [range(12), [0, 0, 0, 1, 1, 2, 2, 3]], ids=["distinct", "repeated"]
)
def test_distances_are_no_adjacency_matrix(run, rows):
    with pytest.raises(DataError, match="input=dissimilarity"):
        run("spectral", DISTANCES[np.ix_(rows, rows)], input="similarity", k=2)
