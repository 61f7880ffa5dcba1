"""The search strategy of k-means: how much to sample, seed and search at each effort.

Each effort starts by doing what the one below it does, so more effort never gives a higher cost.
Work is budgeted in estimated processor cycles, so that a machine's speed cannot change an answer.
The budgets trade time for cost; 3e6 cycles are about a millisecond.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.breathing import breathe, rough_descent, with_splits
from kentron.algorithms.kmeans.coreset import coreset, uniform_sample
from kentron.algorithms.kmeans.data import KMeansData
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.lloyd import Lloyd, Solution
from kentron.algorithms.kmeans.points import Points, cycles_per_row
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.kmeans.smoothing import smoothed, suits_smoothing
from kentron.algorithms.runtime.execution import stage

type Effort = Literal["fast", "balanced", "best"]
type Improver = Callable[[Lloyd[Points], np.random.Generator], tuple[Floats, float]]

_ROUNDS = {"fast": 0, "balanced": 1, "best": 2}  # of the search
_EXACT_ROWS = 32_768  # rows up to which it is cheap to iterate until no row moves
_FAST_EXACT_ROWS = 2048  # the same for "fast"
_PILOT_ROWS_PER_CENTER = 128  # their means are off by about 1% of the cost
_SEEDING_ROWS_PER_CENTER = 16  # matches the 16 trials that seeding draws per center
_MIN_SEEDING_ROWS = 1024
_TRUSTED_COST_RATIO = 1.3  # all rows cost this much more than a sample only if it missed far ones
_MAX_RESEEDINGS = 16  # a safety limit, since each is a pass over all the rows
_MIN_ROWS = 2048  # a smaller coreset would save little time
_MIN_ROWS_PER_CENTER = 40  # coreset rows; fewer would place a center too noisily
_AMPLE_ROWS_PER_CENTER = 256  # coreset rows that put a mean within 1/16 standard deviation
_AMPLE_ROWS = 8192  # a coreset on which two solutions' costs compare to within about 0.3%
_MIN_THINNING = 32  # a search on so small a share of the rows is as quick as a few full passes
_CORESET_WORK = 2e6  # cycles per pass over a coreset, since the search makes many passes
_BREATHING_WORK = 7e6  # cycles, at one pass per breath; sets the number of breaths
_SWAP_WORK = 2.5e6  # cycles, at one pass per swap; sets the number of swaps
_EVOLUTION_WORK = 2e8  # cycles, at one pass per child; large, since only "best" spends it
_POPULATIONS, _SETTLED = 6, 1000  # they take about 2 s; the children in which one settles
_MAX_HARTIGAN_WORK = 4e6  # cycles per pass; Hartigan has neither bounds nor threads
_MAX_HARTIGAN_ROWS = 4096  # among more, moving single rows gains next to nothing
_SWAPS_PER_CENTER = 10  # swaps pick centers at random, so this leaves few untried
_SWEEP_SWAPS, _SWAPS_WHEN_STABLE = 0.5, 0.25  # shares of the swaps, where the start is already good
# Shares of the cost that a step must save. All the later steps would save about ten times as much.
_FAST_TOL, _FINE_TOL = 1e-2, 5e-5
_MIN_SAMPLE_GAIN = 2e-4  # share of a coreset's cost; a smaller gain is likely sampling noise


class Stopping(NamedTuple):
    max_iter: int = 300
    tol: float | None = None

    def tol_for(self, points: KMeansData[Any], effort: Effort = "balanced") -> float:
        if self.tol is not None:
            return self.tol
        if points.count <= (_FAST_EXACT_ROWS if effort == "fast" else _EXACT_ROWS):
            return 0.0
        return _FAST_TOL if effort == "fast" else _FINE_TOL


def search(
    points: KMeansData[Any], k: int, effort: Effort, stopping: Stopping, random: np.random.Generator
) -> Solution:
    """Seed and run Lloyd. Above "fast", search for better centers and run Lloyd from those."""
    if stopping.tol == Stopping().tol_for(points, effort):  # stating the default changes nothing
        stopping = stopping._replace(tol=None)
    rounds: Sequence[Improver] = [_search_locally, _search_widely][: _ROUNDS[effort] * (k > 1)]
    rows = _unsampled(points, k)
    with stage("seeding", 0, 0.2):
        if rows and stopping == Stopping() and _swaps(rows, k, 1) == _SWAPS_PER_CENTER * k:
            # On so few rows Python's overhead dominates, so one kernel does the whole first round.
            seeds, swaps = seed_centers(rows, k, random)[0], _SWAPS_PER_CENTER * k * bool(rounds)
            run: Lloyd[Any] = Lloyd(rows, Hartigan(rows).improve(seeds, swaps, random)[0])
            first_effort, rounds = effort, rounds[1:]
        else:
            run, first_effort = _first_run(points, k, random), "fast"
    with stage("iterating", 0.2, 0.35 if rounds else 1):
        tol = stopping.tol_for(points, first_effort if rounds else effort)
        best = run.solve(stopping.max_iter, tol, accelerate=True)

    for number, improve in enumerate(rounds):
        progress, span = 0.35 + 0.65 * number / len(rounds), 0.65 / len(rounds) / 2
        with stage("searching", progress, progress + span):
            centers = _better_centers(run, improve, random)
        with stage("iterating", progress + span, progress + 2 * span):
            earlier, tol = replace(best, labels=None), stopping.tol_for(points)
            if centers is not None:
                del run, best  # free their bounds before allocating new ones
                run = Lloyd(points, centers)
            best = run.solve(stopping.max_iter, tol, accelerate=True)
            if best.cost > earlier.cost:
                del run, best
                run = Lloyd(points, earlier.centers)
                best = min(run.solve(stopping.max_iter, tol), earlier, key=lambda own: own.cost)
    return best


def search_each_k(
    points: KMeansData[Any],
    k: int,
    effort: Effort,
    random: np.random.Generator,
    next_k: Callable[[int], int] = lambda k: k + 1,
) -> Iterator[tuple[Solution, float]]:
    """Yield (solution, tolerance) for `k` and each next one, which splits clusters of the last."""
    max_iter, tol = Stopping().max_iter, Stopping().tol_for(points, effort)
    solution = search(points, k, effort, Stopping(), random)
    run: Lloyd[Any] = Lloyd(points, solution.centers)
    while True:
        yield replace(solution, labels=None), tol
        k = len(points.distinct(next_k(k)).values)
        if (added := k - len(solution.centers)) == 0 or solution.cost == 0:
            return
        if not (sample := _unsampled(points, k)):
            run = Lloyd(sample := coreset(run, k, _coreset_size(points, k), random), run.centers)
        centers = with_splits(run, added, random)
        if effort == "fast":
            centers = rough_descent(Lloyd(sample, centers)).centers
        elif (swaps := min(_swaps(sample, k, _SWEEP_SWAPS), k)) >= k / 2:
            centers, _ = Hartigan(sample).improve(centers, int(swaps), random)
        else:
            centers, _ = _search_locally(rough_descent(Lloyd(sample, centers)), random, 0.25)
        if effort == "best":
            centers, _ = _search_widely(Lloyd(sample, centers), random, thoroughness=0.1)
        previous, run = solution, Lloyd(points, centers)
        if (solution := run.solve(max_iter, tol, accelerate=True)).cost >= previous.cost:
            # A repeated center is an empty cluster, which Lloyd moves to the costliest row.
            run = Lloyd(points, np.resize(previous.centers, centers.shape))
            solution = run.solve(max_iter, tol)


def _first_run(points: KMeansData[Any], k: int, random: np.random.Generator) -> Lloyd[Any]:
    """Seed and descend on a uniform sample. If it proves to have missed far rows, draw those."""
    size = max(_MIN_SEEDING_ROWS, _SEEDING_ROWS_PER_CENTER * k)
    if isinstance(points, Points) and points.count <= 2 * size:
        return Lloyd(points, seed_centers(points, k, random)[0])
    seeds = seed_centers(uniform_sample(points, k, size, random), k, random)[0]
    size = max(size, min(_PILOT_ROWS_PER_CENTER * k, _coreset_size(points, k), points.count // 2))
    pilot = rough_descent(Lloyd(uniform_sample(points, k, size, random), seeds))
    run = Lloyd(points, pilot.centers)
    # Extreme outliers take all the draws from milder ones until they have centers, so repeat.
    for _ in range(_MAX_RESEEDINGS):
        if run.cost <= _TRUSTED_COST_RATIO * pilot.cost:
            break
        sample = coreset(run, k, size, random)
        pilot = rough_descent(Lloyd(sample, seed_centers(sample, k, random)[0]))
        if pilot.cost >= run.cost:
            break
        del run  # frees its bounds before new ones are allocated
        run = Lloyd(points, pilot.centers)
    return run


def _better_centers(
    run: Lloyd[Any], improve: Improver, random: np.random.Generator
) -> Floats | None:
    """Search from a run's centers, on a coreset if the rows are many. Return None if that fails."""
    points, k = run.points, len(run.centers)
    if not (sample := _unsampled(points, k)):
        size = _coreset_size(points, k) * (4 if improve is _search_widely else 1)
        sample = coreset(run, k, size, random)
    elif improve is _search_locally and suits_smoothing(sample, k):
        sample = smoothed(sample)
    start = rough_descent(run if sample is points else Lloyd(sample, run.centers))
    known = start.cost
    centers, cost = improve(start, random)
    return (
        centers if cost < known * (1 - (1e-10 if sample is points else _MIN_SAMPLE_GAIN)) else None
    )


def _search_locally(
    run: Lloyd[Points], random: np.random.Generator, thoroughness: float = 1
) -> tuple[Floats, float]:
    """Improve a run by random swaps, preceded by breathing if too few swaps are affordable."""
    points, k = run.points, len(run.centers)
    swaps = _swaps(points, k, thoroughness)
    if swaps < _SWAPS_PER_CENTER * k * thoroughness:
        breaths = min(max(_BREATHING_WORK / _pass_work(points, k), 2), 30) * thoroughness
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
            child.descend(50, _FINE_TOL, accelerate=True)
        return child.centers, child.cost

    affordable = _EVOLUTION_WORK / (work + 2e4 if hartigan else _pass_work(points, k) + 1e5)
    children = int(min(max(affordable, 30), 400 * k) * thoroughness)
    # Separate populations pay only on small problems, where one has time to settle.
    populations = _POPULATIONS if hartigan and thoroughness == 1 and affordable > _SETTLED else 1
    centers, _ = evolve(points, (run.centers, run.cost), refine, children, populations, random)
    return _search_locally(Lloyd(points, centers), random, 4 * thoroughness)


def _swaps(points: Points, k: int, thoroughness: float) -> float:
    affordable = _SWAP_WORK / Hartigan.pass_work(points, k) if _suits_hartigan(points, k) else 0
    return min(_SWAPS_PER_CENTER * k, affordable) * thoroughness


def _suits_hartigan(points: Points, k: int) -> bool:
    plain = points.fits_float32 and not points.has_missing and not points.spherical
    is_small = points.count <= _MAX_HARTIGAN_ROWS
    return plain and is_small and Hartigan.pass_work(points, k) <= _MAX_HARTIGAN_WORK


def _unsampled(points: KMeansData[Any], k: int) -> Points | None:
    """Return all the rows if they are in memory and sampling would save little, else None."""
    is_small = points.count <= 2 * _coreset_size(points, k)
    return points if is_small and isinstance(points, Points) else None


def _coreset_size(points: KMeansData[Any], k: int) -> int:
    affordable = _CORESET_WORK * points.count / _pass_work(points, k)
    ample = max(
        points.count / _MIN_THINNING, min(_AMPLE_ROWS_PER_CENTER * k, _AMPLE_ROWS), _MIN_ROWS
    )
    return int(max(_MIN_ROWS_PER_CENTER * k, min(affordable, ample)))


def _pass_work(points: KMeansData[Any], k: int) -> float:
    """Estimate the cycles that it takes to compare every row with every center."""
    return points.count * cycles_per_row(points.width, k)
