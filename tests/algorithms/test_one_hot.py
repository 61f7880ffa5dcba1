import numpy as np
from hypothesis import given, settings

from kentron.algorithms.one_hot import one_hot
from tests import naive
from tests.samples import seeds


@settings(max_examples=20)
@given(seeds)
def test_one_hot_coding_follows_its_definition(random):
    widths, hot_values = np.array([3, 1, 1, 9]), np.array([0.5, np.nan, 0.0, 2.0])
    codes = random.integers(widths, size=(40, 4)) + np.array([0, 7.5, 0, 0])
    codes[random.random(codes.shape) < 0.2] = np.nan
    expanded = one_hot(codes, np.r_[0, widths.cumsum()], hot_values)
    np.testing.assert_equal(expanded, naive.one_hot(codes, widths, hot_values))
