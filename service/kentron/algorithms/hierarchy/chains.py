"""Ward, average and complete linkage by the nearest-neighbour chain (Müllner 2011).

The chain grows from each cluster to its nearest until two are each other's, and those merge.
Ward works on centroids, in linear memory. The others work on the distance matrix, where a row
catches up on the merges that it missed when it is next read: nothing walks down a column.
"""

import math
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Matrix
from kentron.algorithms.hierarchy.centroids import (
    Centroids,
    cheapest_partner,
    merge_centroids,
    reseated,
    seat_rows,
)
from kentron.algorithms.hierarchy.tree import Edges
from kentron.algorithms.matrix.columns import typical_frame
from kentron.algorithms.matrix.rows import as_rows
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import report
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
    broadcast,
    lane_numbers,
    least_lane,
    load_wide,
    where,
)
from kentron.errors import DataError

_WORK_BETWEEN_REPORTS = 3e7
_FEWEST_STEPS = 16
_LARGEST_EXPONENT = 470  # so that squares stay finite, and those of far smaller cells above zero
_OCCUPANCY, _FEW_CLUSTERS = 0.7, 200


class _Chain(NamedTuple):
    links: Indices  # clusters, each known by one of its rows
    lengths: Floats  # to each link from the one before
    linked: Flags
    sizes: Floats
    counts: Indices  # links, merges


class _Table(NamedTuple):
    distances: Floats
    caught_up: Indices  # the merges that each row has seen
    kept_share: Floats  # of each merge's size
    complete: bool


_NO_PANELS, _NO_SEATS = np.empty((0, 0, 0)), np.empty(0, np.int64)
_NO_CENTROIDS = Centroids(_NO_PANELS, _NO_PANELS, _NO_PANELS, _NO_SEATS, _NO_SEATS, np.empty(0))
_NO_TABLE = _Table(np.empty((0, 0)), np.empty(0, np.int64), np.empty(0), complete=False)


def ward(values: Matrix) -> Edges:
    origin, _ = typical_frame(as_rows(values))
    with np.errstate(over="ignore"):
        cells = values - origin
    if not (largest := np.abs(cells).max()) < 1e300:
        raise DataError("The values are too large: their differences would overflow float64.")
    exponent = _LARGEST_EXPONENT - math.frexp(largest)[1]
    centroids = seat_rows(np.ldexp(cells, exponent, out=cells))
    edges = _agglomerate(len(values), values.shape[1], centroids, _NO_TABLE)
    return Edges(edges.rows, np.ldexp(np.sqrt(2 * edges.heights), -exponent))


def from_matrix(distances: Floats, complete: bool) -> Edges:
    """Average or complete linkage. The matrix is used up."""
    count = len(distances)
    np.fill_diagonal(distances, np.inf)
    table = _Table(distances, np.zeros(count, np.int64), np.empty(count), complete)
    return _agglomerate(count, 8, _NO_CENTROIDS, table)


def _agglomerate(count: int, width: int, centroids: Centroids, table: _Table) -> Edges:
    edges = Edges.blank(count)
    chain = _Chain(
        links=np.zeros(count, np.int64),
        lengths=np.empty(count),
        linked=np.zeros(count, bool),
        sizes=np.ones(count),
        counts=np.zeros(2, np.int64),
    )
    while (live := count - chain.counts[1]) > 1:
        report(1 - live / count)
        if live > _FEW_CLUSTERS and live < _OCCUPANCY * len(centroids.seated):
            centroids = reseated(centroids)
        steps = min(_WORK_BETWEEN_REPORTS // (live * width), live // 8) + _FEWEST_STEPS
        _follow(chain, centroids, table, edges, int(steps))
    return edges.ascending()


@kernel
def _follow(chain: _Chain, centroids: Centroids, table: _Table, edges: Edges, steps: int) -> None:
    depth, merges = chain.counts[0], chain.counts[1]
    last = min(merges + steps, len(edges.heights))
    while merges < last:
        if depth == 0:  # row 0 outlives every merge
            chain.links[0], chain.lengths[0], chain.linked[0], depth = 0, np.inf, True, 1
        tip, is_ward = chain.links[depth - 1], len(centroids.seated) > 0
        if is_ward:
            length, nearest = cheapest_partner(centroids, tip, chain.lengths[depth - 1])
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
        if is_ward:
            live = len(edges.heights) - merges
            merge_centroids(centroids, kept, gone, share, chain.sizes[kept], live)
        else:
            _merge_rows(table, edges, kept, gone, share, merges)
        chain.linked[kept] = chain.linked[gone] = False
        depth, merges = depth - 2, merges + 1
    chain.counts[0], chain.counts[1] = depth, merges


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
