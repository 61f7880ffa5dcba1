"""DBSCAN's shortcuts in a k-d tree whose points are in order: each leaf meets the leaves near it.

That settles most points far sooner than a search for each would. A leaf with too many others near
it meets only those of its own cell, and what that leaves open goes to the index.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels
from kentron.algorithms.distances.bounds import box_totals, largest_total_within, panel_totals
from kentron.algorithms.hierarchy.tree import find_root
from kentron.algorithms.neighbors.kd_tree import KdTree, Nodes, box_at, leaves_near
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES, Vector

_MAX_NEAR = 96  # leaves; with more, the index is quicker, since it stops once it has an answer
_CELL_LEAVES = 16  # a power of 2, and at most `_MAX_NEAR`
_LEAF_WORK = 3000  # rough cycles for each column


class _Leaves(NamedTuple):
    points: Floats  # (points, columns)
    panels: Floats
    nodes: Nodes
    kind: int
    limit: float  # the largest total that is within the radius

    @staticmethod
    def of(tree: KdTree, radius: float) -> _Leaves:
        distances, params = tree.distances, tree.distances.params
        limit = largest_total_within(radius, params)
        return _Leaves(distances.targets, distances.panels, tree.nodes, params.kind, limit)

    def work(self) -> float:
        return self.panels.size / LANES * _LEAF_WORK


def surely_core(tree: KdTree, radius: float, counts: Indices, min_samples: int) -> Flags:
    leaves = _Leaves.of(tree, radius)
    weights, found = np.zeros((2, len(leaves.panels), LANES))
    weights.reshape(-1)[: len(counts)] = counts
    found.reshape(-1)[len(counts) :] = min_samples
    parallel_for(_count, len(found), leaves.work(), leaves, weights, float(min_samples), found)
    return found.reshape(-1)[: len(counts)] >= min_samples


def link_nearby(tree: KdTree, radius: float, is_core: Flags) -> tuple[Labels, Flags]:
    """Return a union-find forest of the core points, and which of them may lack a link in it."""
    leaves = _Leaves.of(tree, radius)
    total = len(leaves.panels) * LANES
    core_lanes = np.packbits(np.pad(is_core, (0, total - len(is_core))), bitorder="little")
    links, is_open = np.arange(total, dtype=np.int32), np.zeros(len(leaves.panels), bool)
    parallel_for(_link, len(is_open), leaves.work(), leaves, core_lanes.view("<u2"), links, is_open)
    return links[: len(is_core)], is_core & is_open.repeat(LANES)[: len(is_core)]


@kernel
def _count(
    leaves: _Leaves, weights: Floats, min_samples: float, found: Floats, start: int, stop: int
) -> None:
    """Add up the rows within the radius of each point, until it has `min_samples`."""
    near = simd.scratch(_MAX_NEAR, np.int64)
    for leaf in range(start, stop):
        if not _count_in(leaves, leaf, leaf, weights, min_samples, found):
            continue
        for other in near[: _list_near(leaves, leaf, near)[0]]:
            if other != leaf and not _count_in(leaves, leaf, other, weights, min_samples, found):
                break


@inlined
def _count_in(
    leaves: _Leaves, leaf: int, other: int, weights: Floats, min_samples: float, found: Floats
) -> bool:
    """Count the rows of the `other` leaf. Return whether any point of `leaf` still has too few."""
    lanes = _lacking(found, leaf, min_samples) & _lanes_near(leaves, leaf, other)
    while lanes:
        lane = unsigned(simd.lowest_bit(lanes))
        lanes &= lanes - 1
        left, right = _totals(leaves, leaf * LANES + lane, other)
        left = simd.where(left <= leaves.limit, simd.load(weights, (other, 0)), 0.0)
        right = simd.where(right <= leaves.limit, simd.load(weights, (other, WIDE_LANES)), 0.0)
        found[unsigned(leaf), lane] += simd.lane_sum(left + right)
    return _lacking(found, leaf, min_samples) != 0


@inlined
def _lacking(found: Floats, leaf: int, min_samples: float) -> int:
    left, right = simd.load(found, (leaf, 0)), simd.load(found, (leaf, WIDE_LANES))
    return _at_most(left, right, min_samples - 1)


@kernel
def _link(
    leaves: _Leaves, core_lanes: Indices, links: Labels, is_open: Flags, start: int, stop: int
) -> None:
    """Other threads own the links beyond this range of leaves, so a leaf near those stays open."""
    near = simd.scratch(_MAX_NEAR, np.int64)
    for leaf in range(start, stop):
        if not core_lanes[leaf]:
            continue
        count, is_open[leaf] = _list_near(leaves, leaf, near)
        for other in near[:count]:
            if not start <= other < stop:
                is_open[leaf] = True
            elif core_lanes[other] and (other <= leaf or not is_open[leaf]):
                _link_to(leaves, leaf, other, core_lanes, links)


@inlined
def _link_to(leaves: _Leaves, leaf: int, other: int, core_lanes: Indices, links: Labels) -> None:
    lanes = core_lanes[leaf] & _lanes_near(leaves, leaf, other)
    while lanes:
        point = leaf * LANES + simd.lowest_bit(lanes)
        lanes &= lanes - 1
        root = find_root(links, point)
        partners = core_lanes[other] & simd.bits(simd.load(links, other * LANES) != root)
        if partners:
            left, right = _totals(leaves, point, other)
            partners &= _at_most(left, right, leaves.limit)
        while partners:
            partner = other * LANES + simd.lowest_bit(partners)
            partners &= partners - 1
            own = find_root(links, partner)
            root, absorbed = min(root, own), max(root, own)
            links[unsigned(absorbed)] = links[unsigned(partner)] = root


@inlined
def _list_near(leaves: _Leaves, leaf: int, near: Indices) -> tuple[int, bool]:
    """Fill `near`. Return how many leaves it has, and whether some within the radius are absent."""
    total = len(leaves.panels)
    count = leaves_near(leaves.nodes, total, leaf, leaves.kind, leaves.limit, near)
    if count >= 0:
        return count, False
    count = 0
    for step in range(_CELL_LEAVES):  # XOR visits the smallest cell around the leaf first
        near[count] = leaf ^ step
        count += near[count] < total
    return count, True


@inlined
def _lanes_near(leaves: _Leaves, leaf: int, other: int) -> int:
    """Return a bit mask of the points of `leaf` that are within the radius of the other's box."""
    box, panel = box_at(leaves.nodes, other // LANES, other % LANES), leaves.panels[unsigned(leaf)]
    left, right = box_totals(box.low, box.high, panel, panel, leaves.kind)
    return _at_most(left, right, leaves.limit)


@inlined
def _totals(leaves: _Leaves, point: int, leaf: int) -> tuple[Vector, Vector]:
    return panel_totals(leaves.points[unsigned(point)], leaves.panels[unsigned(leaf)], leaves.kind)


@inlined
def _at_most(left: Vector, right: Vector, limit: float) -> int:
    lanes: int = simd.bits(left <= limit) | simd.bits(right <= limit) << WIDE_LANES
    return lanes
