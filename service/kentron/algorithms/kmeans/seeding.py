"""Greedy k-means++ (Arthur and Vassilvitskii 2007), with 16 trial centers in one vector.

The sketch picks the best trial. The distances that rows are drawn by stay exact.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Singles
from kentron.algorithms.distances.sketch import (
    UNSKETCHED,
    Panels,
    Sketch,
    lower_bounds,
    multiply,
    place,
    skip_gaps,
    vacant_panels,
)
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.rows import Rows, cell_of, squared_distance, weight_of
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import parallel_for, report
from kentron.algorithms.runtime.vectors import (
    LANES,
    bits,
    broadcast,
    load,
    maximum,
    multiply_add,
    scratch,
    store,
)

_BLOCK = 256
_PRODUCTS = LANES * LANES


class _Round(NamedTuple):
    closest: Floats  # each row's squared distance to the centers chosen so far
    block_costs: Floats
    trials: Indices
    panels: Panels
    gains: Singles  # block, trial
    attracted: NDArray[np.uint16]  # for each row, a bit for each trial that may be closer
    heaviest: float


def seed_centers(points: Points, k: int, random: np.random.Generator) -> tuple[Floats, float]:
    """The centers and their cost."""
    rows, sketch = points.rows, points.sketch
    blocks = -(-points.count // _BLOCK)
    share = 1 - random.random()
    first = math.ceil(share * points.count) - 1
    if points.weights is not None:
        running = points.weights.cumsum()
        first = int(running.searchsorted(share * running[-1]))
    state = _Round(
        np.full(points.count, np.inf),
        np.zeros(blocks),
        np.full(LANES, first),
        vacant_panels(sketch, 1, LANES),
        np.zeros((blocks, LANES), np.float32),
        np.full(points.count, 0xFFFF, np.uint16),
        points.heaviest,
    )
    centers = np.empty((k, points.width))
    work = points.count * (sketch.words.shape[1] + 12)
    for center, draws in enumerate(random.random((k, LANES))):
        if center:
            parallel_for(_try_out, blocks, work, rows, sketch, state)
        _adopt_best(rows, sketch, state, centers, center, draws)
        report(center / k)
    return centers, float(state.block_costs.sum())


@kernel
def _try_out(rows: Rows, sketch: Sketch, state: _Round, start: int, stop: int) -> None:
    listed, products = scratch(LANES, np.uint32), scratch(_PRODUCTS, np.float32)
    for block in range(start, stop):
        gains, end = broadcast(np.float32(0)), min((block + 1) * _BLOCK, rows.height)
        for top in range(block * _BLOCK, end, LANES):
            size = min(LANES, end - top)
            for entry in range(LANES):
                listed[entry] = min(top + entry, end - 1)
            multiply(sketch, listed, size, state.panels.words[0], products)
            if sketch.has_missing:
                skip_gaps(rows, sketch, listed[:size], state.panels.squares[0], products)
            for entry in range(size):
                row, product = listed[entry], load(products, entry * LANES)
                bounds = lower_bounds(sketch, row, product, state.panels, 0, 0)
                closest = np.float32(min(state.closest[row] * sketch.scale * sketch.scale, 1e32))
                state.attracted[row] = bits(bounds <= closest)
                saved = maximum(broadcast(closest) - maximum(bounds, 0), 0)
                gains = multiply_add(saved, weight_of(rows, row) / state.heaviest, gains)
        store(state.gains, (block, 0), gains)


@kernel
def _adopt_best(
    rows: Rows, sketch: Sketch, state: _Round, centers: Floats, center: int, draws: Floats
) -> None:
    """Make the best trial a center, and draw the next trials."""
    best, most = 0, -1.0
    for lane in range(LANES):
        trial, gain = state.trials[lane], 0.0
        if sketch.norms[trial] == UNSKETCHED:
            # It seems to be at distance 0 from every row. Only its own gain is known.
            gain = weight_of(rows, trial) / state.heaviest * state.closest[trial] * sketch.scale**2
        else:
            for block in range(len(state.gains)):
                gain += state.gains[block, lane]
        if gain > most:
            best, most = lane, gain
    for column in range(rows.width):
        cell = cell_of(rows, state.trials[best], column)
        centers[center, column] = sketch.origin[column] if np.isnan(cell) else cell

    total = 0.0
    for block in range(len(state.block_costs)):
        cost = 0.0
        for row in range(block * _BLOCK, min((block + 1) * _BLOCK, rows.height)):
            if state.attracted[row] >> best & 1:
                distance = squared_distance(rows, row, centers, center)
                state.closest[row] = min(state.closest[row], distance)
            cost += weight_of(rows, row) * state.closest[row]
        state.block_costs[block] = cost
        total += cost
    for lane in range(LANES):
        state.trials[lane] = _row_at(rows, state, draws[lane] * total)
        place(sketch, state.trials[lane], state.panels, 0, lane)


@inlined
def _row_at(rows: Rows, state: _Round, cost: float) -> int:
    """The row at which the running sum of costs passes `cost`."""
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
