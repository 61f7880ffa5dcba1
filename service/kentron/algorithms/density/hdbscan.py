"""HDBSCAN: core distances, the spanning tree of mutual reachability, and clusters from that."""

import math

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Labels
from kentron.algorithms.density import selection as selecting
from kentron.algorithms.density.condensed import NONE, CondensedTree, condense
from kentron.algorithms.density.points import Points
from kentron.algorithms.density.regions import NOISE, Regions
from kentron.algorithms.density.selection import Growth
from kentron.algorithms.distances.spaces import RowSpace, Space
from kentron.algorithms.hierarchy.spanning import CACHED_NEIGHBORS, floored_spanning_tree
from kentron.algorithms.hierarchy.tree import Edges
from kentron.algorithms.neighbors import nearest_neighbors
from kentron.algorithms.neighbors.search import Search, empty_search
from kentron.algorithms.runtime.execution import stage
from kentron.schemas.density import Selection

_DIMENSION_SAMPLE = 2000  # points, which give the dimension to about 1%
# The log of how much sparser than its cluster's usual row a row may be. Up to the first, it joins
# from outside. Beyond the second it is noise, as about one row in two hundred of a Gaussian is.
_EDGE_SPARSITY, _STRAY_SPARSITY = 2.0, 4.0
_MAX_EDGE_DIMENSION = 4  # with more, the edge would be narrower than rows vary by chance


def default_min_size(rows: int) -> int:
    """Half the root of the rows leaves room for many clusters, and outgrows clumps of chance."""
    return max(int(math.sqrt(rows) / 2), min(rows // 3, 5), 2)


def default_min_samples(rows: int) -> int:
    """The tree is consistent if this grows as the log of the rows (Chaudhuri and Dasgupta 2010)."""
    return min(max(round(math.log(rows)), 2), rows)


def hdbscan(
    points: Points, min_size: int, min_samples: int, selection: Selection
) -> tuple[Regions, float | None]:
    """Under `significant`, also return the contrast of the clearest split."""
    space, cache = points.space, None
    with stage("measuring density", 0, 0.45):
        if index := points.best_index(min_samples):
            cache = empty_search(index.distances, CACHED_NEIGHBORS, np.empty(0, np.int32))
        floors = points.core_distances(min_samples, index, np.arange(space.count), cache)
        cores = points.to_given_units(floors)
    if min_size > len(points.of_row):
        labels, zeros = np.full(space.count, NOISE, np.int32), np.zeros(space.count)
        return Regions(labels, zeros, zeros + 1, cores, np.empty(0), zeros == 0), None
    nearest = _nearest_lengths(points, cache) if selection == "significant" else None
    with stage("joining", 0.45, 0.9):
        edges = floored_spanning_tree(space, floors, (index, cache) if index and cache else None)
        edges = Edges(edges.rows, points.to_given_units(edges.heights))
    with stage("selecting", 0.9, 1):
        tree = condense(edges, points.counts, cores, min_size)
        if nearest is None:
            choose = selecting.leaves if selection == "leaf" else selecting.excess_of_mass
            labels = _labels_under(tree, choose(tree))
            shortest = edges.heights[edges.heights > 0].min(initial=np.inf)
            return _regions(_without_zeros(tree, shortest), labels, cores), None
        tree, growth = _without_zeros(tree, _resolution(nearest)), _growth(space, nearest)
        marked, contrast = selecting.significant(tree, min_samples, growth)
        labels = _labels_under(tree, marked)
        _settle_edges(points, labels, np.where(cores > 0, cores, tree.joined), growth)
        return _regions(tree, labels, cores), contrast


def _labels_under(tree: CondensedTree, marked: Flags) -> Labels:
    """Label each point with the number that its cluster has in the tree."""
    return tree.topmost(marked)[tree.homes]


def _regions(tree: CondensedTree, clusters: Labels, cores: Floats) -> Regions:
    """A strength is a row's density relative to where its cluster forms. The outlier score is
    GLOSH: one less the same ratio, taken to the densest cluster under the row's own.
    """
    is_member, count = clusters != NONE, len(tree.parents)
    strengths = np.minimum(tree.formed[clusters] / tree.joined, 1) * is_member
    scores = 1 - np.minimum(tree.subtree_minima(tree.formed)[tree.homes] / tree.joined, 1)
    reaches = np.full(count + 1, -1.0)  # the last is for noise
    np.maximum.at(reaches, clusters, cores)
    is_used = np.append(reaches[:-1] >= 0, False)
    numbers = np.where(is_used, np.cumsum(is_used) - 1, NOISE).astype(np.int32)
    is_anchor = np.ones(len(cores), bool)
    reaches = np.maximum(reaches[:-1], tree.subtree_minima(tree.formed))[is_used[:-1]]
    return Regions(numbers[clusters], strengths, scores, cores, reaches, is_anchor)


def _without_zeros(tree: CondensedTree, resolution: float) -> CondensedTree:
    """Rows that coincide have no finite density, so they count as `resolution` apart."""
    if tree.formed[0] > 0:
        return tree
    least = np.minimum(tree.ended(), resolution)
    np.minimum.at(least, tree.homes, np.where(tree.joined > 0, tree.joined, np.inf))
    formed = np.where(tree.formed > 0, tree.formed, np.where(least < np.inf, least, 1))
    return tree._replace(formed=formed, joined=np.maximum(tree.joined, formed[tree.homes]))


def _nearest_lengths(points: Points, cache: Search | None) -> Floats:
    """Return the distances from a sample of the points to their few nearest others."""
    space = points.space
    sample = np.arange(0, space.count, space.count // _DIMENSION_SAMPLE + 1)
    if cache:
        return points.to_given_units(cache.dists[sample])
    count = min(CACHED_NEIGHBORS + 1, space.count)
    return points.to_given_units(nearest_neighbors(space.between(sample), count, False)[1][:, 1:])


def _resolution(nearest: Floats) -> float:
    shortest = np.where(nearest > 0, nearest, np.inf).min(axis=1, initial=np.inf)
    return float(np.median(shortest))


def _growth(space: Space, nearest: Floats) -> Growth:
    """Estimate the intrinsic dimension by maximum likelihood (Levina and Bickel 2004)."""
    power = 2 if isinstance(space, RowSpace) and space.metric.type.squared else 1
    inner, outer = np.broadcast_arrays(nearest[:, :-1], nearest[:, -1:])
    ratios = (np.log(outer[inner > 0]) - np.log(inner[inner > 0])) / power
    return Growth(max(float(len(ratios) / ratios.sum()), 1) if ratios.any() else 1, power)


def _settle_edges(points: Points, labels: Labels, cores: Floats, growth: Growth) -> None:
    """The tree ends a cluster where it meets another, which is too soon if they touch, and too late
    if they are far apart. So its edge is set by its own density instead.
    """
    members, others = np.flatnonzero(labels != NONE), np.flatnonzero(labels == NONE)
    own, counts = labels[members], points.counts[members]
    mean_logs = np.bincount(own, np.log(cores[members]) * counts)
    usual = np.exp(mean_logs / np.maximum(np.bincount(own, counts), 1))
    exponent = min(growth.dimension, _MAX_EDGE_DIMENSION) / growth.power
    if len(others):
        found, dists = nearest_neighbors(points.space.between(others, members), 1, False)
        nearest, radii = (
            own[found[:, 0]],
            np.maximum(points.to_given_units(dists[:, 0]), cores[others]),
        )
        joins = radii <= usual[nearest] * math.exp(_EDGE_SPARSITY / exponent)
        labels[others[joins]] = nearest[joins]
    labels[members[cores[members] > usual[own] * math.exp(_STRAY_SPARSITY / exponent)]] = NONE
