"""k-medoids by FasterPAM (Schubert and Rousseeuw 2021), without a large distance matrix.

All threads score a batch of candidates against the current medoids. Those that would lower the cost
are then scored again one at a time, best first, and swapped in eagerly.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.distances.spaces import Distances, MatrixSpace, Space, Strip
from kentron.algorithms.matrix.labels import order_by_label
from kentron.algorithms.matrix.rows import add_scaled, aligned_zeros
from kentron.algorithms.matrix.sampling import lightweight_coreset
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import kernel, signed, unsigned
from kentron.algorithms.runtime.execution import parallel_for, report, stage
from kentron.algorithms.runtime.memory import require_memory
from kentron.algorithms.runtime.simd import WIDE_LANES
from kentron.errors import too_few_distinct

_PASS_WORK = 4e9  # rough cycles for one pass over all pairs; a larger input is sampled
_MIN_SAMPLE = 3000  # an input of up to this many rows is never sampled, however wide
_RESTART_WORK, _MAX_STARTS = 4e7, 12  # restarts are made while a pass of each fits in these cycles
_MAX_MATRIX_ROWS = 2000  # up to here (32 MB), distances are faster to store than to recompute
_STRIP = 64  # candidates per thread; a multiple of 16, as `Distances.fill` requires
_BATCH = 256  # candidates scored at once; few, because each swap makes their scores stale
_MAX_TRIES = 24  # candidates of a batch that are scored again, which only one thread can do
# An approximate medoid is chosen by distance to at most this many rows, so the work is linear.
_REFERENCES, _SHORTLIST_REFERENCES = 200, 32
_SHORTLIST = 500  # the fewest candidates that survive the noisier first round


class Medoids(NamedTuple):
    rows: Indices
    sample_size: int | None


class _State(NamedTuple):
    medoids: Indices  # (k,): row indices
    dists: Floats  # (k, rows): the distance from each medoid to each row
    weights: Floats
    nearest: Labels  # (rows,): the nearest medoid, as an index into `medoids`
    second: Labels  # (rows,): the second nearest
    nearest_dist: Floats
    second_dist: Floats


def find_medoids(space: Space, k: int, weights: Floats | None, seed: int) -> Medoids:
    random = np.random.default_rng(seed)
    weights = np.ones(space.count) if weights is None else weights.astype(np.float64)
    size = max(_MIN_SAMPLE, 20 * k, int((_PASS_WORK / (space.cost + 2)) ** 0.5))
    memory = 8 * min(k, space.count) * min(size, space.count)
    require_memory(memory, f"k-medoids with k={k:,}", "Lower k, or use `kmeans`.")
    if space.count <= size:
        return Medoids(_search(space, k, weights, random), None)
    seeds, closest = _draw_seeds(space, k, weights, random)
    rows, weights = lightweight_coreset(weights, closest, size // 2, random, required=seeds)
    medoids = _search(space.subset(rows), k, weights, random)
    return Medoids(rows[medoids], len(rows))


def approximate_medoids(space: Space, labels: Labels, k: int) -> tuple[Indices, Floats]:
    """Return each cluster's approximate medoid, and each row's distance from its own medoid.

    Candidates are compared by their distances to a sample of reference rows. In a large cluster, a
    smaller sample first selects a shortlist (after Baharav and Tse 2019).
    """
    medoids, distances = np.empty(k, np.int64), np.zeros(len(labels))
    clusters = np.split(order_by_label(labels), np.bincount(labels).cumsum()[:-1])
    for cluster, members in enumerate(clusters):
        medoids[cluster] = members[0]
        if len(members) > 1:
            references, shortlist = members[:: len(members) // _REFERENCES + 1], members
            if len(members) > 2 * _SHORTLIST:
                few = references[:: len(references) // _SHORTLIST_REFERENCES + 1]
                sums = space.between(members, few).row_sums()
                size = max(_SHORTLIST, len(members) // 16)
                shortlist = members[sums <= np.partition(sums, size)[size]]
            medoids[cluster] = shortlist[space.between(shortlist, references).row_sums().argmin()]
            distances[members] = space.between(medoids[cluster : cluster + 1], members).matrix()[0]
        report(cluster / k)
    return medoids, distances


def _search(space: Space, k: int, weights: Floats, random: np.random.Generator) -> Indices:
    affordable = _RESTART_WORK / (space.count**2 * (space.cost + 2))
    starts = int(np.clip(affordable, 1, _MAX_STARTS)) if k > 1 else 1
    if space.count <= _MAX_MATRIX_ROWS and not isinstance(space, MatrixSpace):
        space = MatrixSpace(space.between().matrix())
    distances, results = space.between(), []
    for start in range(starts):
        medoids, _ = _draw_seeds(space, k, weights, random)
        dists = space.between(medoids).matrix()
        nearest, second = np.zeros((2, space.count), np.int32)
        state = _State(medoids, dists, weights, nearest, second, *np.empty((2, space.count)))
        with stage("swapping", start / starts, (start + 1) / starts):
            _swap_until_stable(distances, state)
        results.append((_cost(state), sorted(medoids)))
        if starts < _MAX_STARTS and results.count(min(results)) > 1:  # two costly starts agree
            break
    return np.array(min(results)[1])


def _draw_seeds(
    space: Space, k: int, weights: Floats, random: np.random.Generator
) -> tuple[Indices, Floats]:
    """Seed as k-means++ does, by unsquared distance. Also return each row's nearest distance."""
    distances, seeds = space.between(), list[int]()
    closest, scores = np.full(space.count, np.inf), weights
    while len(seeds) < k:
        cumulative = scores.cumsum()
        if not cumulative[-1] > 0:
            raise too_few_distinct(k, len(seeds))
        seeds.append(row := int(cumulative.searchsorted((1 - random.random()) * cumulative[-1])))
        np.minimum(closest, distances.rows(row, row + 1)[0], out=closest)
        scores = weights * closest
        report(0)
    return np.array(seeds), closest


def _swap_until_stable(distances: Distances, state: _State) -> None:
    count, k = distances.height, len(state.medoids)
    _update_nearest(state, -1)
    dists, sums = np.empty((count, 1)), aligned_zeros((k + 1, WIDE_LANES), np.float64)
    top = unimproved = scanned = 0
    while unimproved < count:
        stop = min(top + _BATCH, count)
        changes, cost = _best_changes(distances, state, top, stop), _cost(state)
        threshold = -1e-12 * cost
        improving = np.flatnonzero((changes < threshold) & (state.weights[top:stop] > 0))
        best_first = top + improving[changes[improving].argsort(kind="stable")]
        for row in best_first[:_MAX_TRIES].tolist():
            distances.fill(row, 0, dists.T)
            _try_swap(dists, row, threshold, state, sums)
        # Rounding can predict a gain from swapping equal rows, so only an actual gain counts.
        unimproved = 0 if _cost(state) < cost else unimproved + stop - top
        scanned, top = scanned + stop - top, stop % count
        report(scanned / (scanned + count))


def _cost(state: _State) -> float:
    return float((state.weights * state.nearest_dist).sum())


def _best_changes(distances: Distances, state: _State, top: int, stop: int) -> Floats:
    """Return the change in cost from the best swap of each candidate from `top` to `stop`."""
    changes = np.empty(stop - top)

    def run(first_strip: int, last_strip: int) -> None:
        strip_changes = changes[first_strip * _STRIP : last_strip * _STRIP]
        width = (last_strip - first_strip) * _STRIP
        sums = aligned_zeros((len(state.medoids) + 1, width), np.float64)
        for strip in distances.strips(top + first_strip * _STRIP, len(strip_changes)):
            _add_changes(strip, state, sums)
        strip_changes[:] = (sums[-1] + sums[:-1].min(axis=0))[: len(strip_changes)]

    parallel_for(run, -(-len(changes) // _STRIP), len(changes) * distances.height * distances.cost)
    return changes


@kernel
def _add_changes(strip: Strip, state: _State, sums: Floats) -> None:
    """Accumulate changes in cost in `sums`, (k + 1, candidates). The last row is the change from
    adding a candidate, and row i the further change from then removing medoid i.
    """
    for entry in range(len(strip.cells)):
        row = unsigned(strip.top + entry)
        nearest, second = state.nearest_dist[row], state.second_dist[row]
        removing, adding, weight = sums[unsigned(state.nearest[row])], sums[-1], state.weights[row]
        for lane in range(0, strip.width, WIDE_LANES):
            dists = simd.load_wide(strip.cells, (entry, strip.first + lane), strip.width - lane)
            change = simd.minimum(dists, second) - nearest
            add_scaled(adding, lane, simd.minimum(change, 0.0), weight)
            add_scaled(removing, lane, simd.maximum(change, 0.0), weight)


@kernel
def _try_swap(dists: Floats, row: int, threshold: float, state: _State, sums: Floats) -> None:
    sums[:] = 0
    _add_changes(Strip(dists, signed(0), signed(0), signed(1)), state, sums)
    best = 0
    for medoid in range(len(state.medoids)):
        if sums[medoid, 0] < sums[best, 0]:
            best = medoid
    if sums[-1, 0] + sums[best, 0] < threshold:
        state.medoids[best] = row
        for other in range(len(dists)):
            state.dists[best, other] = dists[other, 0]
        _update_nearest(state, best)


@kernel
def _update_nearest(state: _State, changed: int) -> None:
    """Update each row's two nearest medoids after medoid `changed` moved. -1 means all moved."""
    k = len(state.medoids)
    for row in range(len(state.nearest_dist)):
        rescan = changed < 0 or changed == state.nearest[row] or changed == state.second[row]
        if rescan:
            state.nearest_dist[row] = state.second_dist[row] = np.inf
        for medoid in range(0 if rescan else changed, k if rescan else changed + 1):
            distance = state.dists[medoid, row]
            if distance < state.nearest_dist[row]:
                state.second[row] = state.nearest[row]
                state.second_dist[row] = state.nearest_dist[row]
                state.nearest[row], state.nearest_dist[row] = medoid, distance
            elif distance < state.second_dist[row]:
                state.second[row], state.second_dist[row] = medoid, distance
