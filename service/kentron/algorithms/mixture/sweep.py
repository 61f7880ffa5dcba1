"""One pass of EM over the rows: posteriors, and the sums that the next parameters come from.

Rows go 64 at a time, transposed, so that a vector holds one column of eight rows. A row's gaps
take their conditional means under each component, which marginalises them exactly.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.compiler import inlined, kernel
from kentron.algorithms.elementary import exponential, logarithm
from kentron.algorithms.execution import spread
from kentron.algorithms.gaussian import add_uncertainty, condition
from kentron.algorithms.rows import Rows, aligned, cell_of, weight_of
from kentron.algorithms.vectors import (
    WIDE_LANES,
    broadcast,
    lane_sum,
    load,
    maximum,
    multiply_add,
    store,
)

_BLOCK = 64
_MOST_PARTS = 16
_LOG_TAU = float(np.log(2 * np.pi))


class Components(NamedTuple):
    means: Floats
    roots: Floats  # lower triangles that whiten; one row each if the covariances are diagonal
    precisions: Floats  # for rows with gaps; empty if there are none
    constants: Floats  # log(proportion) - log det(2π covariance) / 2


class Sums(NamedTuple):
    """About the current means."""

    log_likelihood: Floats
    masses: Floats
    shifts: Floats
    scatters: Floats  # lower triangles, or diagonals


class _Workspace(NamedTuple):
    cells: Floats  # column, row
    offsets: Floats
    pulls: Floats
    logs: Floats  # component, row; then the weights
    gappy: Indices
    row: Floats
    gaps: Indices
    block: Floats
    uncertainty: Floats


def sweep(rows: Rows, components: Components, posteriors: Floats | None = None) -> Sums:
    """With `posteriors`, fill it, and of the sums make only the log-likelihood."""
    k, depth, width = components.roots.shape
    parts = min(_MOST_PARTS, rows.height // max(2048, k * depth) + 1)
    sums = Sums(
        np.zeros((parts, 1)),
        np.zeros((parts, k)),
        np.zeros((parts, k, width)),
        np.zeros((parts, k, depth, width)),
    )
    if posteriors is None:
        posteriors = np.empty((0, k))

    def run(start: int, stop: int) -> None:
        workspace = _workspace(components)
        for part in range(start, stop):
            top, end = rows.height * part // parts, rows.height * (part + 1) // parts
            own_sums = Sums(*(each[part] for each in sums))
            _sweep(rows, top, end, components, own_sums, posteriors, workspace)

    spread(run, parts, rows.height * k * (depth * width / 4 + width + 4))
    return Sums(*(each.sum(axis=0) for each in sums))


def _workspace(components: Components) -> _Workspace:
    k, width = components.means.shape
    side = width if len(components.precisions) else 0
    cells, offsets, pulls = aligned((3, width, _BLOCK), np.float64)
    return _Workspace(
        cells,
        offsets,
        pulls,
        logs=aligned((k + 1, _BLOCK), np.float64),
        gappy=np.empty(_BLOCK, np.int64),
        row=np.empty(width),
        gaps=np.empty(width, np.int64),
        block=np.empty((side + 1, side)),
        uncertainty=np.zeros((side, side)),
    )


@kernel
def _sweep(
    rows: Rows,
    start: int,
    stop: int,
    components: Components,
    sums: Sums,
    posteriors: Floats,
    space: _Workspace,
) -> None:
    k = len(components.means)
    for top in range(start, stop, _BLOCK):
        count, gappy = min(_BLOCK, stop - top), 0
        for slot in range(_BLOCK):
            row, total = top + min(slot, count - 1), 0.0
            space.logs[k, slot] = weight_of(rows, row) if slot < count else 0.0
            for column in range(rows.width):
                space.cells[column, slot] = cell = cell_of(rows, row, column)
                total += cell
            space.gappy[gappy] = slot
            gappy += np.isnan(total)
        for component in range(k):
            _center(components, component, space, gappy, np.False_)
            _add_log_density(components, component, space)
        sums.log_likelihood[0] += _normalise(space.logs)
        for slot in range(count if len(posteriors) else 0):
            for component in range(k):
                posteriors[top + slot, component] = space.logs[component, slot]
        for component in range(0 if len(posteriors) else k):
            _center(components, component, space, gappy, np.True_)
            _add_moments(component, space, sums, gappy > 0)


@inlined
def _center(
    components: Components, component: int, space: _Workspace, gappy: int, weighed: np.bool_
) -> None:
    """Set the offsets from a mean. Before the rows are `weighed`, also start their log densities;
    after, sum what their gaps leave uncertain.
    """
    mean, width = components.means[component], len(space.cells)
    for column in range(width):
        for at in range(0, _BLOCK, WIDE_LANES):
            store(space.offsets, (column, at), load(space.cells, (column, at)) - mean[column])
    if not weighed:
        space.logs[component] = components.constants[component]
    for slot in space.gappy[:gappy]:
        for column in range(width):
            space.row[column] = space.cells[column, slot]
        precision = components.precisions[component]
        count, log_determinant = condition(space.row, mean, precision, space.gaps, space.block)
        for column in range(width):
            space.offsets[column, slot] = space.row[column] - mean[column]
        if weighed:
            weight = space.logs[component, slot] * space.logs[len(space.logs) - 1, slot]
            add_uncertainty(space.block, space.gaps[:count], weight, space.uncertainty)
        else:
            space.logs[component, slot] += (count * _LOG_TAU - log_determinant) / 2


@inlined
def _add_log_density(components: Components, component: int, space: _Workspace) -> None:
    root, offsets = components.roots[component], space.offsets
    full = len(root) > 1
    for at in range(0, _BLOCK, 2 * WIDE_LANES):
        left = right = broadcast(0.0)
        for axis in range(len(offsets)):
            near = far = broadcast(0.0)
            for column in range(0 if full else axis, axis + 1):
                factor = root[axis * full, column]
                near = multiply_add(load(offsets, (column, at)), factor, near)
                far = multiply_add(load(offsets, (column, at + WIDE_LANES)), factor, far)
            left, right = multiply_add(near, near, left), multiply_add(far, far, right)
        for lane, squares in ((at, left), (at + WIDE_LANES, right)):
            logs = multiply_add(squares, -0.5, load(space.logs, (component, lane)))
            store(space.logs, (component, lane), maximum(logs, -1e300))


@inlined
def _normalise(logs: Floats) -> float:
    """Turn log densities into posteriors, and return the rows' weighted log-likelihood."""
    k, likelihood = len(logs) - 1, broadcast(0.0)
    for at in range(0, _BLOCK, WIDE_LANES):
        highest, total = load(logs, (0, at)), broadcast(0.0)
        for component in range(1, k):
            highest = maximum(highest, load(logs, (component, at)))
        for component in range(k):
            # Far below this, products would be subnormal, and a hundred times slower.
            density = exponential(maximum(load(logs, (component, at)) - highest, -300.0))
            store(logs, (component, at), density)
            total = total + density
        likelihood = multiply_add(highest + logarithm(total), load(logs, (k, at)), likelihood)
        for component in range(k):
            store(logs, (component, at), load(logs, (component, at)) / total)
    result: float = lane_sum(likelihood)
    return result


@inlined
def _add_moments(component: int, space: _Workspace, sums: Sums, any_gaps: bool) -> None:
    logs, offsets, pulls, scatter = space.logs, space.offsets, space.pulls, sums.scatters[component]
    full, mass = len(scatter) > 1, broadcast(0.0)
    for at in range(0, _BLOCK, WIDE_LANES):
        weights = load(logs, (component, at)) * load(logs, (len(logs) - 1, at))
        mass = mass + weights
        for column in range(len(offsets)):
            store(pulls, (column, at), load(offsets, (column, at)) * weights)
    sums.masses[component] += lane_sum(mass)
    for axis in range(len(offsets)):
        shift = broadcast(0.0)
        for at in range(0, _BLOCK, WIDE_LANES):
            shift = shift + load(pulls, (axis, at))
        sums.shifts[component, axis] += lane_sum(shift)
        for column in range(0 if full else axis, axis + 1):
            products = broadcast(0.0)
            for at in range(0, _BLOCK, WIDE_LANES):
                pull = load(pulls, (axis, at))
                products = multiply_add(pull, load(offsets, (column, at)), products)
            scatter[axis * full, column] += lane_sum(products)
            if any_gaps:
                scatter[axis * full, column] += space.uncertainty[axis, column]
                space.uncertainty[axis, column] = 0
