import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score

import kentron
from kentron.algorithms.runtime.execution import Control, supervised
from kentron.errors import DataError, OptionError, TooLargeError
from tests.samples import blobs, same_groups, with_missing

MOONS, SIDES = datasets.make_moons(900, noise=0.06, random_state=1)
STRAYS = np.array([[-3, 3], [4, -3], [4, 3.0]])
ROWS = np.vstack([MOONS, STRAYS])


@pytest.mark.parametrize("selection", ["eom", "leaf"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_hdbscan_equals_scikit_learns_where_no_edges_tie(run, random, metric, selection):
    rows, sizes = blobs(random, 700, 3, 5, spread=3)[0], {"min_cluster_size": 12, "min_samples": 2}
    found = run("density", rows, metric=metric, selection=selection, **sizes)
    theirs = cluster.HDBSCAN(metric=metric, cluster_selection_method=selection, copy=True, **sizes)
    assert same_groups(found["labels"], theirs.fit_predict(rows))
    np.testing.assert_allclose(found["strengths"], theirs.probabilities_, atol=1e-7)


def test_dbscan_equals_scikit_learns(run):
    found, theirs = run("density", ROWS, eps=0.045), cluster.DBSCAN(0.045).fit(ROWS)
    core = np.flatnonzero(found["outlier_scores"] == 0)
    assert core.tolist() == theirs.core_sample_indices_.tolist()
    assert same_groups(found["labels"][core], theirs.labels_[core])
    assert ((found["labels"] < 0) == (theirs.labels_ < 0)).all()
    large = run("density", ROWS, eps=0.045, min_cluster_size=30)
    assert sorted(large["sizes"]) == sorted(size for size in found["sizes"] if size >= 30)
    assert large["k"] < found["k"]


def test_the_default_finds_bent_groups_and_their_outliers(run):
    found = run("density", ROWS)
    assert adjusted_rand_score(found["labels"][:-3], SIDES) > 0.98
    assert found["labels"][-3:].tolist() == [-1] * 3
    assert set(np.argsort(found["outlier_scores"])[-3:]) == {900, 901, 902}
    assert found["structure"] == "clear"


def test_long_thin_groups_stay_whole(run, random):
    along, wave = random.uniform(0, 9, 1500), np.arange(1500) % 3
    rows = np.c_[along, np.sin(along) + 3 * wave] + random.normal(size=(1500, 2)) * 0.1
    assert run("density", np.vstack([rows, random.uniform(-3, 11, (150, 2))]))["k"] == 3


@pytest.mark.parametrize("shape", [(2000, 1), (2000, 2), (500, 3), (500, 10)])
def test_one_cloud_is_one_cluster(run, random, shape):
    found = run("density", random.normal(size=shape))
    assert (found["k"], found["structure"]) == (1, "none")
    assert found["noise"] < 0.02 * shape[0]


def test_rounded_values_do_not_make_a_cluster_of_each_pile(run, random):
    rows = (random.normal(size=(5000, 2)) * 1.5 + np.arange(5000)[:, None] % 2 * 20).round()
    assert run("density", rows)["k"] == 2


def test_noise_is_counted_apart_from_rows_left_out(run):
    table = [{"x": x, "y": y, "side": "far" if abs(y) > 2 else "near"} for x, y in ROWS.tolist()]
    found = run("density", [{"x": None, "y": None, "side": "far"}, *table], eps=0.2)
    assert (found["noise"], found["left_out"], found["sizes"].tolist()) == (3, 1, [450, 450])
    assert found["labels"][[0, -1]].tolist() == [-1, -1]
    np.testing.assert_array_equal(found["strengths"][[0, -1]], [np.nan, 0])
    for number, profile in enumerate(found["profile"]):
        assert profile["share"] == 450 / 903
        assert found["labels"][profile["typical_row"]] == number
        assert [each["value"] for each in profile["categories"]["side"]] == ["near"]
        own = ROWS[found["labels"][1:] == number]
        np.testing.assert_allclose(found["centers"][number], own.mean(axis=0))


@pytest.mark.parametrize("options", [{}, {"min_cluster_size": 8}, {"eps": 0.07}, {"eps": 1e-6}])
def test_a_model_gives_its_own_rows_their_labels_and_far_rows_none(run, random, options):
    rows = with_missing(random, ROWS, 0.002)
    found = run("density", rows, **options)
    again = run("predict", np.vstack([rows, [50, 50], [np.nan, np.nan]]), source=found)
    assert again["labels"].tolist() == [*found["labels"], -1, -1]
    assert again["unusual"][-2:].tolist() == [True, False]
    assert np.isnan(again["distances"][-2:]).tolist() == [False, True]
    assert f"{found['noise'] + 1} rows" in again.notice("noise")


def test_new_rows_from_the_same_groups_join_them():
    rows, sides = datasets.make_moons(300, noise=0.06, random_state=2)
    labels = kentron.predict(rows, job=kentron.density(ROWS)).labels
    assert adjusted_rand_score(labels, sides) > 0.97


@pytest.mark.parametrize("options", [{"min_cluster_size": 8}, {"eps": 0.15}, {"eps": 1e-6}])
def test_a_matrix_gives_the_clusters_of_its_rows(run, options):
    rows = ROWS[::4]
    found = run("density", cdist(rows, rows), input="dissimilarity", **options)
    expected = run("density", rows, **options)
    assert same_groups(found["labels"], expected["labels"])
    assert (found["k"], found["noise"]) == (expected["k"], expected["noise"])


@pytest.mark.parametrize("options", [{}, {"eps": 1}, {"selection": "eom"}, {"metric": "gower"}])
@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2], [3, 5]], [[1, 2]] * 700, [[0], [1]] * 9])
def test_the_smallest_and_the_dullest_tables(run, rows, options):
    found = run("density", rows, **options)
    assert found["sizes"].sum() + found["noise"] == len(rows)
    assert np.isfinite([found["strengths"], found["outlier_scores"]]).all()


def test_wide_rows_that_are_mostly_noise_get_advice(run, random):
    found = run("density", random.normal(size=(300, 60)), min_cluster_size=10)
    assert "`kmeans`" in found.notice("mostly_noise")


def test_impossible_options_are_refused(run):
    with pytest.raises(DataError, match="`min_samples` is 9, but the data has only 3 rows"):
        run("density", STRAYS, min_samples=9)
    with pytest.raises(OptionError, match="leave one out"):
        run("density", STRAYS, eps=1, selection="leaf")
    with supervised(Control(memory=1e5)), pytest.raises(TooLargeError, match="Density clustering"):
        run("density", ROWS)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"min_cluster_size": 500}, {"eps": 0.01}])
def test_most_points_may_coincide(random, options):
    rows = np.vstack([np.zeros((500_000, 2)), random.normal(size=(20_000, 2)) * 0.1 + 5])
    found = kentron.density(rows, timeout=20, **options)
    assert len(set(found.labels[:500_000])) == 1
    assert found.sizes[found.labels[0]] == 500_000


def test_as_much_noise_as_in_training_is_no_drift(run, random):
    def draw(noise):
        blobs = random.normal(size=(2000, 2)) + 12 * random.integers(2, size=(2000, 1))
        return np.vstack([blobs, random.uniform(-20, 30, (noise, 2))])

    fitted = run("density", draw(400), eps=0.5)
    assert fitted["noise"] > 300
    assert not run("predict", draw(400), source=fitted).notice("many_unusual")
    assert run("predict", draw(1000), source=fitted).notice("many_unusual")
