"""The quick reader of plain JSON values, against the general one."""

from functools import cache

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kentron
from kentron.library.running import model_of
from kentron.methods.assign import assign_table, reader_options
from kentron.tables.readers import documents
from kentron.tables.readers.known_values import known_values_table
from tests.models.customers import FITS, customers

ODD = [None, 0, 1, 2.5, -999, 999, 2**60, 1e300, True, "", "NA", "7", "agree", "it's", [1], {}]
ROWS = customers(1, 20)


@cache
def model():
    return model_of(kentron.kmeans(customers(0), **FITS["kmeans"][1]))


def answer(rows):
    table = documents.read_json(orjson.dumps(rows), reader_options(model(), {}))
    return assign_table(table, model())


def test_plain_records_need_no_general_reader():
    columns = [(name, [row[name] for row in ROWS]) for name in ROWS[0]]
    assert known_values_table([("Customer no", [1] * 20), *columns], reader_options(model(), {}))


@given(
    st.lists(st.sampled_from(ROWS), min_size=1, max_size=3),
    st.dictionaries(st.sampled_from([*ROWS[0], "note", "AGE"]), st.sampled_from(ODD), max_size=2),
    st.booleans(),
)
def test_both_readers_give_one_answer(rows, odd, as_lists):
    rows = [rows[0] | odd, *rows[1:]]
    rows = [[row[name] for name in ROWS[0]] for row in rows] if as_lists else rows
    quick = answer(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "known_values_table", lambda *_: None)
        np.testing.assert_equal(quick, answer(rows))
