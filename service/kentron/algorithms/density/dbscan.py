"""DBSCAN (Ester, Kriegel, Sander and Xu 1996), without listing any point's neighbourhood.

A core point has `min_samples` rows within `eps`. Core points within `eps` of each other are in
one cluster, and any other point joins its nearest core point, if that is within `eps`.
"""

import numpy as np

from kentron.algorithms.arrays import Flags, Indices, Labels
from kentron.algorithms.density.nearby import link_nearby, surely_core
from kentron.algorithms.density.points import Points
from kentron.algorithms.density.regions import NOISE, Regions
from kentron.algorithms.hierarchy.spanning import floored_spanning_tree
from kentron.algorithms.hierarchy.tree import find_root
from kentron.algorithms.matrix.labels import cluster_weights
from kentron.algorithms.neighbors import NO_NEIGHBOR, Index, nearest_neighbors
from kentron.algorithms.neighbors.kd_tree import KdTree
from kentron.algorithms.neighbors.search import empty_search
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import report, stage

# One point in so many searches in the first rounds. What they join spares most others a search.
_STRIDES = (256, 64, 16)
_MANY_WAITING = 0.2  # of the points; for fewer, such a round costs more than it saves


def dbscan(points: Points, eps: float, min_samples: int, min_size: int) -> Regions:
    """Clusters of fewer than `min_size` rows become noise."""
    radius, index = points.from_given_units(eps), points.best_index(min_samples)
    with stage("measuring density", 0, 0.5):
        cores, is_sure = np.zeros(points.space.count), points.counts >= min_samples
        if tree := _plain_tree(index):
            is_sure = surely_core(tree, radius, points.counts, min_samples)
        doubtful = np.flatnonzero(~is_sure)
        cores[doubtful] = points.core_distances(min_samples, index, doubtful)
    is_core = cores <= radius
    with stage("joining", 0.5, 1):
        if index and is_core.any():
            components, nearest = _join_by_index(index, is_core, radius)
        else:
            components, nearest = _join_by_all_pairs(points, is_core, radius)
    components[~is_core] = np.where(nearest == NO_NEIGHBOR, NOISE, components[nearest])
    is_kept = cluster_weights(components, points.counts.astype(np.float64), len(cores)) >= min_size
    numbers = np.append(np.where(is_kept, np.cumsum(is_kept, dtype=np.int32) - 1, NOISE), NOISE)
    labels = numbers.astype(np.int32)[components]
    cores = np.where(is_core, eps, np.maximum(points.to_given_units(cores), eps))
    closeness = eps / cores
    strengths, reaches = np.where(labels == NOISE, 0, closeness), np.full(is_kept.sum(), eps)
    return Regions(labels, strengths, 1 - closeness, cores, reaches, is_core)


def _plain_tree(index: Index | None) -> KdTree | None:
    return index if isinstance(index, KdTree) and index.distances.params.plain else None


def _join_by_index(index: Index, is_core: Flags, radius: float) -> tuple[Labels, Indices]:
    """Return each point's component, and for those that are not core, the nearest that is.

    Core points search for one of another component until they find none. The largest component
    need not search, since the others find it.
    """
    distances, count = index.distances, len(is_core)
    links, is_pending = np.arange(count, dtype=np.int32), is_core.copy()
    if tree := _plain_tree(index):
        links, is_pending = link_nearby(tree, radius, is_core)
    components, strides = np.empty(count, np.int32), iter(_STRIDES)
    index.set_floors(np.where(is_core, 0, np.inf))
    limits = np.full(count, np.nextafter(radius, np.inf))
    search = empty_search(distances, 1, components)._replace(limits=limits)
    found = search.neighbors.reshape(-1)
    sizes, pending = np.empty(count, np.int32), np.empty(count, np.int64)
    while waiting := _list_pending(links, is_pending, components, sizes, pending):
        report(1 - waiting / count)
        stride = next(strides, 1) if waiting > count * _MANY_WAITING else 1
        searching = pending[:waiting:stride].copy()
        index.run(search, searching, components)
        is_pending[searching] = found[searching] != NO_NEIGHBOR
        _unite(links, searching, found[searching])
    index.run(search, others := np.flatnonzero(~is_core), components)
    return components, found[others]


def _join_by_all_pairs(points: Points, is_core: Flags, radius: float) -> tuple[Labels, Indices]:
    """Return the same as `_join_by_index`, from a spanning tree without its long edges."""
    space, core, others = points.space, np.flatnonzero(is_core), np.flatnonzero(~is_core)
    links, nearest = np.arange(space.count, dtype=np.int32), np.full(len(others), NO_NEIGHBOR)
    if len(core):
        too_long = np.nextafter(radius, np.inf)
        edges = floored_spanning_tree(space, np.where(is_core, 0, too_long), None)
        _unite(links, *edges.rows[edges.heights <= radius].T.copy())
    if len(core) and len(others):
        found, dists = nearest_neighbors(space.between(others, core), 1, skip_self=False)
        nearest = np.where(dists[:, 0] <= radius, core[found[:, 0]], NO_NEIGHBOR)
    components, sizes = np.empty((2, space.count), np.int32)
    _list_pending(links, is_core, components, sizes, np.empty(space.count, np.int64))
    return components, nearest


@kernel
def _unite(links: Labels, points: Indices, partners: Indices) -> None:
    for at in range(len(points)):
        if partners[at] != NO_NEIGHBOR:
            one, other = find_root(links, points[at]), find_root(links, partners[at])
            links[max(one, other)] = min(one, other)


@kernel
def _list_pending(
    links: Labels, is_pending: Flags, components: Labels, sizes: Labels, pending: Indices
) -> int:
    """Name each point's component by its first point. List the points that must still search, but
    for those of the component that has the most, and return how many there are.
    """
    largest = count = 0
    for point in range(len(links)):
        sizes[point] = 0
        components[point] = links[point] = root = links[unsigned(links[point])]
        sizes[unsigned(root)] += is_pending[point]
        if sizes[unsigned(root)] > sizes[unsigned(largest)]:
            largest = root
    for point in range(len(links)):
        pending[unsigned(count)] = point
        count += is_pending[point] & (components[point] != largest)
    return count
