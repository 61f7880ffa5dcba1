"""Plain rows skip the general reader and the search for centers. Neither may change an answer."""

from functools import cache

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kentron
from kentron.algorithms.kmeans.few_rows import nearest_of_few
from kentron.errors import KentronError
from kentron.library.running import model_of
from kentron.methods.assign import ReadyModel
from kentron.tables.readers.formats import read_table
from tests import naive
from tests.models.customers import FITS, PLAN, customers
from tests.server import npy

ODD = [None, 0, -1, 2.5, 95, -999, 999, 2**60, 1e300, True, "", "NA", "7", "agree", "it's", [1], {}]
MODELS = ["kmeans", "cosine", "pca", "gower", "ward", "mixture"]


def without_quotes(value):
    """A model with a quote in a column's name always takes the general reader."""
    return orjson.loads(orjson.dumps(value).replace(orjson.dumps(PLAN), b'"plan"'))


ROWS = without_quotes(customers(1, 20))


@cache
def ready(name):
    task, options = without_quotes(FITS[name])
    return ReadyModel(model_of(getattr(kentron, task)(without_quotes(customers(0, 60)), **options)))


def read(body, options):
    return read_table(memoryview(body), options, 1 << 20)


def answer(name, body, given):
    try:
        return ready(name).assign_file(body, given, read)
    except KentronError as error:
        return str(error)


@pytest.mark.parametrize("name", MODELS)
def test_plain_records_need_no_general_reader(name):
    (row,) = without_quotes(customers(1, 1, gaps=0))
    assert ready(name).assign_file(orjson.dumps({"data": [row]}), {}, None)["labels"][0] >= 0


@pytest.mark.parametrize("name", MODELS)
@given(
    st.lists(st.sampled_from(ROWS), min_size=1, max_size=3),
    st.dictionaries(st.sampled_from([*ROWS[0], "note"]), st.sampled_from(ODD), max_size=1),
    st.sampled_from(["records", "rows", "npy"]),
)
def test_the_general_reader_gives_the_same_answer(name, rows, odd, form):
    rows, features = [rows[0] | odd, *rows[1:]], ready(name).model.preprocessor.features
    if form != "records":
        rows = [[row[feature.name] for feature in features] for row in rows]
    body = orjson.dumps({"data": rows})
    if form == "npy" and all(type(cell) in (int, float) for row in rows for cell in row):
        body = npy(np.array(rows, np.float64).clip(max=1e30).astype(np.float32))
    # Any reading option sends a body to the general reader, and this one changes nothing.
    np.testing.assert_equal(answer(name, body, {}), answer(name, body, {"sheet": 0}))


@given(st.integers(1, 20), st.integers(1, 9), st.integers(0, 99))
def test_few_rows_get_their_nearest_centers(width, k, seed):
    random = np.random.default_rng(seed)
    rows, centers = random.integers(4, size=(30, width)) + 0.5, random.integers(4, size=(k, width))
    labels, squares = nearest_of_few(rows, centers := centers.astype(float))
    assert (labels == naive.nearest(rows, centers)).all()
    assert (squares == np.square(rows - centers[labels]).sum(axis=1)).all()
