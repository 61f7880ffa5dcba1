"""Brings the clusters' weights within their limits without splitting a row.

This is the generalised assignment problem, where even to find a solution is NP-hard. The search
starts from the rounded optimum with split rows, and moves or swaps rows near the boundaries. A
cluster pays a fine for weight beyond its limits, which rises for as long as it stays there and
falls once all are within them (after Yagiura, Ibaraki and Glover 2004).
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels
from kentron.algorithms.kmeans.size_limits.limits import ROUNDING, Limits
from kentron.algorithms.matrix.labels import cluster_weights
from kentron.algorithms.matrix.rows import Rows, squared_distance
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import check_cancelled, parallel_for

MAX_CELLS = 1 << 23  # movable rows times clusters, which bounds their regrets to 64 MB
_MOVABLE_PER_CLUSTER = (48, 400)  # rows; the second is tried if the first gives no solution
_ROUNDS_PER_CALL = 100  # between checks for cancellation
_IMPROVING_CALLS = 2  # once there is a solution; more gain next to nothing
_PATIENCE = 5e7  # comparisons, under a second, before the search gives up
_MAX_CALLS = 300  # the same for a few rows, where there is little to compare
_RISE, _FALL = 1.3, 0.5  # of a fine; a gentle rise lets the cheapest repair come first
_KICKS = 3  # random moves at most; a single one would often just be undone
_RELIEF = 100  # divides a stuck search's fines, so that their ratios can form anew
_MAX_FINE = 1e6  # times the greatest cost of a move, from where only the weights matter


class _State(NamedTuple):
    """The search's cost is the rows' regrets plus the clusters' penalties. Within the limits, that
    differs from the k-means cost by a constant. No term is negative, which bounds a move's gain.
    """

    regrets: Floats  # (rows, k): weight · (distance² + price), less the row's least
    weights: Floats
    labels: Labels
    best_labels: Labels
    prices: Floats
    low: float
    high: float
    loads: Floats
    fines: Floats  # for each unit of weight beyond the limits
    fine_range: tuple[float, float]
    is_changed: Flags  # the cluster may have a new move that pays
    first: Indices  # each cluster's rows form a linked list, which ends at -1
    following: Indices
    worst: Floats  # each cluster's highest regret


def packed(
    rows: Rows,
    labels: Labels,
    centers: Floats,
    prices: Floats,
    limits: Limits,
    random: np.random.Generator,
    persists: bool,
) -> Labels | None:
    """Return labels within the limits, or None. Only a search that `persists` tries for long."""
    k, margins = len(centers), np.empty(rows.height)
    work = rows.height * k * (rows.width + 10)
    parallel_for(_fill_margins, rows.height, work, rows, centers, prices, labels, margins)
    sizes = {
        min(rows.height, k * each, max(MAX_CELLS // k, 2 * k)) for each in _MOVABLE_PER_CLUSTER
    }
    order = np.lexsort((random.random(rows.height), margins))
    for size in sorted(sizes)[: 1 + persists]:
        movable = order[:size]
        state = _start(rows, movable, labels, centers, prices, limits)
        if _search(state, random, _MAX_CALLS if persists else _IMPROVING_CALLS):
            found = labels.copy()
            found[movable] = state.best_labels
            if limits.admit(cluster_weights(found, rows.weights, k)):
                return found
    return None


def _start(
    rows: Rows, movable: Indices, labels: Labels, centers: Floats, prices: Floats, limits: Limits
) -> _State:
    k, weights, own = len(centers), rows.weights[movable], labels[movable]
    regrets = np.empty((len(movable), k))
    work = regrets.size * (rows.width + 10)
    parallel_for(_fill_squares, len(movable), work, rows, centers, movable, regrets)
    regrets += prices
    regrets -= regrets.min(axis=1, keepdims=True)
    typical = float(np.partition(regrets, 1, axis=1)[:, 1].mean())
    greatest = float(regrets.max() + np.abs(prices).max()) or 1.0
    fine_range = max(typical, greatest * ROUNDING) / 100, greatest * _MAX_FINE
    regrets *= weights[:, None]
    low, high = limits.low * (1 - ROUNDING / 2), limits.high * (1 + ROUNDING / 2)
    loads, fines = cluster_weights(labels, rows.weights, k), np.full(k, 10 * fine_range[0])
    lists = np.empty(k, np.int64), np.empty(len(movable), np.int64), np.empty(k)
    clusters = prices, low, high, loads, fines, fine_range, np.ones(k, bool)
    return _State(regrets, weights, own, own.copy(), *clusters, *lists)


def _search(state: _State, random: np.random.Generator, max_calls: int) -> bool:
    best, work, improving_calls = np.inf, 0, 0
    for _ in range(max_calls):
        check_cancelled()
        draws = random.random((_ROUNDS_PER_CALL, len(state.loads) + 2 * _KICKS))
        best, comparisons = _run_rounds(state, best, draws)
        work += comparisons
        improving_calls += best < np.inf
        if improving_calls == _IMPROVING_CALLS or work > _PATIENCE * (1 + len(state.loads) / 50):
            break
    return bool(best < np.inf)


@kernel
def _fill_margins(
    rows: Rows,
    centers: Floats,
    prices: Floats,
    labels: Labels,
    margins: Floats,
    start: int,
    stop: int,
) -> None:
    """Find what each row would lose, for each unit of its weight, in the best other cluster."""
    for row in range(start, stop):
        own, other = 0.0, np.inf
        for cluster in range(len(centers)):
            cost = squared_distance(rows, row, centers, cluster) + prices[cluster]
            own, other = (cost, other) if cluster == labels[row] else (own, min(other, cost))
        margins[row] = other - own


@kernel
def _fill_squares(
    rows: Rows, centers: Floats, chosen: Indices, squares: Floats, start: int, stop: int
) -> None:
    for entry in range(start, stop):
        for cluster in range(len(centers)):
            squares[entry, cluster] = squared_distance(rows, chosen[entry], centers, cluster)


@inlined
def _breach(state: _State, load: float) -> float:
    return max(load - state.high, state.low - load)


@inlined
def _penalty(state: _State, cluster: int, load: float) -> float:
    """The price of the room that is left at the binding limit, plus any fine."""
    price, within = state.prices[cluster], min(max(load, state.low), state.high)
    unused = price * ((state.high if price > 0 else state.low) - within)
    return float(unused + state.fines[cluster] * abs(load - within))


@inlined
def _list_members(state: _State) -> None:
    state.first[:], state.worst[:] = -1, 0
    for row, cluster in enumerate(state.labels):
        state.following[row], state.first[cluster] = state.first[cluster], row
        state.worst[cluster] = max(state.worst[cluster], state.regrets[row, cluster])


@inlined
def _move(state: _State, row: int, target: int) -> None:
    origin, state.labels[row] = state.labels[row], target
    state.loads[origin] -= state.weights[row]
    state.loads[target] += state.weights[row]
    state.is_changed[origin] = state.is_changed[target] = True


@inlined
def _improve(state: _State, one: int) -> int:
    """Make the best move or swap between this cluster and another. Return the comparisons."""
    regrets, weights, loads = state.regrets, state.weights, state.loads
    best, move, comparisons = 0.0, (-1, -1, -1), 0
    for other in range(len(loads)):
        if other == one:
            continue
        before = _penalty(state, one, loads[one]) + _penalty(state, other, loads[other])
        # A gain must exceed the rounding of the loads, or two moves could undo each other forever.
        rates = state.fines[one] + state.fines[other] + abs(state.prices[one] - state.prices[other])
        at_stake = before - ROUNDING * (rates * max(loads[one], loads[other]) + before)
        leaving, loss = -1, 0.0  # -1 stands for no row, which makes a swap a move
        while True:
            comparisons += 1
            arriving, hopeful = -1, loss - state.worst[other] - at_stake < best
            while hopeful:
                shift, change = weights[leaving] if leaving >= 0 else 0.0, loss - at_stake
                if arriving >= 0:
                    shift -= weights[arriving]
                    change += regrets[arriving, one] - regrets[arriving, other] * (1 - ROUNDING)
                if change < best:
                    change += _penalty(state, one, loads[one] - shift)
                    change += _penalty(state, other, loads[other] + shift)
                    if change < best and max(leaving, arriving) >= 0:
                        best, move = change, (leaving, arriving, other)
                arriving = state.following[arriving] if arriving >= 0 else state.first[other]
                hopeful = arriving >= 0
                comparisons += 1
            leaving = state.following[leaving] if leaving >= 0 else state.first[one]
            if leaving < 0:
                break
            loss = regrets[leaving, other] - regrets[leaving, one] * (1 - ROUNDING)
    state.is_changed[one] = False
    leaving, arriving, other = move
    if leaving >= 0:
        _move(state, leaving, other)
    if arriving >= 0:
        _move(state, arriving, one)
    if other >= 0:
        _list_members(state)
    return comparisons


@kernel
def _run_rounds(state: _State, best: float, draws: Floats) -> tuple[float, int]:
    """In each round, descend and then adjust the fines. Return the least cost within the limits,
    and the number of comparisons.
    """
    (count, k), (least_fine, max_fine), comparisons = state.regrets.shape, state.fine_range, 0
    for draw in draws:
        _list_members(state)
        while True in state.is_changed and comparisons < _PATIENCE:
            for cluster in range(k):
                if state.is_changed[cluster]:
                    comparisons += _improve(state, cluster)
        cost, is_stuck = 0.0, False
        for cluster in range(k):
            cost += _penalty(state, cluster, state.loads[cluster])
            if _breach(state, state.loads[cluster]) > 0:
                cost, state.is_changed[cluster] = np.inf, True
                state.fines[cluster] *= 1 + (_RISE - 1) * 2 * draw[cluster]
                is_stuck |= state.fines[cluster] > max_fine
        for row in range(count):
            cost += state.regrets[row, state.labels[row]]
        if cost < best:
            best = cost
            for row in range(count):
                state.best_labels[row] = state.labels[row]
        if cost < np.inf or is_stuck:
            factor = 1 / _RELIEF if is_stuck else _FALL
            for cluster in range(k):
                state.fines[cluster] = max(state.fines[cluster] * factor, least_fine)
                state.is_changed[cluster] = True
        if is_stuck:  # no move or swap helps at any fine, so make some that do not
            for kick in range(k, k + 2 * (1 + int(draw[0] * _KICKS)), 2):
                _move(state, int(draw[kick] * count), int(draw[kick + 1] * k))
    return best, comparisons
