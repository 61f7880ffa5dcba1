"""The search strategy of k-means: how much to sample, seed and search at each effort.

Each effort starts by doing what the one below it does, so more effort never gives a higher cost.
Work is budgeted in estimated processor cycles, so that a machine's speed cannot change an answer.
The budgets trade time for cost; 3e6 cycles are about a millisecond.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.distances.sketch import words_per_row
from kentron.algorithms.kmeans.breathing import breathe, rough_descent, with_splits
from kentron.algorithms.kmeans.coreset import CoresetSampler
from kentron.algorithms.kmeans.data import KMeansData
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.lloyd import Lloyd, Solution
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.runtime.execution import stage

Effort: TypeAlias = Literal["fast", "balanced", "best"]

_SMALL_ROWS = 16_384  # rows up to which sampling saves little, if a pass is also quick
_EXACT_ROWS = 32_768  # rows up to which it is cheap to iterate until no row moves
_MIN_ROWS = 2048  # a smaller coreset would save little time
_MIN_ROWS_PER_CENTER = 40  # coreset rows; fewer would place a center too noisily
_AMPLE_ROWS_PER_CENTER = 256  # coreset rows that put a mean within 1/16 standard deviation
_CORESET_WORK = 2e6  # cycles per pass over a coreset, since the search makes many passes
_BREATHING_WORK = 7e6  # cycles, at one pass per breath; sets the number of breaths
_SWAP_WORK = 2.5e6  # cycles, at one pass per swap; sets the number of swaps
_EVOLUTION_WORK = 2e8  # cycles, at one pass per child; large, since only "best" spends it
_MAX_HARTIGAN_WORK = 4e6  # cycles per pass; Hartigan has neither bounds nor threads
_SWAPS_PER_CENTER = 10  # swaps pick centers at random, so this leaves few untried
_SWEEP_SWAPS, _SWAPS_WHEN_STABLE = 0.5, 0.25  # shares of the swaps, where the start is already good
_FAST_TOL, _SWEEP_TOL, _FINE_TOL = 3e-3, 3e-5, 3e-6  # shares of the cost that a step must save
_MIN_SAMPLE_GAIN = 2e-4  # share of a coreset's cost; a smaller gain is likely sampling noise


class Stopping(NamedTuple):
    max_iter: int = 300
    tol: float | None = None

    def tol_for(self, points: KMeansData[Any], effort: Effort = "balanced") -> float:
        if self.tol is not None:
            return self.tol
        if points.count <= _EXACT_ROWS:
            return 0.0
        return _FAST_TOL if effort == "fast" else _FINE_TOL


def search(
    points: KMeansData[Any], k: int, effort: Effort, stopping: Stopping, random: np.random.Generator
) -> Solution:
    """Seed and run Lloyd. Above "fast", search for better centers and run Lloyd from those."""
    if stopping.tol == Stopping().tol_for(points, effort):  # stating the default changes nothing
        stopping = stopping._replace(tol=None)
    with stage("seeding", 0, 0.2):
        start, coresets = _initialize(points, k, effort, random)
    rounds = list(zip(coresets, (_search_locally, _search_widely), strict=False))
    first = coresets[0]
    if first is points and stopping == Stopping() and _swaps(first, k, 1) == _SWAPS_PER_CENTER * k:
        # On so few rows Python's overhead dominates, so one kernel does the whole first round.
        swaps = _SWAPS_PER_CENTER * k * (effort != "fast" and k > 1)
        start, rounds = Hartigan(first).improve(start, swaps, random)[0], rounds[1:]
    with stage("iterating", 0.2, 1 if effort == "fast" else 0.35):
        run: Lloyd[Any] = Lloyd(points, start)
        best = run.solve(stopping.max_iter, stopping.tol_for(points, "fast"), accelerate=True)
    if effort == "fast" or k == 1 or not rounds:
        return best

    span = 0.65 / len(rounds)
    for number, (coreset, improve) in enumerate(rounds):
        progress, sampled = 0.35 + span * number, coreset is not points
        with stage("searching", progress, progress + span / 2):
            baseline = rough_descent(Lloyd(coreset, best.centers)) if sampled else run
            known = baseline.cost if sampled else best.cost
            centers, cost = improve(baseline, random)
        with stage("iterating", progress + span / 2, progress + span):
            if cost < known * (1 - (_MIN_SAMPLE_GAIN if sampled else 1e-10)):
                del run, baseline  # free their bounds before allocating new ones
                run = Lloyd(points, centers)
            elif not sampled:
                continue
            solution = run.solve(stopping.max_iter, stopping.tol_for(points), accelerate=True)
            best = min(best, solution, key=lambda candidate: candidate.cost)
    return best


def search_each_k(
    points: KMeansData[Any], k: int, effort: Effort, random: np.random.Generator
) -> Iterator[tuple[Solution, float]]:
    """Yield (solution, tolerance) for each k from `k` on. Each splits a cluster of the last."""
    max_iter, tol = Stopping().max_iter, Stopping().tol_for(points, effort)
    tol = tol and max(tol, _SWEEP_TOL)
    solution = search(points, k, effort, Stopping(), random)
    coreset_k = 0
    while True:
        yield solution, tol
        k += 1
        if len(points.distinct(k).values) < k or solution.cost == 0:
            return
        if k > coreset_k:
            coreset_k = len(points.distinct(max(24, 2 * k)).values)
            size = _coreset_size(points, coreset_k)
            all_rows = _unsampled(points, coreset_k)
            coreset = all_rows or CoresetSampler(points, coreset_k, random).sample(size)
        centers = with_splits(Lloyd(coreset, solution.centers), 1, random)
        if effort == "fast":
            centers = rough_descent(Lloyd(coreset, centers)).centers
        elif (swaps := min(_swaps(coreset, k, _SWEEP_SWAPS), k)) >= k / 2:
            centers, _ = Hartigan(coreset).improve(centers, int(swaps), random)
        else:
            centers, _ = _search_locally(rough_descent(Lloyd(coreset, centers)), random, 0.25)
        if effort == "best":
            centers, _ = _search_widely(Lloyd(coreset, centers), random, thoroughness=0.1)
        previous, solution = solution, Lloyd(points, centers).solve(max_iter, tol, accelerate=True)
        if solution.cost >= previous.cost:
            # A repeated center is an empty cluster, which Lloyd moves to the costliest row.
            solution = Lloyd(points, previous.centers[np.r_[0 : k - 1, 0]]).solve(max_iter, tol)


def _initialize(
    points: KMeansData[Any], k: int, effort: Effort, random: np.random.Generator
) -> tuple[Floats, list[Points]]:
    """Return the initial centers, and the rows on which each round of the search will run."""
    if rows := _unsampled(points, k):
        return seed_centers(rows, k, random)[0], [rows] * (2 if effort == "best" else 1)
    sampler, size = CoresetSampler(points, k, random), _coreset_size(points, k)
    coresets = [sampler.sample(size)]
    if effort == "best":
        coresets.append(sampler.sample(4 * size, random.spawn(1)[0]))
    return rough_descent(Lloyd(coresets[0], sampler.seeds)).centers, coresets


def _search_locally(
    run: Lloyd[Points], random: np.random.Generator, thoroughness: float = 1
) -> tuple[Floats, float]:
    """Improve a run by random swaps, preceded by breathing if too few swaps are affordable."""
    points, k = run.points, len(run.centers)
    swaps = _swaps(points, k, thoroughness)
    if swaps < _SWAPS_PER_CENTER * k * thoroughness:
        breaths = min(max(_BREATHING_WORK / _pass_work(points, k), 4), 30) * thoroughness
        patience = 2 if breaths > 20 else 1
        run, is_stable = breathe(run, patience, max(2, int(breaths)), random)
        if is_stable:
            swaps *= _SWAPS_WHEN_STABLE
    if not _suits_hartigan(points, k):
        return run.centers, run.cost
    return Hartigan(points).improve(run.centers, int(swaps), random)


def _search_widely(
    run: Lloyd[Points], random: np.random.Generator, thoroughness: float = 1
) -> tuple[Floats, float]:
    """Improve a run by a genetic search, and then search locally from the best solution."""
    from kentron.algorithms.kmeans.evolution import evolve  # lazy: SciPy is slow to import

    points, k = run.points, len(run.centers)
    work = Hartigan.pass_work(points, k)
    is_cheap = work < _pass_work(points, k) * 3 + 1e5  # a Lloyd pass also pays Python's overhead
    hartigan = Hartigan(points) if _suits_hartigan(points, k) and is_cheap else None

    def refine(centers: Floats) -> tuple[Floats, float]:
        if hartigan:
            return hartigan.improve(centers, 0, random)
        child = Lloyd(points, centers)
        with stage("", 0, 0):
            child.descend(50, _SWEEP_TOL, accelerate=True)
        return child.centers, child.cost

    affordable = _EVOLUTION_WORK / (work + 2e4 if hartigan else _pass_work(points, k) + 1e5)
    children = int(min(max(affordable, 30), 400 * k) * thoroughness)
    centers, _ = evolve(points, (run.centers, run.cost), refine, children, random)
    return _search_locally(Lloyd(points, centers), random, 4 * thoroughness)


def _swaps(points: Points, k: int, thoroughness: float) -> float:
    affordable = _SWAP_WORK / Hartigan.pass_work(points, k) if _suits_hartigan(points, k) else 0
    return min(_SWAPS_PER_CENTER * k, affordable) * thoroughness


def _suits_hartigan(points: Points, k: int) -> bool:
    plain = points.fully_sketched and not points.has_missing and not points.spherical
    return plain and Hartigan.pass_work(points, k) <= _MAX_HARTIGAN_WORK


def _unsampled(points: KMeansData[Any], k: int) -> Points | None:
    """Return all the rows if they are in memory and sampling would save little, else None."""
    is_quick = points.count <= _SMALL_ROWS and _pass_work(points, k) < _CORESET_WORK
    is_small = is_quick or points.count <= 2 * _coreset_size(points, k)
    return points if is_small and isinstance(points, Points) else None


def _coreset_size(points: KMeansData[Any], k: int) -> int:
    affordable = _CORESET_WORK * points.count / _pass_work(points, k)
    ample = max(points.count / 25, min(_AMPLE_ROWS_PER_CENTER * k, _SMALL_ROWS / 2), _MIN_ROWS)
    return int(max(_MIN_ROWS_PER_CENTER * k, min(affordable, ample)))


def _pass_work(points: KMeansData[Any], k: int) -> float:
    """Estimate the cycles that it takes to compare every row with every center."""
    return float(points.count * (k * (words_per_row(points.width) + 4) / 16 + 25))
