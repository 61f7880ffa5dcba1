"""The minimum spanning tree, which is single linkage, in linear memory.

Equal edges rank by their rows' numbers. That makes the tree unique, so both methods find it.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels
from kentron.algorithms.compiler import inlined, kernel, unsigned
from kentron.algorithms.distances import Space
from kentron.algorithms.execution import report
from kentron.algorithms.hierarchy.tree import Edges, root_of
from kentron.algorithms.neighbors import NOBODY, Index, best_index, blank_search
from kentron.algorithms.neighbors.heap import Search
from kentron.algorithms.vectors import (
    WIDE_LANES,
    Vector,
    broadcast,
    lane_minimum,
    lane_numbers,
    least_lane,
    load,
    load_wide,
    maximum,
    minimum,
    store,
    where,
)

_LISTED = 4  # neighbours that a row remembers
_SCOUTS = 32  # one row in so many looks first, and what it finds limits the search of the rest


class _Links(NamedTuple):
    """Edges, each known by its length and its key: lower row · count + higher row."""

    lengths: Floats
    keys: Floats

    @classmethod
    def blank(cls, count: int) -> "_Links":
        return cls(np.full(count, np.inf), np.full(count, np.inf))


def spanning_tree(space: Space) -> Edges:
    index = best_index(space.between(), _LISTED)
    links = _boruvka(index) if index else _prim(space)
    order = np.lexsort((links.keys, links.lengths))
    rows = np.divmod(links.keys[order].astype(np.int64), space.count)
    return Edges(np.column_stack(rows), links.lengths[order])


def _boruvka(index: Index) -> _Links:
    """In each round every piece but the largest takes its shortest edge to another (Boruvka 1926).

    A row searches again only when all that it listed are in its own piece, and the rest may yet
    be nearer than the best edge known.
    """
    count, order = index.distances.height, index.query_order()
    pieces, parents = np.arange(count, dtype=np.int32), np.arange(count)
    search, floors = blank_search(index.distances, _LISTED, pieces), np.zeros(count)
    tree, joined = _Links.blank(count - 1), 0

    def look(rows: Indices) -> None:
        limits = np.nextafter(best.lengths[pieces[rows]], np.inf)
        search.neighbors[rows], search.lengths[rows] = NOBODY, limits[:, None]
        index.run(search, rows, pieces)
        floors[rows] = search.lengths[rows, -1]

    while joined < count - 1:
        report(joined / count / 2)
        best, largest = _Links.blank(count), int(np.bincount(pieces).argmax())
        rows = _propose(search, order, floors, largest, best)
        if joined:
            look(rows[::_SCOUTS].copy())
            rows = _propose(search, rows, floors, largest, best)
        look(rows)
        _propose(search, rows, floors, largest, best)
        joined = _join(best, parents, pieces, tree, joined)
    return tree


def _propose(search: Search, rows: Indices, floors: Floats, idle: int, best: _Links) -> Indices:
    """Improve each piece's `best` from what `rows` have listed. Returns those that must search."""
    spent = np.zeros(len(rows), bool)
    _offer_listed(search, rows, idle, best, spent)
    rows = rows[spent]
    return rows[floors[rows] <= best.lengths[search.groups[rows]]]


@kernel
def _offer_listed(search: Search, rows: Indices, idle: int, best: _Links, spent: Flags) -> None:
    pieces = search.groups
    for at in range(len(rows)):
        row = rows[at]
        piece = unsigned(pieces[row])
        if piece == idle:
            continue
        spent[at] = True
        for entry in range(_LISTED):
            other = search.neighbors[row, entry]
            if other != NOBODY and pieces[other] != piece:
                length = search.lengths[row, entry]
                key = float(min(row, other) * len(pieces) + max(row, other))
                if (length, key) < (best.lengths[piece], best.keys[piece]):
                    best.lengths[piece], best.keys[piece] = length, key
                spent[at] = False
                break


@kernel
def _join(best: _Links, parents: Indices, pieces: Labels, tree: _Links, joined: int) -> int:
    count = len(pieces)
    for piece in range(count):
        if best.keys[piece] < np.inf:
            lower, higher = divmod(int(best.keys[piece]), count)
            one, other = root_of(parents, lower), root_of(parents, higher)
            if one != other:
                parents[other] = one
                tree.lengths[joined], tree.keys[joined] = best.lengths[piece], best.keys[piece]
                joined += 1
    for row in range(count):
        pieces[row] = root_of(parents, row)
    return joined


def _prim(space: Space) -> _Links:
    """Prim's algorithm. The rows still outside the tree are packed anew as they thin out."""
    tree, joined, newest = _Links.blank(space.count - 1), 0, 0
    outside, best = np.arange(1, space.count), _Links.blank(space.count - 1)
    padding = np.full(WIDE_LANES, np.nan)  # NaN also marks a row that has joined
    while count := len(outside):
        report(1 - (count / space.count) ** 2)
        distances, reach = space.between(None, outside), np.empty((1, count))
        best = _Links(np.r_[best.lengths, padding], np.r_[best.keys, padding])
        numbers = np.r_[outside, np.zeros(WIDE_LANES)]
        for _ in range(min(count, max(64, min(count // 8, 1000)))):
            distances.fill(newest, 0, reach)
            newest = _join_nearest(reach[0], newest, numbers, best, tree, joined)
            joined += 1
        left = np.flatnonzero(~np.isnan(best.lengths))
        outside, best = outside[left], _Links(best.lengths[left], best.keys[left])
    return tree


@kernel
def _join_nearest(
    reach: Floats, newest: int, outside: Floats, best: _Links, tree: _Links, joined: int
) -> int:
    least, least_keys, places = broadcast(np.inf), broadcast(np.inf), broadcast(0.0)
    for at in range(0, len(reach), WIDE_LANES):
        rows, offered = load(outside, at), load_wide(reach, at, len(reach) - at)
        offered_keys = minimum(rows, newest) * (len(tree.keys) + 1) + maximum(rows, newest)
        lengths, keys = load(best.lengths, at), load(best.keys, at)
        closer = _ranks_before(offered, offered_keys, lengths, keys)
        lengths, keys = where(closer, offered, lengths), where(closer, offered_keys, keys)
        store(best.lengths, at, lengths)
        store(best.keys, at, keys)
        better = _ranks_before(lengths, keys, least, least_keys)
        least, least_keys = where(better, lengths, least), where(better, keys, least_keys)
        places = where(better, lane_numbers() + at, places)
    tree.lengths[joined] = length = lane_minimum(least)
    tree.keys[joined], place = least_lane(where(least == length, least_keys, np.inf), places)
    best.lengths[place] = np.nan
    return int(outside[place])


@inlined
def _ranks_before(length: Vector, key: Vector, other_length: Vector, other_key: Vector) -> Vector:
    return (length < other_length) | ((length == other_length) & (key < other_key))
