from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kentron.algorithms.matrix.columns import (
    column_stats,
    merged_stats,
    origin_and_scales,
)
from kentron.algorithms.matrix.ranks import sorted_keys, values_at_ranks
from kentron.algorithms.matrix.rows import as_rows
from tests.samples import seeds, with_missing


@given(seeds, st.integers(5, 9000), st.integers(1, 11), st.sampled_from([1e-200, 1, 1e200]))
def test_moments_and_ranges(random, height, width, scale):
    rows = with_missing(random, random.lognormal(size=(height, width)), 0.2)
    rows[:3] = random.random((3, width))
    repeats = random.integers(1, 4, height)
    found = column_stats(rows * scale, repeats.astype(float))
    repeated = rows.repeat(repeats, axis=0)
    assert found.mean / scale == pytest.approx(np.nanmean(repeated, axis=0))
    assert found.deviation / scale == pytest.approx(np.nanstd(repeated, axis=0))
    assert found.skew == pytest.approx(stats.skew(repeated, nan_policy="omit"), abs=1e-9)
    assert (found.low == np.nanmin(rows * scale, axis=0)).all()
    assert (found.high == np.nanmax(rows * scale, axis=0)).all()
    assert (found.missing == np.isnan(rows).sum(axis=0)).all()


@given(seeds, st.integers(1, 62), st.integers(1, 11), st.sampled_from([1e-200, 1, 1e200]))
def test_the_origin_is_the_median_and_the_scale_normalises_the_spread(random, height, width, scale):
    rows = with_missing(random, random.integers(-4, 9, (height, width)) * scale, 0.3)
    for cells, median, factor in zip(rows.T, *origin_and_scales(as_rows(rows)), strict=True):
        seen = np.sort(cells[~np.isnan(cells)])
        assert median == (seen[len(seen) // 2] if len(seen) else 0)
        if len(set(seen)) > 1:
            assert 1 <= np.abs(seen - median).max() * factor < 2


def test_a_small_spread_far_from_the_origin():
    found = column_stats(np.array([[1.76e15 + step, 0.1] for step in (0, 2, 4)]))
    assert found.deviation.tolist() == [pytest.approx(np.std([0, 2, 4])), 0]
    assert found.is_integer.tolist() == [True, False]


@given(seeds, st.integers(1, 9), st.sampled_from([1e-200, 1, 1e200]), st.sampled_from([0, 1e6]))
def test_the_stats_of_parts_merge_into_those_of_the_whole(random, parts, scale, offset):
    rows = (with_missing(random, random.lognormal(size=(40, 3)), 0.4) + offset) * scale
    rows[:, 2], weights = scale, random.integers(0, 3, 40).astype(float)
    part_stats = map(
        column_stats, np.array_split(rows, parts), np.array_split(weights, parts), strict=True
    )
    for merged, whole in zip(
        merged_stats(list(part_stats)), column_stats(rows, weights), strict=True
    ):
        assert merged == pytest.approx(whole, rel=1e-6, abs=0)


@given(st.lists(st.lists(st.floats(allow_nan=False), max_size=9), min_size=1).filter(any))
def test_ranks_are_found_from_counts(parts):
    keys = [sorted_keys(np.array([*part, np.nan])) for part in parts]
    everything = sorted(chain(*parts))
    found = values_at_ranks(
        np.arange(len(everything)),
        lambda limits: sum(part_keys.searchsorted(limits, "right") for part_keys in keys),
    )
    assert found.tolist() == everything
