import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import kentron
from kentron import KentronError
from tests.samples import blobs, with_missing

ROWS, TRUTH = blobs(np.random.default_rng(0), 200, 2, 4, spread=2)


def month(ids, places, k):
    frame = pl.DataFrame({"id": list(ids), "x": np.add(places, np.arange(len(places)) / 1e3)})
    return kentron.kmeans(frame, k=k, id_column="id")


def test_two_jobs_by_position():
    first, second = kentron.kmeans(ROWS, k=3), kentron.hierarchical(ROWS, k=5)
    found, labels = kentron.compare(job=first, other=second), (first.labels, second.labels)
    assert found.adjusted_rand == pytest.approx(metrics.adjusted_rand_score(*labels))
    expected = metrics.adjusted_mutual_info_score(*labels)
    assert found.adjusted_mutual_information == pytest.approx(expected)
    assert found.contingency.tolist() == metrics.cluster.contingency_matrix(*labels).tolist()
    assert [each.code for each in found.notices] == ["by_position"]


def test_the_matching_is_the_best_and_not_the_greedy_one():
    first, second = month(range(14), [0] * 10 + [9] * 4, 2), [0] * 6 + [9] * 4 + [0] * 4
    found = kentron.compare(job=first, other=month(range(14), second, 2))
    assert [(each.cluster, each.other, each.rows) for each in found.matching] == [
        (0, 1, 4),
        (1, 0, 4),
    ]
    assert (found.matched_share, found.matching[0].jaccard) == (8 / 14, 0.4)


def test_what_changed_since_last_month():
    before = month(range(40), np.repeat([0, 10, 20, 30], 10), 4)
    ids = [f"{each:03}" for each in [*range(30), *range(50, 57)]]  # written otherwise, and reversed
    after = month(ids[::-1], np.repeat([0, 5, 15, 50], [5, 5, 20, 7])[::-1], 4)
    found = kentron.compare(job=before, other=after).model_dump()
    assert found["rows"] == {"compared": 30, "only_in_job": 10, "only_in_other": 7, "unlabelled": 0}
    assert found["split"] == [{"cluster": 0, "into": [0, 1]}]
    assert found["merged"] == [{"clusters": [1, 2], "into": 2}]
    assert (found["appeared"], found["vanished"]) == ([3], [3])
    assert [each["code"] for each in found["notices"]] == ["unmatched_rows"]


def test_known_classes_in_another_order_and_with_gaps():
    fit = month("abcdef", [0, 0, 0, 9, 9, 9], 2)
    known = {"kind": ["far", "far", None, "near", "near", "near", "far"], "id": list("fedcbaz")}
    found = kentron.compare(pl.DataFrame(known), job=fit, classes="kind")
    assert (found.others, found.contingency.tolist()) == (["far", "near"], [[0, 3], [2, 0]])
    assert (found.adjusted_rand, found.rows.only_in_job, found.rows.only_in_other) == (1, 1, 1)


def test_the_label_minus_one_is_a_class_unless_it_is_dropped(random):
    first = kentron.kmeans(with_missing(random, ROWS, 0.2), k=4, missing="drop_rows")
    second, has_label = kentron.kmeans(ROWS, k=4), first.labels >= 0
    kept = kentron.compare(job=first, other=second)
    dropped = kentron.compare(job=first, other=second, unlabelled="drop")
    for found, rows in ((kept, slice(None)), (dropped, has_label)):
        expected = metrics.adjusted_rand_score(first.labels[rows], second.labels[rows])
        assert found.adjusted_rand == pytest.approx(expected)
        assert found.rows.unlabelled == np.sum(~has_label) > 0
        assert [each.cluster for each in found.matching] == [0, 1, 2, 3]
    assert (kept.clusters[0], dropped.clusters[0]) == (-1, 0)
    assert f"{dropped.adjusted_rand:.3f}" in kept.notices[-1].message


@pytest.mark.parametrize(
    ("ids", "words"),
    [
        ("abcc", "'c' occurs twice"),
        ("wxyz", "no id in common"),
        (None, "4 rows and the other side has 200"),
    ],
)
def test_rows_that_cannot_be_matched(ids, words):
    other = month(ids, [0, 0, 9, 9], 2) if ids else kentron.kmeans(ROWS, k=2)
    with pytest.raises(KentronError, match=words):
        kentron.compare(job=(first := month("abcd", [0, 0, 9, 9], 2)), other=other)
    if ids:
        assert kentron.compare(job=first, other=other, match="position").adjusted_rand == 1


def test_refusals():
    fit = kentron.kmeans(ROWS, k=2)
    for data, options, words in [
        (None, {}, "either `other`"),
        (None, {"classes": 0}, "Pass the data"),
        (ROWS, {"classes": "kind"}, "not a column"),
        (ROWS, {"other": fit}, "without data"),
        (None, {"other": fit, "match": "id"}, "needs ids"),
        (None, {"other": kentron.preprocess(ROWS)}, "no labels"),
    ]:
        with pytest.raises(KentronError, match=words):
            kentron.compare(data, job=fit, **options)
