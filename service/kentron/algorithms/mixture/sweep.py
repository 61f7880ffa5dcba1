"""One pass of EM over the rows: the posteriors, and the sums that the M step needs.

Rows are processed in transposed blocks, so that a run of vectors holds one column of a block.
Missing values take their conditional means under each component, which marginalises them exactly.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.gaussian import add_covariance, condition, conditioning_work
from kentron.algorithms.matrix.rows import Rows, aligned_zeros, cell_of, weight_of
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.elementary import exponential, logarithm
from kentron.algorithms.runtime.execution import MAX_CALL_WORK, parallel_for
from kentron.algorithms.runtime.simd import WIDE_LANES, Vector

_BLOCK = 64  # rows; one column of a block is 8 vectors, which AVX-512 keeps in registers
_MAX_PARTS, _PART_ROWS = 16, 512  # rows are summed in fixed parts, so threads cannot change a sum
_NEGLIGIBLE = 1e-40  # a posterior this small is lost to rounding in the M step, so it is skipped
_FEW_ROWS = 8  # of a block; up to here, adding their moments one row at a time is quicker
_LOG_TAU = float(np.log(2 * np.pi))


class Densities(NamedTuple):
    """A mixture's components, in the form that evaluating their densities needs."""

    means: Floats  # (k, columns)
    whiteners: Floats  # inverse Cholesky factors, in the shape of `Mixture.covariances`
    precisions: Floats  # (k, columns, columns), or empty if no value is missing
    constants: Floats  # (k,): log(proportion) - log det(2π covariance) / 2


class Sums(NamedTuple):
    """Sums over the rows, weighted by posterior and taken about the current means."""

    log_likelihood: Floats
    masses: Floats  # (k,): Σ weight
    shifts: Floats  # (k, columns): Σ weight · (row - mean)
    scatters: Floats  # the second moments, in the shape of `Mixture.covariances`


class _Workspace(NamedTuple):
    cells: Floats  # (columns, _BLOCK)
    offsets: Floats  # the cells minus one component's mean
    logs: Floats  # (k + 1, _BLOCK): log densities, later posteriors; the last row has the weights
    incomplete: Indices  # the block's rows that have missing values
    row: Floats  # this and the next two are scratch space for `condition`
    missing: Indices
    block: Floats
    missing_cov: Floats


def sweep(rows: Rows, densities: Densities, posteriors: Floats | None = None) -> Sums:
    """Run the E step. If `posteriors` is given, fill it and sum only the log-likelihood."""
    k, cov_rows, width = densities.whiteners.shape
    parts = min(_MAX_PARTS, rows.height // max(_PART_ROWS, k * cov_rows) + 1)
    shapes = (1,), (k,), (k, width), (k, cov_rows, width)
    sums = Sums(*[np.zeros((parts, *shape)) for shape in shapes])
    out, done = np.empty((0, k)) if posteriors is None else posteriors, np.zeros(parts, np.int64)
    row_work = k * (cov_rows * width / 7 + width / 2 + 4)

    def run(start: int, stop: int) -> None:
        _sweep(rows, densities, sums, out, _workspace(densities), done, row_work, start, stop)

    while sum(done.tolist()) < rows.height:
        parallel_for(run, parts, rows.height * row_work)
    return Sums(*(per_part.sum(axis=0) for per_part in sums))


def _workspace(densities: Densities) -> _Workspace:
    k, width = densities.means.shape
    side = width if len(densities.precisions) else 0
    lines = aligned_zeros((2 * width + k + 1, _BLOCK), np.float64)
    return _Workspace(
        cells=lines[:width],
        offsets=lines[width : 2 * width],
        logs=lines[2 * width :],
        incomplete=np.empty(_BLOCK, np.int64),
        row=np.empty(width),
        missing=np.empty(width, np.int64),
        block=np.empty((side + 1, side)),
        missing_cov=np.zeros((side, side)),
    )


@kernel
def _sweep(
    rows: Rows,
    densities: Densities,
    totals: Sums,
    posteriors: Floats,
    space: _Workspace,
    done: Indices,
    row_work: float,
    start: int,
    stop: int,
) -> None:
    """Continue each part after the rows that it has `done`, until `MAX_CALL_WORK` is spent."""
    k, parts, work = len(densities.means), len(totals.masses), 0.0
    for part in range(start, stop):
        sums = Sums(totals[0][part], totals[1][part], totals[2][part], totals[3][part])
        end = rows.height * (part + 1) // parts
        for top in range(rows.height * part // parts + done[part], end, _BLOCK):
            if work > MAX_CALL_WORK:
                return
            count = min(_BLOCK, end - top)
            incomplete = _load_block(rows, top, count, space)
            for component in range(k):
                work += 2 * _center(densities, component, space, incomplete, np.False_)
                _add_log_density(densities, component, space)
            sums.log_likelihood[0] += _normalise(space.logs)
            for slot in range(count if len(posteriors) else 0):
                for component in range(k):
                    posteriors[top + slot, component] = space.logs[component, slot]
            for component in range(0 if len(posteriors) else k):
                members = _members(space.logs, component)
                if members:
                    _center(densities, component, space, incomplete, np.True_)
                    _add_moments(component, members, space, sums)
                    _move_missing_cov(space.missing_cov, sums.scatters[component], incomplete)
            done[part], work = done[part] + count, work + count * row_work
        for component in range(k):
            _mirror(sums.scatters[component])


@inlined
def _mirror(lower: Floats) -> None:
    for axis in range(len(lower)):
        for column in range(axis):
            lower[column, axis] = lower[axis, column]


@inlined
def _line(lines: Floats, index: int) -> Vector:
    return simd.load_lanes(lines, (index, 0), _BLOCK)


@inlined
def _load_block(rows: Rows, top: int, count: int, space: _Workspace) -> int:
    """Load rows, padding with weightless copies of the last. Return how many are incomplete."""
    incomplete = 0
    for slot in range(_BLOCK):
        row, total = unsigned(top + min(slot, count - 1)), 0.0
        space.logs[-1, slot] = weight_of(rows, row) if slot < count else 0.0
        for column in range(rows.width):
            space.cells[column, slot] = cell = cell_of(rows, row, column)
            total += cell
        space.incomplete[unsigned(incomplete)] = slot
        incomplete += np.isnan(total)
    return incomplete


@inlined
def _center(
    densities: Densities, component: int, space: _Workspace, incomplete: int, is_m_step: np.bool_
) -> int:
    """Set the block's offsets from a component's mean, and return the work spent on missing values.
    Also initialise the log densities or, for the M step, sum the conditional covariances.
    """
    mean, width, work = densities.means[component], len(space.cells), 0
    for column in range(width):
        simd.store(space.offsets, (column, 0), _line(space.cells, column) - mean[column])
    for slot in range(0, 0 if is_m_step else _BLOCK, WIDE_LANES):
        simd.store(space.logs, (component, slot), simd.broadcast(densities.constants[component]))
    for slot in space.incomplete[:incomplete]:
        if is_m_step and not space.logs[component, slot] > _NEGLIGIBLE:
            space.offsets[:, slot] = 0
            continue
        for column in range(width):
            space.row[column] = space.cells[column, slot]
        precision = densities.precisions[component]
        count, log_determinant = condition(space.row, mean, precision, space.missing, space.block)
        work += conditioning_work(count, width)
        for column in range(width):
            space.offsets[column, slot] = space.row[column] - mean[column]
        if is_m_step:
            weight = space.logs[component, slot] * space.logs[len(space.logs) - 1, slot]
            add_covariance(space.block, space.missing[:count], weight, space.missing_cov)
        else:
            space.logs[component, slot] += (count * _LOG_TAU - log_determinant) / 2
    return work


@inlined
def _add_log_density(densities: Densities, component: int, space: _Workspace) -> None:
    whitener, offsets = densities.whiteners[component], space.offsets
    full, logs = len(whitener) > 1, _line(space.logs, component)
    for axis in range(len(offsets)):
        factors = whitener[axis if full else 0]
        whitened = _line(offsets, axis) * factors[axis]
        for column in range(axis if full else 0):
            whitened = simd.multiply_add(_line(offsets, column), factors[column], whitened)
        logs = simd.multiply_add(whitened * -0.5, whitened, logs)
    simd.store(space.logs, (component, 0), simd.maximum(logs, -1e300))


@inlined
def _normalise(logs: Floats) -> float:
    """Turn log densities into posteriors, and return the rows' weighted log-likelihood."""
    k, likelihood = len(logs) - 1, simd.broadcast(0.0)
    for slot in range(0, _BLOCK, WIDE_LANES):
        highest, total = simd.load(logs, (0, slot)), simd.broadcast(0.0)
        for component in range(1, k):
            highest = simd.maximum(highest, simd.load(logs, (component, slot)))
        for component in range(k):
            relative = simd.load(logs, (component, slot)) - highest
            # The floor keeps later products from being subnormal, which is very slow.
            density = exponential(simd.maximum(relative, -300.0))
            simd.store(logs, (component, slot), density)
            total = total + density
        log_total = highest + logarithm(total)
        likelihood = simd.multiply_add(log_total, simd.load(logs, (k, slot)), likelihood)
        share = simd.broadcast(1.0) / total
        for component in range(k):
            simd.store(logs, (component, slot), simd.load(logs, (component, slot)) * share)
    result: float = simd.lane_sum(likelihood)
    return result


@inlined
def _members(posteriors: Floats, component: int) -> int:
    """Return a bit mask of the block's rows that count for a component."""
    members: int = simd.bits(_line(posteriors, component) > _NEGLIGIBLE)
    return members


@inlined
def _add_moments(component: int, members: int, space: _Workspace, sums: Sums) -> None:
    offsets, scatter = space.offsets, sums.scatters[component]
    if simd.count_ones(members) <= _FEW_ROWS:
        while members:
            slot = unsigned(simd.lowest_bit(members))
            members &= members - 1
            weight = space.logs[component, slot] * space.logs[len(space.logs) - 1, slot]
            _add_row_moments(component, offsets[:, slot], weight, sums)
        return
    weights = _line(space.logs, component) * _line(space.logs, len(space.logs) - 1)
    sums.masses[component] += simd.lane_sum(weights)
    for axis in range(len(offsets)):
        moments = weights * _line(offsets, axis)
        sums.shifts[component, axis] += simd.lane_sum(moments)
        first, line = _stored_part(scatter, axis)
        for column in range(unsigned(first), unsigned(axis + 1)):
            line[column] += simd.lane_sum(moments * _line(offsets, column))


@inlined
def _add_row_moments(component: int, offsets: Floats, weight: float, sums: Sums) -> None:
    sums.masses[component] += weight
    for axis in range(len(offsets)):
        moment = weight * offsets[axis]
        sums.shifts[component, axis] += moment
        first, line = _stored_part(sums.scatters[component], axis)
        for column in range(unsigned(first), unsigned(axis + 1)):
            line[column] += moment * offsets[column]


@inlined
def _move_missing_cov(missing_cov: Floats, scatter: Floats, incomplete: int) -> None:
    for axis in range(len(missing_cov) if incomplete else 0):
        first, line = _stored_part(scatter, axis)
        for column in range(first, axis + 1):
            line[column] += missing_cov[axis, column]
            missing_cov[axis, column] = 0


@inlined
def _stored_part(scatter: Floats, axis: int) -> tuple[int, Floats]:
    """Return the first column that is summed in a row of a scatter matrix, and where that is."""
    return (0, scatter[axis]) if len(scatter) > 1 else (axis, scatter[0])
