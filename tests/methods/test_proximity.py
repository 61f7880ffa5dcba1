from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from scipy.spatial.distance import cdist, pdist, squareform

from kentron.algorithms.runtime.execution import Control, supervised
from kentron.errors import DataError, OptionError, TooLargeError
from kentron.schemas.metrics import MetricName
from tests import naive
from tests.samples import blobs, same_groups, seeds, with_missing

DATASET = "0" * 32
SQUARE = np.array([[0, 1, 7, 8], [1, 0, 6, 9], [7, 6, 0, 2], [8, 9, 2, 0.0]])


@pytest.mark.parametrize("metric", sorted({*get_args(MetricName)} - {"correlation", "haversine"}))
@given(seeds)
def test_gaps_and_column_weights_follow_the_definitions(run, metric, random):
    rows = random.integers(0, 2 if metric == "jaccard" else 4, (12, 4)) + (metric == "cosine") * 0.5
    rows, weights = (
        with_missing(random, rows, 0.25),
        random.uniform(0.5, 2, 4) ** (metric != "cosine"),
    )
    r = 2.5 if metric == "minkowski" else None
    options = {"types": {"3": "nominal"}, "columns": [0, 1, 2, 3]} if metric == "gower" else {}
    found = run(
        "proximity",
        rows,
        metric=metric,
        r=r,
        column_weights=dict(zip("0123", weights.tolist(), strict=True)),
        **options,
    )["matrix"]
    ranges = [*(np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0))[:3], None]
    expected = [[naive.distance(x, y, metric, r, ranges, weights) for y in rows] for x in rows]
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_array_equal(found, found.T)


def test_a_large_matrix_is_written_in_blocks(run, random):
    rows = random.normal(size=(1500, 3))
    np.testing.assert_allclose(run("proximity", rows, form="condensed")["matrix"], pdist(rows))
    single = run("proximity", rows, dtype="float32", output="similarity")["matrix"]
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, 1 / (1 + cdist(rows, rows)), rtol=1e-6)


def test_against_a_second_table(run):
    first, second = {"age": [0, 10], "plan": ["a", "b"]}, {"plan": ["b", "new"], "age": [10, 20]}
    assert run("proximity", first, second=second, against=DATASET, metric="gower")[
        "matrix"
    ].tolist() == [[0.75, 1], [0, 0.75]]
    nearest = run("proximity", first, second=second, against=DATASET, nearest=1)
    assert (nearest["neighbors"].tolist(), nearest["distances"].tolist()) == (
        [[0], [0]],
        [[10], [0]],
    )


def test_neighbours_keep_their_row_numbers_when_rows_are_dropped(run):
    found = run("proximity", [[0, 0], [None, 1], [3, 4], [4, 4]], nearest=1, missing="drop_rows")
    assert found["neighbors"].tolist() == [[2], [-1], [3], [2]]


@pytest.mark.parametrize(
    ("data", "form"),
    [
        (SQUARE, "dissimilarity"),
        (squareform(SQUARE), "dissimilarity"),
        (np.triu(SQUARE), "dissimilarity"),
        (np.where(np.tri(4, k=-1), SQUARE, np.nan), "dissimilarity"),
        (SQUARE + np.tri(4, k=-1) * 1e-9, "dissimilarity"),
        (10 - SQUARE, "similarity"),
        (",a,b,c,d\na,0,,,\nb,1,0,,\nc,7,6,0,\nd,8,9,2,0\n", "dissimilarity"),
        ("to,b,a,c,d\na,1,0,7,8\nb,0,1,6,9\nc,6,7,0,2\nd,9,8,2,0\n", "dissimilarity"),
    ],
)
def test_every_form_of_a_matrix_gives_one_answer(run, data, form):
    found = run("hierarchical", data, input=form, k=2)
    np.testing.assert_allclose(found["merges"], [[0, 1, 1, 2], [2, 3, 2, 2], [4, 5, 7.5, 4]])
    assert found["labels"].tolist() == [0, 0, 1, 1]
    if isinstance(data, str):
        assert run("kmedoids", data, input=form, k=1)["medoid_names"] == ["c"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ((0, 2, 5), r"symmetric.*row 1, column 3\) is 5"),
        ((1, 1, 3), "diagonal"),
        ((0, 1, -1), "negative"),
        ((3, 0, np.nan), r"row 4, column 1"),
    ],
)
def test_a_faulty_matrix_names_the_entry(run, change, cause):
    matrix = SQUARE.copy()
    matrix[change[:2]] = change[2]
    with pytest.raises(DataError, match=cause):
        run("kmedoids", matrix, input="dissimilarity", k=2)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("kmedoids", {"metric": "manhattan"}),
        ("kmedoids", {"metric": "gower"}),
        ("kmedoids", {"metric": "cosine"}),
        *(
            ("hierarchical", {"linkage": name})
            for name in ("ward", "single", "complete", "average", "genie")
        ),
    ],
    ids=str,
)
def test_groups_are_found_without_k_and_predicted_again(run, random, task, options):
    rows, truth = blobs(random, 160, 12, 4, spread=12)
    rows = with_missing(random, rows, 0.01 * (options.get("linkage") not in ("single", "complete")))
    found = run(task, rows, **options)
    assert same_groups(found["labels"], truth)
    assert (np.diff(found["centers"][:, 0]) > 0).all()
    assert [found["labels"][profile["typical_row"]] for profile in found["profile"]] == [0, 1, 2, 3]
    assert (run("predict", rows, source=found)["labels"] == found["labels"]).all()


def test_nearly_empty_rows_do_not_become_medoids(run, random):
    votes = np.where(
        (random.random((80, 12)) < 0.15) ^ (np.arange(80) % 2 == 0)[:, None], "y", "n"
    ).astype(object)
    votes[:4, 1:] = None
    found = run(
        "kmedoids",
        {f"bill {name}": list(cells) for name, cells in zip("abcdefghijkl", votes.T, strict=True)},
        k=2,
    )
    assert found.options["metric"] == "gower"
    assert found["medoids"].min() >= 4


def test_a_cut_at_a_height_includes_it(run):
    assert run("hierarchical", [0, 1, 5, 7], linkage="single", height=2)["labels"].tolist() == [
        0,
        0,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("task", "options", "way_out"),
    [("proximity", {}, "nearest"), ("hierarchical", {"linkage": "average"}, "Ward")],
)
def test_what_would_not_fit_is_refused_with_its_size(run, random, task, options, way_out):
    with supervised(Control(memory=1e9)), pytest.raises(TooLargeError, match=f"20.0 GB.*{way_out}"):
        run(task, random.random((50_000, 2)), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "minkowski"},
        {"r": 0.5},
        {"r": 3, "metric": "cosine"},
        {"linkage": "ward", "input": "dissimilarity"},
        {"k": 2, "height": 1},
        {"input": "similarity", "scale": "zscore"},
        {"weights": [1, 1, 1, 1]},
    ],
    ids=str,
)
def test_combinations_with_no_meaning_are_refused(run, options):
    with pytest.raises(OptionError):
        run("hierarchical", SQUARE, **options)
