"""Numbers, text, colours and the placing of labels."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kentron.report.chart import number_axis, padded
from kentron.report.colours import palette
from kentron.report.notation import dates_apart, numbers_apart, plain, prose_html

NUMBERS = st.lists(st.floats(-1e150, 1e150, allow_subnormal=False), min_size=1, max_size=6)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([5.006, 5.936, 6.588], "5.01 5.94 6.59"),
        ([1_000_000.001, 1_000_000.002], "1,000,000.001 1,000,000.002"),
        ([2007.6, 2008.1], "2007.6 2008.1"),
        ([0.002, 400.5, 900.5], "0.002 400.500 900.500"),
        ([0.1 + 0.2, 0.3, -1e-17, None], "0.300 0.300 0.000 n/a"),
        ([1.5e-9, 2e-9], "1.5e-09 2e-09"),
    ],
)
def test_numbers_have_the_digits_that_tell_them_apart(values, texts):
    assert numbers_apart(values) == texts.split()


@given(NUMBERS)
def test_different_numbers_are_never_written_alike(values):
    error = 1e-12 * max(map(abs, values))
    for (a, a_text), (b, b_text) in combinations(
        zip(values, numbers_apart(values), strict=True), 2
    ):
        assert a_text != b_text or abs(a - b) <= error


@given(NUMBERS.filter(lambda values: max(map(abs, values)) > 1e-150))
def test_an_axis_has_a_few_distinct_ticks_for_any_values(values):
    labels = [label for _, label in number_axis("", *padded(np.array(values))).ticks]
    assert 1 <= len(set(labels)) == len(labels) <= 8


def test_dates_show_the_time_only_if_it_tells_them_apart():
    assert dates_apart([0.2, 31.5]) == ["1970-01-01", "1970-02-01"]
    assert dates_apart([0.25, 0.5]) == ["1970-01-01 06:00", "1970-01-01 12:00"]


def test_each_cluster_has_its_own_colour_and_none_is_grey():
    colours = palette(300)
    assert len(set(colours)) == 300
    assert colours[:9] == palette(9)
    assert np.ptp([list(bytes.fromhex(colour[1:])) for colour in colours], axis=1).min() > 40


def test_right_to_left_text_is_kept_apart_from_its_sentence():
    name = "מחיר (₪) 2024"
    assert prose_html(f"{name} about 5 <b>", [name]) == f"<bdi>{name}</bdi> about 5 &lt;b&gt;"
    assert prose_html("`k` = תל אביב, 40%") == "<code>k</code> = <bdi>תל אביב</bdi>, 40%"


def test_a_name_loses_overrides_but_keeps_its_joiners_and_its_end():
    assert plain("a\u202eb\u200cc") == "a b\u200cc"
    assert plain("x" * 50 + "_2024", 20).endswith("…xxxx_2024")
