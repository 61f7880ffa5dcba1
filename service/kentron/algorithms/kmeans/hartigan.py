"""Local search for small inputs, in one kernel: Hartigan's method in random swaps (Fränti 2018).

A row moves whenever that lowers the cost after both centers are updated, which escapes many of
Lloyd's fixed points (Telgarsky and Vattani 2010). A swap moves one center to a costly row.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.rows import Rows, aligned_zeros, cell_of, weight_of
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel, unsigned
from kentron.algorithms.runtime.simd import WIDE_LANES, Vector

_MAX_PASSES = 100  # a safety limit; a descent normally ends when no row moves
_TRIAL_PASSES = 3  # passes before a poor swap is abandoned; the first passes gain the most
_TRIAL_MARGIN = 0.05  # share of one cluster's mean cost by which a swap may trail and continue
_GAIN_FACTOR = 1 - 1e-11  # a new cost must be below this share of the old, to exceed rounding
_RETURNS = 4  # the search ends when swaps have led back to the best solution over k + 4 times


class _Problem(NamedTuple):
    """Holds the rows in blocks of eight, one per lane. Padding rows have weight 0."""

    cells: Floats  # (blocks, columns, lanes)
    weights: Floats  # (rows,), scaled to a maximum of 1


class _State(NamedTuple):
    centers: Floats  # (columns, k padded to whole vectors)
    masses: Floats  # cluster weights, padded with NaN so that no comparison picks the padding
    members: Floats  # (k,): counts of rows with positive weight
    labels: Indices  # (rows,)
    costs: Floats  # (rows,)
    squares: Floats  # (padded k, lanes): squared distances from the current block to the centers


class Hartigan:
    """Searches in the sketch's coordinates. It supports neither missing values nor cosine."""

    def __init__(self, points: Points) -> None:
        self._origin, self._scale = points.origin, points.scale
        self._max_weight = points.max_weight
        blocks = -(-points.count // WIDE_LANES)
        cells = aligned_zeros((blocks, points.width, WIDE_LANES), np.float64)
        self._problem = _Problem(cells, np.zeros(blocks * WIDE_LANES))
        _pack(points.rows, self._origin, self._scale, self._max_weight, self._problem)

    @staticmethod
    def pass_work(points: Points, k: int) -> float:
        return float(points.count * (-(-k // WIDE_LANES) * (points.width + 4) + points.width + 12))

    def improve(
        self, centers: Floats, swaps: int, random: np.random.Generator
    ) -> tuple[Floats, float]:
        """Descend from (k, columns) `centers`, try `swaps` swaps, and return centers and cost."""
        k = len(centers)
        best, trial = self._blank_state(k), self._blank_state(k)
        best.centers[:, :k] = ((centers - self._origin) * self._scale).T
        cost = _search(self._problem, best, trial, random.random((swaps, 2)))
        found = best.centers[:, :k].T / self._scale + self._origin
        return found, cost * self._max_weight / self._scale / self._scale

    def _blank_state(self, k: int) -> _State:
        count, padded = len(self._problem.weights), -(-k // WIDE_LANES) * WIDE_LANES
        return _State(
            centers=np.zeros((len(self._origin), padded)),
            masses=np.empty(padded),
            members=np.empty(k),
            labels=np.empty(count, np.int64),
            costs=np.empty(count),
            squares=np.empty((padded, WIDE_LANES)),
        )


@kernel
def _pack(rows: Rows, origin: Floats, scale: float, max_weight: float, problem: _Problem) -> None:
    for row in range(rows.height):
        problem.weights[row] = weight_of(rows, row) / max_weight
        for column in range(rows.width):
            cell = (cell_of(rows, row, column) - origin[column]) * scale
            problem.cells[row // WIDE_LANES, column, row % WIDE_LANES] = cell


@kernel
def _search(problem: _Problem, best: _State, trial: _State, draws: Floats) -> float:
    k, returns = len(best.members), 0
    _lloyd_step(problem, best)
    cost = _descend(problem, best, np.inf)
    for swap in range(len(draws)):
        row, remaining = 0, draws[swap, 0] * cost
        while row < len(best.costs) - 1 and remaining >= best.costs[row]:
            row, remaining = row + 1, remaining - best.costs[row]
        for column in range(len(best.centers)):
            for cluster in range(k):
                trial.centers[column, cluster] = best.centers[column, cluster]
            trial.centers[column, int(draws[swap, 1] * k)] = _cell(problem, row, column)
        _lloyd_step(problem, trial)
        found = _descend(problem, trial, cost * (1 + _TRIAL_MARGIN / k))
        if found < cost * _GAIN_FACTOR:
            cost, returns = found, 0
            for row in range(len(best.costs)):
                best.costs[row] = trial.costs[row]
            for column in range(len(best.centers)):
                for cluster in range(k):
                    best.centers[column, cluster] = trial.centers[column, cluster]
        elif found * _GAIN_FACTOR <= cost:
            returns += 1
            if returns > _RETURNS + k:
                break
    return cost


@inlined
def _cell(problem: _Problem, row: int, column: int) -> float:
    block, lane = unsigned(row) // WIDE_LANES, unsigned(row) % WIDE_LANES
    cell: float = problem.cells[block, unsigned(column), lane]
    return cell


@inlined
def _measure_block(problem: _Problem, state: _State, block: int) -> None:
    """Fill `state.squares` for a block. Four independent sums hide the latency of each addition."""
    for first in range(0, len(state.members), 4):
        a = b = c = d = simd.broadcast(0.0)
        for column in range(len(state.centers)):
            cells, centers = simd.load(problem.cells, (block, column, 0)), state.centers[column]
            a = _add_square(a, cells - centers[unsigned(first)])
            b = _add_square(b, cells - centers[unsigned(first + 1)])
            c = _add_square(c, cells - centers[unsigned(first + 2)])
            d = _add_square(d, cells - centers[unsigned(first + 3)])
        for offset, squares in enumerate((a, b, c, d)):
            simd.store(state.squares, (first + offset, 0), squares)


@inlined
def _add_square(total: Vector, offsets: Vector) -> Vector:
    return simd.multiply_add(offsets, offsets, total)


@inlined
def _lloyd_step(problem: _Problem, state: _State) -> None:
    """Give each row to its nearest center, and move the centers to their means."""
    k = len(state.members)
    for block in range(len(problem.cells)):
        least, labels = simd.broadcast(np.inf), simd.broadcast(np.int64(0))
        _measure_block(problem, state, block)
        for cluster in range(k):
            squares = simd.load(state.squares, (cluster, 0))
            labels = simd.where(squares >= least, labels, cluster)
            least = simd.where(squares >= least, least, squares)
        simd.store(state.labels, block * WIDE_LANES, labels)
    state.centers[:], state.members[:], state.masses[:k], state.masses[k:] = 0, 0, 0, np.nan
    for row, weight in enumerate(problem.weights):
        cluster = unsigned(state.labels[row])
        state.masses[cluster] += weight
        state.members[cluster] += weight > 0
        for column in range(len(state.centers)):
            state.centers[column, cluster] += weight * _cell(problem, row, column)
    for column in range(len(state.centers)):
        for cluster in range(k):
            state.centers[column, cluster] /= state.masses[cluster] or 1


@inlined
def _descend(problem: _Problem, state: _State, cutoff: float) -> float:
    """Move rows until none gains or a few passes end above `cutoff`. Return the cost."""
    for pass_number in range(1, _MAX_PASSES + 1):
        moves, total = 0, simd.broadcast(0.0)
        for block in range(len(problem.cells)):
            costs, movable = _find_movable(problem, state, block)
            simd.store(state.costs, block * WIDE_LANES, costs)
            total = total + costs
            while movable and pass_number < _MAX_PASSES:
                moves += _move(problem, state, block * WIDE_LANES + simd.lowest_bit(movable))
                movable &= movable - 1
        cost: float = simd.lane_sum(total)
        if not moves or (pass_number >= _TRIAL_PASSES and cost > cutoff):
            break
    return cost


@inlined
def _find_movable(problem: _Problem, state: _State, block: int) -> tuple[Vector, int]:
    """Return the costs of a block's rows, and a bit for each row that would gain by moving.

    At squared distance s from a center of mass m, a row of weight w saves w·s·m/(m - w) by leaving
    it, and costs w·s·m/(m + w) by joining it. The comparison is rearranged to avoid division.
    """
    labels = simd.load(state.labels, block * WIDE_LANES)
    weights, own = simd.load(problem.weights, block * WIDE_LANES), simd.broadcast(0.0)
    _measure_block(problem, state, block)
    for lane in range(WIDE_LANES):
        square = state.squares[unsigned(state.labels[block * WIDE_LANES + lane]), lane]
        own = simd.where(simd.lane_numbers() != lane, own, square)
    masses = simd.gather(state.masses, labels)
    saved = own * masses / (masses - weights)
    threshold, movable = saved * weights, 0
    for cluster in range(len(state.members)):
        excess = simd.load(state.squares, (cluster, 0)) - saved
        movable |= simd.bits((excess * state.masses[cluster] < threshold) & (labels != cluster))
    return own * weights, movable


@inlined
def _move(problem: _Problem, state: _State, row: int) -> bool:
    """Move a row to the cluster where it now costs least. Return whether its label changed."""
    own, weight = unsigned(state.labels[row]), problem.weights[row]
    rest = state.masses[own] - weight
    if weight == 0 or state.members[own] < 2 or rest < 1e-9 * weight:
        return False
    least, clusters = simd.broadcast(np.inf), simd.broadcast(0.0)
    for first in range(0, len(state.members), WIDE_LANES):
        squares = simd.broadcast(0.0)
        for column in range(len(state.centers)):
            offsets = simd.load(state.centers, (column, first)) - _cell(problem, row, column)
            squares = simd.multiply_add(offsets, offsets, squares)
        masses, numbers = simd.load(state.masses, first), simd.lane_numbers() + first
        # Staying is priced as leaving and rejoining, with a discount so that rounding moves no row.
        after = simd.where(numbers != own, masses + weight, rest / _GAIN_FACTOR)
        costs = squares * masses / after
        better = costs < least
        least, clusters = simd.where(better, costs, least), simd.where(better, numbers, clusters)
    target = unsigned(simd.lane_argmin(least, clusters)[1])
    if target == own:
        return False
    state.labels[row] = target
    _add(problem, state, row, own, -1.0)
    _add(problem, state, row, target, 1.0)
    return True


@inlined
def _add(problem: _Problem, state: _State, row: int, cluster: int, sign: float) -> None:
    weight = sign * problem.weights[row]
    state.masses[cluster] += weight
    state.members[cluster] += sign
    share = weight / state.masses[cluster]
    for column in range(len(state.centers)):
        offset = _cell(problem, row, column) - state.centers[column, cluster]
        state.centers[column, cluster] += offset * share
