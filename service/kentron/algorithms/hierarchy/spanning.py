"""The minimum spanning tree, which determines single linkage, in linear memory.

Ties between edges are broken by row index. That makes the tree unique, so Borůvka's and Prim's
algorithms find the same one.

With `floors`, no edge is shorter than the floor of either end, as in HDBSCAN's mutual reachability.
Ties are then so common that breaking them would cost many searches, and any minimum tree is given.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Space, straightened
from kentron.algorithms.distances.sphere import to_arcs
from kentron.algorithms.hierarchy.tree import Edges, find_root
from kentron.algorithms.neighbors import NO_NEIGHBOR, Index, best_index
from kentron.algorithms.neighbors.heap import ranks_after
from kentron.algorithms.neighbors.search import Search, empty_search
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import report
from kentron.algorithms.runtime.simd import WIDE_LANES

CACHED_NEIGHBORS = 6  # for each row, so that most rows need no new search in the early rounds
_PILOT_STRIDE = 64  # one row in this many searches first, and its finds prune the other searches


class _Links(NamedTuple):
    """Edges by length and key. A key is lower row · row count + higher row, held as a float."""

    dists: Floats
    keys: Floats

    @classmethod
    def empty(cls, count: int) -> _Links:
        return cls(np.full(count, np.inf), np.full(count, np.inf))


class _Frontier(NamedTuple):
    """What is known of each row's edges to other components."""

    floors: Floats
    horizons: Floats  # an edge to a row that is not among its cached neighbours is no shorter
    exhausted: Flags  # all those neighbours are in its own component
    breaks_ties: bool


def spanning_tree(space: Space) -> Edges:
    if (chords := straightened(space)) is not space:
        edges = spanning_tree(chords)
        return Edges(edges.rows, to_arcs(edges.heights))
    floors = np.zeros(space.count)
    if not (index := best_index(space.between(), CACHED_NEIGHBORS)):
        return _ascending(_prim(space, floors), breaks_ties=True)
    rows = np.arange(space.count, dtype=np.int32)
    search = empty_search(index.distances, CACHED_NEIGHBORS, rows)
    index.run(search, np.arange(space.count), rows)
    return _ascending(_boruvka(index, search, floors, breaks_ties=True), breaks_ties=True)


def floored_spanning_tree(
    space: Space, floors: Floats, indexed: tuple[Index, Search] | None
) -> Edges:
    """`indexed` has an index of the space, and a search that found each row's nearest others."""
    if not indexed:
        return _ascending(_prim(space, floors), breaks_ties=False)
    indexed[0].set_floors(floors)
    return _ascending(_boruvka(*indexed, floors, breaks_ties=False), breaks_ties=False)


def _ascending(edges: _Links, breaks_ties: bool) -> Edges:
    order = np.argsort(edges.dists)
    if breaks_ties and not np.diff(edges.dists[order]).all():
        order = np.lexsort((edges.keys, edges.dists))
    rows = np.divmod(edges.keys[order].astype(np.int64), len(order) + 1)
    return Edges(np.column_stack(rows), edges.dists[order])


def _boruvka(index: Index, search: Search, floors: Floats, breaks_ties: bool) -> _Links:
    """In each round, every component but the largest adds its shortest edge out (Borůvka 1926).

    A row searches again only if one beyond its cached neighbours could beat the component's best.
    """
    count, order = index.distances.height, index.query_order
    components, all_rows = np.arange(count, dtype=np.int32), np.arange(count)
    search = search._replace(groups=components)
    tree, remaining = _Links.empty(count - 1), count
    frontier = _Frontier(floors, np.empty(count), np.zeros(count, bool), breaks_ties)

    def search_again(positions: Indices) -> None:
        if len(positions):
            limits = np.nextafter(best.dists, np.inf) if breaks_ties else best.dists
            index.run(search._replace(limits=limits), positions, components)
            frontier.exhausted[rows := order[positions]] = False
            _update_best(search, rows, largest, frontier, best)

    def unresolved(positions: Indices) -> Indices:
        return positions[: _keep_unresolved(order, positions, components, largest, frontier, best)]

    while remaining > 1:
        report((1 - remaining / count) / 2)
        best, largest = _Links.empty(remaining), int(np.bincount(components).argmax())
        _update_best(search, all_rows, largest, frontier, best)
        positions = unresolved(all_rows.copy())
        search_again(positions[::_PILOT_STRIDE].copy())
        search_again(unresolved(positions))
        parents, new_ids = np.arange(remaining), np.empty(remaining, np.int32)
        remaining = _merge_components(best, parents, new_ids, components, tree)
    return tree


@kernel
def _update_best(
    search: Search, rows: Indices, largest: int, frontier: _Frontier, best: _Links
) -> None:
    """Improve each component's `best` edge from the cached neighbours of `rows`."""
    for row in rows:
        row = unsigned(row)
        if search.groups[row] != largest and not frontier.exhausted[row]:
            frontier.exhausted[row] = not _offer_neighbors(search, row, frontier.floors, best)
            frontier.horizons[row] = max(search.dists[row, -1], frontier.floors[row])


@inlined
def _offer_neighbors(search: Search, row: int, floors: Floats, best: _Links) -> bool:
    """Return whether any of the row's cached neighbours is in another component."""
    components, has_offer = search.groups, False
    component = unsigned(components[row])
    for entry in range(search.dists.shape[1]):
        other = search.neighbors[row, entry]
        if other != NO_NEIGHBOR and components[unsigned(other)] != component:
            least, has_offer = max(search.dists[row, entry], floors[row]), True
            dist = max(least, floors[unsigned(other)])
            key = float(min(row, other) * len(components) + max(row, other))
            if ranks_after(best.dists[component], best.keys[component], dist, key):
                best.dists[component], best.keys[component] = dist, key
            if best.dists[component] <= least:  # the later neighbours are no nearer
                break
    return has_offer


@kernel
def _keep_unresolved(
    order: Indices,
    positions: Indices,
    labels: Labels,
    largest: int,
    frontier: _Frontier,
    best: _Links,
) -> int:
    """Move the positions of the rows that must search again to the front, and count them."""
    kept = 0
    for position in positions:
        row = unsigned(order[unsigned(position)])
        component, horizon = unsigned(labels[row]), frontier.horizons[row]
        may_tie = (
            frontier.breaks_ties & frontier.exhausted[row] & (horizon == best.dists[component])
        )
        positions[unsigned(kept)] = position
        kept += (component != largest) & ((horizon < best.dists[component]) | may_tie)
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


def _prim(space: Space, floors: Floats) -> _Links:
    """Run Prim's algorithm, periodically repacking the rows that are still outside the tree."""
    tree, joined, newest = _Links.empty(space.count - 1), 0, 0
    outside, best = np.arange(1, space.count), _Links.empty(space.count - 1)
    padding = np.full(WIDE_LANES, np.nan)  # NaN also marks a row that has joined
    while count := len(outside):
        report(1 - (count / space.count) ** 2)
        distances, new_dists = space.between(None, outside), np.empty((1, count))
        best = _Links(np.r_[best.dists, padding], np.r_[best.keys, padding])
        padded = np.r_[outside, np.zeros(WIDE_LANES)]
        outside_floors = np.r_[floors[outside], np.zeros(WIDE_LANES)]
        # Joined rows are still scanned, so repack after an eighth of them; 1000 paces the reports.
        for _ in range(min(count, max(64, min(count // 8, 1000)))):
            distances.fill(newest, 0, new_dists)
            newest = _join_nearest(
                new_dists[0], newest, floors[newest], padded, outside_floors, best, tree, joined
            )
            joined += 1
        remaining = np.flatnonzero(~np.isnan(best.dists))
        outside, best = outside[remaining], _Links(best.dists[remaining], best.keys[remaining])
    return tree


@kernel
def _join_nearest(
    new_dists: Floats,
    newest: int,
    floor: float,
    outside: Floats,
    floors: Floats,
    best: _Links,
    tree: _Links,
    joined: int,
) -> int:
    """Update `best` with the distances from the `newest` row, then add and return the nearest."""
    least, least_keys, argmin = simd.broadcast(np.inf), simd.broadcast(np.inf), simd.broadcast(0.0)
    for start in range(0, len(new_dists), WIDE_LANES):
        rows = simd.load(outside, start)
        offers = simd.load_wide(new_dists, start, len(new_dists) - start)
        floor_pairs = simd.maximum(simd.load(floors, start), floor)
        offers = simd.where(offers < floor_pairs, floor_pairs, offers)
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
