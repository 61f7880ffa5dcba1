"""Euclidean neighbours among wide rows, where a k-d tree would visit every leaf.

The sketch shortlists the targets with the smallest lower bounds, a few more than were asked for,
and these are measured exactly. If the other targets' bounds do not rule them out, the query falls
back to brute force.
"""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels, Singles
from kentron.algorithms.distances import sketch as sketching
from kentron.algorithms.distances.metric_kernel import as_distance
from kentron.algorithms.distances.sketch import Panels, Sketch
from kentron.algorithms.distances.spaces import RowDistances
from kentron.algorithms.matrix.rows import aligned_zeros, as_rows
from kentron.algorithms.neighbors import heap as heaps
from kentron.algorithms.neighbors import search as searching
from kentron.algorithms.neighbors.heap import NO_NEIGHBOR, Heap, empty_heap, heap_at
from kentron.algorithms.neighbors.search import Search, Targets, pad_to_panels
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, signed, unsigned
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import LANES

_PANEL_ROWS = 64  # the widest panel that `dot_tile` takes
_PRODUCTS = LANES * _PANEL_ROWS
_BLOCK_QUERIES = 128  # queries that are multiplied by a panel while it is in the cache


class Screen:
    def __init__(self, distances: RowDistances) -> None:
        self.distances, self.work = distances, 0.0
        self.query_order = np.arange(distances.height)
        targets = as_rows(distances.targets)
        self._sketch = sketch = sketching.sketch_of(targets, *sketching.frame_of(targets))
        panels = -(-distances.width // _PANEL_ROWS)
        self._panels = sketching.empty_panels(sketch, panels, _PANEL_ROWS)
        _place_all(sketch, self._panels)
        self._floors = np.empty((0, LANES))
        self._least_bounds = np.zeros(panels * _PANEL_ROWS, np.float32)
        if distances.queries is not distances.targets:
            self._sketch = sketching.empty_sketch(distances.height, sketch.origin, sketch.scale)
            queries = as_rows(distances.queries)
            work = 2 * distances.queries.size
            parallel_for(sketching.sketch_rows, queries.height, work, queries, self._sketch)

    @staticmethod
    def expected_work(distances: RowDistances, count: int) -> float:
        targets, width = distances.targets.shape
        listed = _shortlist_size(count)
        reranking = 1000 + 3 * listed * width
        return float(targets * (width / 50 + 0.7) + heaps.heap_work(listed, targets) + reranking)

    def set_floors(self, floors: Floats) -> None:
        """From now on, no distance to a target counts as less than its floor."""
        params, scale = self.distances.params, self._sketch.scale
        self._floors = np.resize(floors, (len(self.distances.panels), LANES))
        lengths = floors / params.multiplier
        lengths = lengths if params.takes_root else np.sqrt(lengths)
        # The limit and the margin keep a bound below its floor once it is rounded to float32.
        self._least_bounds[: len(floors)] = np.minimum(lengths * scale, 1e19) ** 2 * (1 - 1e-6)
        self._least_bounds[self._least_bounds < np.finfo(np.float32).tiny] = 0

    def run(self, search: Search, rows: Indices, groups: Labels) -> float:
        """Answer the queries in `rows`, and return the estimated cycles per query."""
        distances, count = self.distances, search.dists.shape[1]
        indices = pad_to_panels(np.arange(distances.width))
        targets = Targets(distances.panels, indices, pad_to_panels(groups, lanes=_PANEL_ROWS))
        targets = targets._replace(floors=self._floors)
        work, fallbacks = self.expected_work(distances, count), list[int]()

        def run_blocks(start: int, stop: int) -> None:
            panel = aligned_zeros(distances.panels[:1].shape, np.float64)
            unused_group = np.full((1, LANES), NO_NEIGHBOR - 1, np.int32)
            gathered = Targets(panel, indices[:1].copy(), unused_group)
            gathered = gathered._replace(floors=self._floors[:1].copy())
            shortlists, heap = empty_heap(_shortlist_size(count), _BLOCK_QUERIES), empty_heap(count)
            scale, values = self._sketch.scale, distances.targets
            for top in range(start, stop, _BLOCK_QUERIES):
                block = rows[top : min(top + _BLOCK_QUERIES, stop)]
                _shortlist(
                    search,
                    block,
                    self._sketch,
                    self._panels,
                    self._least_bounds,
                    targets,
                    shortlists,
                )
                failed = _rerank(search, block, shortlists, scale, values, targets, gathered, heap)
                fallbacks.append(failed)

        parallel_for(run_blocks, len(rows), len(rows) * max(work, self.work))
        return work + sum(fallbacks) / max(len(rows), 1) * distances.targets.size / 2


def _shortlist_size(count: int) -> int:
    return count + count // 8 + 3


@kernel
def _place_all(sketch: Sketch, panels: Panels) -> None:
    for row in range(len(sketch.norms)):
        sketching.place_in_panel(sketch, row, panels, row // _PANEL_ROWS, row % _PANEL_ROWS)


@kernel
def _shortlist(
    search: Search,
    rows: Indices,
    sketch: Sketch,
    panels: Panels,
    least_bounds: Singles,
    targets: Targets,
    lists: Heap,
) -> None:
    """Fill each query's shortlist with the targets that have the smallest lower bounds."""
    for query in range(len(rows)):
        heaps.clear(heap_at(lists, query), np.inf)
    listed, products = simd.scratch(LANES, np.uint32), simd.scratch(_PRODUCTS, np.float32)
    panel_bounds = simd.scratch(_PANEL_ROWS, np.float32)
    for panel in range(len(panels.words)):
        for top in range(0, len(rows), LANES):
            size = min(LANES, len(rows) - top)
            for entry in range(LANES):
                listed[entry] = rows[unsigned(top + min(entry, size - 1))]
            sketching.multiply_panel(sketch, listed, size, panels.words[panel], products)
            for entry in range(size):
                row, heap, lanes = listed[entry], heap_at(lists, unsigned(top + entry)), 0
                worst, group = np.float32(heap.dists[0]), search.groups[row]
                for lane in range(0, _PANEL_ROWS, LANES):
                    product = simd.load(products, entry * _PANEL_ROWS + lane)
                    bounds = sketching.lower_bounds(sketch, row, product, panels, panel, lane)
                    least = simd.load(least_bounds, panel * _PANEL_ROWS + lane)
                    bounds = simd.where(bounds < least, least, bounds)
                    simd.store(panel_bounds, lane, bounds)
                    groups = simd.load(targets.groups, ((panel * _PANEL_ROWS + lane) // LANES, 0))
                    lanes |= simd.bits((bounds < worst) & (groups != group)) << lane
                while lanes:
                    lane = simd.lowest_bit(lanes)
                    lanes &= lanes - 1
                    bound = np.float64(panel_bounds[unsigned(lane)])
                    heaps.push(heap, panel * _PANEL_ROWS + lane, bound)


@kernel
def _rerank(
    search: Search,
    rows: Indices,
    shortlists: Heap,
    scale: float,
    values: Floats,
    targets: Targets,
    gathered: Targets,
    heap: Heap,
) -> int:
    """Measure the shortlists exactly. Return how many queries fell back to brute force."""
    totals, fallbacks = simd.scratch(LANES, np.float64), 0
    for query in range(len(rows)):
        row, listed = unsigned(rows[query]), shortlists.rows[query, : shortlists.size]
        heaps.clear(heap, searching.distance_limit(search, row))
        for first in range(0, len(listed), LANES):
            _gather(values, listed[first : first + LANES], targets, gathered)
            searching.scan_panel(search, row, gathered, unsigned(0), heap, totals)
        # No target outside the shortlist is nearer than this, even allowing for float64 rounding.
        square = max(shortlists.dists[query, 0] / scale / scale * (1 - 1e-9) - 1e-300, 0.0)
        if not as_distance(square, search.params) > heap.dists[0]:
            heaps.clear(heap, searching.distance_limit(search, row))
            for panel in range(len(targets.panels)):
                searching.scan_panel(search, row, targets, unsigned(panel), heap, totals)
            fallbacks += 1
        searching.write_answer(search, row, heap)
    return fallbacks


@inlined
def _gather(values: Floats, listed: Indices, targets: Targets, gathered: Targets) -> None:
    for lane in range(LANES):
        target = signed(listed[lane] if lane < len(listed) else NO_NEIGHBOR)
        gathered.indices[0, lane] = target
        if len(targets.floors) and 0 <= target < len(values):
            gathered.floors[0, lane] = targets.floors[target // LANES, target % LANES]
        for column in range(values.shape[1]):
            cell = values[unsigned(target), column] if 0 <= target < len(values) else np.inf
            gathered.panels[0, column, lane] = cell
