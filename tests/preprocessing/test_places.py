import numpy as np
import pytest
from sklearn.metrics.pairwise import haversine_distances

from kentron.errors import DataError, OptionError
from tests.samples import same_groups

RADIUS = 6371.0088
FIJI, NORTH_POLE, LONDON, ANTIPODES = (-17, 180), (90, 0), (51.5, 0), (-51.5, 180)


def vectors(degrees):
    latitude, longitude = np.radians(degrees).T
    across = np.cos(latitude)
    return np.c_[across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]


def around(*middles, count=30):
    """Places within some 100 km of each middle, and the middle of each."""
    truth = np.repeat(range(len(middles)), count)
    noise = 0.01 * np.random.default_rng(0).normal(size=(len(truth), 3))
    x, y, z = (vectors(middles)[truth] + noise).T
    return np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T.round(4), truth


def table(degrees, names=("lat", "lon"), **others):
    return dict(zip(names, np.transpose(degrees).tolist(), strict=True)) | others


@pytest.mark.parametrize("middles", [(FIJI, (-21, 165)), (FIJI, NORTH_POLE, LONDON, ANTIPODES)])
@pytest.mark.parametrize(
    "task", ["kmeans", "elbow", "kmedoids", "hierarchical", "spectral", "mixture", "bhc"]
)
def test_clusters_and_centers_are_on_the_sphere(run, task, middles):
    degrees, truth = around(*middles)
    found = run(task, table(degrees), **({} if task in ("elbow", "bhc") else {"k": len(middles)}))
    assert same_groups(found["labels"], truth)
    means = np.array([vectors(degrees[found["labels"] == at]).sum(0) for at in range(found["k"])])
    if task == "kmedoids":
        assert found["centers"].tolist() == degrees[found["medoids"]].tolist()
    else:
        expected = means / np.linalg.norm(means, axis=1)[:, None]
        tolerance = 1e-3 if task == "mixture" else 1e-9  # its means are taken on the map
        np.testing.assert_allclose(vectors(found["centers"]), expected, atol=tolerance)
    assert found["centers"].tolist() == sorted(found["centers"].tolist())
    assert run("predict", table(degrees), found)["labels"].tolist() == found["labels"].tolist()


def test_distances_are_chords_in_kilometres(run):
    degrees = np.array([FIJI, (-17, -179.9), NORTH_POLE, (90, 77), LONDON, ANTIPODES])
    chords = 2 * RADIUS * np.sin(haversine_distances(np.radians(degrees)) / 2)
    np.testing.assert_allclose(run("proximity", table(degrees))["matrix"], chords, atol=1e-3)


@pytest.mark.parametrize("metric", ["manhattan", "gower"])
def test_other_metrics_have_no_seam_and_one_unit(run, metric):
    degrees = [(0, 179), (0, -179), (0, 177), (0.01, 179)]
    east, west, north = run("proximity", table(degrees), metric=metric)["matrix"][0, 1:]
    assert (east / west, north / west) == pytest.approx((1, 0.005), rel=0.02)


@pytest.mark.parametrize(
    ("names", "is_place"),
    [
        (("Latitude", "Longitude"), True),
        (("pickup_lat", "pickup_lng"), True),
        (("decimalLatitude", "decimalLongitude"), True),
        (("reclat", "reclong"), True),
        (("LAT_1", "LON_1"), True),
        (("Lat (N)", "Long (E)"), True),
        (("start_lat", "end_lon"), False),
        (("lat_acc", "long_acc"), False),
        (("lat_rad", "lon_rad"), False),
        (("wide", "long"), False),
        (("latency", "longest"), False),
    ],
)
def test_names(run, names, is_place):
    found = run("preprocess", table([(1, 2), (3, 5), (4, 4)], names))
    assert bool(found.notice("places")) == is_place


def test_numbers_that_are_no_degrees_stay_plain(run):
    rows = [(512, 20), (515, 24), (517, 21)]
    found = run("preprocess", table(rows))
    assert found.notice("not_places")
    np.testing.assert_array_equal(found["data"], rows)
    with pytest.raises(DataError, match="column 'lat', row 1"):
        run("preprocess", table(rows), types={"lat": "latitude", "lon": "longitude"})


def test_types_make_and_unmake_a_place(run):
    rows = np.array([(179.0, 0), (-179, 0), (179, 0)])
    typed = run("proximity", rows, types={"1": "latitude", "0": "longitude"})
    assert typed["matrix"][0, 1] == pytest.approx(222.4, abs=0.1)
    assert run("proximity", rows)["matrix"][0, 1] == 358
    assert run("proximity", table(rows[:, ::-1]), types={"lat": "ratio"})["matrix"][0, 1] == 358
    with pytest.raises(OptionError, match="one longitude for each latitude"):
        run("proximity", rows, types={"1": "latitude"})


def test_beside_other_numbers_a_place_is_scaled_as_one(run):
    degrees = [(0, 179), (0.1, -179), (0, 177), (0.1, 175)]
    found = run("preprocess", table(degrees, depth=[10, 600, 30, 500]), transform="log1p")
    assert found["features"] == ["lat,lon:north", "lat,lon:east", "lat,lon:up", "depth"]
    north, east, up, depth = found["data"].std(axis=0)
    assert [north / east, up / east] == pytest.approx([0.022, 0.017], abs=0.005)
    assert east == pytest.approx(depth, rel=0.1)
    with pytest.raises(OptionError, match="one place"):
        run("preprocess", table(degrees), scale={"lat": "zscore", "lon": "minmax"})
    with pytest.raises(OptionError, match="one place"):
        run("preprocess", table(degrees), column_weights={"lat": 2})


def test_several_places_share_kilometres(run):
    trips = table([(0, 179.5), (0, -179.5)], ("from_lat", "from_lon"))
    trips |= table([(0, 10), (0, 10)], ("to_lat", "to_lon"))
    found = run("kmeans", trips, k=1)
    assert found["cost"] == pytest.approx(2 * 55.6**2, rel=1e-3)
    assert np.abs(found["centers"]).tolist() == [[0, 180, 0, 10]]


def test_longitudes_from_0_to_360_are_shown_so(run):
    found = run("kmeans", table([(0, 359), (0, 3), (0, 199), (0, 201)]), k=2)
    assert found["centers"].tolist() == [[0, 1], [0, 200]]


def test_gaps(run):
    rows = table([(0, 179), (0, -179), (0, 179), (0, -179), (0, None), (-999, 5)], n=[1.5] * 6)
    assert np.isnan(run("preprocess", rows)["data"][4:, :3]).all()
    assert run("kmeans", rows, k=2, exclude=["n"])["labels"].tolist() == [1, 0, 1, 0, -1, -1]
    assert abs(run("kmeans", rows, k=1, missing="mean")["centers"][0, 1]) == 180


def test_init_predict_and_profiles(run):
    degrees, truth = around(FIJI, (-21, 165))
    fit = run("kmeans", table(degrees), init=[[-17, -179], [-21, 166]])
    assert fit["labels"].tolist() == truth.tolist()
    assert fit["profile"][1]["description"].startswith("near 2")
    traits = {each["column"]: each for each in fit["profile"][0]["distinguishing"]}
    assert traits["lon"]["center"] == fit["centers"][0, 1]
    assert traits["lon"]["deviation"] == pytest.approx(1, abs=0.05)
    refit = run("kmeans", table(degrees), fit, init="0" * 32)
    np.testing.assert_allclose(refit["centers"], fit["centers"])
    swapped = run("predict", table([(165, -21)]), fit)
    assert swapped["labels"].tolist() == [-1]
    assert "out of range" in swapped.notice("rows_left_out")
