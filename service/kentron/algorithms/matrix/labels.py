"""Per-cluster statistics and renumbering, for the labels of any method.

A row with a negative label belongs to no cluster. It is skipped in sizes, weights, means and pairs,
and renumbering gives it the label -1.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.matrix.rows import Rows, as_rows, weight_of
from kentron.algorithms.matrix.totals import RunningTotals
from kentron.algorithms.runtime.compiler import kernel, unsigned


def order_by_label(labels: Labels) -> Indices:
    """Return the indices of the rows of cluster 0, then those of cluster 1, and so on."""
    if labels.min(initial=0) < 0:
        clustered = np.flatnonzero(labels >= 0)
        return clustered[order_by_label(labels[clustered])]
    # NumPy uses a linear-time radix sort for integers of up to 16 bits.
    narrow = labels.astype(np.min_scalar_type(labels.max(initial=0)))
    return np.argsort(narrow, kind="stable")


class Means(NamedTuple):
    values: Floats  # (k, columns); NaN where a cluster has no observed value
    weights: Floats  # the observed weight of each mean: (k, columns), or (k, 1) if none is missing


def cluster_means(
    values: Matrix, weights: Floats | None, labels: Labels, origins: Floats, has_missing: bool
) -> Floats:
    return means_with_weights(values, weights, labels, origins, has_missing).values


def means_with_weights(
    values: Matrix, weights: Floats | None, labels: Labels, origins: Floats, has_missing: bool
) -> Means:
    """Return the clusters' means. Summing about `origins`, (k, columns), preserves precision."""
    running = RunningTotals(as_rows(values, weights), len(origins), has_missing)
    running.update(labels, origins)
    observed = running.totals.observed if has_missing else running.totals.weights[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        return Means(origins + running.totals.residuals / observed, observed)


def merged_means(one: Means, other: Means) -> Means:
    weights = one.weights + other.weights
    with np.errstate(invalid="ignore", divide="ignore"):
        values = one.values + (other.values - one.values) * (other.weights / weights)
    values = np.where(other.weights > 0, values, one.values)
    return Means(np.where(one.weights > 0, values, other.values), weights)


def cluster_weights(labels: Labels, weights: Floats | None, k: int) -> Floats:
    """Sum each cluster's weights. Unlike `np.bincount`, this makes no 64-bit copy of the labels."""
    totals = np.zeros(k)
    _add_weights(as_rows(np.empty((len(labels), 0)), weights), labels, totals)
    return totals


@kernel
def _add_weights(rows: Rows, labels: Labels, totals: Floats) -> None:
    for row in range(len(labels)):
        if labels[row] >= 0:
            totals[unsigned(labels[row])] += weight_of(rows, row)


class CodeCounts(NamedTuple):
    """How often each code occurs in each cluster, ordered by cluster and code."""

    clusters: Indices
    codes: Indices
    counts: Indices

    def most_common(self, limit: int) -> CodeCounts:
        """Keep each cluster's `limit` most common codes, the most common first."""
        ranks = np.arange(len(self.clusters)) - self.clusters.searchsorted(self.clusters)
        top = np.lexsort((-self.counts, self.clusters))[ranks < limit]
        return CodeCounts(self.clusters[top], self.codes[top], self.counts[top])


def count_pairs(
    labels: Labels | Indices, codes: Labels | Indices, repeats: Indices | None = None
) -> CodeCounts:
    """Count the (label, code) pairs. Each row counts once, or as often as `repeats` says."""
    if labels.min(initial=0) < 0:
        clustered = labels >= 0
        labels, codes = labels[clustered], codes[clustered]
        repeats = None if repeats is None else repeats[clustered]
    levels = int(codes.max(initial=0)) + 1
    keys = labels.astype(np.int64) * levels + codes
    distinct = np.arange(0)
    if is_sparse := keys.max(initial=0) > len(keys):
        distinct, keys = np.unique(keys, return_inverse=True)
    counts = np.bincount(keys, repeats).astype(np.int64)
    present = np.flatnonzero(counts)
    clusters, found_codes = np.divmod(distinct[present] if is_sparse else present, levels)
    return CodeCounts(clusters, found_codes, counts[present])


def renumbered(labels: Labels, centers: Floats | None) -> tuple[Labels, Indices]:
    """Number the clusters by ascending center or, without centers, by first row. Return the new
    labels, and the old number of each new cluster.
    """
    if centers is None:
        order = np.argsort(first_rows(labels, int(labels.max(initial=-1)) + 1))
    else:
        order = np.lexsort(centers.T[::-1])
    return relabel(labels, order), order


def relabel(labels: Labels, order: Indices) -> Labels:
    """Return labels in which cluster `order[i]` has the number i."""
    relabelled = np.empty(len(labels), np.int32)
    _relabel(labels, order.argsort(), relabelled)
    return relabelled


@kernel
def _relabel(labels: Labels, new_labels: Indices, relabelled: Labels) -> None:
    for row in range(len(labels)):
        relabelled[row] = new_labels[unsigned(labels[row])] if labels[row] >= 0 else -1


class LabelStats(NamedTuple):
    """Arrays of shape (k,). The rows of an empty cluster are given as -1."""

    sizes: Indices
    first: Indices  # the cluster's first row
    argmin: Indices  # its row with the lowest score; the first one if there is a tie


def label_stats(scores: Floats, labels: Labels, k: int) -> LabelStats:
    stats = LabelStats(*np.empty((3, k), np.int64))
    _scan_labels(scores, labels, stats, np.empty(k))
    return stats


def first_rows(labels: Labels, k: int) -> Indices:
    return label_stats(np.empty(0), labels, k).first


def argmin_per_cluster(scores: Floats, labels: Labels, k: int) -> Indices:
    return label_stats(scores, labels, k).argmin


@kernel
def _scan_labels(scores: Floats, labels: Labels, stats: LabelStats, lowest: Floats) -> None:
    stats.sizes[:], stats.first[:], stats.argmin[:] = 0, -1, -1
    for row in range(len(labels)):
        if labels[row] < 0:
            continue
        cluster, score = unsigned(labels[row]), scores[row] if len(scores) else 0.0
        size = stats.sizes[cluster]
        if not size or score < lowest[cluster]:
            stats.argmin[cluster], lowest[cluster] = row, score
            if not size:
                stats.first[cluster] = row
        stats.sizes[cluster] = size + 1
