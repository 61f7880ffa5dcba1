"""Converts merges to SciPy's linkage matrix, and cuts that into flat clusters."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels
from kentron.algorithms.runtime.compiler import inlined, kernel


class Edges(NamedTuple):
    """Merges. Each joins the clusters that contain its two rows."""

    rows: Indices  # (merges, 2)
    heights: Floats

    @classmethod
    def empty(cls, count: int) -> Edges:
        return cls(np.empty((count - 1, 2), np.int64), np.empty(count - 1))

    def ascending(self) -> Edges:
        order = np.argsort(self.heights, kind="stable")
        return Edges(self.rows[order], self.heights[order])

    def nearest_distances(self) -> Floats:
        """Return each row's nearest-neighbour distance, if these are a minimum spanning tree."""
        shortest = np.full(len(self.rows) + 1, self.heights.max(initial=0))
        for endpoints in self.rows.T:
            np.minimum.at(shortest, endpoints, self.heights)
        return shortest


def linkage_matrix(edges: Edges) -> Floats:
    merges = np.empty((len(edges.heights), 4))
    _number_merges(edges, np.arange(2 * len(merges) + 1), merges)
    return merges


def cut(merges: Floats, k: int) -> Labels:
    """Return the labels of the clusters that exist before the last k - 1 merges."""
    count = len(merges) + 1
    return clusters_under(merges, np.arange(count - 1) < count - k)


def clusters_under(merges: Floats, is_cluster: Flags) -> Labels:
    """Label the rows by their topmost merge with `is_cluster` set. Other rows are singletons."""
    labels = np.full(2 * len(merges) + 1, -1, np.int32)
    _label_downward(merges, is_cluster, labels)
    return labels[: len(merges) + 1]


@inlined
def find_root(parents: Indices | Labels, node: int) -> int:
    """Return a node's root in a union-find forest, halving its path on the way."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def _number_merges(edges: Edges, parents: Indices, merges: Floats) -> None:
    count = len(merges) + 1
    for step in range(len(merges)):
        one = find_root(parents, edges.rows[step, 0])
        other = find_root(parents, edges.rows[step, 1])
        parents[one] = parents[other] = count + step
        size = 0.0
        for node in (one, other):
            size += merges[node - count, 3] if node >= count else 1
        merges[step, 0], merges[step, 1] = min(one, other), max(one, other)
        merges[step, 2], merges[step, 3] = edges.heights[step], size


@kernel
def _label_downward(merges: Floats, is_cluster: Flags, labels: Labels) -> None:
    count, clusters = len(merges) + 1, 0
    for node in range(len(labels) - 1, -1, -1):
        if labels[node] < 0 and (node < count or is_cluster[node - count]):
            labels[node], clusters = clusters, clusters + 1
        if node >= count:
            left, right = int(merges[node - count, 0]), int(merges[node - count, 1])
            labels[left] = labels[right] = labels[node]
