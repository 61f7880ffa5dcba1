"""Euclidean neighbours among wide rows, where a tree would visit every leaf.

The sketch's tile finds the targets with the least lower bounds, a few more than are wanted, and
those are measured. If the bounds of the rest do not rule them out, every target is measured.
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.metric_kernel import as_length
from kentron.algorithms.distances.sketch import (
    Panels,
    Sketch,
    blank_sketch,
    draw,
    lower_bounds,
    multiply,
    place,
    sketch_of,
    vacant_panels,
)
from kentron.algorithms.distances.spaces import RowDistances
from kentron.algorithms.matrix.rows import aligned, as_rows
from kentron.algorithms.neighbors.heap import (
    NOBODY,
    Heap,
    blank_heap,
    clear,
    drain,
    heap_at,
    sift_in,
    sifting_work,
)
from kentron.algorithms.neighbors.search import Search, Targets, in_lanes, limit_of, offer_panel
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned, whole
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.vectors import (
    LANES,
    bits,
    load,
    lowest_bit,
    scratch,
    store,
)

_PANEL = 64
_PRODUCTS = LANES * _PANEL
_BLOCK = 128  # queries that meet a panel while it is in the cache


class Screen:
    def __init__(self, distances: RowDistances) -> None:
        self.distances, self.work = distances, 0.0
        self.query_order = np.arange(distances.height)
        self._sketch = sketch = sketch_of(as_rows(distances.targets))
        self._panels = vacant_panels(sketch, -(-distances.width // _PANEL), _PANEL)
        _place_all(sketch, self._panels)
        if distances.queries is not distances.targets:
            self._sketch = blank_sketch(distances.height, sketch.origin, sketch.scale)
            queries = as_rows(distances.queries)
            parallel_for(draw, queries.height, 2 * distances.queries.size, queries, self._sketch)

    @staticmethod
    def expected_work(distances: RowDistances, count: int) -> float:
        targets, width = distances.targets.shape
        listed = _listed(count)
        confirming = 1000 + 3 * listed * width
        return float(targets * (width / 50 + 0.7) + sifting_work(listed, targets) + confirming)

    def run(self, search: Search, rows: Indices, groups: Labels) -> float:
        """As `KdTree.run`."""
        distances, count = self.distances, search.lengths.shape[1]
        numbers = in_lanes(np.arange(distances.width))
        targets = Targets(distances.panels, numbers, in_lanes(groups, lanes=_PANEL))
        work, misses = self.expected_work(distances, count), list[int]()

        def run_blocks(start: int, stop: int) -> None:
            panel = aligned(distances.panels[:1].shape, np.float64)
            gathered = Targets(panel, numbers[:1].copy(), np.full((1, LANES), NOBODY - 1, np.int32))
            lists, heap = blank_heap(_listed(count), _BLOCK), blank_heap(count)
            scale, values = self._sketch.scale, distances.targets
            for top in range(start, stop, _BLOCK):
                block = rows[top : min(top + _BLOCK, stop)]
                _shortlist(search, block, self._sketch, self._panels, targets, lists)
                misses.append(
                    _confirm(search, block, lists, scale, values, targets, gathered, heap)
                )

        parallel_for(run_blocks, len(rows), len(rows) * max(work, self.work))
        return work + sum(misses) / max(len(rows), 1) * distances.targets.size / 2


def _listed(count: int) -> int:
    return count + count // 8 + 3


@kernel
def _place_all(sketch: Sketch, panels: Panels) -> None:
    for row in range(len(sketch.norms)):
        place(sketch, row, panels, row // _PANEL, row % _PANEL)


@kernel
def _shortlist(
    search: Search,
    rows: Indices,
    sketch: Sketch,
    panels: Panels,
    targets: Targets,
    lists: Heap,
) -> None:
    """Fill a heap for each query, by lower bound."""
    for at in range(len(rows)):
        clear(heap_at(lists, at), np.inf)
    listed, products = scratch(LANES, np.uint32), scratch(_PRODUCTS, np.float32)
    reach = scratch(_PANEL, np.float32)
    for panel in range(len(panels.words)):
        for top in range(0, len(rows), LANES):
            size = min(LANES, len(rows) - top)
            for entry in range(LANES):
                listed[entry] = rows[unsigned(top + min(entry, size - 1))]
            multiply(sketch, listed, size, panels.words[panel], products)
            for entry in range(size):
                row, heap, lanes = listed[entry], heap_at(lists, unsigned(top + entry)), 0
                worst, group = np.float32(heap.lengths[0]), search.groups[row]
                for lane in range(0, _PANEL, LANES):
                    product = load(products, entry * _PANEL + lane)
                    bounds = lower_bounds(sketch, row, product, panels, panel, lane)
                    store(reach, lane, bounds)
                    groups = load(targets.groups, ((panel * _PANEL + lane) // LANES, 0))
                    lanes |= bits((bounds < worst) & (groups != group)) << lane
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - 1
                    sift_in(heap, panel * _PANEL + lane, np.float64(reach[unsigned(lane)]))


@kernel
def _confirm(
    search: Search,
    rows: Indices,
    lists: Heap,
    scale: float,
    values: Floats,
    targets: Targets,
    gathered: Targets,
    heap: Heap,
) -> int:
    """Returns how many queries had to measure every target."""
    totals, misses = scratch(LANES, np.float64), 0
    for at in range(len(rows)):
        row, listed = unsigned(rows[at]), lists.rows[at, : lists.size]
        clear(heap, limit_of(search, row))
        for first in range(0, len(listed), LANES):
            _gather(values, listed[first : first + LANES], gathered)
            offer_panel(search, row, gathered, unsigned(0), heap, totals)
        # No target off the list is nearer than this, even after float64's own rounding.
        square = max(lists.lengths[at, 0] / scale / scale * (1 - 1e-9) - 1e-300, 0.0)
        if not as_length(square, search.params) > heap.lengths[0]:
            clear(heap, limit_of(search, row))
            for panel in range(len(targets.panels)):
                offer_panel(search, row, targets, unsigned(panel), heap, totals)
            misses += 1
        drain(heap, search.neighbors[row], search.lengths[row])
    return misses


@inlined
def _gather(values: Floats, listed: Indices, gathered: Targets) -> None:
    for lane in range(LANES):
        target = whole(listed[lane] if lane < len(listed) else NOBODY)
        gathered.numbers[0, lane] = target
        for column in range(values.shape[1]):
            cell = values[unsigned(target), column] if 0 <= target < len(values) else np.inf
            gathered.panels[0, column, lane] = cell
