"""Greedy k-means++ (Arthur and Vassilvitskii 2007), with 16 trial centers in one vector.

The sketch picks the best trial, but rows are drawn by their exact distances.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Singles
from kentron.algorithms.distances import sketch as sketching
from kentron.algorithms.distances.sketch import UNSKETCHED, Panels, Sketch
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.rows import Rows, cell_of, squared_distance, weight_of
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import parallel_for, report
from kentron.algorithms.runtime.simd import LANES

_BLOCK = 256  # rows; costs are summed per block, so that a draw can skip whole blocks
_PRODUCTS = LANES * LANES


class _State(NamedTuple):
    closest: Floats  # (rows,): the squared distance to the nearest center chosen so far
    block_costs: Floats
    trials: Indices  # (16,): the rows that are candidates for the next center
    panels: Panels
    gains: Singles  # (blocks, 16): the cost that each trial would save
    may_improve: NDArray[np.uint16]  # (rows,): a bit for each trial that may be closer
    max_weight: float


def seed_centers(points: Points, k: int, random: np.random.Generator) -> tuple[Floats, float]:
    """Return (k, columns) initial centers and their cost."""
    rows, sketch = points.rows, points.sketch
    blocks = -(-points.count // _BLOCK)
    share = 1 - random.random()
    first = math.ceil(share * points.count) - 1
    if points.weights is not None:
        cumulative = points.weights.cumsum()
        first = int(cumulative.searchsorted(share * cumulative[-1]))
    state = _State(
        np.full(points.count, np.inf),
        np.zeros(blocks),
        np.full(LANES, first),
        sketching.empty_panels(sketch, 1, LANES),
        np.zeros((blocks, LANES), np.float32),
        np.full(points.count, 0xFFFF, np.uint16),
        points.max_weight,
    )
    centers = np.empty((k, points.width))
    work = points.count * (sketch.words.shape[1] + 12)  # estimated cycles
    for center, draws in enumerate(random.random((k, LANES))):
        if center:
            parallel_for(_score_trials, blocks, work, rows, sketch, state)
        _adopt_best(rows, sketch, state, centers, center, draws)
        report(center / k)
    return centers, float(state.block_costs.sum())


@kernel
def _score_trials(rows: Rows, sketch: Sketch, state: _State, start: int, stop: int) -> None:
    listed, products = simd.scratch(LANES, np.uint32), simd.scratch(_PRODUCTS, np.float32)
    for block in range(start, stop):
        gains, end = simd.broadcast(np.float32(0)), min((block + 1) * _BLOCK, rows.height)
        for top in range(block * _BLOCK, end, LANES):
            size = min(LANES, end - top)
            for entry in range(LANES):
                listed[entry] = min(top + entry, end - 1)
            sketching.multiply_panel(sketch, listed, size, state.panels.words[0], products)
            if sketch.has_missing:
                squares = state.panels.squares[0]
                sketching.skip_missing(rows, sketch, listed[:size], squares, products)
            for entry in range(size):
                row, product = listed[entry], simd.load(products, entry * LANES)
                bounds = sketching.lower_bounds(sketch, row, product, state.panels, 0, 0)
                closest = np.float32(min(state.closest[row] * sketch.scale * sketch.scale, 1e32))
                state.may_improve[row] = simd.bits(bounds <= closest)
                saved = simd.maximum(simd.broadcast(closest) - simd.maximum(bounds, 0), 0)
                gains = simd.multiply_add(saved, weight_of(rows, row) / state.max_weight, gains)
        simd.store(state.gains, (block, 0), gains)


@kernel
def _adopt_best(
    rows: Rows, sketch: Sketch, state: _State, centers: Floats, center: int, draws: Floats
) -> None:
    """Make the best trial a center, and draw the next trials."""
    best, best_gain = 0, -1.0
    for lane in range(LANES):
        trial, gain = state.trials[lane], 0.0
        if sketch.norms[trial] == UNSKETCHED:
            # An unsketched row seems to be at distance 0 from all rows, so count only its own gain.
            weight = weight_of(rows, trial) / state.max_weight
            gain = weight * state.closest[trial] * sketch.scale**2
        else:
            for block in range(len(state.gains)):
                gain += state.gains[block, lane]
        if gain > best_gain:
            best, best_gain = lane, gain
    for column in range(rows.width):
        cell = cell_of(rows, state.trials[best], column)
        centers[center, column] = sketch.origin[column] if np.isnan(cell) else cell

    total = 0.0
    for block in range(len(state.block_costs)):
        cost = 0.0
        for row in range(block * _BLOCK, min((block + 1) * _BLOCK, rows.height)):
            if state.may_improve[row] >> best & 1:
                distance = squared_distance(rows, row, centers, center)
                state.closest[row] = min(state.closest[row], distance)
            cost += weight_of(rows, row) * state.closest[row]
        state.block_costs[block] = cost
        total += cost
    for lane in range(LANES):
        state.trials[lane] = _row_at(rows, state, draws[lane] * total)
        sketching.place_in_panel(sketch, state.trials[lane], state.panels, 0, lane)


@inlined
def _row_at(rows: Rows, state: _State, cost: float) -> int:
    """Return the row at which the cumulative cost passes `cost`."""
    block = 0
    while block < len(state.block_costs) - 1 and cost >= state.block_costs[block]:
        cost -= state.block_costs[block]
        block += 1
    last = min((block + 1) * _BLOCK, rows.height) - 1
    for row in range(block * _BLOCK, last):
        cost -= weight_of(rows, row) * state.closest[row]
        if cost < 0:
            return row
    return last
