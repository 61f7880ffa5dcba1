"""Lloyd's center update, with optional acceleration.

A plain step moves each center to its rows' mean. Where clusters overlap, such steps shrink long
before convergence. An accelerated step goes further and adds part of the previous step, unless the
two point in opposing directions (momentum with restarts: O'Donoghue and Candès 2015).
"""

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.matrix.rows import dot
from kentron.algorithms.matrix.totals import Totals, observed_weight
from kentron.algorithms.runtime.compiler import inlined, kernel

_OVERRELAXATION = 1.6  # in plain steps; any factor below 2 still lowers the cost
_MOMENTUM = 0.8  # share of the previous step; it must be below 1 to die away
_MAX_MOMENTUM_RATIO = 8  # in plain steps; keeps one long step from dominating the next


@kernel
def take_step(
    centers: Floats,
    last: Floats,
    totals: Totals,
    accelerate: bool,
    spherical: bool,
    workspace: Floats,
) -> tuple[float, float]:
    """Move the (k, columns) centers, store the step in `last`, and shift the totals to match.

    Returns the cost that a plain step would save, and the cost before the step.
    """
    step, weights, temporary = workspace[0], workspace[1], workspace[2]
    gain = cost = 0.0
    for cluster in range(len(centers)):
        center, residuals = centers[cluster], totals.residuals[cluster]
        weight = totals.weights[cluster]
        for column in range(len(center)):
            weights[column] = observed_weight(totals, cluster, column)
            # A tiny weight is the rounding error left after the last observed value moved away.
            has_weight = weights[column] > 1e-13 * abs(weight)
            step[column] = residuals[column] / weights[column] if has_weight else 0.0
        if spherical:
            _project_onto_sphere(center, step, temporary)
        gain += _saving(step, residuals, weights, temporary)
        cost += totals.costs[cluster]
        if accelerate:
            _add_momentum(step, last[cluster])
            if spherical:
                _project_onto_sphere(center, step, temporary)
        for column in range(len(center)):
            target = center[column] + step[column]
            last[cluster, column], center[column] = target - center[column], target
        totals.costs[cluster] -= _saving(last[cluster], residuals, weights, temporary)
        for column in range(len(center)):
            residuals[column] -= weights[column] * last[cluster, column]
    return gain, cost


@inlined
def _saving(step: Floats, residuals: Floats, weights: Floats, workspace: Floats) -> float:
    for column in range(len(step)):
        workspace[column] = 2 * residuals[column] - weights[column] * step[column]
    return dot(step, workspace)


@inlined
def _add_momentum(step: Floats, last: Floats) -> None:
    momentum = 0.0
    if dot(step, last) > 0:
        momentum = min(_MOMENTUM, _MAX_MOMENTUM_RATIO * np.sqrt(dot(step, step) / dot(last, last)))
    for column in range(len(step)):
        step[column] = _OVERRELAXATION * step[column] + momentum * last[column]


@inlined
def _project_onto_sphere(center: Floats, step: Floats, target: Floats) -> None:
    for column in range(len(step)):
        target[column] = center[column] + step[column]
    length = np.sqrt(dot(target, target))
    for column in range(len(step)):
        # If the rows cancel out, their mean has no direction, so the center stays where it is.
        step[column] = target[column] / length - center[column] if length > 1e-12 else 0.0
