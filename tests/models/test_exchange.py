"""Exported models: they give the same labels, and a damaged one is refused."""

import copy
import json
from functools import cache

import numpy as np
import pytest

import kentron
from kentron.errors import DataError, KentronError
from kentron.library.models import LoadedModel
from kentron.library.running import model_of
from kentron.models.exchange import export_model
from tests.models.customers import FITS, customers


@cache
def fitted(name):
    task, options = FITS[name]
    result = getattr(kentron, task)(customers(0, 60), **options)
    return result, export_model(model_of(result), task)


def unsigned(name):
    return json.loads(fitted(name)[1]) | {"checksum": None}


def load(members):
    return LoadedModel(json.dumps(members).encode())


@pytest.mark.parametrize("name", FITS)
def test_a_saved_model_gives_what_predict_does(tmp_path, name):
    kentron.save_model(result := fitted(name)[0], path := tmp_path / "model.json")
    model, rows = kentron.load_model(path), customers(1)
    assert (model.task, model.k, model.columns) == (FITS[name][0], result.k, result.columns)
    found, expected = model.assign(rows), kentron.predict(rows, job=result)
    for field in ("labels", "distances", "unusual"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))


def test_another_tool_may_rewrite_the_file_and_its_names():
    def as_javascript_would(text):
        return int(value) if (value := float(text)).is_integer() and abs(value) < 1e15 else value

    members = json.loads(fitted("kmeans")[1], parse_float=as_javascript_would)
    members["cluster_names"] = list("abcd")
    found = LoadedModel(json.dumps(members, indent=2, sort_keys=True).encode()).assign(customers(1))
    assert found.names == ["abcd"[label] for label in found.labels]


def test_one_changed_digit_is_refused():
    members = json.loads(fitted("kmeans")[1])
    members["model"]["rule"]["centers"]["values"][0][0] += 0.01
    with pytest.raises(DataError, match="checksum"):
        load(members)


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "JSON"), (b"[1]", "not a model"), (b'{"format": "kentron-model"}', "lacks")],
)
def test_what_is_no_model_is_refused(content, words):
    with pytest.raises(DataError, match=words):
        LoadedModel(content)


@pytest.mark.parametrize("path", [("format_version",), ("model", "format")])
def test_a_newer_format_asks_for_an_upgrade(path):
    with pytest.raises(DataError, match="newer"):
        load(changed(unsigned("kmeans"), path, lambda _: 99))


def paths_in(value, path=()):
    """Every place in a document, but only the first two entries of a list."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(2, len(value))):
            yield from paths_in(value[key], (*path, key))


def changed(members, path, change):
    holder = members = copy.deepcopy(members)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = change(holder[path[-1]])
    return members


@pytest.mark.parametrize("name", FITS)
def test_no_array_may_lose_a_column(name):
    def narrowed(values):
        return np.array(values)[..., :-1].tolist()

    members = unsigned(name)
    inline = [path for path in paths_in(members["model"]) if path[-1:] == ("values",)]
    assert len(inline) > 3
    for path in inline:
        damaged = changed(members, ("model", *path), narrowed)
        if damaged != members and path[:3] != ("mapping", "components", 2):  # it is only shown
            with pytest.raises(DataError, match="damaged"):
                load(damaged)


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("pca", ("mapping", "filler", "typical", "values", 2), 5),  # a level that does not exist
        ("kmeans", ("mapping", "shifts", "values", 2), -1e9),  # which would move a level's index
        ("kmeans", ("mapping", "places", 0, "latitude"), 99),
        ("kmeans", ("mapping", "shifts", "dtype"), "V1000000000"),
        ("kmeans", ("mapping", "divisors", "values", 0), 0),
        ("ward", ("rule", "labels", "values", 0), -7),
        ("mixture", ("rule", "mixture", 2, "values", 0, 0, 0), -1),
        ("bhc", ("rule", "clusters", "values", 0, 0), -3),
        ("bhc", ("rule", "columns", "values", 0), 50),
    ],
)
def test_a_value_that_would_mislead_a_kernel_is_refused(name, path, value):
    with pytest.raises(DataError, match="damaged"):
        load(changed(unsigned(name), ("model", *path), lambda _: value))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FITS)
def test_any_other_damage_gives_labels_or_a_client_error(name):
    members, rows, refused = unsigned(name), customers(1, 8), 0
    for path in list(paths_in(members))[1:]:
        for value in (None, -1, 0, 10**12, 1e308, "x", [], {}, True):
            try:
                model = load(changed(members, path, lambda _, value=value: value))
                assert model.assign(rows).labels.max() < model.k
            except KentronError as error:
                refused += 400 <= error.status < 500 or pytest.fail(f"{path}: {error}")
    assert refused > 100
