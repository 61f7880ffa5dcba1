from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from kentron.algorithms.rules import binning
from kentron.algorithms.rules.splits import BinnedTable, find_splits
from kentron.algorithms.rules.tree import ANY_ROW, fit_tree
from tests.samples import HARDSHIPS, seeds


@pytest.mark.parametrize(
    ("low", "high", "roundest"),
    [
        (3, 4, 4),
        (0.29, 0.31, 0.3),
        (41_234, 58_000, 50_000),
        (1.21, 1.27, 1.25),
        (-0.3, 7, 0),
        (-1234, -1190, -1200),
        (99.99, 100.5, 100),
        (-1.7e308, 1.7e308, 1.7e308),
    ],
)
def test_the_roundest_number_of_an_interval(low, high, roundest):
    assert binning.round_numbers(np.array([low]) + 0.0, np.array([high]) + 0.0) == [roundest]


def test_rounder_numbers_rate_higher():
    numbers = np.array([0.123, 0.125, 0.3, -2.5, 7, 45, -70, 500, 1000, 0])
    assert (np.diff(binning.number_roundness(numbers)) > 0).all()


@settings(max_examples=settings().max_examples // 2)
@given(seeds, st.sampled_from(list(HARDSHIPS)), st.sampled_from([1, 50, 900, 5000]))
def test_bins_are_those_of_a_plain_search(random, hardship, count):
    values = HARDSHIPS[hardship](random, random.normal(size=(count, 2)) * 9)[:, 0]
    edges = binning.bin_edges(values, binning.round_numbers)
    expected = np.where(np.isnan(values), 0, edges.searchsorted(values, "right") + 1)
    assert (np.diff(edges) > 0).all()
    assert binning.binned(values, edges).tolist() == expected.tolist()
    if count < binning.MAX_BINS:
        assert len(set(expected)) == len(np.unique(values))


def slow_score(goes_left, classes, by_gini):
    sides = [np.bincount(classes[side]) for side in (goes_left, ~goes_left) if side.any()]
    if len(sides) < 2:
        return -np.inf
    return sum(each @ each / each.sum() if by_gini else each.max() for each in sides)


@given(seeds, st.booleans(), st.booleans())
def test_a_split_is_the_best_of_all(random, is_nominal, by_gini):
    size, count = random.integers(1, 7), random.integers(1, 40)
    bins = random.integers(size, size=(2, 50)).astype(np.uint16)
    rows = random.permutation(50)[:count].astype(np.uint32)
    classes = random.integers(2 if is_nominal else 5, size=count).astype(np.int32)
    table = BinnedTable(bins, np.full(2, size), np.full(2, is_nominal))
    found = find_splits(table, rows, classes, by_gini)
    if is_nominal:
        possible = list(product([False, True], repeat=size))
    else:
        possible = [[gap, *(np.arange(1, size) <= cut)] for gap in (0, 1) for cut in range(size)]
    for column, own in enumerate(bins[:, rows]):
        best = max(slow_score(np.array(each, bool)[own], classes, by_gini) for each in possible)
        assert found.scores[column] == pytest.approx(best)
        if best > 0:
            goes_left = found.goes_left[column][own]
            assert slow_score(goes_left, classes, by_gini) == pytest.approx(best)
            left, right = found.on(column).divide(table, rows)
            assert (list(left), list(right)) == (list(rows[goes_left]), list(rows[~goes_left]))


@pytest.mark.parametrize("has_cheap_class", [False, True])
def test_the_tree_beats_carts_with_as_many_leaves(random, has_cheap_class):
    leads = []
    for leaves in (3, 5, 8, 12):
        rows = random.normal(size=(400, 3))
        labels = (rows @ random.normal(size=(3, 5))).argmax(axis=1).astype(np.int32)
        edges = [binning.bin_edges(column, binning.round_numbers) for column in rows.T]
        bins = np.stack(list(map(binning.binned, rows.T, edges, strict=True)))
        table = BinnedTable(bins, np.full(3, 401), np.zeros(3, bool))
        prices = np.r_[ANY_ROW, np.full(4, 20 if has_cheap_class else ANY_ROW)]
        found = fit_tree(table, labels, leaves, prices, lambda _: np.zeros(399))
        assert sorted(np.concatenate([leaf.rows for leaf in found])) == list(range(400))
        assert len(found) <= leaves
        peer = DecisionTreeClassifier(max_leaf_nodes=len(found), random_state=0).fit(rows, labels)
        right = sum((labels[leaf.rows] == leaf.label).sum() for leaf in found)
        leads.append(right - (peer.predict(rows) == labels).sum())
    assert min(leads) >= 0
    assert sum(leads) > 10
