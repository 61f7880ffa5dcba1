"""Measures one candidate clustering on the screened rows, whichever method made it."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.choice.screening import MIN_GROUP_ROWS
from kentron.algorithms.choice.separation import separations
from kentron.algorithms.distances.spaces import squares_between
from kentron.algorithms.matrix.labels import cluster_means, cluster_weights

_ROWS_PER_STRAY = 50  # in a small table even two rows are a group, if they are over 2% of it
_ROUND_SHARE = 0.9  # of the rows; interlocked rings and crescents fall well short of it


class Candidate(NamedTuple):
    k: int  # the method's clusters, including any that hold only far rows or strays
    cost: float  # the sum of squared distances to the groups' means
    silhouette: float
    evidence: Floats  # (groups,): of a valley to every neighbour, in standard deviations

    @property
    def groups(self) -> int:
        return len(self.evidence)


def group_labels(labels: Labels) -> Labels:
    """Number the clusters that are large enough to be groups, and give other rows the label -1."""
    sizes = np.bincount(labels)
    is_group = sizes >= min(max(2, len(labels) // _ROWS_PER_STRAY), MIN_GROUP_ROWS)
    if not is_group.any():
        return np.zeros_like(labels)
    return np.where(is_group, is_group.cumsum() - 1, -1).astype(np.int32)[labels]


def count_groups(labels: Labels) -> int:
    return int(group_labels(labels).max()) + 1


def are_round(rows: Floats, labels: Labels) -> bool:
    """Whether nearly every row is nearest to its own cluster's mean, as no ring's rows are."""
    origins = np.zeros((labels.max() + 1, rows.shape[1]))
    squares = squares_between(cluster_means(rows, None, labels, origins, False), rows)
    return bool(
        (np.nan_to_num(squares, nan=np.inf).argmin(axis=0) == labels).mean() >= _ROUND_SHARE
    )


def measure(k: int, rows: Floats, weights: Floats, groups: Labels) -> Candidate:
    """`groups` comes from `group_labels`. Strays are counted with the nearest group."""
    count, positions = int(groups.max()) + 1, np.arange(len(rows))
    means = cluster_means(rows, weights, groups, np.zeros((count, rows.shape[1])), False)
    squares = squares_between(means, rows)
    if len(strays := np.flatnonzero(groups < 0)):
        groups = groups.copy()
        groups[strays] = squares[:, strays].argmin(axis=0)
    own = squares[groups, positions]
    if count == 1:
        return Candidate(k, float(weights @ own), 0.0, np.zeros(1))
    sizes = cluster_weights(groups, weights, count)
    evidence = separations(squares, weights, groups, means, sizes)

    # This silhouette takes the root mean square of the distances to a group's rows, not their mean.
    # That follows from the distance to its mean and its variance, so no pairs of rows are needed.
    squares += (cluster_weights(groups, weights * own, count) / sizes)[:, None]
    peers = np.maximum(1 - weights / sizes[groups], 1e-9)
    inside = np.sqrt(squares[groups, positions] / peers)
    squares[groups, positions] = np.inf
    outside = np.sqrt(squares.min(axis=0))
    silhouettes = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
    return Candidate(k, float(weights @ own), weights @ silhouettes / weights.sum(), evidence)
