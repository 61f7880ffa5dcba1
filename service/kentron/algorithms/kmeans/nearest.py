"""Each row's nearest center, kept up to date as the centers move.

Yinyang bounds (Ding et al. 2015), with one or more panels as a group. Each row has an upper
bound on the distance to its own center and, for each group, a lower bound on the distance to
the group's other centers. A row is measured only against groups whose bound is not above its own.
"""

from typing import NamedTuple, Protocol

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Listed, Singles
from kentron.algorithms.distances.sketch import Sketch, blank_sketch, draw, place, vacant_panels
from kentron.algorithms.kmeans.center_layout import seat
from kentron.algorithms.kmeans.scan import DOWN, UP, Block, CenterLayout, has_one_panel, scan
from kentron.algorithms.matrix.rows import Rows, aligned, as_rows
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned, whole
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.memory import spillable_zeros
from kentron.algorithms.runtime.vectors import (
    LANES,
    WIDE_LANES,
    bits,
    broadcast,
    gather,
    lane_sum,
    load,
    load_wide,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    scratch,
    store,
    store_wide,
    where,
)

BOUNDS_BUDGET = 256 << 20
_MOST_GROUPS = 128
_WORD = 64
_LONGEST_BLOCK = 1024
_LONGEST_LIST = _LONGEST_BLOCK + LANES
_BLOCK_WORDS = 1 << 17
_INFINITY = np.float32(np.inf)


class Sketched(Protocol):
    count: int
    rows: Rows
    sketch: Sketch


class _Bounds(NamedTuple):
    labels: Labels
    upper: Singles
    lower: Singles  # block, group, row in the block
    drift: Singles  # how far each center last moved
    group_drift: Singles
    scans: Indices  # the work that each block last took


class Nearest:
    def __init__(self, points: Sketched, centers: Floats) -> None:
        self._points = points
        k, sketch = len(centers), points.sketch
        lanes = 16 if k <= 16 else 32 if k <= 32 else 64
        seats = seat(centers, lanes)
        groups = max(1, min(len(seats), _MOST_GROUPS, BOUNDS_BUDGET // (4 * points.count)))
        per_group = -(-len(seats) // groups)
        groups = -(-len(seats) // per_group)
        group_of = np.empty(k, np.int32)
        group_of[seats.ravel()[:k]] = np.arange(k) // (lanes * per_group)
        panels = vacant_panels(sketch, len(seats), lanes)
        self._seating = CenterLayout(centers.copy(), seats, panels, group_of, per_group)
        self._center_rows = as_rows(self._seating.centers)
        self._center_sketch = blank_sketch(k, sketch.origin, sketch.scale)

        length = min(_LONGEST_BLOCK, max(256, _BLOCK_WORDS // sketch.words.shape[1]), points.count)
        length = -(-length // _WORD) * _WORD
        blocks = -(-points.count // length)
        self._bounds = _Bounds(
            spillable_zeros((blocks * length,), np.int32),
            spillable_zeros((blocks * length,), np.float32),
            aligned((blocks, groups, length), np.float32),
            np.zeros(k, np.float32),
            np.zeros(groups, np.float32),
            np.empty(blocks, np.int64),
        )
        self.labels = self._bounds.labels[: points.count]
        self._forget()
        self.follow(centers)

    def follow(self, centers: Floats) -> None:
        """Update `labels` for the centers' new places."""
        rows, sketch, bounds = self._points.rows, self._points.sketch, self._bounds
        scans = _move(centers, self._seating, self._center_rows, self._center_sketch, bounds)
        work = bounds.lower.size + scans * (sketch.words.shape[1] + 30)
        parallel_for(_assign, len(bounds.lower), work, rows, sketch, self._seating, bounds)

    def runner_up_distances(self) -> Floats:
        """Each row's squared distance to its second nearest center, to the sketch's precision."""
        self._bounds.lower[:] = 0
        self._forget()
        self.follow(self._seating.centers)
        nearest_other = self._bounds.lower.min(axis=1).ravel()[: self._points.count]
        distances: Floats = (nearest_other.astype(np.float64) / self._points.sketch.scale) ** 2
        return distances

    def _forget(self) -> None:
        bounds = self._bounds
        bounds.upper[: self._points.count] = np.inf
        bounds.upper[self._points.count :] = np.nan  # padding is never in doubt
        bounds.scans[:] = bounds.lower.shape[2] * len(self._seating.seats)


@kernel
def _move(
    centers: Floats, seating: CenterLayout, rows: Rows, sketch: Sketch, bounds: _Bounds
) -> int:
    """`rows` is a view of the seated centers, and `sketch` is theirs. Returns the last scans."""
    bounds.group_drift[:] = 0
    lanes = seating.seats.shape[1]
    for position in range(len(centers)):
        panel, lane = position // lanes, position % lanes
        center = seating.seats[panel, lane]
        squares, moved = broadcast(0.0), 0
        for column in range(0, rows.width, WIDE_LANES):
            at, count = (center, column), rows.width - column
            cells = load_wide(centers, at, count)
            shift = cells - load_wide(seating.centers, at, count)
            moved |= bits(shift != 0)
            squares = multiply_add(shift * sketch.scale, shift * sketch.scale, squares)
            store_wide(seating.centers, at, cells, count)
        distance = np.sqrt(lane_sum(squares))
        bounds.drift[center] = np.float32(distance) * UP
        group, drift = seating.group_of[center], np.float32(min(distance, 1e38)) * UP
        bounds.group_drift[group] = max(bounds.group_drift[group], drift)
        if moved or seating.panels.slack[panel, lane] == 0:  # only a vacant seat has none
            draw(rows, sketch, whole(center), center + 1)
            place(sketch, center, seating.panels, panel, lane)
    return int(bounds.scans.sum())


@kernel
def _assign(
    rows: Rows, sketch: Sketch, seating: CenterLayout, bounds: _Bounds, start: int, stop: int
) -> None:
    listed = scratch(_LONGEST_LIST, np.uint32)
    home = scratch(_LONGEST_BLOCK, np.int32)  # a row's own group, or -1 if its label stands
    leading = scratch(_LONGEST_BLOCK, np.float32)
    _, groups, length = bounds.lower.shape
    for index in range(start, stop):
        base = index * length
        labels, upper = bounds.labels[base:], bounds.upper[base:]
        block = Block(base, labels, upper, bounds.lower[index], leading)
        count = _loosen(bounds, block, listed)
        bounds.scans[index] = 0
        if count == 0:
            continue
        if not has_one_panel(seating):
            home[:length] = -1
            for row in listed[:count]:
                slot = unsigned(row - base)
                home[slot], leading[slot] = seating.group_of[unsigned(labels[slot])], _INFINITY
        # A row's own group comes first: it tightens the upper bound that prunes the others.
        for visit in range(2 * groups if groups > 1 else 1):
            group = visit % groups
            if not has_one_panel(seating):
                count = _list_visitors(block, home, group, visit < groups, listed)
            listed[count : count + LANES] = base
            first = group * seating.panels_per_group
            for panel in range(first, min(first + seating.panels_per_group, len(seating.seats))):
                scan(rows, sketch, seating, unsigned(panel), block, listed, count)
                bounds.scans[index] += count


@inlined
def _loosen(bounds: _Bounds, block: Block, listed: Listed) -> int:
    """Widen a block's bounds by the drift, and list the rows whose label is now in doubt."""
    count, (groups, length) = whole(0), block.lower.shape
    for first in range(0, length, _WORD):
        word = 0
        for slot in range(first, first + _WORD, LANES):
            upper = (load(block.upper, slot) + gather(bounds.drift, load(block.labels, slot))) * UP
            store(block.upper, slot, upper)
            least = broadcast(_INFINITY)
            for group in range(groups):
                lower = (load(block.lower, (group, slot)) - bounds.group_drift[group]) * DOWN
                store(block.lower, (group, slot), maximum(lower, 0))
                least = minimum(least, lower)
            word |= bits(least <= upper) << (slot - first)
        count = _append(listed, count, block.base + first, word)
    return count


@inlined
def _list_visitors(block: Block, home: Labels, group: int, residents: bool, listed: Listed) -> int:
    """List the rows to measure against a group, and clear the bounds that this will replace."""
    count = whole(0)
    for first in range(0, block.lower.shape[1], _WORD):
        word = 0
        for slot in range(first, first + _WORD, LANES):
            homes, lower = load(home, slot), load(block.lower, (group, slot))
            wanted = homes == group
            if not residents:
                wanted = (lower <= load(block.upper, slot)) & (homes >= 0) & (homes != group)
            store(block.lower, (group, slot), where(wanted, broadcast(_INFINITY), lower))
            word |= bits(wanted) << (slot - first)
        count = _append(listed, count, block.base + first, word)
    return count


@inlined
def _append(listed: Listed, count: int, first_row: int, word: int) -> int:
    if word == -1:
        for offset in range(_WORD):
            listed[unsigned(count + offset)] = first_row + offset
        return count + _WORD
    while word:
        listed[unsigned(count)] = first_row + lowest_bit(word)
        count += 1
        word &= word - 1
    return count
