import numpy as np
import pytest
from sklearn import metrics

from tests.samples import blobs, with_missing


def test_scores_equal_scikit_learns(run, random):
    rows = blobs(random, 700, 3, 4, spread=2)[0]
    for k in (2, 5):
        found = run("elbow", rows, k_min=k, k_max=k)
        for name in ("calinski_harabasz", "silhouette", "davies_bouldin"):
            assert found["curve"][name] == [
                pytest.approx(getattr(metrics, f"{name}_score")(rows, found["labels"]), rel=1e-9)
            ]
        assert found["curve"]["cost"] == [found["cost"]]


def test_on_plain_groups_every_rule_agrees(run, random):
    found = run("elbow", np.eye(5).repeat(80, axis=0) * 20 + random.normal(size=(400, 5)))
    assert found["picks"] == dict.fromkeys(
        ["elbow", "calinski_harabasz", "silhouette", "davies_bouldin", "bic", "gap", "separation"],
        5,
    )
    assert found["picks"][found["recommended_by"]] == found["k"] == 5
    assert found["curve"]["silhouette"][0] is None


@pytest.mark.parametrize("k_max", [8, 15, 40])
def test_the_elbow_of_a_smooth_curve_is_early_whatever_the_range(run, random, k_max):
    rows = random.normal(size=(300, 3)) * [3, 2, 1]
    assert run("elbow", rows, k_max=k_max)["picks"]["elbow"] == 3


def test_the_elbow_is_a_sharp_corner_however_late(run, random):
    rows = np.mgrid[:5, :5].reshape(2, -1).T.repeat(20, axis=0) * 12 + random.normal(size=(500, 2))
    assert run("elbow", rows, k_max=30)["picks"]["elbow"] == 25


def test_a_range_that_starts_above_one_is_obeyed_on_noise(run, random):
    found = run("elbow", random.normal(size=(300, 3)), k_min=3, k_max=6)
    assert found["structure"] == "none"
    assert 3 <= found["k"] <= 6


def test_the_range_does_not_change_the_answer_once_it_covers_it(run, random):
    rows = np.mgrid[:3, :2].reshape(2, -1).T.repeat(90, axis=0) * 6 + random.normal(size=(540, 2))
    assert [run("elbow", rows, k_max=most)["k"] for most in (6, 7, 15, 40, None)] == [6] * 5


def test_a_coarser_level_is_offered_as_an_alternative(run, random):
    corners = np.array([[0, 0], [8, 0], [4, 7]])
    centers = (corners[:, None] * 12 + corners).reshape(-1, 2)
    found = run("elbow", centers.repeat(70, axis=0) + random.normal(size=(630, 2)))
    assert (found["k"], found["alternatives"][0]) == (9, 3)


def test_ratings_without_groups_are_one_cluster(run, random):
    found = run("elbow", random.integers(1, 6, (3000, 2)))
    assert found["k"] == 1
    assert found.notice("no_structure")


def test_many_rows_with_gaps_are_scored_on_a_sample_and_it_is_said(run, random):
    found = run(
        "elbow",
        with_missing(
            random, np.eye(4).repeat(10_000, axis=0) * 15 + random.normal(size=(40_000, 4)), 0.01
        ),
    )
    assert found["k"] == 4
    assert "8,192" in found.notice("sampled")


@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2], [1, 2]], [[1, 2], [3, 4]], [5, 5, 6]], ids=str)
def test_a_few_rows_end_the_range_early(run, rows):
    assert run("elbow", rows, k_max=9)["curve"]["k"] == list(
        range(1, len(np.unique(rows, axis=0)) + 1)
    )
