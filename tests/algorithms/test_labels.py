from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kentron.algorithms.matrix.labels import (
    argmin_per_cluster,
    cluster_means,
    cluster_weights,
    count_pairs,
    first_rows,
    label_stats,
    means_with_weights,
    merged_means,
    order_by_label,
    relabel,
    renumbered,
)
from kentron.algorithms.matrix.rows import as_rows
from kentron.algorithms.matrix.totals import RunningTotals
from tests import naive
from tests.samples import seeds, with_missing

K = 5
counts = st.integers(2, 70)

pytestmark = pytest.mark.parametrize("noise", [0, 0.3, 1], ids=["no noise", "some", "all"])


def draw_labels(random, count, noise):
    """Each row gets a negative label with probability `noise`."""
    negative = random.choice([-1, -1, -2], count)
    labels = np.where(random.random(count) < noise, negative, random.integers(K, size=count))
    return labels.astype(np.int32)


def members(labels):
    return [np.flatnonzero(labels == cluster) for cluster in range(K)]


@given(seeds, counts)
def test_sizes_first_rows_and_lowest_scores(noise, random, count):
    labels, scores = draw_labels(random, count, noise), random.choice([0, 1, 2, np.inf], count)
    first = [rows[0] if len(rows) else -1 for rows in members(labels)]
    lowest = [rows[scores[rows].argmin()] if len(rows) else -1 for rows in members(labels)]
    sizes = [len(rows) for rows in members(labels)]
    np.testing.assert_array_equal(label_stats(scores, labels, K), [sizes, first, lowest])
    assert first_rows(labels, K).tolist() == first
    assert argmin_per_cluster(scores, labels, K).tolist() == lowest


@given(seeds, counts)
def test_rows_are_ordered_by_cluster(noise, random, count):
    labels = draw_labels(random, count, noise)
    assert order_by_label(labels).tolist() == np.concatenate(members(labels)).tolist()


@given(seeds, counts)
def test_weights(noise, random, count):
    labels, weights = draw_labels(random, count, noise), random.random(count)
    expected = [weights[rows].sum() for rows in members(labels)]
    assert cluster_weights(labels, weights, K) == pytest.approx(expected)
    assert cluster_weights(labels, None, K).tolist() == [len(rows) for rows in members(labels)]


@given(seeds, counts, st.booleans())
def test_means_of_all_rows_and_merged_from_halves(noise, random, count, has_missing):
    labels, weights = draw_labels(random, count, noise), random.random(count)
    rows = with_missing(random, random.normal(size=(count, 3)), 0.3 * has_missing)
    origins = random.normal(size=(K, 3))
    expected = naive.means(rows, weights, labels, np.full((K, 3), np.nan))
    np.testing.assert_allclose(cluster_means(rows, weights, labels, origins, has_missing), expected)
    halves = [
        means_with_weights(rows[half], weights[half], labels[half], origins, has_missing)
        for half in np.array_split(np.arange(count), 2)
    ]
    np.testing.assert_allclose(merged_means(*halves).values, expected)


@given(seeds, counts)
def test_totals_follow_rows_that_leave_and_join_clusters(noise, random, count):
    rows, centers = random.normal(size=(count, 3)), random.normal(size=(K, 3))
    running = RunningTotals(as_rows(rows), K, has_missing=False)
    for step_noise in (noise, 0, noise):
        labels = draw_labels(random, count, step_noise)
        running.update(labels, centers)
        offsets = [rows[own] - centers[cluster] for cluster, own in enumerate(members(labels))]
        assert running.totals.members.tolist() == [len(own) for own in offsets]
        assert running.totals.costs == pytest.approx([(own**2).sum() for own in offsets])
        residuals = [own.sum(axis=0) for own in offsets]
        np.testing.assert_allclose(running.totals.residuals, residuals, atol=1e-12)


@given(seeds, counts, st.sampled_from([3, 1000]), st.booleans())
def test_pairs(noise, random, count, levels, has_repeats):
    labels, codes = draw_labels(random, count, noise), random.integers(levels, size=count)
    repeats = random.integers(1, 4, count) if has_repeats else np.ones(count, int)
    pairs = zip(labels.repeat(repeats), codes.repeat(repeats), strict=True)
    expected = sorted((*pair, n) for pair, n in Counter(pairs).items() if pair[0] >= 0)
    found = count_pairs(labels, codes, repeats if has_repeats else None)
    assert list(zip(*found, strict=True)) == expected
    assert found.most_common(1).clusters.tolist() == sorted(set(labels[labels >= 0]))


@given(seeds, counts)
def test_clusters_are_put_in_a_given_order(noise, random, count):
    labels, order = draw_labels(random, count, noise), random.permutation(K)
    expected = [order.tolist().index(label) if label >= 0 else -1 for label in labels]
    assert relabel(labels, order).tolist() == expected


@given(seeds, counts)
def test_clusters_are_renumbered_by_center_or_by_first_row(noise, random, count):
    labels = draw_labels(random, count, noise)
    clustered = labels >= 0
    distinct, labels[clustered] = np.unique(labels[clustered], return_inverse=True)
    centers = random.normal(size=(len(distinct), 2))
    by_center, by_first_row = centers[:, 0].argsort().tolist(), [*dict.fromkeys(labels[clustered])]
    for given_centers, expected in ((centers, by_center), (None, by_first_row)):
        found, order = renumbered(labels, given_centers)
        assert order.tolist() == expected
        assert found.tolist() == [expected.index(label) if label >= 0 else -1 for label in labels]
