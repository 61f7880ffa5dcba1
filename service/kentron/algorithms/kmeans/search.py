"""The search strategy of k-means: how much to sample, seed and search at each effort.

Each effort starts by doing what the one below it does, so more effort never gives a higher cost.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from kentron.algorithms.kmeans import budget
from kentron.algorithms.kmeans.breathing import rough_descent, with_splits
from kentron.algorithms.kmeans.coreset import coreset
from kentron.algorithms.kmeans.data import KMeansData
from kentron.algorithms.kmeans.first_run import first_run
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.improvement import better_centers, search_locally, search_widely
from kentron.algorithms.kmeans.lloyd import FINE_TOL, Lloyd, Solution
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.runtime.execution import stage

type Effort = Literal["fast", "balanced", "best"]

_ROUNDS = {"fast": 0, "balanced": 1, "best": 2}  # a local search, and then a wide one
_EXACT_ROWS = 32_768  # rows up to which it is cheap to iterate until no row moves
_FAST_EXACT_ROWS = 2048  # the same for "fast"
_FAST_TOL = 1e-2  # share of the cost that a step must save, so "fast" makes two or three passes
_SWEEP_SWAPS = 0.5  # share of the swaps, since a sweep starts each k from a good solution


class Stopping(NamedTuple):
    max_iter: int = 300
    tol: float | None = None

    def tol_for(self, points: KMeansData[Any], effort: Effort = "balanced") -> float:
        if self.tol is not None:
            return self.tol
        if points.count <= (_FAST_EXACT_ROWS if effort == "fast" else _EXACT_ROWS):
            return 0.0
        return _FAST_TOL if effort == "fast" else FINE_TOL


def search(
    points: KMeansData[Any], k: int, effort: Effort, stopping: Stopping, random: np.random.Generator
) -> Solution:
    """Seed and run Lloyd. Above "fast", search for better centers and run Lloyd from those."""
    if stopping.tol == Stopping().tol_for(points, effort):  # stating the default changes nothing
        stopping = stopping._replace(tol=None)
    rounds = [False, True][: _ROUNDS[effort] * (k > 1)]  # whether each searches widely
    rows, ample_swaps = budget.unsampled(points, k), budget.SWAPS_PER_CENTER * k
    with stage("seeding", 0, 0.2):
        if rows and stopping == Stopping() and budget.swaps(rows, k) == ample_swaps:
            # On so few rows Python's overhead dominates, so one kernel does the whole first round.
            seeds, swaps = seed_centers(rows, k, random)[0], ample_swaps * bool(rounds)
            run: Lloyd[Any] = Lloyd(rows, Hartigan(rows).improve(seeds, swaps, random)[0])
            first_effort, rounds = effort, rounds[1:]
        else:
            run, first_effort = first_run(points, k, random), "fast"
    with stage("iterating", 0.2, 0.35 if rounds else 1):
        tol = stopping.tol_for(points, first_effort if rounds else effort)
        best = run.solve(stopping.max_iter, tol, accelerate=True)

    for number, widely in enumerate(rounds):
        progress, span = 0.35 + 0.65 * number / len(rounds), 0.65 / len(rounds) / 2
        with stage("searching", progress, progress + span):
            centers = better_centers(run, widely, random)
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
        if not (sample := budget.unsampled(points, k)):
            sample = coreset(run, k, budget.coreset_size(points, k), random)
            run = Lloyd(sample, run.centers)
        centers = with_splits(run, added, random)
        if effort == "fast":
            centers = rough_descent(Lloyd(sample, centers)).centers
        elif (swaps := min(budget.swaps(sample, k) * _SWEEP_SWAPS, k)) >= k / 2:
            centers, _ = Hartigan(sample).improve(centers, int(swaps), random)
        else:
            centers, _ = search_locally(rough_descent(Lloyd(sample, centers)), random, 0.25)
        if effort == "best":
            centers, _ = search_widely(Lloyd(sample, centers), random, thoroughness=0.1)
        previous, run = solution, Lloyd(points, centers)
        if (solution := run.solve(max_iter, tol, accelerate=True)).cost >= previous.cost:
            # A repeated center is an empty cluster, which Lloyd moves to the costliest row.
            run = Lloyd(points, np.resize(previous.centers, centers.shape))
            solution = run.solve(max_iter, tol)
