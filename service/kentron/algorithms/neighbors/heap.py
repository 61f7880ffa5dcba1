"""The nearest few of many, in a heap whose top is the farthest. Of equals the earliest stay.

A short heap is a chain, farthest first, into which vectors sift a row without a branch.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.matrix.rows import aligned
from kentron.algorithms.runtime.compiler import inlined, unsigned, whole
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
    Vector,
    bits,
    broadcast,
    lane_numbers,
    load,
    load_wide,
    lowest_bit,
    shifted_down,
    store,
    where,
)

NOBODY = -1
_LONGEST_CHAIN = 128


class Heap(NamedTuple):
    """The arrays fill whole vectors."""

    rows: Indices
    lengths: Floats
    size: int


def blank_heap(size: int, *copies: int) -> Heap:
    """With `copies`, the arrays have a leading axis: see `heap_at`."""
    rows, lengths = aligned((2, *copies, -(-size // WIDE_LANES) * WIDE_LANES), np.float64)
    return Heap(rows.view(np.int64), lengths, size)


def sifting_work(count: int, offers: int) -> float:
    """Rough cycles to keep the nearest `count` of `offers` that come in no order."""
    return float(min(60 + count, 130) * count * np.log(max(offers / count, 2)))


@inlined
def heap_at(heaps: Heap, at: int) -> Heap:
    return Heap(heaps.rows[at], heaps.lengths[at], heaps.size)


@inlined
def clear(heap: Heap, limit: float) -> None:
    """Only rows nearer than `limit` will enter."""
    for at in range(0, heap.size, WIDE_LANES):
        store(heap.rows, at, broadcast(whole(NOBODY)))
        store(heap.lengths, at, where(lane_numbers() < heap.size - at, broadcast(limit), -np.inf))


@inlined
def follows(length: Vector, row: Vector, other_length: Vector, other: Vector) -> Vector:
    """For scalars too. It has no short circuits, whose branches no processor could predict."""
    return (length > other_length) | ((length == other_length) & (row > other))


@inlined
def sift_in(heap: Heap, row: int, length: float) -> None:
    """The row replaces the top, if the top follows it."""
    if heap.size > _LONGEST_CHAIN:
        if follows(heap.lengths[0], heap.rows[0], length, row):
            _sift_down(heap, heap.size, row, length)
        return
    nearer_rows, nearer_lengths = broadcast(whole(NOBODY)), broadcast(-np.inf)
    for at in range(len(heap.rows) - WIDE_LANES, -1, -WIDE_LANES):
        rows, lengths = load(heap.rows, at), load(heap.lengths, at)
        next_rows = shifted_down(rows, nearer_rows)
        next_lengths = shifted_down(lengths, nearer_lengths)
        leaves = follows(lengths, rows, length, row)
        arrives = follows(next_lengths, next_rows, length, row)
        store(heap.rows, at, where(leaves, where(arrives, next_rows, row), rows))
        store(heap.lengths, at, where(leaves, where(arrives, next_lengths, length), lengths))
        nearer_rows, nearer_lengths = rows, lengths


@inlined
def _sift_down(heap: Heap, size: int, row: int, length: float) -> None:
    rows, lengths, at = heap.rows, heap.lengths, unsigned(0)
    while 2 * at + 1 < size:
        left, right = unsigned(2 * at + 1), unsigned(min(2 * at + 2, size - 1))
        child = unsigned(left + follows(lengths[right], rows[right], lengths[left], rows[left]))
        if not follows(lengths[child], rows[child], length, row):
            break
        lengths[at], rows[at] = lengths[child], rows[child]
        at = child
    lengths[at], rows[at] = length, row


@inlined
def drain(heap: Heap, rows: Indices, lengths: Floats) -> None:
    """Write out what the heap holds, nearest first."""
    for taken in range(heap.size):
        last = unsigned(heap.size - 1 - taken)
        if heap.size > _LONGEST_CHAIN:
            rows[last], lengths[last] = heap.rows[0], heap.lengths[0]
            _sift_down(heap, whole(last), heap.rows[last], heap.lengths[last])
        else:
            rows[last], lengths[last] = heap.rows[taken], heap.lengths[taken]


@inlined
def keep_nearest(distances: Floats, eligible: Floats, heap: Heap) -> None:
    """Fill the heap anew, passing over any gaps in `eligible`."""
    bound = np.inf
    clear(heap, bound)
    for first in range(0, len(distances), WIDE_LANES):
        count = len(distances) - first
        nearer = bits((load_wide(distances, first, count) < bound) & (lane_numbers() < count))
        while nearer:
            row = first + lowest_bit(nearer)
            nearer &= nearer - 1
            if not (len(eligible) and np.isnan(eligible[unsigned(row)])):
                sift_in(heap, row, distances[unsigned(row)])
                bound = heap.lengths[0]
