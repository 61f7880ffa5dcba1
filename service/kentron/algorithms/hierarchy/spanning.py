"""The minimum spanning tree, which determines single linkage, in linear memory.

Ties between edges are broken by row index. That makes the tree unique, so Borůvka's and Prim's
algorithms find the same one.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Space
from kentron.algorithms.hierarchy.tree import Edges, find_root
from kentron.algorithms.neighbors import NO_NEIGHBOR, Index, best_index
from kentron.algorithms.neighbors.heap import ranks_after
from kentron.algorithms.neighbors.search import Search, empty_search
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import report
from kentron.algorithms.runtime.simd import WIDE_LANES

_NEIGHBORS = 6  # cached for each row, so that most rows need no new search in the early rounds
_PILOT_STRIDE = 64  # one row in this many searches first, and its finds prune the other searches


class _Links(NamedTuple):
    """Edges by length and key. A key is lower row · row count + higher row, held as a float."""

    dists: Floats
    keys: Floats

    @classmethod
    def empty(cls, count: int) -> _Links:
        return cls(np.full(count, np.inf), np.full(count, np.inf))


def spanning_tree(space: Space) -> Edges:
    index = best_index(space.between(), _NEIGHBORS)
    edges = _boruvka(index) if index else _prim(space)
    order = np.argsort(edges.dists)
    if not np.diff(edges.dists[order]).all():
        order = np.lexsort((edges.keys, edges.dists))
    rows = np.divmod(edges.keys[order].astype(np.int64), space.count)
    return Edges(np.column_stack(rows), edges.dists[order])


def _boruvka(index: Index) -> _Links:
    """In each round, every component but the largest adds its shortest edge out (Borůvka 1926).

    A row searches again only if all its cached neighbours are in its own component, and a farther
    row could still beat the component's best edge.
    """
    count, order = index.distances.height, index.query_order
    components, all_rows = np.arange(count, dtype=np.int32), np.arange(count)
    search = empty_search(index.distances, _NEIGHBORS, components)
    index.run(search, all_rows, components)
    tree, remaining, bounds = _Links.empty(count - 1), count, np.full(count, np.nan)

    def search_again(positions: Indices) -> None:
        limits, rows = np.nextafter(best.dists, np.inf), order[positions]
        index.run(search._replace(limits=limits), positions, components)
        bounds[rows] = np.nan
        _update_best(search, rows, largest, bounds, best)

    def unresolved(positions: Indices) -> Indices:
        return positions[: _keep_unresolved(order, positions, components, largest, bounds, best)]

    while remaining > 1:
        report((1 - remaining / count) / 2)
        best, largest = _Links.empty(remaining), int(np.bincount(components).argmax())
        _update_best(search, all_rows, largest, bounds, best)
        positions = unresolved(all_rows.copy())
        search_again(positions[::_PILOT_STRIDE].copy())
        search_again(unresolved(positions))
        parents, new_ids = np.arange(remaining), np.empty(remaining, np.int32)
        remaining = _merge_components(best, parents, new_ids, components, tree)
    return tree


@kernel
def _update_best(search: Search, rows: Indices, largest: int, bounds: Floats, best: _Links) -> None:
    """Improve each component's `best` edge from the cached neighbours of `rows`. A row with no
    cached neighbour in another component gets a lower bound on its distance to one instead.
    """
    components = search.groups
    for row in rows:
        component = unsigned(components[unsigned(row)])
        if component == largest or bounds[unsigned(row)] >= 0:
            continue
        for entry in range(_NEIGHBORS):
            other, dist = search.neighbors[row, entry], search.dists[row, entry]
            if other != NO_NEIGHBOR and components[unsigned(other)] != component:
                key = float(min(row, other) * len(components) + max(row, other))
                if ranks_after(best.dists[component], best.keys[component], dist, key):
                    best.dists[component], best.keys[component] = dist, key
                break
        else:
            bounds[row] = dist


@kernel
def _keep_unresolved(
    order: Indices, positions: Indices, labels: Labels, largest: int, bounds: Floats, best: _Links
) -> int:
    """Move the positions of the rows that must search again to the front, and count them."""
    kept = 0
    for position in positions:
        row = unsigned(order[unsigned(position)])
        component, bound = unsigned(labels[row]), bounds[row]
        positions[unsigned(kept)] = position
        kept += (component != largest) & (bound <= best.dists[component])
    return kept


@kernel
def _merge_components(
    best: _Links, parents: Indices, new_ids: Labels, components: Labels, tree: _Links
) -> int:
    """Add the `best` edges to the tree, renumber the components, and return how many remain."""
    count, remaining = len(components), 0
    joined = count - len(parents)
    for component in range(len(parents)):
        if best.keys[component] < np.inf:
            lower, higher = divmod(int(best.keys[component]), count)
            one = find_root(parents, components[lower])
            other = find_root(parents, components[higher])
            if one != other:
                parents[max(one, other)] = min(one, other)
                tree.dists[joined], tree.keys[joined] = best.dists[component], best.keys[component]
                joined += 1
    for component in range(len(parents)):
        is_root = parents[component] == component
        new_ids[component] = remaining if is_root else new_ids[parents[component]]
        remaining += is_root
    for row in range(count):
        components[row] = new_ids[unsigned(components[row])]
    return remaining


def _prim(space: Space) -> _Links:
    """Run Prim's algorithm, periodically repacking the rows that are still outside the tree."""
    tree, joined, newest = _Links.empty(space.count - 1), 0, 0
    outside, best = np.arange(1, space.count), _Links.empty(space.count - 1)
    padding = np.full(WIDE_LANES, np.nan)  # NaN also marks a row that has joined
    while count := len(outside):
        report(1 - (count / space.count) ** 2)
        distances, new_dists = space.between(None, outside), np.empty((1, count))
        best = _Links(np.r_[best.dists, padding], np.r_[best.keys, padding])
        padded = np.r_[outside, np.zeros(WIDE_LANES)]
        # Joined rows are still scanned, so repack after an eighth of them; 1000 paces the reports.
        for _ in range(min(count, max(64, min(count // 8, 1000)))):
            distances.fill(newest, 0, new_dists)
            newest = _join_nearest(new_dists[0], newest, padded, best, tree, joined)
            joined += 1
        remaining = np.flatnonzero(~np.isnan(best.dists))
        outside, best = outside[remaining], _Links(best.dists[remaining], best.keys[remaining])
    return tree


@kernel
def _join_nearest(
    new_dists: Floats, newest: int, outside: Floats, best: _Links, tree: _Links, joined: int
) -> int:
    """Update `best` with the distances from the `newest` row, then add and return the nearest."""
    least, least_keys, argmin = simd.broadcast(np.inf), simd.broadcast(np.inf), simd.broadcast(0.0)
    for start in range(0, len(new_dists), WIDE_LANES):
        rows = simd.load(outside, start)
        offers = simd.load_wide(new_dists, start, len(new_dists) - start)
        offer_keys = simd.minimum(rows, newest) * (len(tree.keys) + 1) + simd.maximum(rows, newest)
        dists, keys = simd.load(best.dists, start), simd.load(best.keys, start)
        closer = ranks_after(dists, keys, offers, offer_keys)
        dists, keys = simd.where(closer, offers, dists), simd.where(closer, offer_keys, keys)
        simd.store(best.dists, start, dists)
        simd.store(best.keys, start, keys)
        better = ranks_after(least, least_keys, dists, keys)
        least, least_keys = simd.where(better, dists, least), simd.where(better, keys, least_keys)
        argmin = simd.where(better, simd.lane_numbers() + start, argmin)
    tree.dists[joined] = dist = simd.lane_minimum(least)
    tied_keys = simd.where(least == dist, least_keys, np.inf)
    tree.keys[joined], position = simd.lane_argmin(tied_keys, argmin)
    best.dists[position] = np.nan
    return int(outside[position])
