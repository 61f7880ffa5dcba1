"""Ward, average, weighted and complete linkage by the nearest-neighbour chain (Müllner 2011).

The chain grows from each cluster to its nearest neighbour until two are mutually nearest, and those
merge. Ward works on centroids, in linear memory. The others work on the distance matrix. A row of
it catches up on past merges when it is next read, which avoids slow walks down its columns.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Matrix
from kentron.algorithms.hierarchy.centroids import (
    Centroids,
    cheapest_partner,
    merge_centroids,
    scaled_centroids,
)
from kentron.algorithms.hierarchy.tree import Edges
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.execution import report
from kentron.algorithms.runtime.simd import WIDE_LANES

_WORK_BETWEEN_REPORTS = 3e7  # merges × clusters × columns: a fraction of a second
_MIN_MERGES = 16  # per kernel call, to amortise the cost of the call


class _Chain(NamedTuple):
    links: Indices  # the clusters on the chain, each identified by one of its rows
    dists: Floats  # the distance to each link from the one before it
    linked: Flags  # whether each cluster is on the chain
    sizes: Floats
    counts: Indices  # the chain's depth and the number of merges, kept between kernel calls


class _LazyMatrix(NamedTuple):
    distances: Floats
    merges_applied: Indices  # how many merges each row of `distances` reflects
    kept_share: Floats  # for each merge, the fraction of its rows that the kept cluster had
    complete: bool
    weighted: bool = False  # the two parts of a cluster count equally, whatever their sizes


_NO_PANELS, _NO_SLOTS = np.empty((0, 0, 0)), np.empty(0, np.int64)
_NO_CENTROIDS = Centroids(_NO_PANELS, _NO_PANELS, _NO_PANELS, _NO_SLOTS, _NO_SLOTS, np.empty(0))
_NO_MATRIX = _LazyMatrix(np.empty((0, 0)), np.empty(0, np.int64), np.empty(0), complete=False)


def ward(values: Matrix) -> Edges:
    centroids, exponent = scaled_centroids(values)
    edges = _agglomerate(len(values), values.shape[1], centroids, _NO_MATRIX)
    return Edges(edges.rows, np.ldexp(np.sqrt(2 * edges.heights), -exponent))


def matrix_linkage(distances: Floats, complete: bool, weighted: bool = False) -> Edges:
    """Run average, weighted or complete linkage, overwriting `distances`."""
    count = len(distances)
    np.fill_diagonal(distances, np.inf)
    matrix = _LazyMatrix(distances, np.zeros(count, np.int64), np.empty(count), complete, weighted)
    return _agglomerate(count, 8, _NO_CENTROIDS, matrix)  # the width only paces progress reports


def _agglomerate(count: int, width: int, centroids: Centroids, matrix: _LazyMatrix) -> Edges:
    edges = Edges.empty(count)
    chain = _Chain(
        links=np.zeros(count, np.int64),
        dists=np.empty(count),
        linked=np.zeros(count, bool),
        sizes=np.ones(count),
        counts=np.zeros(2, np.int64),
    )
    while (live := count - chain.counts[1]) > 1:
        centroids = centroids.compacted(live)
        steps = int(min(_WORK_BETWEEN_REPORTS // (live * width), live // 8)) + _MIN_MERGES
        last = min(chain.counts[1] + steps, count - 1)
        while chain.counts[1] < last:  # a merge takes 3 searches on average, but may take many
            report(1 - live / count)
            _extend_chain(chain, centroids, matrix, edges, last, 4 * steps)
    return edges.ascending()


@kernel
def _extend_chain(
    chain: _Chain, centroids: Centroids, matrix: _LazyMatrix, edges: Edges, last: int, searches: int
) -> None:
    """Continue until there are `last` merges, or the budget of `searches` is spent."""
    depth, merges = chain.counts[0], chain.counts[1]
    while merges < last and searches:
        searches -= 1
        if depth == 0:  # cluster 0 is never absorbed
            chain.links[0], chain.dists[0], chain.linked[0], depth = 0, np.inf, True, 1
        tip, is_ward = chain.links[depth - 1], len(centroids.cluster_at) > 0
        if is_ward:
            dist, nearest = cheapest_partner(centroids, tip, chain.dists[depth - 1])
        else:
            _catch_up(matrix, edges, tip, merges)
            dist, nearest = _nearest_entry(matrix.distances[tip])
        # Rounding may favour a link further back, which must not be entered twice.
        if dist < chain.dists[depth - 1] and not chain.linked[nearest]:
            chain.links[depth], chain.dists[depth], chain.linked[nearest] = nearest, dist, True
            depth += 1
            continue
        kept, absorbed = min(tip, chain.links[depth - 2]), max(tip, chain.links[depth - 2])
        share = chain.sizes[kept] / (chain.sizes[kept] + chain.sizes[absorbed])
        chain.sizes[kept] += chain.sizes[absorbed]
        edges.rows[merges, 0], edges.rows[merges, 1] = kept, absorbed
        edges.heights[merges] = chain.dists[depth - 1]
        if is_ward:
            live = len(edges.heights) - merges
            merge_centroids(centroids, kept, absorbed, share, chain.sizes[kept], live)
        else:
            _merge_rows(matrix, edges, kept, absorbed, 0.5 if matrix.weighted else share, merges)
        chain.linked[kept] = chain.linked[absorbed] = False
        depth, merges = depth - 2, merges + 1
    chain.counts[0], chain.counts[1] = depth, merges


@inlined
def _nearest_entry(row: Floats) -> tuple[float, int]:
    least, columns = simd.broadcast(np.inf), simd.broadcast(0.0)
    for start in range(0, len(row), WIDE_LANES):
        entries, indices = simd.load_wide(row, start, len(row) - start), simd.lane_numbers() + start
        better = (entries < least) & (indices < len(row))
        least, columns = simd.where(better, entries, least), simd.where(better, indices, columns)
    return simd.lane_argmin(least, columns)


@inlined
def _catch_up(matrix: _LazyMatrix, edges: Edges, cluster: int, merges: int) -> None:
    row = matrix.distances[cluster]
    for merge in range(matrix.merges_applied[cluster], merges):
        kept = unsigned(edges.rows[unsigned(merge), 0])
        absorbed = unsigned(edges.rows[unsigned(merge), 1])
        share = matrix.kept_share[unsigned(merge)]
        row[kept] = _combined(row[kept], row[absorbed], share, matrix.complete)
        row[absorbed] = np.inf
    matrix.merges_applied[cluster] = merges


@inlined
def _merge_rows(
    matrix: _LazyMatrix, edges: Edges, kept: int, absorbed: int, share: float, merges: int
) -> None:
    _catch_up(matrix, edges, kept, merges)
    _catch_up(matrix, edges, absorbed, merges)
    row, other = matrix.distances[kept], matrix.distances[absorbed]
    for column in range(len(row)):  # the entries of both clusters become infinite
        row[column] = _combined(row[column], other[column], share, matrix.complete)
    matrix.kept_share[merges], matrix.merges_applied[kept] = share, merges + 1


@inlined
def _combined(one: float, other: float, share: float, complete: bool) -> float:
    """Return the distance to the union of two clusters (the Lance-Williams update)."""
    if complete or one == other:
        return max(one, other)
    return one * share + other * (1 - share)
