"""k-medoids by FasterPAM (Schubert and Rousseeuw 2021), without holding all the distances.

All threads score a batch of candidates against the current medoids. Those that would help are
then tried again one by one, best first, and swapped in at once.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.compiler import inlined, kernel, unsigned
from kentron.algorithms.distances import Distances, Space
from kentron.algorithms.execution import report, stage
from kentron.algorithms.memory import require_memory
from kentron.algorithms.sampling import far_reaching_sample
from kentron.algorithms.vectors import (
    WIDE_LANES,
    bits,
    broadcast,
    lane_sum,
    load_wide,
    lowest_bit,
    minimum,
    multiply_add,
)
from kentron.errors import too_few_distinct

_PASS_WORK = 4e9  # above this a sample is searched
_RESTART_WORK = 4e7
_MOST_STARTS = 12
_FEWEST_SAMPLED = 3000
_BATCH = 256
_MOST_TRIES = 24


class Medoids(NamedTuple):
    rows: Indices
    sample_size: int | None


class _State(NamedTuple):
    medoids: Indices
    reach: Floats  # medoid, row: their distance
    weights: Floats
    nearest: Labels
    runner_up: Labels
    first: Floats
    second: Floats
    losses: Floats  # from removing each medoid


def find_medoids(space: Space, k: int, weights: Floats | None, seed: int) -> Medoids:
    random = np.random.default_rng(seed)
    weights = np.ones(space.count) if weights is None else weights.astype(np.float64)
    size = max(_FEWEST_SAMPLED, 20 * k, int((_PASS_WORK / (space.cost + 2)) ** 0.5))
    memory = 8 * min(k, space.count) * min(size, space.count)
    require_memory(memory, f"k-medoids with k={k:,}", "Lower k, or use `kmeans`.")
    if space.count <= size:
        return Medoids(_search(space, k, weights, random), None)
    seeds, closest = _seeds(space, k, weights, random)
    rows, weights = far_reaching_sample(weights, closest, size // 2, random, certain=seeds)
    medoids = _search(space.subset(rows), k, weights, random)
    return Medoids(rows[medoids], len(rows))


def _search(space: Space, k: int, weights: Floats, random: np.random.Generator) -> Indices:
    distances, found = space.between(), []
    affordable = _RESTART_WORK / (space.count**2 * (space.cost + 2))
    starts = int(np.clip(affordable, 1, _MOST_STARTS)) if k > 1 else 1
    for start in range(starts):
        medoids, _ = _seeds(space, k, weights, random)
        reach = space.between(medoids).matrix()
        nearest, runner_up = np.zeros((2, space.count), np.int32)
        first, second = np.empty((2, space.count))
        state = _State(medoids, reach, weights, nearest, runner_up, first, second, np.empty(k))
        with stage("swapping", start / starts, (start + 1) / starts):
            _swap_until_stable(distances, state)
        found.append((float((weights * state.first).sum()), sorted(medoids)))
        if starts < _MOST_STARTS and found.count(min(found)) > 1:  # they are dear, and two agree
            break
    return np.array(min(found)[1])


def _seeds(
    space: Space, k: int, weights: Floats, random: np.random.Generator
) -> tuple[Indices, Floats]:
    """Rows drawn by their distance from those before, and each row's distance from the nearest."""
    distances, seeds = space.between(), list[int]()
    closest, chances = np.full(space.count, np.inf), weights
    while len(seeds) < k:
        running = chances.cumsum()
        if not running[-1] > 0:
            raise too_few_distinct(k, len(seeds))
        seeds.append(row := int(running.searchsorted((1 - random.random()) * running[-1])))
        np.minimum(closest, distances.rows(row, row + 1)[0], out=closest)
        chances = weights * closest
        report(0)
    return np.array(seeds), closest


def _swap_until_stable(distances: Distances, state: _State) -> None:
    count, k = distances.height, len(state.medoids)
    _rank(state, -1)
    changes, one, workspace = np.empty(count), np.empty((1, count)), np.empty(k)

    def score(row: int, block: Floats) -> None:
        _score(block, state, np.empty(k), changes[row:])

    top = quiet = seen = 0
    while quiet < count:
        stop = min(top + _BATCH, count)
        distances.each_block(score, top, stop)
        cost = (state.weights * state.first).sum()
        threshold = -1e-12 * cost
        would_help = (changes[top:stop] < threshold) & (state.weights[top:stop] > 0)
        hopeful = top + np.flatnonzero(would_help)
        for row in hopeful[np.argsort(changes[hopeful], kind="stable")][:_MOST_TRIES]:
            distances.fill(int(row), 0, one)
            _try_swap(one[0], int(row), threshold, state, workspace)
        # Rounding can promise a gain between equal rows, so only a real one counts.
        quiet = 0 if (state.weights * state.first).sum() < cost else quiet + stop - top
        seen, top = seen + stop - top, stop % count
        report(seen / (seen + count))


@kernel
def _score(block: Floats, state: _State, workspace: Floats, changes: Floats) -> None:
    for row in range(len(block)):
        changes[row] = _best_swap(block[row], state, workspace)[0]


@kernel
def _try_swap(reach: Floats, row: int, threshold: float, state: _State, workspace: Floats) -> None:
    change, medoid = _best_swap(reach, state, workspace)
    if change < threshold:
        state.medoids[medoid] = row
        for other in range(len(reach)):
            state.reach[medoid, other] = reach[other]
        _rank(state, medoid)


@inlined
def _best_swap(reach: Floats, state: _State, losses: Floats) -> tuple[float, int]:
    """The least change in cost from swapping a candidate in, and the medoid that would go."""
    for medoid in range(len(losses)):
        losses[medoid] = state.losses[medoid]
    shared = broadcast(0.0)
    for at in range(0, len(reach), WIDE_LANES):
        count = len(reach) - at
        distances = load_wide(reach, at, count)
        change = distances - load_wide(state.first, at, count)
        if len(losses) > 1:
            change = minimum(change, 0.0)
        shared = multiply_add(change, load_wide(state.weights, at, count), shared)
        rescued = bits(distances < load_wide(state.second, at, count))
        while rescued:
            row = unsigned(at + lowest_bit(rescued))
            rescued &= rescued - 1
            relief = state.second[row] - max(reach[row], state.first[row])
            losses[unsigned(state.nearest[row])] -= state.weights[row] * relief
    best = 0
    for medoid in range(len(losses)):
        if losses[medoid] < losses[best]:
            best = medoid
    return lane_sum(shared) + losses[best], best


@kernel
def _rank(state: _State, changed: int) -> None:
    """Update each row's two nearest medoids after one has changed, or with -1 find them."""
    k = len(state.medoids)
    state.losses[:] = 0
    for row in range(len(state.first)):
        anew = changed < 0 or changed == state.nearest[row] or changed == state.runner_up[row]
        if anew:
            state.first[row] = state.second[row] = np.inf
        for medoid in range(0 if anew else changed, k if anew else changed + 1):
            distance = state.reach[medoid, row]
            if distance < state.first[row]:
                state.runner_up[row], state.second[row] = state.nearest[row], state.first[row]
                state.nearest[row], state.first[row] = medoid, distance
            elif distance < state.second[row]:
                state.runner_up[row], state.second[row] = medoid, distance
        if k == 1:  # nothing to fall back on: every row follows the new medoid
            state.second[row] = state.first[row]
        loss = state.second[row] - state.first[row]
        state.losses[state.nearest[row]] += state.weights[row] * loss
