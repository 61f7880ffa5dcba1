import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from kentron.errors import DataError, OptionError
from tests.samples import same_groups, seeds, with_missing

GAPS = {"a": [1, 2, None, 4], "b": [5, 7, 9, 9], "c": [None, 1, 1, 4]}


@pytest.mark.parametrize(
    ("scale", "scaler"),
    [("zscore", StandardScaler), ("minmax", MinMaxScaler), ("robust", RobustScaler)],
)
@given(seeds)
def test_scales_equal_scikit_learns(run, scale, scaler, random):
    rows = with_missing(random, random.lognormal(size=(40, 5)) * [1, 10, 1e3, 1e-4, 5], 0.1)
    np.testing.assert_allclose(
        run("preprocess", rows, scale=scale)["data"], scaler().fit_transform(rows), atol=1e-12
    )


@given(seeds, st.sampled_from([2, 0.9]), st.sampled_from([(60, 6), (5, 9)]))
def test_pca_equals_scikit_learns(run, random, components, shape):
    rows = random.normal(size=shape) @ random.normal(size=(shape[1], shape[1])) + 100
    pca, found = PCA(components, svd_solver="full"), run("preprocess", rows, components=components)
    np.testing.assert_allclose(found["data"], pca.fit_transform(rows), atol=1e-9)
    assert found["explained_variance"] == pytest.approx(pca.explained_variance_ratio_)


@given(seeds, st.integers(1, 7))
def test_knn_filling_equals_scikit_learns(run, random, neighbors):
    rows = with_missing(random, random.normal(size=(70, 5)), 0.25)
    filled = run("preprocess", rows, missing="knn", impute_neighbors=neighbors)["data"]
    np.testing.assert_allclose(
        filled, KNNImputer(n_neighbors=neighbors).fit_transform(rows), atol=1e-12
    )


def test_knn_finds_neighbours_on_a_common_scale_and_fills_categories_by_their_mode(run):
    table = {
        "age": [20, 21, 22, 70, 71, 20],
        "pay": [1000, 3000, 3100, 2000, 2001, 2000],
        "plan": ["a", "a", "b", "c", "c", None],
    }
    found = run(
        "preprocess",
        table,
        missing="knn",
        impute_neighbors=3,
        scale="none",
        types={"plan": "nominal"},
    )
    assert found["features"] == ["age", "pay", "plan=a", "plan=b", "plan=c"]
    assert found["data"][5] == pytest.approx([20, 2000, 0.5**0.5, 0, 0])


def test_each_way_with_gaps(run):
    assert run("preprocess", GAPS, missing="mean")["data"][[2, 0], [0, 2]] == pytest.approx(
        [7 / 3, 2]
    )
    assert run("preprocess", GAPS, missing="mean")["filled"] == {"a": 1, "c": 1}
    assert run("preprocess", GAPS, missing="drop_rows")["dropped_rows"].tolist() == [0, 2]
    assert run("preprocess", GAPS, missing="drop_columns")["ignored"] == {
        "a": "has gaps",
        "c": "has gaps",
    }
    assert np.isnan(run("preprocess", GAPS)["data"]).sum() == 2
    assert run("preprocess", GAPS, missing="error", columns=["b"])["columns"] == ["b"]
    with pytest.raises(DataError, match="column 'c', row 1"):
        run("preprocess", GAPS, missing="error")


def test_em_follows_the_correlation(run):
    rows = [[x, 3 * x + 1] for x in (1, 5, 2, 8, 3)] + [[20, None]]
    assert run("preprocess", rows, missing="em")["data"][5, 1] == pytest.approx(61, rel=1e-2)


@pytest.mark.parametrize(
    ("names", "scale"),
    [
        (["mass", "length"], "balanced"),
        (["x1", "x2"], "none"),
        (["X", "y"], "none"),
        (["Latitude", "lon"], "none"),
        (None, "none"),
    ],
)
def test_only_different_measurements_are_scaled_unasked(run, names, scale):
    rows = [[1, 0], [2, 300], [4, 200], [3, 900]]
    found = run("preprocess", [names, *rows] if names else rows)
    assert found.options["scale"] == scale
    assert bool(found.notice("scaled")) == (scale == "balanced")


def test_numbered_columns_whose_ranges_never_meet_are_scaled(run):
    found = run("preprocess", {"v1": [1, 2, 4, 3], "v2": [100, 300, 200, 900]})
    assert found.options["scale"] == "balanced"


def test_the_balanced_scale_lies_between_the_deviation_and_the_range(run, random):
    rows = random.normal(size=(200, 2)) * [1, 50]
    divisors = np.sqrt(rows.std(axis=0) * np.ptp(rows, axis=0))
    expected = (rows - rows.mean(axis=0)) / divisors
    np.testing.assert_allclose(run("preprocess", rows, scale="balanced")["data"], expected)


def test_rare_flags_do_not_outweigh_measurements(run, random):
    truth = np.arange(400) % 2
    table = {"income": random.normal(truth * 6000, 900), "age": random.normal(30 + truth * 25, 4)}
    for name in ("fraud", "staff", "vip"):
        table[name] = (random.random(400) < 0.03).astype(int)
    found = run("kmeans", {name: column.tolist() for name, column in table.items()})
    assert same_groups(found["labels"], truth)


def test_one_far_value_does_not_flatten_its_column(run, random):
    values = random.normal(size=300)
    scaled = run("preprocess", np.r_[values, 1e5], scale="balanced")["data"]
    assert scaled[:-1].std() == pytest.approx(12**-0.5, rel=0.05)


def test_identifiers_are_left_out_and_name_the_rows(run):
    count = 25
    table = {
        "CustomerID": [2**62 + 7 * at for at in range(count)],
        "visit": list(range(count)),
        "paid": [at % 3 for at in range(count)],
        "grid": [1.5] * count,
    }
    found = run("preprocess", table)
    assert found["columns"] == ["paid", "grid"]
    assert set(found["ignored"]) == {"CustomerID", "visit"}
    assert found["row_names"][1] == str(2**62 + 7)
    assert run("preprocess", {"visit": list(range(count))})["columns"] == ["visit"]
    assert run("preprocess", ",a,b\n3,1,2\n9,5,6\n4,1,1\n")["columns"] == ["a", "b"]


def test_nominal_values_are_names_and_ordinal_ones_are_ranks(run):
    def prepared(values, kind):
        return run("preprocess", {"v": values}, types={"v": kind})["data"]

    assert (prepared([0, 1, 0], "nominal") == prepared([500, 1000, 500], "nominal")).all()
    assert (
        prepared(["Red", "blue", "RED"], "nominal") == prepared(["red", "blue", "red"], "nominal")
    ).all()
    assert np.linalg.norm(np.subtract(*prepared(["a", "b"], "nominal"))) == pytest.approx(1)
    assert prepared([1, 300, 20], "ordinal").ravel().tolist() == [0, 2, 1]
    assert prepared(["L", "S", "M"], {"ordinal": ["S", "M", "L"]}).ravel().tolist() == [2, 0, 1]
    assert prepared(["yes", "no", "maybe"], {"binary": "yes"}).ravel().tolist() == [1, 0, 0]


def test_a_column_weight_is_the_factor_on_its_term(run):
    data = run(
        "preprocess",
        {"a": [0, 1], "b": ["p", "q"]},
        types={"b": "nominal"},
        column_weights={"a": 4, "b": 9},
        scale="none",
    )["data"]
    assert ((data[0] - data[1]) ** 2).sum() == pytest.approx(13)


def test_notices_warn_of_what_misleads(run, random):
    table = {
        "spend": random.lognormal(5, 2, 99).tolist(),
        "region": random.integers(1, 4, 99).tolist(),
        "age": random.normal(40, 9, 99).tolist(),
    }
    found = run("preprocess", table, scale="none")
    assert "'spend'" in found.notice("dominant_column")
    assert "'spend'" in found.notice("skewed")
    assert "'region'" in found.notice("possible_codes")
    assert not run("preprocess", table, transform="log1p").notice("skewed")


@pytest.mark.parametrize(
    ("data", "options", "error", "cause"),
    [
        (GAPS, {"columns": ["aa"]}, OptionError, "Did you mean 'a'"),
        (GAPS, {"exclude": [0, 1, 2]}, DataError, "No column"),
        (GAPS, {"components": 4}, OptionError, "components"),
        (GAPS, {"components": 2, "missing": "skip"}, OptionError, "knn"),
        ({"a": [1, -2]}, {"transform": "log1p"}, DataError, "row 2"),
        ("a,b\n1,2\n3,inf\n", {}, DataError, "column 'b', row 2"),
        ({"a": ["S", "M"]}, {"types": {"a": "ordinal"}}, OptionError, "order"),
        ({"a": ["S", "XL"]}, {"types": {"a": {"ordinal": ["S", "L"]}}}, DataError, "'XL'"),
        ({"a": ["S", "M"]}, {"types": {"a": "ratio"}}, DataError, "not a number"),
        ({"a": [1, 2, 3]}, {"types": {"a": "binary"}}, DataError, "not binary"),
        ([[0, 1, 5], [1, 0, 4], [5, 4, 0]], {}, OptionError, "input=dissimilarity"),
    ],
)
def test_refusals(run, data, options, error, cause):
    with pytest.raises(error, match=cause):
        run("preprocess", data, **options)
