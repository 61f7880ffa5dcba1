import io

import numpy as np
import polars as pl
import pytest

from kentron.errors import DataError

RATINGS = [1, 2, 3, 4, 5, 2, 3, 4, 1, 5]
READINGS = [44.5, 62.7, 61.1, 80.5, 45.9, 60.4, 79.0, 47.3, 58.8, 81.2]
TEMPERATURES = [value - 60 for value in READINGS]
AGES = [18, 25, 33, 41, 47, 52, 60, 66, 71, 80]
PRICES = [149, 199, 229, 249, 299, 349, 179, 399, 159, 219]


def table(values):
    return {"v": values, "w": [0.5 * row for row in range(len(values))]}


@pytest.mark.parametrize(
    ("ordinary", "codes"),
    [
        (READINGS, [-999]),
        (READINGS, [-99.9, -9999]),
        (READINGS, [9999.9]),
        (TEMPERATURES, [-999.25]),
        (TEMPERATURES, [-32768, 1e20]),
        ([1000 * age for age in AGES], [-999]),
        (RATINGS, [99]),
        (RATINGS, [97, 98, 99]),
        (list(range(11)), [99, 999]),
    ],
)
def test_a_certain_code_is_a_gap(run, ordinary, codes):
    found = run("preprocess", table(ordinary + codes), scale="none")
    np.testing.assert_array_equal(found["data"][:, 0], ordinary + [np.nan] * len(codes))
    assert "'v'" in found.notice("missing_codes")


@pytest.mark.parametrize(
    ("ordinary", "codes"),
    [
        (AGES, [999]),
        (AGES, [-1, -1]),
        (TEMPERATURES, [-99]),
        (RATINGS * 2, [9, 9]),
        (RATINGS, [88, 88]),
    ],
)
def test_a_doubtful_code_is_refused_until_an_option_settles_it(run, ordinary, codes):
    data = table(ordinary + codes)
    with pytest.raises(DataError, match=r"'v'.*`na_values`.*ratio in `types`"):
        run("preprocess", data)
    assert np.isnan(run("preprocess", data, na_values=codes)["data"][-1, 0])
    for keep in ({"types": {"v": "ratio"}}, {"na_values": []}):
        assert run("preprocess", data, scale="none", **keep)["data"][-1, 0] == codes[-1]


@pytest.mark.parametrize(
    "values",
    [
        [*PRICES, 870, 999, 999],
        [*PRICES, 999],
        [*AGES, 99, 99],
        [*RATINGS, *RATINGS, 9],
        [*RATINGS, 88],
        [*RATINGS, 0, -1, -1],
        [-1, 1] * 6,
        [-999, -640, 300, 20, -75, 1200, 850, -210, 5, 42],
        [1, 2, 99],
    ],
)
def test_a_real_value_is_kept_silently(run, values):
    found = run("preprocess", table(values), scale="none")
    assert found["data"][:, 0].tolist() == values
    assert not found.notice("missing_codes")


def test_a_column_of_nothing_but_codes_is_refused(run):
    with pytest.raises(DataError, match="-999 in 3 cells, and no other value"):
        run("preprocess", table([-999] * 3))


def test_a_matrix_without_names_is_left_alone(run):
    assert run("preprocess", np.array([[*READINGS, -999]] * 2).T)["data"][-1, 0] == -999


def test_a_chance_maximum_in_a_wide_table_is_kept(run):
    counts = {f"gene{at}": [*RATINGS, at + 10] for at in range(120)}
    assert not np.isnan(run("preprocess", counts)["data"]).any()


def test_a_code_is_found_in_float32(run):
    pl.DataFrame(table([*READINGS, -999.9])).cast(pl.Float32).write_parquet(file := io.BytesIO())
    assert np.isnan(run("preprocess", file.getvalue())["data"][-1, 0])


def test_a_code_is_no_rank_and_has_no_logarithm(run):
    ranked = run("preprocess", table([*RATINGS, 99]), types={"v": "ordinal"}, scale="minmax")
    np.testing.assert_array_equal(ranked["data"][[4, -1], 0], [1, np.nan])
    assert np.isnan(run("preprocess", table([*AGES, -999]), transform="log1p")["data"][-1, 0])


@pytest.mark.parametrize("missing", ["error", "drop_columns"])
def test_a_strict_policy_asks_for_na_values(run, missing):
    with pytest.raises(DataError, match="na_values"):
        run("preprocess", table([*READINGS, -999]), missing=missing)


def test_the_model_remembers_codes_for_every_column(run):
    fit = run("kmeans", {"a": [1, 5] * 5 + [99], "b": [1, 5] * 5 + [1]}, k=2)
    found = run("predict", {"a": [99, 1], "b": [1, 99]}, fit)
    assert (found["labels"].tolist(), found["distances"].tolist()) == ([0, 0], [0, 0])
    refit = run("kmeans", {"a": [1, 5, 99], "b": [1, 5, 1]}, fit, init="0" * 32)
    assert refit["centers"].tolist() == [[1, 1], [5, 5]]
