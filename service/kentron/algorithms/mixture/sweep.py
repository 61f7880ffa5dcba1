"""One pass of EM over the rows: posteriors, and the sums that the next parameters come from.

Rows go 64 at a time, transposed, so that a run of vectors holds one of their columns. A row's gaps
take their conditional means under each component, which marginalises them exactly.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.gaussian import add_uncertainty, condition
from kentron.algorithms.matrix.rows import Rows, aligned, cell_of, weight_of
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.elementary import exponential, logarithm
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
    Vector,
    broadcast,
    lane_sum,
    load,
    load_run,
    maximum,
    multiply_add,
    store,
)

_BLOCK = 64
_MOST_PARTS, _PART_ROWS = 16, 512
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
    scatters: Floats  # full, or diagonals


class _Workspace(NamedTuple):
    cells: Floats  # column, row
    offsets: Floats
    logs: Floats  # component, row; then the weights
    gappy: Indices
    row: Floats
    gaps: Indices
    block: Floats
    uncertainty: Floats


def sweep(rows: Rows, components: Components, posteriors: Floats | None = None) -> Sums:
    """With `posteriors`, fill it, and of the sums make only the log-likelihood."""
    k, depth, width = components.roots.shape
    parts = min(_MOST_PARTS, rows.height // max(_PART_ROWS, k * depth) + 1)
    sums = Sums(
        np.zeros((parts, 1)),
        np.zeros((parts, k)),
        np.zeros((parts, k, width)),
        np.zeros((parts, k, depth, width)),
    )
    if posteriors is None:
        posteriors = np.empty((0, k))

    def run(start: int, stop: int) -> None:
        _sweep(rows, components, sums, posteriors, _workspace(components), start, stop)

    parallel_for(run, parts, rows.height * k * (depth * width / 7 + width / 2 + 4))
    return Sums(*(each.sum(axis=0) for each in sums))


def _workspace(components: Components) -> _Workspace:
    k, width = components.means.shape
    side = width if len(components.precisions) else 0
    lines = aligned((2 * width + k + 1, _BLOCK), np.float64)
    return _Workspace(
        cells=lines[:width],
        offsets=lines[width : 2 * width],
        logs=lines[2 * width :],
        gappy=np.empty(_BLOCK, np.int64),
        row=np.empty(width),
        gaps=np.empty(width, np.int64),
        block=np.empty((side + 1, side)),
        uncertainty=np.zeros((side, side)),
    )


@kernel
def _sweep(
    rows: Rows,
    components: Components,
    totals: Sums,
    posteriors: Floats,
    space: _Workspace,
    start: int,
    stop: int,
) -> None:
    k, parts = len(components.means), len(totals.masses)
    for part in range(start, stop):
        sums = Sums(totals[0][part], totals[1][part], totals[2][part], totals[3][part])
        end = rows.height * (part + 1) // parts
        for top in range(rows.height * part // parts, end, _BLOCK):
            count = min(_BLOCK, end - top)
            gappy = _take_rows(rows, top, count, space)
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
        for component in range(k):
            _mirror(sums.scatters[component])


@inlined
def _mirror(lower: Floats) -> None:
    for axis in range(len(lower)):
        for column in range(axis):
            lower[column, axis] = lower[axis, column]


@inlined
def _line(lines: Floats, at: int) -> Vector:
    return load_run(lines, (at, 0), _BLOCK)


@inlined
def _take_rows(rows: Rows, top: int, count: int, space: _Workspace) -> int:
    """The last row fills the block, without weight. Returns how many rows have gaps."""
    gappy = 0
    for slot in range(_BLOCK):
        row, total = unsigned(top + min(slot, count - 1)), 0.0
        space.logs[-1, slot] = weight_of(rows, row) if slot < count else 0.0
        for column in range(rows.width):
            space.cells[column, slot] = cell = cell_of(rows, row, column)
            total += cell
        space.gappy[unsigned(gappy)] = slot
        gappy += np.isnan(total)
    return gappy


@inlined
def _center(
    components: Components, component: int, space: _Workspace, gappy: int, weighed: np.bool_
) -> None:
    """Set the offsets from a mean. Before the rows are `weighed`, also start their log densities;
    after, sum what their gaps leave uncertain.
    """
    mean, width = components.means[component], len(space.cells)
    for column in range(width):
        store(space.offsets, (column, 0), _line(space.cells, column) - mean[column])
    for at in range(0, 0 if weighed else _BLOCK, WIDE_LANES):
        store(space.logs, (component, at), broadcast(components.constants[component]))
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
    full, logs = len(root) > 1, _line(space.logs, component)
    for axis in range(len(offsets)):
        factors = root[axis if full else 0]
        whitened = _line(offsets, axis) * factors[axis]
        for column in range(axis if full else 0):
            whitened = multiply_add(_line(offsets, column), factors[column], whitened)
        logs = multiply_add(whitened * -0.5, whitened, logs)
    store(space.logs, (component, 0), maximum(logs, -1e300))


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
        share = broadcast(1.0) / total
        for component in range(k):
            store(logs, (component, at), load(logs, (component, at)) * share)
    result: float = lane_sum(likelihood)
    return result


@inlined
def _add_moments(component: int, space: _Workspace, sums: Sums, any_gaps: bool) -> None:
    offsets, scatter = space.offsets, sums.scatters[component]
    weights = _line(space.logs, component) * _line(space.logs, len(space.logs) - 1)
    sums.masses[component] += lane_sum(weights)
    for axis in range(len(offsets)):
        pulls = weights * _line(offsets, axis)
        sums.shifts[component, axis] += lane_sum(pulls)
        first, line = (0, scatter[axis]) if len(scatter) > 1 else (axis, scatter[0])
        for column in range(unsigned(first), unsigned(axis + 1)):
            line[column] += lane_sum(pulls * _line(offsets, column))
        for column in range(first, axis + 1 if any_gaps else 0):
            line[column] += space.uncertainty[axis, column]
            space.uncertainty[axis, column] = 0
