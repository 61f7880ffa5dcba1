"""Finds each row's nearest center, and keeps it up to date as the centers move.

This uses Yinyang bounds (Ding et al. 2015), where a group is one or more panels of centers. Each
row has an upper bound on the distance to its own center and, for each group, a lower bound on the
distance to the group's other centers. A group is skipped if its bound exceeds the upper bound.
"""

from typing import NamedTuple, Protocol

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, RowList, Singles
from kentron.algorithms.distances import sketch as sketching
from kentron.algorithms.distances.sketch import Sketch
from kentron.algorithms.kmeans.center_layout import arrange_centers
from kentron.algorithms.kmeans.scan import DOWN, UP, Block, CenterLayout, has_one_panel, scan
from kentron.algorithms.matrix.rows import Rows, aligned_zeros, as_rows
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.memory import spillable_zeros
from kentron.algorithms.runtime.simd import LANES, WIDE_LANES

BOUNDS_BUDGET = 256 << 20  # bytes of lower bounds; on many rows, groups are merged to fit
_MAX_GROUPS = 128  # every group costs each row one bound update per iteration
_WIDE_WORDS = 48  # from this row length on, smaller panels pay: they have fewer unused lanes
_WORD_BITS = 64  # rows whose flags are packed into one integer
_MAX_BLOCK_ROWS = 1024  # sizes the per-block arrays, which are on the stack
_MAX_LISTED = _MAX_BLOCK_ROWS + LANES  # a list is padded so that its last batch is full
_BLOCK_WORDS = 1 << 17  # 512 KiB of sketch per block, to stay in cache from panel to panel
_INFINITY = np.float32(np.inf)


class Sketched(Protocol):
    count: int
    rows: Rows

    @property
    def sketch(self) -> Sketch: ...


class _Bounds(NamedTuple):
    labels: Labels
    upper: Singles
    lower: Singles  # (blocks, groups, rows per block)
    drift: Singles  # (k,): how far each center last moved
    group_drift: Singles  # (groups,): the largest drift in each group
    scans: Indices  # (blocks,): row-panel comparisons in the last update, to predict the work


class Nearest:
    def __init__(self, points: Sketched, centers: Floats) -> None:
        self._points = points
        k, sketch = len(centers), points.sketch
        lanes = 16 if k <= 16 else 32 if k <= 32 or sketch.words.shape[1] >= _WIDE_WORDS else 64
        center_at = arrange_centers(centers, lanes)
        groups = max(1, min(len(center_at), _MAX_GROUPS, BOUNDS_BUDGET // (4 * points.count)))
        per_group = -(-len(center_at) // groups)
        groups = -(-len(center_at) // per_group)
        group_of = np.empty(k, np.int32)
        group_of[center_at.ravel()[:k]] = np.arange(k) // (lanes * per_group)
        panels = sketching.empty_panels(sketch, len(center_at), lanes)
        self._layout = CenterLayout(centers.copy(), center_at, panels, group_of, per_group)
        self._center_rows = as_rows(self._layout.centers)
        self._center_sketch = sketching.empty_sketch(k, sketch.origin, sketch.scale)

        length = min(_MAX_BLOCK_ROWS, max(256, _BLOCK_WORDS // sketch.words.shape[1]), points.count)
        length = -(-length // _WORD_BITS) * _WORD_BITS
        blocks = -(-points.count // length)
        self._bounds = _Bounds(
            spillable_zeros((blocks * length,), np.int32),
            spillable_zeros((blocks * length,), np.float32),
            aligned_zeros((blocks, groups, length), np.float32),
            np.zeros(k, np.float32),
            np.zeros(groups, np.float32),
            np.empty(blocks, np.int64),
        )
        self.labels = self._bounds.labels[: points.count]
        self._reset_bounds()
        self.update(centers)

    def update(self, centers: Floats) -> None:
        """Update `labels` for new (k, columns) positions of the centers."""
        rows, sketch, bounds = self._points.rows, self._points.sketch, self._bounds
        scans = _move_centers(centers, self._layout, self._center_rows, self._center_sketch, bounds)
        work = bounds.lower.size + scans * (sketch.words.shape[1] + 30)  # estimated cycles
        parallel_for(_assign, len(bounds.lower), work, rows, sketch, self._layout, bounds)

    def runner_up_distances(self) -> Floats:
        """Return each row's approximate squared distance to its second nearest center."""
        self._bounds.lower[:] = 0
        self._reset_bounds()
        self.update(self._layout.centers)
        nearest_other = self._bounds.lower.min(axis=1).ravel()[: self._points.count]
        distances: Floats = (nearest_other.astype(np.float64) / self._points.sketch.scale) ** 2
        return distances

    def _reset_bounds(self) -> None:
        bounds = self._bounds
        bounds.upper[: self._points.count] = np.inf
        bounds.upper[self._points.count :] = np.nan  # so that padding rows are never scanned
        bounds.scans[:] = bounds.lower.shape[2] * len(self._layout.center_at)


@kernel
def _move_centers(
    centers: Floats, layout: CenterLayout, rows: Rows, sketch: Sketch, bounds: _Bounds
) -> int:
    """Copy `centers` into the layout, record their drift, and return the last update's scans.

    `rows` is a view of `layout.centers`, and `sketch` is the sketch of those.
    """
    bounds.group_drift[:] = 0
    lanes = layout.center_at.shape[1]
    for position in range(len(centers)):
        panel, lane = position // lanes, position % lanes
        center = layout.center_at[panel, lane]
        squares, moved = simd.broadcast(0.0), 0
        for column in range(0, rows.width, WIDE_LANES):
            index, count = (center, column), rows.width - column
            cells = simd.load_wide(centers, index, count)
            shift = cells - simd.load_wide(layout.centers, index, count)
            moved |= simd.bits(shift != 0)
            squares = simd.multiply_add(shift * sketch.scale, shift * sketch.scale, squares)
            simd.store_wide(layout.centers, index, cells, count)
        distance = np.sqrt(simd.lane_sum(squares))
        bounds.drift[center] = np.float32(distance) * UP
        group, drift = layout.group_of[center], np.float32(min(distance, 1e38)) * UP
        bounds.group_drift[group] = max(bounds.group_drift[group], drift)
        if moved or layout.panels.slack[panel, lane] == 0:  # no slack means not yet sketched
            sketching.sketch_rows(rows, sketch, signed(center), center + 1)
            sketching.place_in_panel(sketch, center, layout.panels, panel, lane)
    return int(bounds.scans.sum())


@kernel
def _assign(
    rows: Rows, sketch: Sketch, layout: CenterLayout, bounds: _Bounds, start: int, stop: int
) -> None:
    listed = simd.scratch(_MAX_LISTED, np.uint32)
    own_group = simd.scratch(_MAX_BLOCK_ROWS, np.int32)  # -1 for a row whose label cannot change
    own_lower = simd.scratch(_MAX_BLOCK_ROWS, np.float32)
    _, groups, length = bounds.lower.shape
    for index in range(start, stop):
        base = index * length
        labels, upper = bounds.labels[base:], bounds.upper[base:]
        block = Block(base, labels, upper, bounds.lower[index], own_lower)
        count = _loosen(bounds, block, listed)
        bounds.scans[index] = 0
        if count == 0:
            continue
        if not has_one_panel(layout):
            own_group[:length] = -1
            for row in listed[:count]:
                slot = unsigned(row - base)
                own_group[slot] = layout.group_of[unsigned(labels[slot])]
                own_lower[slot] = _INFINITY
        # A row's own group comes first: it tightens the upper bound that prunes the others.
        for turn in range(2 * groups if groups > 1 else 1):
            group = turn % groups
            if not has_one_panel(layout):
                count = _list_rows(block, own_group, group, turn < groups, listed)
            listed[count : count + LANES] = base
            first = group * layout.panels_per_group
            for panel in range(first, min(first + layout.panels_per_group, len(layout.center_at))):
                scan(rows, sketch, layout, unsigned(panel), block, listed, count)
                bounds.scans[index] += count


@inlined
def _loosen(bounds: _Bounds, block: Block, listed: RowList) -> int:
    """Widen a block's bounds by the drift, list the rows that may change label, and count them."""
    count, (groups, length) = signed(0), block.lower.shape
    for first in range(0, length, _WORD_BITS):
        word = 0
        for slot in range(first, first + _WORD_BITS, LANES):
            drift = simd.gather(bounds.drift, simd.load(block.labels, slot))
            upper = (simd.load(block.upper, slot) + drift) * UP
            simd.store(block.upper, slot, upper)
            min_lower = simd.broadcast(_INFINITY)
            for group in range(groups):
                lower = (simd.load(block.lower, (group, slot)) - bounds.group_drift[group]) * DOWN
                simd.store(block.lower, (group, slot), simd.maximum(lower, 0))
                min_lower = simd.minimum(min_lower, lower)
            word |= simd.bits(min_lower <= upper) << (slot - first)
        count = _append(listed, count, block.base + first, word)
    return count


@inlined
def _list_rows(block: Block, own_group: Labels, group: int, is_own: bool, listed: RowList) -> int:
    """List the rows to compare with a group, reset their bounds for it, and count them."""
    count = signed(0)
    for first in range(0, block.lower.shape[1], _WORD_BITS):
        word = 0
        for slot in range(first, first + _WORD_BITS, LANES):
            groups, lower = simd.load(own_group, slot), simd.load(block.lower, (group, slot))
            wanted = groups == group
            if not is_own:
                wanted = (lower <= simd.load(block.upper, slot)) & (groups >= 0) & (groups != group)
            lower = simd.where(wanted, simd.broadcast(_INFINITY), lower)
            simd.store(block.lower, (group, slot), lower)
            word |= simd.bits(wanted) << (slot - first)
        count = _append(listed, count, block.base + first, word)
    return count


@inlined
def _append(listed: RowList, count: int, first_row: int, word: int) -> int:
    """Append the rows whose bits are set in `word`, and return the new length of the list."""
    if word == -1:
        for offset in range(_WORD_BITS):
            listed[unsigned(count + offset)] = first_row + offset
        return count + _WORD_BITS
    while word:
        listed[unsigned(count)] = first_row + simd.lowest_bit(word)
        count += 1
        word &= word - 1
    return count
