"""A sample with rows from every cluster, for the parts of a profile that cannot be merged."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.matrix.labels import order_by_label


class ClusterSample(NamedTuple):
    rows: Indices  # among those given; one may recur
    weights: Floats  # in each cluster they add up to that of all its rows
    is_whole: bool


def sample_by_cluster(
    labels: Labels, weights: Floats | None, limit: int, seed: int
) -> ClusterSample:
    """Keep all the rows of a cluster that has at most `limit`, and otherwise draw so many."""
    order, random = order_by_label(labels), np.random.default_rng(seed)
    rows, amounts = np.split(order, np.bincount(labels[order]).cumsum()[:-1]), []
    for cluster, members in enumerate(rows):
        own = np.ones(len(members)) if weights is None else weights[members]
        if len(members) > limit:
            cumulative = own.cumsum()
            own = np.full(limit, cumulative[-1] / limit)
            marks = (np.arange(limit) + random.random(limit)) * own
            rows[cluster] = members[cumulative[:-1].searchsorted(marks, "right")]
        amounts.append(own)
    chosen = np.concatenate(rows)
    return ClusterSample(chosen, np.concatenate(amounts), len(chosen) == len(order))
