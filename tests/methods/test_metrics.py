"""Haversine and correlation, from a table to an answer."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.metrics.pairwise import haversine_distances

from kentron.errors import DataError, OptionError
from tests.samples import same_groups


def kilometres(places):
    return haversine_distances(np.radians(places)) * 6371.0088


@pytest.fixture
def world(random):
    """Places everywhere, and crowds on longitude 180 and around a pole."""
    spread = random.uniform([-90, -180], [90, 180], (300, 2))
    seam = np.c_[random.normal(-17, 0.01, 200), (random.normal(0, 0.01, 200) % 360) - 180]
    pole = np.c_[90 - random.exponential(0.01, 200), random.uniform(-180, 180, 200)]
    return np.vstack([spread, seam, pole, [[90, 0], [-90, 5]]])


def test_haversine_gives_kilometres(run, world):
    expected = kilometres(world)
    found = run("proximity", world, metric="haversine")["matrix"]
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7)
    nearest = run("proximity", world, metric="haversine", nearest=3)
    assert (nearest["distances"] == np.sort(found)[:, 1:4]).all()
    merges = run("hierarchical", world, metric="haversine", linkage="single", k=2)["merges"]
    theirs = hierarchy.linkage(expected[np.triu_indices(len(world), 1)], "single")
    np.testing.assert_allclose(merges[:, 2], theirs[:, 2], atol=1e-6)


@pytest.mark.parametrize("eps", [0.5, 900, 30_000])
def test_eps_is_in_kilometres(run, world, eps):
    found = run("density", world, metric="haversine", eps=eps)
    theirs = DBSCAN(eps, metric="precomputed").fit(kilometres(world))
    core = theirs.core_sample_indices_
    assert same_groups(found["labels"][core], theirs.labels_[core])
    assert ((found["labels"] < 0) == (theirs.labels_ < 0)).all()
    assert (run("predict", world, source=found)["labels"] == found["labels"]).all()


def test_haversine_finds_the_place_among_other_columns(run):
    table = {"sales": [5, 70], "lng": [2.3522, -0.1276], "lat": [48.8566, 51.5072]}
    found = run("proximity", table, metric="haversine")
    assert found["matrix"][0, 1] == pytest.approx(343.5, abs=0.1)
    assert list(found["ignored"]) == ["sales"]


@pytest.mark.parametrize(
    ("data", "options", "error", "words"),
    [
        ([[91, 0], [1, 2]], {}, DataError, "out of range"),
        ({"lat": [1, 2], "lon": [5, 400]}, {}, DataError, "out of range"),
        ([[1, 2, 3], [4, 5, 7]], {}, OptionError, "one latitude and one longitude"),
        ([[1, 2], [4, 5]], {"scale": "zscore"}, OptionError, "leave `scale` out"),
    ],
)
def test_haversine_refuses_what_is_no_place(run, data, options, error, words):
    with pytest.raises(error, match=words):
        run("density", data, metric="haversine", **options)


def test_correlation_equals_scipys_and_leaves_out_constant_rows(run, random):
    rows = random.normal(size=(40, 6)) + random.normal(size=(40, 1)) * 1e4
    found = run("proximity", rows, metric="correlation")["matrix"]
    np.testing.assert_allclose(found, cdist(rows, rows, "correlation"), atol=1e-10)
    fit = run("kmedoids", np.vstack([rows, [0.1] * 6]), metric="correlation", k=3)
    assert fit["labels"][-1] == -1
    assert "correlation is undefined" in fit.notice("rows_left_out")
    assert (run("predict", rows * 3 + 7, source=fit)["labels"] == fit["labels"][:-1]).all()


@pytest.mark.parametrize("linkage", ["weighted", "centroid", "median"])
def test_a_cut_by_height_equals_scipys_where_heights_fall(run, random, linkage):
    merges = hierarchy.linkage(rows := random.normal(size=(60, 5)), linkage)
    for height in (merges[5::9, 2] + 1e-9).tolist():
        found = run("hierarchical", rows, linkage=linkage, height=height)
        assert same_groups(found["labels"], hierarchy.fcluster(merges, height, "distance"))
