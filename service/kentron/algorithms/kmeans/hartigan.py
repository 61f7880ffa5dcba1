"""Search on few rows, in one kernel: Hartigan's moves, inside random swaps (Fränti 2018).

A row moves whenever that lowers the cost once both centers have followed, which escapes many
of Lloyd's resting points (Telgarsky and Vattani 2010). A swap puts one center on a costly row.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.compiler import inlined, kernel, unsigned
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.vectors import (
    WIDE_LANES,
    Vector,
    bits,
    broadcast,
    lane_numbers,
    least_lane,
    load,
    multiply_add,
    where,
)

_MOST_PASSES = 100
_TRIAL_PASSES = 3
_WORTHWHILE = 1 - 1e-11
# A trial that is this close after its first passes may yet win.
_PROMISING = 0.05
# The search ends once trials have come back to the best solution k times, and this many more.
_RETURNS = 4


class _Problem(NamedTuple):
    rows: Floats
    weights: Floats
    k: int


class _State(NamedTuple):
    centers: Floats  # column, cluster
    masses: Floats  # padded with NaN, which no comparison picks
    members: Floats
    labels: Labels
    costs: Floats  # of each row


class Hartigan:
    """For points without gaps, off the sphere. It works in the frame of their sketch."""

    def __init__(self, points: Points) -> None:
        self._origin, self._scale = points.sketch.origin, points.sketch.scale
        weights = points.weighted(np.ones(points.count))
        self._rows = (points.values[weights > 0] - self._origin) * self._scale
        self._heaviest = weights.max()
        self._weights = weights[weights > 0] / self._heaviest

    @staticmethod
    def pass_work(points: Points, k: int) -> float:
        return float(points.count * (-(-k // WIDE_LANES) * (points.width + 4) + points.width + 12))

    def improve(
        self, centers: Floats, swaps: int, random: np.random.Generator
    ) -> tuple[Floats, float]:
        """Better centers and their cost."""
        k = len(centers)
        best, trial = self._blank_state(k), self._blank_state(k)
        best.centers[:, :k] = ((centers - self._origin) * self._scale).T
        problem = _Problem(self._rows, self._weights, k)
        cost = _search(problem, best, trial, random.random((swaps, 2)))
        found = best.centers[:, :k].T / self._scale + self._origin
        return found, cost * self._heaviest / self._scale / self._scale

    def _blank_state(self, k: int) -> _State:
        count, width = self._rows.shape
        padded = -(-k // WIDE_LANES) * WIDE_LANES
        return _State(
            centers=np.zeros((width, padded)),
            masses=np.full(padded, np.nan),
            members=np.zeros(k),
            labels=np.empty(count, np.int32),
            costs=np.empty(count),
        )


@kernel
def _search(problem: _Problem, best: _State, trial: _State, draws: Floats) -> float:
    _start(problem, best)
    cost = _descend(problem, best, np.inf)
    returns = 0
    for swap in range(len(draws)):
        row, remaining = 0, draws[swap, 0] * cost
        while row < len(best.costs) - 1 and remaining >= best.costs[row]:
            row, remaining = row + 1, remaining - best.costs[row]
        for column in range(len(best.centers)):
            for cluster in range(problem.k):
                trial.centers[column, cluster] = best.centers[column, cluster]
            trial.centers[column, int(draws[swap, 1] * problem.k)] = problem.rows[row, column]
        _start(problem, trial)
        found = _descend(problem, trial, cost * (1 + _PROMISING / problem.k))
        if found < cost * _WORTHWHILE:
            cost, returns = found, 0
            for row in range(len(best.costs)):
                best.costs[row] = trial.costs[row]
            for column in range(len(best.centers)):
                for cluster in range(problem.k):
                    best.centers[column, cluster] = trial.centers[column, cluster]
        elif found * _WORTHWHILE <= cost:
            returns += 1
            if returns > _RETURNS + problem.k:
                break
    return cost


@inlined
def _squares(problem: _Problem, state: _State, row: int, first: int) -> Vector:
    squares = broadcast(0.0)
    for column in range(len(state.centers)):
        offsets = load(state.centers, (column, first)) - problem.rows[row, column]
        squares = multiply_add(offsets, offsets, squares)
    return squares


@inlined
def _own_square(problem: _Problem, state: _State, row: int) -> float:
    square, cluster = 0.0, unsigned(state.labels[row])
    for column in range(len(state.centers)):
        square += (state.centers[column, cluster] - problem.rows[row, column]) ** 2
    return square


@inlined
def _add(problem: _Problem, state: _State, row: int, cluster: int, sign: float) -> None:
    weight = sign * problem.weights[row]
    state.masses[cluster] += weight
    state.members[cluster] += sign
    share = weight / state.masses[cluster]
    for column in range(len(state.centers)):
        offset = problem.rows[row, column] - state.centers[column, cluster]
        state.centers[column, cluster] += offset * share


@inlined
def _start(problem: _Problem, state: _State) -> None:
    """Give each row to its nearest center, and move the centers to their means."""
    for row in range(len(problem.rows)):
        least, clusters = broadcast(np.inf), broadcast(0.0)
        for first in range(0, problem.k, WIDE_LANES):
            squares, numbers = _squares(problem, state, row, first), lane_numbers() + first
            better = (squares < least) & (numbers < problem.k)
            least, clusters = where(better, squares, least), where(better, numbers, clusters)
        state.labels[row] = least_lane(least, clusters)[1]
    state.masses[: problem.k], state.members[:] = 0, 0
    for row in range(len(problem.rows)):
        _add(problem, state, row, unsigned(state.labels[row]), 1.0)


@inlined
def _descend(problem: _Problem, state: _State, hopeless: float) -> float:
    """Move rows until none gains, or the cost after a few passes is still above `hopeless`."""
    for sweep in range(_MOST_PASSES):
        moves, cost = 0, 0.0
        for row in range(len(problem.rows)):
            square = _own_square(problem, state, row)
            cost += square * problem.weights[row]
            moves += _move(problem, state, row, square)
        if not moves or (sweep + 1 >= _TRIAL_PASSES and cost > hopeless):
            break
    cost = 0.0
    for row in range(len(problem.rows)):
        state.costs[row] = _own_square(problem, state, row) * problem.weights[row]
        cost += state.costs[row]
    return cost


@inlined
def _move(problem: _Problem, state: _State, row: int, square: float) -> bool:
    own, weight = unsigned(state.labels[row]), problem.weights[row]
    rest = state.masses[own] - weight
    if state.members[own] < 2 or rest < 1e-9 * weight:
        return False
    saved = square * state.masses[own] / rest * _WORTHWHILE
    least, clusters, found = broadcast(saved), broadcast(0.0), False
    for first in range(0, problem.k, WIDE_LANES):
        masses, numbers = load(state.masses, first), lane_numbers() + first
        scaled = _squares(problem, state, row, first) * masses
        better = (scaled < least * (masses + weight)) & (numbers != own)
        if bits(better):
            least = where(better, scaled / (masses + weight), least)
            clusters, found = where(better, numbers, clusters), True
    if found:
        state.labels[row] = least_lane(least, clusters)[1]
        _add(problem, state, row, own, -1.0)
        _add(problem, state, row, unsigned(state.labels[row]), 1.0)
    return found
