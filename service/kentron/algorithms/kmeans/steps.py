"""Where the centers go next.

A plain step takes each center to its rows' mean. Where clusters overlap, such steps shrink long
before the end, so a hurried step goes further and keeps some of the last one, unless the two
disagree (momentum with restarts: O'Donoghue and Candès 2015).
"""

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.matrix.rows import dot
from kentron.algorithms.matrix.totals import Totals, weight_behind
from kentron.algorithms.runtime.compiler import inlined, kernel

_STRIDE = 1.6
_MOMENTUM = 0.8
_MOST_MOMENTUM = 8  # in lengths of the plain step


@kernel
def take_step(
    centers: Floats, last: Floats, totals: Totals, hurry: bool, spherical: bool, workspace: Floats
) -> tuple[float, float]:
    """Move the centers, note the move in `last`, and restate the totals about the new places.

    Returns what a plain step would save, and the cost before it.
    """
    step, weights, pull = workspace[0], workspace[1], workspace[2]
    gain = cost = 0.0
    for cluster in range(len(centers)):
        center, residuals = centers[cluster], totals.residuals[cluster]
        weight = totals.weights[cluster]
        for column in range(len(center)):
            weights[column] = weight_behind(totals, cluster, column)
            # What is left when the last observed cell has gone is rounding, not weight.
            pulled = weights[column] > 1e-13 * abs(weight)
            step[column] = residuals[column] / weights[column] if pulled else 0.0
        if spherical:
            _bend_onto_sphere(center, step, pull)
        gain += _saving(step, residuals, weights, pull)
        cost += totals.costs[cluster]
        if hurry:
            _lengthen(step, last[cluster])
            if spherical:
                _bend_onto_sphere(center, step, pull)
        for column in range(len(center)):
            target = center[column] + step[column]
            last[cluster, column], center[column] = target - center[column], target
        totals.costs[cluster] -= _saving(last[cluster], residuals, weights, pull)
        for column in range(len(center)):
            residuals[column] -= weights[column] * last[cluster, column]
    return gain, cost


@inlined
def _saving(step: Floats, residuals: Floats, weights: Floats, workspace: Floats) -> float:
    for column in range(len(step)):
        workspace[column] = 2 * residuals[column] - weights[column] * step[column]
    return dot(step, workspace)


@inlined
def _lengthen(step: Floats, last: Floats) -> None:
    kept = 0.0
    if dot(step, last) > 0:
        kept = min(_MOMENTUM, _MOST_MOMENTUM * np.sqrt(dot(step, step) / dot(last, last)))
    for column in range(len(step)):
        step[column] = _STRIDE * step[column] + kept * last[column]


@inlined
def _bend_onto_sphere(center: Floats, step: Floats, target: Floats) -> None:
    for column in range(len(step)):
        target[column] = center[column] + step[column]
    length = np.sqrt(dot(target, target))
    for column in range(len(step)):
        # Rows that cancel out leave their center where it is.
        step[column] = target[column] / length - center[column] if length > 1e-12 else 0.0
