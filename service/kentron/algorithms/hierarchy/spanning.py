"""The minimum spanning tree, which is single linkage, in linear memory.

Equal edges rank by their rows' numbers. That makes the tree unique, so both methods find it.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Space
from kentron.algorithms.hierarchy.tree import Edges, root_of
from kentron.algorithms.neighbors import NOBODY, Index, best_index
from kentron.algorithms.neighbors.heap import follows
from kentron.algorithms.neighbors.search import Search, blank_search
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import report
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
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

_LISTED = 6  # neighbours that a row remembers
_SCOUTS = 64  # one row in so many looks first, and what it finds limits the search of the rest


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
    order = np.argsort(links.lengths)
    if not np.diff(links.lengths[order]).all():
        order = np.lexsort((links.keys, links.lengths))
    rows = np.divmod(links.keys[order].astype(np.int64), space.count)
    return Edges(np.column_stack(rows), links.lengths[order])


def _boruvka(index: Index) -> _Links:
    """In each round every piece but the largest takes its shortest edge to another (Boruvka 1926).

    A row searches again only when all that it listed are in its own piece, and the rest may yet
    be nearer than the best edge known.
    """
    count, order = index.distances.height, index.query_order
    pieces, everyone = np.arange(count, dtype=np.int32), np.arange(count)
    search = blank_search(index.distances, _LISTED, pieces)
    index.run(search, everyone, pieces)
    tree, left, floors = _Links.blank(count - 1), count, np.full(count, np.nan)

    def look(places: Indices) -> None:
        limits, rows = np.nextafter(best.lengths, np.inf), order[places]
        index.run(search._replace(limits=limits), places, pieces)
        floors[rows] = np.nan
        _propose(search, rows, idle, floors, best)

    def in_doubt(places: Indices) -> Indices:
        return places[: _keep_doubtful(order, places, pieces, idle, floors, best)]

    while left > 1:
        report((1 - left / count) / 2)
        best, idle = _Links.blank(left), int(np.bincount(pieces).argmax())
        _propose(search, everyone, idle, floors, best)
        places = in_doubt(everyone.copy())
        look(places[::_SCOUTS].copy())
        look(in_doubt(places))
        left = _join(best, np.arange(left), np.empty(left, np.int32), pieces, tree)
    return tree


@kernel
def _propose(search: Search, rows: Indices, idle: int, floors: Floats, best: _Links) -> None:
    """Improve each piece's `best` from what `rows` have listed.

    A row that lists no other piece gets a floor: no row of another piece is nearer than that.
    """
    pieces = search.groups
    for row in rows:
        piece = unsigned(pieces[unsigned(row)])
        if piece == idle or floors[unsigned(row)] >= 0:
            continue
        for entry in range(_LISTED):
            other, length = search.neighbors[row, entry], search.lengths[row, entry]
            if other != NOBODY and pieces[unsigned(other)] != piece:
                key = float(min(row, other) * len(pieces) + max(row, other))
                if follows(best.lengths[piece], best.keys[piece], length, key):
                    best.lengths[piece], best.keys[piece] = length, key
                break
        else:
            floors[row] = length


@kernel
def _keep_doubtful(
    order: Indices, places: Indices, pieces: Labels, idle: int, floors: Floats, best: _Links
) -> int:
    """Bring the places of the rows that must search to the front, and count them."""
    kept = 0
    for place in places:
        row = unsigned(order[unsigned(place)])
        piece, floor = unsigned(pieces[row]), floors[row]
        places[unsigned(kept)] = place
        kept += (piece != idle) & (floor <= best.lengths[piece])
    return kept


@kernel
def _join(best: _Links, parents: Indices, numbers: Labels, pieces: Labels, tree: _Links) -> int:
    """Number the joined pieces anew, and return how many they are."""
    count, left = len(pieces), 0
    joined = count - len(parents)
    for piece in range(len(parents)):
        if best.keys[piece] < np.inf:
            lower, higher = divmod(int(best.keys[piece]), count)
            one, other = root_of(parents, pieces[lower]), root_of(parents, pieces[higher])
            if one != other:
                parents[max(one, other)] = min(one, other)
                tree.lengths[joined], tree.keys[joined] = best.lengths[piece], best.keys[piece]
                joined += 1
    for piece in range(len(parents)):
        is_root = parents[piece] == piece
        numbers[piece] = left if is_root else numbers[parents[piece]]
        left += is_root
    for row in range(count):
        pieces[row] = numbers[unsigned(pieces[row])]
    return left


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
        closer = follows(lengths, keys, offered, offered_keys)
        lengths, keys = where(closer, offered, lengths), where(closer, offered_keys, keys)
        store(best.lengths, at, lengths)
        store(best.keys, at, keys)
        better = follows(least, least_keys, lengths, keys)
        least, least_keys = where(better, lengths, least), where(better, keys, least_keys)
        places = where(better, lane_numbers() + at, places)
    tree.lengths[joined] = length = lane_minimum(least)
    tree.keys[joined], place = least_lane(where(least == length, least_keys, np.inf), places)
    best.lengths[place] = np.nan
    return int(outside[place])
