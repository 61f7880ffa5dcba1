import numpy as np
import pytest

from kentron.errors import DataError, OptionError
from kentron.estimators import KMeans
from tests.samples import blobs, with_missing

ROWS = [[0, 0], [0, 1], [1, 0], [1, 1], [2, 2], [9, 9]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine"},
        {"missing": "drop_rows"},
        {"components": 2},
        {"columns": [0], "missing": "mean"},
        {"init": [[9, 9, 9], [9, 9, 9], [0, 0, 0], [1e6, 0, 0]]},
        {"max_iter": 1},
        {"max_iter": 1, "weights": [1, 0.5, 1.5, 1] * 30},
        {"weights": [0, 2] * 60, "metric": "cosine"},
    ],
    ids=" ".join,
)
def test_the_limits_hold_with_other_options(run, random, options):
    rows = with_missing(random, random.lognormal(size=(120, 3)), 0.02)
    found = run("kmeans", rows, k=4, min_size=26, max_size=32, **options)
    labels, weights = found["labels"], np.array(options.get("weights", [1] * 120))
    sizes = np.bincount(labels[labels >= 0], weights[labels >= 0])
    assert 26 <= sizes.min() <= sizes.max() <= 32
    assert not found["exact"]


def test_new_rows_go_to_the_nearest_center_and_a_notice_says_so(run):
    found = run("kmeans", ROWS, k=2, max_size=4)
    assert found["labels"].tolist() == [0, 0, 0, 0, 1, 1]
    assert "2 to 4 rows" in found.notice("size_limits")
    assert run("predict", ROWS, source=found)["labels"].tolist() == [0, 0, 0, 0, 0, 1]


def test_init_keeps_its_numbering(run):
    found = run("kmeans", ROWS, init=[[9, 9], [0, 0]], min_size=2)
    assert found["labels"].tolist() == [1, 1, 1, 1, 0, 0]
    refit = run("kmeans", ROWS, source=found, init="0" * 32, min_size=2)
    assert refit["labels"].tolist() == [1, 1, 1, 1, 0, 0]


def test_limits_that_do_not_bind_change_nothing(run):
    values = [1, 2, 3, 10, 11, 30]
    free, limited = run("kmeans", values, k=3), run("kmeans", values, k=3, max_size=3)
    assert limited["exact"]
    assert limited["breaks"].tolist() == free["breaks"].tolist()


def test_rounding_does_not_refuse_weights_that_fit(run, random):
    rows = random.lognormal(size=(30, 2))
    found = run("kmeans", rows, k=3, weights=[0.1] * 30, min_size=1, max_size=1)
    assert found["sizes"].tolist() == [10, 10, 10]


@pytest.mark.parametrize(
    ("options", "k", "reason"),
    [
        ({"max_size": 100}, 3, "stand apart"),
        ({"max_size": 20}, 8, "the fewest that the size limits allow. Without the limits it would"),
        ({"min_size": 70}, 2, "the most"),
        ({"min_size": 150}, 1, "chosen"),
    ],
)
def test_without_k_it_is_the_nearest_that_the_limits_allow(run, random, options, k, reason):
    found = run("kmeans", blobs(random, 150, 2, 3, spread=30)[0], **options)
    assert found["k"] == k
    assert reason in found.notice("k_chosen")


@pytest.mark.slow
def test_without_k_more_clusters_are_tried_if_the_weights_do_not_fit(run):
    found = run("kmeans", ROWS, weights=[6, 6, 6, 6, 6, 1], max_size=10)
    assert found["k"] == 5
    assert "no way was found to share the weights among 4" in found.notice("k_chosen")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2, "max_size": 2}, "2 clusters × 2 = 4, which is less than the 6 rows used.* to 3"),
        ({"k": 4, "max_size": 1.9}, "4 clusters × 1 = 4"),
        ({"k": 2, "min_size": 4}, "2 clusters × 4 = 8, which is more than the 6 rows"),
        ({"min_size": 7}, "1 cluster × 7 = 7"),
        ({"min_size": 1e308, "k": 2}, "`min_size` cannot be met"),
        ({"min_size": 4, "max_size": 5}, "at least 2 clusters.* at most 1"),
        ({"min_size": 4, "max_size": 3}, "is above `max_size`"),
        ({"k": 2, "max_size": 0.5}, "one row alone counts for 1"),
        ({"k": 3, "max_size": 8, "weights": [9, 1, 1, 1, 1, 1]}, "one row alone counts for 9"),
        ({"k": 2, "max_size": 2.5, "weights": [1.5] * 6}, "less than the total weight of 9"),
        ({"max_size": True}, "not true or false"),
    ],
)
def test_impossible_limits_are_refused_with_the_arithmetic(run, options, message):
    with pytest.raises(OptionError, match=message):
        run("kmeans", ROWS, **options)


def test_weights_that_cannot_be_shared_out_are_refused_as_that(run):
    with pytest.raises(DataError, match="No solution was found"):
        run("kmeans", ROWS[:4], k=2, weights=[6, 6, 6, 1], max_size=10)


def test_the_estimator_takes_the_limits():
    assert np.bincount(KMeans(2, min_size=3).fit_predict(ROWS)).tolist() == [3, 3]
    with pytest.raises(ValueError, match="`n_clusters` to 3"):
        KMeans(2, max_size=2).fit(ROWS)
