"""Work on labellings, whichever method made them. Every row has a cluster: no label is -1."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.matrix.rows import Rows, as_rows, weight_of
from kentron.algorithms.matrix.totals import Tally
from kentron.algorithms.runtime.compiler import kernel, unsigned


def order_by_label(labels: Labels) -> Indices:
    """Row numbers, cluster after cluster."""
    # NumPy sorts by radix, in linear time, up to 16 bits.
    narrow = labels.astype(np.min_scalar_type(labels.max()))
    return np.argsort(narrow, kind="stable")


class Means(NamedTuple):
    values: Floats  # NaN where a cluster has none
    weights: Floats  # behind them, in a shape that broadcasts to theirs


def cluster_means(
    values: Matrix, weights: Floats | None, labels: Labels, origins: Floats, has_missing: bool
) -> Floats:
    return weighed_means(values, weights, labels, origins, has_missing).values


def weighed_means(
    values: Matrix, weights: Floats | None, labels: Labels, origins: Floats, has_missing: bool
) -> Means:
    """Summed about each cluster's origin, for precision."""
    tally = Tally(as_rows(values, weights), len(origins), has_missing)
    tally.update(labels, origins)
    behind = tally.totals.behind()
    with np.errstate(invalid="ignore", divide="ignore"):
        return Means(origins + tally.totals.residuals / behind, behind)


def merged_means(one: Means, other: Means) -> Means:
    weights = one.weights + other.weights
    with np.errstate(invalid="ignore", divide="ignore"):
        values = one.values + (other.values - one.values) * (other.weights / weights)
    values = np.where(other.weights > 0, values, one.values)
    return Means(np.where(one.weights > 0, values, other.values), weights)


def cluster_weights(labels: Labels, weights: Floats | None, k: int) -> Floats:
    """As `np.bincount`, which would copy the labels to 64 bits."""
    totals = np.zeros(k)
    _add_weights(as_rows(np.empty((len(labels), 0)), weights), labels, totals)
    return totals


@kernel
def _add_weights(rows: Rows, labels: Labels, totals: Floats) -> None:
    for row in range(len(labels)):
        totals[unsigned(labels[row])] += weight_of(rows, row)


class Pairs(NamedTuple):
    """How often each code occurs in each cluster, ordered by cluster and code."""

    clusters: Indices
    codes: Indices
    counts: Indices

    def commonest(self, most: int) -> "Pairs":
        """The `most` commonest codes of each cluster, in that order."""
        ranks = np.arange(len(self.clusters)) - self.clusters.searchsorted(self.clusters)
        top = np.lexsort((-self.counts, self.clusters))[ranks < most]
        return Pairs(self.clusters[top], self.codes[top], self.counts[top])


def count_pairs(
    labels: Labels | Indices, codes: Labels | Indices, repeats: Indices | None = None
) -> Pairs:
    levels = int(codes.max(initial=0)) + 1
    keys = labels.astype(np.int64) * levels + codes
    known = np.arange(0)
    if is_sparse := keys.max(initial=0) > len(keys):
        known, keys = np.unique(keys, return_inverse=True)
    counts = np.bincount(keys, repeats).astype(np.int64)
    found = np.flatnonzero(counts)
    return Pairs(*np.divmod(known[found] if is_sparse else found, levels), counts[found])


def renumbered(labels: Labels, centers: Floats | None) -> tuple[Labels, Indices]:
    """By ascending center or, without centers, by first row; and the old number of each new one."""
    if centers is None:
        order = np.argsort(first_rows(labels, int(labels.max()) + 1))
    else:
        order = np.lexsort(centers.T[::-1])
    return in_order(labels, order), order


def in_order(labels: Labels, order: Indices) -> Labels:
    """With cluster `order[0]` as 0, and so on."""
    relabelled = np.empty(len(labels), np.int32)
    _relabel(labels, order.argsort(), relabelled)
    return relabelled


@kernel
def _relabel(labels: Labels, numbers: Indices, relabelled: Labels) -> None:
    for row, label in enumerate(labels):
        relabelled[row] = numbers[unsigned(label)]


class LabelStats(NamedTuple):
    """Of each cluster. An empty one has the row -1."""

    sizes: Indices
    first: Indices
    least: Indices  # the first row with the lowest score


def label_stats(scores: Floats, labels: Labels, k: int) -> LabelStats:
    found = LabelStats(*np.empty((3, k), np.int64))
    _call_roll(scores, labels, found, np.empty(k))
    return found


def first_rows(labels: Labels, k: int) -> Indices:
    return label_stats(np.empty(0), labels, k).first


def least_in_each(scores: Floats, labels: Labels, k: int) -> Indices:
    return label_stats(scores, labels, k).least


@kernel
def _call_roll(scores: Floats, labels: Labels, found: LabelStats, lowest: Floats) -> None:
    found.sizes[:], found.first[:], found.least[:] = 0, -1, -1
    for row in range(len(labels)):
        cluster, score = unsigned(labels[row]), scores[row] if len(scores) else 0.0
        if not found.sizes[cluster]:
            found.first[cluster] = row
        if not found.sizes[cluster] or score < lowest[cluster]:
            found.least[cluster], lowest[cluster] = row, score
        found.sizes[cluster] += 1
