"""The rows as the density methods see them, and their core distances.

Rows that coincide become one point with a count. Points are numbered in the order of a k-d tree, so
that neighbours are also near each other in memory.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.distances.spaces import RowSpace, Space, straightened
from kentron.algorithms.distances.sphere import chord_of, to_arcs
from kentron.algorithms.hierarchy.spanning import CACHED_NEIGHBORS
from kentron.algorithms.matrix.rows import as_rows, distinct_rows, first_copies
from kentron.algorithms.neighbors import NO_NEIGHBOR, Index, best_index, nearest_neighbors
from kentron.algorithms.neighbors.cells import stratified_order
from kentron.algorithms.neighbors.search import Search, empty_search
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for, report

_SAMPLE_ROWS = 8192  # are checked for copies, since hashing all the rows is slow
_MIN_COPIES = 0.01  # of that sample; with fewer, merging them saves less than it costs
_BLOCK_NEIGHBORS = 1 << 20  # are held at a time: 16 MiB, whatever `min_samples` is


class Points(NamedTuple):
    space: Space
    counts: Indices  # (points,): how many rows each stands for
    of_row: Indices  # (rows,): each row's point
    rows: Indices  # (points,): one of each point's rows
    are_chords: bool  # the rows' distances are the arcs over those of `space`

    @staticmethod
    def of(given: Space) -> Points:
        rows, counts = np.arange(given.count), np.ones(given.count, np.int64)
        if not isinstance(space := straightened(given), RowSpace):
            return Points(space, counts, rows, rows, are_chords=False)
        firsts, distinct = None, space
        if _has_many_copies(space):
            firsts = first_copies(as_rows(space.values))
            rows = np.flatnonzero(firsts == rows)
            distinct = space.subset(rows)
        if not distinct.packs_bits:
            rows = rows[stratified_order(distinct.coordinates, distinct.params)]
        of_row = np.empty(given.count, np.int64)
        of_row[rows] = np.arange(len(rows))
        if firsts is not None:
            counts = np.bincount(of_row := of_row[firsts])
        return Points(space.subset(rows), counts, of_row, rows, space is not given)

    def to_given_units(self, lengths: Floats) -> Floats:
        return to_arcs(lengths.copy()) if self.are_chords else lengths

    def from_given_units(self, length: float) -> float:
        return chord_of(length) if self.are_chords else length

    def best_index(self, min_samples: int) -> Index | None:
        return best_index(self.space.between(), self._searched(min_samples), is_sorted=True)

    def core_distances(
        self, min_samples: int, index: Index | None, wanted: Indices, cache: Search | None = None
    ) -> Floats:
        """Return the radius within which each of the ascending `wanted` points has `min_samples`
        rows, its own included. A `cache` receives each one's nearest others.
        """
        total, radii = self.space.count, np.empty(len(wanted))
        count = self._searched(min_samples) if cache else min(max(min_samples - 1, 1), total)
        step, groups = max(_BLOCK_NEIGHBORS // count, 1), np.arange(total, dtype=np.int32)
        search = empty_search(index.distances, count, groups, min(step, total)) if index else None
        for first in range(0, total, step):
            report(first / total)
            start, stop = wanted.searchsorted([first, first + step])
            if not len(block := wanted[start:stop]):
                continue
            if index and search:
                index.run(search._replace(first=first), block, groups)
                neighbors, dists, slots = search.neighbors, search.dists, block - first
            else:  # these lists are one longer, since they may hold the point itself
                between = self.space.between(block)
                neighbors, dists = nearest_neighbors(between, min(count + 1, total), False)
                slots = np.arange(len(block))
            found = block, slots, neighbors, dists, self.counts, min_samples, radii[start:stop]
            parallel_for(_measure_cores, len(block), 4 * count * len(block), *found)
            if cache:
                kept = np.s_[: len(block), :CACHED_NEIGHBORS]
                cache.neighbors[start:stop], cache.dists[start:stop] = neighbors[kept], dists[kept]
        return radii

    def _searched(self, min_samples: int) -> int:
        return max(min(min_samples, self.space.count) - 1, CACHED_NEIGHBORS)


def _has_many_copies(space: RowSpace) -> bool:
    sample = space.values
    if space.count > _SAMPLE_ROWS:
        sample = sample[np.random.default_rng(0).choice(space.count, _SAMPLE_ROWS, replace=False)]
    return len(distinct_rows(as_rows(sample), len(sample))) < (1 - _MIN_COPIES) * len(sample)


@kernel
def _measure_cores(
    points: Indices,
    slots: Indices,
    neighbors: Indices,
    dists: Floats,
    counts: Indices,
    min_samples: int,
    radii: Floats,
    start: int,
    stop: int,
) -> None:
    for at in range(start, stop):
        point, slot = points[at], unsigned(slots[at])
        radius, lacking = 0.0, min_samples - counts[point]
        for entry in range(dists.shape[1]):
            other = neighbors[slot, entry]
            if lacking > 0 and other != NO_NEIGHBOR and other != point:
                radius, lacking = dists[slot, entry], lacking - counts[unsigned(other)]
        radii[at] = np.inf if lacking > 0 else radius
