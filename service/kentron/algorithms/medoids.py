"""k-medoids by FasterPAM (Schubert and Rousseeuw 2021), without holding many rows' distances.

All threads score a batch of candidates against the current medoids. Those that would help are
then tried again one by one, best first, and swapped in at once.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Distances, MatrixSpace, Space, Strip
from kentron.algorithms.matrix.labels import order_by_label
from kentron.algorithms.matrix.rows import aligned
from kentron.algorithms.matrix.sampling import far_reaching_sample
from kentron.algorithms.runtime.compiler import kernel, unsigned, whole
from kentron.algorithms.runtime.execution import parallel_for, report, stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
    load,
    load_wide,
    maximum,
    minimum,
    multiply_add,
    store,
)
from kentron.errors import too_few_distinct

_PASS_WORK = 4e9  # above this a sample is searched
_RESTART_WORK = 4e7
_MOST_STARTS = 12
_FEWEST_SAMPLED = 3000
_HELD_ROWS = 2000  # whose distances are quicker read than measured again
_BATCH, _STRIP = 256, 64
_MOST_TRIES = 24
_JUDGES, _FIRST_JUDGES, _SHORTLIST = 200, 32, 500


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


def central_rows(space: Space, labels: Labels, k: int) -> tuple[Indices, Floats]:
    """Each cluster's medoid, as some of its rows judge it, and each row's distance from it.

    In a large cluster a few of the judges first draw up a shortlist (after Baharav and Tse 2019).
    """
    central, distances = np.empty(k, np.int64), np.zeros(len(labels))
    clusters = np.split(order_by_label(labels), np.bincount(labels).cumsum()[:-1])
    for cluster, members in enumerate(clusters):
        central[cluster] = members[0]
        if len(members) > 1:
            judges, shortlist = members[:: len(members) // _JUDGES + 1], members
            if len(members) > 2 * _SHORTLIST:
                sums = space.between(
                    members, judges[:: len(judges) // _FIRST_JUDGES + 1]
                ).row_sums()
                size = max(_SHORTLIST, len(members) // 16)
                shortlist = members[sums <= np.partition(sums, size)[size]]
            central[cluster] = shortlist[space.between(shortlist, judges).row_sums().argmin()]
            distances[members] = space.between(central[cluster : cluster + 1], members).matrix()[0]
        report(cluster / k)
    return central, distances


def _search(space: Space, k: int, weights: Floats, random: np.random.Generator) -> Indices:
    affordable = _RESTART_WORK / (space.count**2 * (space.cost + 2))
    starts = int(np.clip(affordable, 1, _MOST_STARTS)) if k > 1 else 1
    if space.count <= _HELD_ROWS and not isinstance(space, MatrixSpace):
        space = MatrixSpace(space.between().matrix())
    distances, found = space.between(), []
    for start in range(starts):
        medoids, _ = _seeds(space, k, weights, random)
        reach = space.between(medoids).matrix()
        nearest, runner_up = np.zeros((2, space.count), np.int32)
        first, second = np.empty((2, space.count))
        state = _State(medoids, reach, weights, nearest, runner_up, first, second)
        with stage("swapping", start / starts, (start + 1) / starts):
            _swap_until_stable(distances, state)
        found.append((_cost(state), sorted(medoids)))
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
    reach, sums = np.empty((count, 1)), aligned((k + 1, WIDE_LANES), np.float64)
    top = quiet = seen = 0
    while quiet < count:
        stop = min(top + _BATCH, count)
        changes, cost = _least_changes(distances, state, top, stop), _cost(state)
        threshold = -1e-12 * cost
        hopeful = np.flatnonzero((changes < threshold) & (state.weights[top:stop] > 0))
        for row in (top + hopeful[changes[hopeful].argsort(kind="stable")][:_MOST_TRIES]).tolist():
            distances.fill(row, 0, reach.T)
            _try_swap(reach, row, threshold, state, sums)
        # Rounding can promise a gain between equal rows, so only a real one counts.
        quiet = 0 if _cost(state) < cost else quiet + stop - top
        seen, top = seen + stop - top, stop % count
        report(seen / (seen + count))


def _cost(state: _State) -> float:
    return float((state.weights * state.first).sum())


def _least_changes(distances: Distances, state: _State, top: int, stop: int) -> Floats:
    """For each of these candidates, the least change in cost from swapping it in."""
    changes = np.empty(stop - top)

    def run(first_strip: int, last_strip: int) -> None:
        own = changes[first_strip * _STRIP : last_strip * _STRIP]
        sums = aligned((len(state.medoids) + 1, (last_strip - first_strip) * _STRIP), np.float64)
        for strip in distances.down(top + first_strip * _STRIP, len(own)):
            _add_changes(strip, state, sums)
        own[:] = (sums[-1] + sums[:-1].min(axis=0))[: len(own)]

    parallel_for(run, -(-len(changes) // _STRIP), len(changes) * distances.height * distances.cost)
    return changes


@kernel
def _add_changes(strip: Strip, state: _State, sums: Floats) -> None:
    """Each candidate has a column. The last line of `sums` is the change from adding it; the
    others, from then removing each medoid.
    """
    for entry in range(len(strip.cells)):
        row = unsigned(strip.top + entry)
        first, second, weight = state.first[row], state.second[row], state.weights[row]
        removing, adding = sums[unsigned(state.nearest[row])], sums[-1]
        for at in range(0, strip.width, WIDE_LANES):
            reach = load_wide(strip.cells, (entry, strip.first + at), strip.width - at)
            change = minimum(reach, second) - first
            store(adding, at, multiply_add(minimum(change, 0.0), weight, load(adding, at)))
            store(removing, at, multiply_add(maximum(change, 0.0), weight, load(removing, at)))


@kernel
def _try_swap(reach: Floats, row: int, threshold: float, state: _State, sums: Floats) -> None:
    sums[:] = 0
    _add_changes(Strip(reach, whole(0), whole(0), whole(1)), state, sums)
    best = 0
    for medoid in range(len(state.medoids)):
        if sums[medoid, 0] < sums[best, 0]:
            best = medoid
    if sums[-1, 0] + sums[best, 0] < threshold:
        state.medoids[best] = row
        for other in range(len(reach)):
            state.reach[best, other] = reach[other, 0]
        _rank(state, best)


@kernel
def _rank(state: _State, changed: int) -> None:
    """Update each row's two nearest medoids after one has changed, or with -1 find them."""
    k = len(state.medoids)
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
