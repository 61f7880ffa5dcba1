"""A bounded max-heap that keeps the nearest rows seen so far. Ties go to the lower index.

A small heap is kept fully sorted, farthest first, so that vectors can insert without branching.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.matrix.rows import aligned_zeros
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, signed, unsigned
from kentron.algorithms.runtime.simd import WIDE_LANES, Vector

NO_NEIGHBOR = -1
_MAX_SORTED_SIZE = 128  # entries; insertion is linear in a sorted heap, so larger ones are binary


class Heap(NamedTuple):
    """Entry 0 is the farthest. The arrays are padded to whole vectors."""

    rows: Indices
    dists: Floats
    size: int


def empty_heap(size: int, *copies: int) -> Heap:
    """With `copies`, allocate several heaps along a leading axis, for `heap_at` to index."""
    rows, dists = aligned_zeros((2, *copies, -(-size // WIDE_LANES) * WIDE_LANES), np.float64)
    return Heap(rows.view(np.int64), dists, size)


def heap_work(count: int, candidates: int) -> float:
    """Estimate the cycles to keep the nearest `count` of `candidates` in random order."""
    return float(min(60 + count, 130) * count * np.log(max(candidates / count, 2)))


@inlined
def heap_at(heaps: Heap, index: int) -> Heap:
    return Heap(heaps.rows[index], heaps.dists[index], heaps.size)


@inlined
def clear(heap: Heap, limit: float) -> None:
    """Empty the heap, so that it accepts only rows nearer than `limit`."""
    for slot in range(0, heap.size, WIDE_LANES):
        simd.store(heap.rows, slot, simd.broadcast(signed(NO_NEIGHBOR)))
        in_use = simd.lane_numbers() < heap.size - slot
        simd.store(heap.dists, slot, simd.where(in_use, simd.broadcast(limit), -np.inf))


@inlined
def ranks_after(dist: Vector, row: Vector, other_dist: Vector, other: Vector) -> Vector:
    """Return (dist, row) > (other_dist, other), for vectors or scalars, without branching."""
    return (dist > other_dist) | ((dist == other_dist) & (row > other))


@inlined
def push(heap: Heap, row: int, dist: float) -> None:
    """Insert a row and evict the farthest one, unless the new row ranks after it."""
    if heap.size > _MAX_SORTED_SIZE:
        if ranks_after(heap.dists[0], heap.rows[0], dist, row):
            _sift_down(heap, heap.size, row, dist)
        return
    nearer_rows, nearer_dists = simd.broadcast(signed(NO_NEIGHBOR)), simd.broadcast(-np.inf)
    for slot in range(len(heap.rows) - WIDE_LANES, -1, -WIDE_LANES):
        rows, dists = simd.load(heap.rows, slot), simd.load(heap.dists, slot)
        next_rows = simd.shifted_down(rows, nearer_rows)
        next_dists = simd.shifted_down(dists, nearer_dists)
        moves = ranks_after(dists, rows, dist, row)
        next_moves = ranks_after(next_dists, next_rows, dist, row)
        simd.store(heap.rows, slot, simd.where(moves, simd.where(next_moves, next_rows, row), rows))
        new_dists = simd.where(moves, simd.where(next_moves, next_dists, dist), dists)
        simd.store(heap.dists, slot, new_dists)
        nearer_rows, nearer_dists = rows, dists


@inlined
def _sift_down(heap: Heap, size: int, row: int, dist: float) -> None:
    rows, dists, node = heap.rows, heap.dists, unsigned(0)
    while 2 * node + 1 < size:
        left, right = unsigned(2 * node + 1), unsigned(min(2 * node + 2, size - 1))
        child = unsigned(left + ranks_after(dists[right], rows[right], dists[left], rows[left]))
        if not ranks_after(dists[child], rows[child], dist, row):
            break
        dists[node], rows[node] = dists[child], rows[child]
        node = child
    dists[node], rows[node] = dist, row


@inlined
def drain(heap: Heap, rows: Indices, dists: Floats) -> None:
    """Write out the heap's entries, nearest first. The heap must be cleared before it is reused."""
    for taken in range(heap.size):
        last = unsigned(heap.size - 1 - taken)
        if heap.size > _MAX_SORTED_SIZE:
            rows[last], dists[last] = heap.rows[0], heap.dists[0]
            _sift_down(heap, signed(last), heap.rows[last], heap.dists[last])
        else:
            rows[last], dists[last] = heap.rows[taken], heap.dists[taken]


@inlined
def keep_nearest(distances: Floats, eligible: Floats, heap: Heap) -> None:
    """Refill the heap from `distances`, skipping rows whose entry in `eligible`, if any, is NaN."""
    bound = np.inf
    clear(heap, bound)
    for first in range(0, len(distances), WIDE_LANES):
        count = len(distances) - first
        dists = simd.load_wide(distances, first, count)
        nearer = simd.bits((dists < bound) & (simd.lane_numbers() < count))
        while nearer:
            row = first + simd.lowest_bit(nearer)
            nearer &= nearer - 1
            if not (len(eligible) and np.isnan(eligible[unsigned(row)])):
                push(heap, row, distances[unsigned(row)])
                bound = heap.dists[0]
