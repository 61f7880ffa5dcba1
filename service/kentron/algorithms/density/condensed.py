"""The condensed tree of HDBSCAN (Campello, Moulavi, Zimek and Sander 2015).

As the radius grows, points join into components, and one of `min_size` rows is a cluster. It stays
the same cluster while it takes in smaller components, and ends when it meets another cluster. Edges
of equal length are added at once, as the paper asks. So every minimum spanning tree gives the same
clusters, and the order of the rows does not matter.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels
from kentron.algorithms.hierarchy.tree import Edges, find_root
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned

NONE = -1


class CondensedTree(NamedTuple):
    """Clusters are numbered as they form, so each comes before its parent, and the root is last."""

    parents: Indices  # (clusters,): NONE for the root
    formed: Floats  # (clusters,): the radius at which it forms
    homes: Indices  # (points,): the first cluster that each point is in
    joined: Floats  # (points,): the radius at which it joins that cluster
    counts: Indices  # (points,): how many rows each stands for

    def ended(self) -> Floats:
        """Return the radius at which each cluster becomes part of its parent."""
        return np.append(self.formed[self.parents[:-1]], np.inf)

    def own_sums(self, values: Floats | float) -> Floats:
        """Sum a value of each point over the rows whose home is each cluster."""
        return np.bincount(self.homes, values * self.counts, len(self.parents)).astype(np.float64)

    def subtree_sums(self, values: Floats) -> Floats:
        _add_upward(self.parents, sums := values.copy())
        return sums

    def subtree_minima(self, values: Floats) -> Floats:
        _least_upward(self.parents, minima := values.copy())
        return minima

    def topmost(self, marked: Flags) -> Labels:
        """Return, for each cluster, the highest marked one that it is or is under, or NONE."""
        _inherit(self.parents, tops := np.where(marked, np.arange(len(marked)), NONE))
        return tops.astype(np.int32)


class _Components(NamedTuple):
    """A union-find forest of the points. Only roots have a size and a cluster."""

    links: Indices
    sizes: Indices
    clusters: Indices  # the cluster that it is, or NONE
    leaders: Indices  # the component that took this one in while both were too small, or NONE
    met: Indices  # at the current radius: how many clusters have merged into it
    next_clusters: Indices  # and the cluster that it is becoming


def condense(edges: Edges, counts: Indices, cores: Floats, min_size: int) -> CondensedTree:
    """`edges` are in ascending order. `min_size` is at least 2, and at most the number of rows."""
    count = len(counts)
    # A point of many rows is a cluster by itself from its core distance on, which a loop marks.
    piles = np.flatnonzero(counts >= min_size)
    piles = piles[np.argsort(cores[piles])]
    places = edges.heights.searchsorted(cores[piles])
    ends = np.insert(edges.rows, places, piles[:, None], axis=0)
    heights = np.insert(edges.heights, places, cores[piles])
    limit = 2 * min(count, int(counts.sum()) // min_size)
    tree = CondensedTree(
        np.full(limit, NONE), np.empty(limit), np.full(count, NONE), np.empty(count), counts
    )
    clusters, leaders, next_clusters = np.full((3, count), NONE)
    met = np.zeros(count, np.int64)
    components = _Components(np.arange(count), counts.copy(), clusters, leaders, met, next_clusters)
    total = _add_edges(ends.reshape(-1), heights, min_size, components, tree)
    return tree._replace(parents=tree.parents[:total], formed=tree.formed[:total])


@kernel
def _add_edges(
    ends: Indices, heights: Floats, min_size: int, components: _Components, tree: CondensedTree
) -> int:
    """Fill the tree, and return how many clusters it has. `ends` is overwritten."""
    total = start = 0
    for stop in range(1, len(heights) + 1):
        if stop == len(heights) or heights[stop] != heights[start]:
            level = ends[2 * start : 2 * stop]
            parts = level[: _join(level, components)]
            total = _record(parts, heights[start], min_size, components, tree, total)
            start = stop
    for point in range(len(tree.homes)):
        leader = point
        while tree.homes[leader] == NONE:
            leader = components.leaders[leader]
        tree.homes[point], tree.joined[point] = tree.homes[leader], tree.joined[leader]
    return total


@inlined
def _join(ends: Indices, components: _Components) -> int:
    """Add some edges. Move the former roots that they touch to the front, and count them."""
    links, sizes, count = components.links, components.sizes, 0
    for at in range(len(ends)):
        ends[at] = find_root(links, ends[at])
    for at in range(0, len(ends), 2):
        pair = ends[at], ends[at + 1]
        one, other = find_root(links, pair[0]), find_root(links, pair[1])
        if one != other:
            one, other = (one, other) if sizes[one] >= sizes[other] else (other, one)
            links[unsigned(other)] = one
            sizes[unsigned(one)] += sizes[unsigned(other)]
        for part in pair:
            if not components.met[unsigned(part)]:
                components.met[unsigned(part)], ends[unsigned(count)] = 1, part
                count += 1
    for part in ends[:count]:
        components.met[unsigned(part)], components.next_clusters[unsigned(part)] = 0, NONE
    return count


@inlined
def _record(
    parts: Indices,
    radius: float,
    min_size: int,
    components: _Components,
    tree: CondensedTree,
    total: int,
) -> int:
    """Note what became of the `parts` that have just merged. Return the new number of clusters."""
    links, sizes, clusters, leaders, met, next_clusters = components
    for part in parts:
        cluster = clusters[unsigned(part)]
        if cluster != NONE:
            root = unsigned(find_root(links, part))
            met[root] += 1
            next_clusters[root] = cluster if met[root] == 1 else NONE
    for part in parts:
        part, root = unsigned(part), unsigned(find_root(links, part))
        if sizes[root] < min_size:
            leaders[part] = root
            continue
        if next_clusters[root] == NONE:
            next_clusters[root], tree.formed[total] = total, radius
            total += 1
        if clusters[part] == NONE:
            tree.homes[part], tree.joined[part] = next_clusters[root], radius
        elif clusters[part] != next_clusters[root]:
            tree.parents[clusters[part]] = next_clusters[root]
    for part in parts:
        clusters[unsigned(part)], met[unsigned(part)] = next_clusters[unsigned(part)], 0
    return total


@kernel
def _add_upward(parents: Indices, values: Floats) -> None:
    for cluster in range(len(parents) - 1):
        values[parents[cluster]] += values[cluster]


@kernel
def _least_upward(parents: Indices, values: Floats) -> None:
    for cluster in range(len(parents) - 1):
        values[parents[cluster]] = min(values[parents[cluster]], values[cluster])


@kernel
def _inherit(parents: Indices, tops: Indices) -> None:
    for cluster in range(len(parents) - 2, -1, -1):
        if tops[parents[cluster]] != NONE:
            tops[cluster] = tops[parents[cluster]]
