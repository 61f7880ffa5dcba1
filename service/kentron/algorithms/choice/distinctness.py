"""Whether each cluster of a given clustering is a group of its own, or a piece of a larger cloud.

Refits cannot tell: k-means cuts a long Gaussian at the same places every time. A group must also
have a valley of density between it and the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kentron.algorithms.arrays import Flags, Floats, Labels
from kentron.algorithms.choice.candidates import measure
from kentron.algorithms.choice.noise import lead_over_noise
from kentron.algorithms.choice.screening import MIN_GROUP_ROWS, ScreenedRows
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.runtime.execution import check_cancelled

# Evidence of a valley, in standard deviations. More is asked if the rows do not beat noise, since
# a method that seeks valleys finds the deepest that chance has left.
_EVIDENCE, _EVIDENCE_ALONE = 2, 3.5
# A row is in a valley if a ball that usually holds the first number of rows has under the second.
# Where the density is even, that happens to at most three rows in a million. The small ball finds
# narrow valleys, and the large one those that are shallow, or have a thin bridge.
_BALLS = (20, 4), (80, 40)
_LINKS = 10  # of each row; more bridge narrow valleys, and with fewer a thin cloud breaks by chance
_JOINED_SHARE = 0.25  # of another group's rows; a few may only be on the wrong side of a border


class Distinctness(NamedTuple):
    is_judged: Flags  # (k,): whether the cluster has enough rows to be a group
    is_parted: Flags  # (k,): whether a valley parts it from all the others
    has_structure: bool  # whether the rows have a valley, or are more clustered than noise


def distinctness(screened: ScreenedRows, labels: Labels, k: int, may_bend: bool) -> Distinctness:
    """`labels` are those of the screened rows, with -1 for noise."""
    is_judged = np.bincount(labels + 1, minlength=k + 1)[1:] >= MIN_GROUP_ROWS
    clusters, is_parted = np.flatnonzero(is_judged), np.zeros(k, bool)
    numbers = np.where(is_judged, is_judged.cumsum() - 1, -1)
    groups = np.append(numbers, -1).astype(np.int32)[labels]

    def find_valleys(rows: Floats, least: float) -> None:
        if groups.max() > 0:
            is_parted[clusters] |= measure(k, rows, screened.weights, groups).evidence > least

    # Any category parts the rows, so it counts only if the rows are more than noise.
    find_valleys(rows := screened.jittered(keep_categories=False), _EVIDENCE_ALONE)
    if is_parted.any() and is_parted[clusters].all():  # which spares the costly test against noise
        return Distinctness(is_judged, is_parted, True)
    if beats_noise := lead_over_noise(screened) > 0:
        find_valleys(rows := screened.jittered(keep_categories=True), _EVIDENCE)
    if may_bend and groups.max() > 0 and rows.shape[1] > 1 and not is_parted[clusters].all():
        for usual, fewest in _BALLS:
            is_parted[clusters] |= _are_islands(rows, groups, usual, fewest)
    return Distinctness(is_judged, is_parted, beats_noise or bool(is_parted.any()))


def _are_islands(rows: Floats, groups: Labels, usual: int, fewest: int) -> Flags:
    """Mark the groups that no path of neighbours joins to another without crossing a valley.

    This finds the valleys around rings and crescents, which are not on a line between two means.
    """
    sizes = np.bincount(groups + 1)[1:]
    is_island = sizes > usual
    if np.count_nonzero(is_island) < 2:
        return np.zeros(len(sizes), bool)
    space = RowSpace(rows, Metric())
    neighbors, distances = nearest_neighbors(space.between(), usual, skip_self=True)
    for group in np.flatnonzero(is_island):
        check_cancelled()
        is_member = groups == group
        is_dense = distances[:, fewest - 1] <= np.median(distances[is_member, -1])
        starts, ranks = np.nonzero(is_dense[:, None] & is_dense[neighbors[:, :_LINKS]])
        edges = np.ones(len(starts)), (starts, neighbors[starts, ranks])
        _, pieces = connected_components(coo_array(edges, (len(rows),) * 2), directed=False)
        in_reach = np.isin(pieces, pieces[is_member & is_dense])
        reached = np.bincount(groups[in_reach] + 1, minlength=len(sizes) + 1)[1:] / sizes
        is_island[group] = np.delete(reached, group).max() < _JOINED_SHARE
    # The core of one cloud does not reach its far tails either, but a valley has two sides.
    return is_island & (np.count_nonzero(is_island) > 1)
