"""Ward, average and complete linkage by the nearest-neighbour chain (Müllner 2011).

The chain grows from each cluster to its nearest until two are each other's, and those merge.
Ward works on centroids, in linear memory. The others work on the distance matrix, where a row
catches up on the merges that it missed when it is next read: nothing walks down a column.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Matrix
from kentron.algorithms.columns import typical_frame
from kentron.algorithms.compiler import inlined, kernel, unsigned
from kentron.algorithms.execution import report
from kentron.algorithms.hierarchy.tree import Edges
from kentron.algorithms.rows import aligned, as_rows
from kentron.algorithms.vectors import (
    LANES,
    WIDE_LANES,
    bits,
    broadcast,
    lane_numbers,
    least_lane,
    load,
    load_wide,
    multiply_add,
    where,
)
from kentron.errors import DataError

_WORK_BETWEEN_REPORTS = 3e7


class _Chain(NamedTuple):
    links: Indices  # clusters, each known by one of its rows
    lengths: Floats  # to each link from the one before
    linked: Flags
    sizes: Floats
    counts: Indices  # links, merges


class _Centroids(NamedTuple):
    """The live clusters fill the first seats."""

    panels: Floats  # panel, column, lane; the last column is 1 / size
    seat_of: Indices
    seated: Indices


class _Table(NamedTuple):
    distances: Floats
    caught_up: Indices  # the merges that each row has seen
    kept_share: Floats  # of each merge's size
    complete: bool


_NO_CENTROIDS = _Centroids(np.empty((0, 0, 0)), np.empty(0, np.int64), np.empty(0, np.int64))
_NO_TABLE = _Table(np.empty((0, 0)), np.empty(0, np.int64), np.empty(0), complete=False)


def ward(values: Matrix) -> Edges:
    count, width = values.shape
    origin, scales = typical_frame(as_rows(values))
    panels = aligned((-(-count // LANES), width + 1, LANES), np.float64)
    with np.errstate(over="ignore"):
        cells = np.c_[(values - origin) * scales.min(), np.ones(count)]
    if not np.abs(cells).max() < 1e140:
        raise DataError("The values are too large: their squares would overflow float64.")
    panels[np.arange(count) // LANES, :, np.arange(count) % LANES] = cells
    centroids = _Centroids(panels, np.arange(count), np.arange(count))
    edges = _agglomerate(count, width, centroids, _NO_TABLE)
    return Edges(edges.rows, np.sqrt(2 * edges.heights) / scales.min())


def from_matrix(distances: Floats, complete: bool) -> Edges:
    """Average or complete linkage. The matrix is used up."""
    count = len(distances)
    np.fill_diagonal(distances, np.inf)
    table = _Table(distances, np.zeros(count, np.int64), np.empty(count), complete)
    return _agglomerate(count, 8, _NO_CENTROIDS, table)


def _agglomerate(count: int, width: int, centroids: _Centroids, table: _Table) -> Edges:
    edges = Edges.blank(count)
    chain = _Chain(
        links=np.zeros(count, np.int64),
        lengths=np.empty(count),
        linked=np.zeros(count, bool),
        sizes=np.ones(count),
        counts=np.zeros(2, np.int64),
    )
    while chain.counts[1] < count - 1:
        report(chain.counts[1] / count)
        _follow(chain, centroids, table, edges, int(_WORK_BETWEEN_REPORTS / (count * width)) + 1)
    return edges.ascending()


@kernel
def _follow(chain: _Chain, centroids: _Centroids, table: _Table, edges: Edges, steps: int) -> None:
    depth, merges = chain.counts[0], chain.counts[1]
    last = min(merges + steps, len(edges.heights))
    while merges < last:
        if depth == 0:  # row 0 outlives every merge
            chain.links[0], chain.lengths[0], chain.linked[0], depth = 0, np.inf, True, 1
        tip, live = chain.links[depth - 1], len(centroids.seated) - merges
        if live > 0:
            length, nearest = _nearest_centroid(centroids, tip, live)
        else:
            _catch_up(table, edges, tip, merges)
            length, nearest = _nearest_entry(table.distances[tip])
        # Rounding may favour a link further back, which must not be entered twice.
        if length < chain.lengths[depth - 1] and not chain.linked[nearest]:
            chain.links[depth], chain.lengths[depth], chain.linked[nearest] = nearest, length, True
            depth += 1
            continue
        kept, gone = min(tip, chain.links[depth - 2]), max(tip, chain.links[depth - 2])
        share = chain.sizes[kept] / (chain.sizes[kept] + chain.sizes[gone])
        chain.sizes[kept] += chain.sizes[gone]
        edges.rows[merges, 0], edges.rows[merges, 1] = kept, gone
        edges.heights[merges] = chain.lengths[depth - 1]
        if live > 0:
            _merge_centroids(centroids, kept, gone, share, chain.sizes[kept], live)
        else:
            _merge_rows(table, edges, kept, gone, share, merges)
        chain.linked[kept] = chain.linked[gone] = False
        depth, merges = depth - 2, merges + 1
    chain.counts[0], chain.counts[1] = depth, merges


@inlined
def _nearest_centroid(centroids: _Centroids, tip: int, live: int) -> tuple[float, int]:
    """By the rise in the sum of squares."""
    panels, seat, last = centroids.panels, centroids.seat_of[tip], centroids.panels.shape[1] - 1
    own = panels[seat // LANES, :, seat % LANES]
    least, seats = broadcast(np.inf), broadcast(0.0)
    for panel in range(-(-live // LANES)):
        left = right = broadcast(0.0)
        for column in range(last):
            near = load(panels, (panel, column, 0)) - own[column]
            far = load(panels, (panel, column, WIDE_LANES)) - own[column]
            left, right = multiply_add(near, near, left), multiply_add(far, far, right)
        for lane, squares in ((0, left), (WIDE_LANES, right)):
            lightness = load(panels, (panel, last, lane)) + own[last]
            numbers = lane_numbers() + (panel * LANES + lane)
            better = (squares < least * lightness) & (numbers < live) & (numbers != seat)
            if bits(better):
                least = where(better, squares / lightness, least)
                seats = where(better, numbers, seats)
    cost, seat = least_lane(least, seats)
    return cost, centroids.seated[seat]


@inlined
def _merge_centroids(
    centroids: _Centroids, kept: int, gone: int, share: float, size: float, live: int
) -> None:
    panels, seat, freed = centroids.panels, centroids.seat_of[kept], centroids.seat_of[gone]
    own, other = panels[seat // LANES, :, seat % LANES], panels[freed // LANES, :, freed % LANES]
    for column in range(len(own) - 1):
        own[column] += (other[column] - own[column]) * (1 - share)
    own[-1] = 1 / size
    for column in range(len(own)):
        other[column] = panels[(live - 1) // LANES, column, (live - 1) % LANES]
    centroids.seated[freed] = centroids.seated[live - 1]
    centroids.seat_of[centroids.seated[freed]] = freed


@inlined
def _nearest_entry(row: Floats) -> tuple[float, int]:
    least, columns = broadcast(np.inf), broadcast(0.0)
    for at in range(0, len(row), WIDE_LANES):
        entries, numbers = load_wide(row, at, len(row) - at), lane_numbers() + at
        better = (entries < least) & (numbers < len(row))
        least, columns = where(better, entries, least), where(better, numbers, columns)
    return least_lane(least, columns)


@inlined
def _catch_up(table: _Table, edges: Edges, cluster: int, merges: int) -> None:
    row = table.distances[cluster]
    for merge in range(table.caught_up[cluster], merges):
        kept = unsigned(edges.rows[unsigned(merge), 0])
        gone = unsigned(edges.rows[unsigned(merge), 1])
        row[kept] = _joined(row[kept], row[gone], table.kept_share[unsigned(merge)], table.complete)
        row[gone] = np.inf
    table.caught_up[cluster] = merges


@inlined
def _merge_rows(
    table: _Table, edges: Edges, kept: int, gone: int, share: float, merges: int
) -> None:
    _catch_up(table, edges, kept, merges)
    _catch_up(table, edges, gone, merges)
    row, other = table.distances[kept], table.distances[gone]
    for column in range(len(row)):  # both their own entries become infinite
        row[column] = _joined(row[column], other[column], share, table.complete)
    table.kept_share[merges], table.caught_up[kept] = share, merges + 1


@inlined
def _joined(one: float, other: float, share: float, complete: bool) -> float:
    if complete or one == other:
        return max(one, other)
    return one * share + other * (1 - share)
