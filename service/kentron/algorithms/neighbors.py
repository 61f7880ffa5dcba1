"""Each row's nearest others, without ever holding all the distances."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.compiler import inlined, kernel, whole
from kentron.algorithms.distances import Distances
from kentron.algorithms.vectors import WIDE_LANES, bits, load_wide, lowest_bit

NOBODY = -1


def nearest_neighbors(distances: Distances, count: int, skip_self: bool) -> tuple[Indices, Floats]:
    """Nearest first, and of equals the earliest. Where too few are defined: NOBODY, at infinity."""
    neighbors = np.full((distances.height, count), NOBODY)
    lengths = np.full((distances.height, count), np.inf)
    distances.each_block(lambda top, block: _select(block, top, skip_self, neighbors, lengths))
    return neighbors, lengths


@kernel
def _select(block: Floats, top: int, skip_self: bool, neighbors: Indices, lengths: Floats) -> None:
    for row in range(top, top + len(block)):
        if skip_self:
            block[row - top, row] = np.nan
        keep_nearest(block[row - top], block[0, :0], neighbors[row], lengths[row])


@inlined
def keep_nearest(distances: Floats, eligible: Floats, neighbors: Indices, lengths: Floats) -> None:
    """Fill `neighbors` and `lengths` in order, passing over any gaps in `eligible`."""
    bound = np.inf
    for first in range(0, len(distances), WIDE_LANES):
        count = min(WIDE_LANES, len(distances) - first)
        nearer = bits(load_wide(distances, first, count) < bound) & ((1 << count) - 1)
        while nearer:
            other = first + lowest_bit(nearer)
            nearer &= nearer - 1
            if distances[other] < bound and not (len(eligible) and np.isnan(eligible[other])):
                sift_in(neighbors, lengths, other, distances[other])
                bound = lengths[0]
    sort_heap(neighbors, lengths)


@inlined
def sift_in(neighbors: Indices, lengths: Floats, other: int, length: float) -> None:
    """Replace the top of a heap whose top is its farthest entry."""
    at = whole(0)
    while 2 * at + 1 < len(lengths):
        child = 2 * at + 1
        if child + 1 < len(lengths) and (lengths[child + 1], neighbors[child + 1]) > (
            lengths[child],
            neighbors[child],
        ):
            child += 1
        if (lengths[child], neighbors[child]) <= (length, other):
            break
        lengths[at], neighbors[at], at = lengths[child], neighbors[child], child
    lengths[at], neighbors[at] = length, other


@inlined
def sort_heap(neighbors: Indices, lengths: Floats) -> None:
    for end in range(len(lengths) - 1, 0, -1):
        other, length = neighbors[end], lengths[end]
        neighbors[end], lengths[end] = neighbors[0], lengths[0]
        sift_in(neighbors[:end], lengths[:end], other, length)
