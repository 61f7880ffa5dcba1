"""Centroid and median linkage, in linear memory, by the generic algorithm of Müllner (2011).

A merge can bring a centroid nearer to the others, so the nearest-neighbour chain does not apply,
and heights may fall. Each cluster remembers the partner that was nearest when it last searched. Of
the closest pair, the one that searched later has seen the other, so the least remembered cost is a
lower bound. It is attained unless that partner has changed, and then the cluster searches again.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Matrix
from kentron.algorithms.hierarchy.centroids import (
    Centroids,
    cheapest_partner,
    merge_centroids,
    scaled_centroids,
)
from kentron.algorithms.hierarchy.tree import Edges
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import report

_WORK_BETWEEN_REPORTS = 1e8  # searches × clusters × columns: a fraction of a second
_MIN_STEPS = 16  # per kernel call, to amortise the cost of the call


class _Queue(NamedTuple):
    """A tournament tree of the clusters by cost. Node 1 is the root, and n + c is cluster c."""

    winners: Indices
    costs: Floats  # infinite once a cluster has been absorbed
    partners: Indices
    searched: Indices  # how many merges had been made when each cluster last searched
    changed: Indices  # and when it last took part in one
    sizes: Floats


def centroid_linkage(values: Matrix, median: bool) -> Edges:
    """Return the merges in order. Under `median`, a new center is midway between the old two."""
    count, width = values.shape
    centroids, exponent = scaled_centroids(values)
    queue = _Queue(
        winners=np.tile(np.arange(count), 2),
        costs=np.zeros(count),
        partners=np.zeros(count, np.int64),
        searched=np.full(count, -1),
        changed=np.zeros(count, np.int64),
        sizes=np.ones(count),
    )
    edges, merges = Edges.empty(count), 0
    _hold_tournament(queue)
    while (live := count - merges) > 1:
        report(merges / count)
        centroids = centroids.compacted(live)
        steps = int(min(_WORK_BETWEEN_REPORTS // (live * width), live // 2)) + _MIN_STEPS
        merges = _merge_closest(queue, centroids, edges, median, merges, steps)
    return Edges(edges.rows, np.ldexp(np.sqrt(2 * edges.heights), -exponent))


@kernel
def _hold_tournament(queue: _Queue) -> None:
    for node in range(len(queue.costs) - 1, 0, -1):
        _play(queue, node)


@kernel
def _merge_closest(
    queue: _Queue, centroids: Centroids, edges: Edges, median: bool, merges: int, steps: int
) -> int:
    """Every centroid keeps the size 1, which makes Ward's cost half the squared distance."""
    for _ in range(steps):
        if merges == len(edges.heights):
            break
        cluster = queue.winners[1]
        partner = queue.partners[cluster]
        if queue.changed[partner] <= queue.searched[cluster]:
            edges.rows[merges, 0], edges.rows[merges, 1] = cluster, partner
            edges.heights[merges] = queue.costs[cluster]
            size = queue.sizes[cluster] + queue.sizes[partner]
            share = 0.5 if median else queue.sizes[cluster] / size
            merge_centroids(centroids, cluster, partner, share, 1.0, len(edges.heights) - merges)
            merges += 1
            queue.sizes[cluster] = size
            queue.changed[cluster] = queue.changed[partner] = merges
            _set_cost(queue, partner, np.inf)
        cost, queue.partners[cluster] = cheapest_partner(centroids, cluster, np.inf)
        queue.searched[cluster] = merges
        _set_cost(queue, cluster, cost)
    return merges


@inlined
def _set_cost(queue: _Queue, cluster: int, cost: float) -> None:
    queue.costs[cluster], node = cost, len(queue.costs) + cluster
    while node := node // 2:
        _play(queue, node)


@inlined
def _play(queue: _Queue, node: int) -> None:
    left, right = queue.winners[2 * node], queue.winners[2 * node + 1]
    queue.winners[node] = right if queue.costs[right] < queue.costs[left] else left
