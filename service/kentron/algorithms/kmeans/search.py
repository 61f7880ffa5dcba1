"""From rows to a good solution: how much to sample, seed and search at each effort.

Each effort begins by doing what the one below it does, so more effort never costs more.
Work is counted in rough processor cycles, so that the machine cannot change an answer.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.distances.sketch import words_in_a_row
from kentron.algorithms.kmeans.breathing import breathe, settled, with_splits
from kentron.algorithms.kmeans.coreset import Summariser
from kentron.algorithms.kmeans.data import KMeansData
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.lloyd import Lloyd, Solution
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.runtime.execution import stage

Effort: TypeAlias = Literal["fast", "balanced", "best"]

_ALWAYS_WHOLE = 16_384
_EXACT_CONVERGENCE = 32_768
_SUMMARY_ROWS_PER_CENTER, _AMPLE_ROWS_PER_CENTER, _FEWEST_ROWS = 40, 256, 2048
_SUMMARY_WORK = 2e6
_BREATHING_WORK = 7e6
_SWAP_WORK = 2.5e6
_SWAPS_PER_CENTER = 10
_SWEEP_SWAPS, _SWAPS_WHEN_STABLE = 0.5, 0.25  # shares of the usual number
_LONGEST_HARTIGAN_PASS = 4e6
_EVOLUTION_WORK = 2e8
_FAST_TOL, _SWEEP_TOL, _FINE_TOL = 3e-3, 3e-5, 3e-6
_REAL_GAIN = 2e-4  # on a sample, less is noise


class Stopping(NamedTuple):
    max_iter: int = 300
    tol: float | None = None

    def tol_for(self, points: KMeansData[Any], effort: Effort = "balanced") -> float:
        if self.tol is not None:
            return self.tol
        if points.count <= _EXACT_CONVERGENCE:
            return 0.0
        return _FAST_TOL if effort == "fast" else _FINE_TOL


def search(
    points: KMeansData[Any], k: int, effort: Effort, stopping: Stopping, random: np.random.Generator
) -> Solution:
    with stage("seeding", 0, 0.2):
        start, summaries = _start(points, k, effort, random)
    rounds = list(zip(summaries, (_search_locally, _search_widely), strict=False))
    first = summaries[0]
    if first is points and stopping == Stopping() and _swaps(first, k, 1) == _SWAPS_PER_CENTER * k:
        # On so few rows Python's share of a run is most of it, so one kernel does the first round.
        swaps = _SWAPS_PER_CENTER * k * (effort != "fast" and k > 1)
        start, rounds = Hartigan(first).improve(start, swaps, random)[0], rounds[1:]
    with stage("iterating", 0.2, 1 if effort == "fast" else 0.35):
        run: Lloyd[Any] = Lloyd(points, start)
        best = run.solve(stopping.max_iter, stopping.tol_for(points, "fast"), hurry=True)
    if effort == "fast" or k == 1 or not rounds:
        return best

    span = 0.65 / len(rounds)
    for number, (summary, improve) in enumerate(rounds):
        at, sampled = 0.35 + span * number, summary is not points
        with stage("searching", at, at + span / 2):
            baseline = settled(Lloyd(summary, best.centers)) if sampled else run
            known = baseline.cost if sampled else best.cost
            centers, cost = improve(baseline, random)
        with stage("iterating", at + span / 2, at + span):
            if cost < known * (1 - (_REAL_GAIN if sampled else 1e-10)):
                del run, baseline  # their bounds go before the next are made
                run = Lloyd(points, centers)
            elif not sampled:
                continue
            solution = run.solve(stopping.max_iter, stopping.tol_for(points), hurry=True)
            best = min(best, solution, key=lambda candidate: candidate.cost)
    return best


def ascend(
    points: KMeansData[Any], k: int, effort: Effort, random: np.random.Generator
) -> Iterator[tuple[Solution, float]]:
    """A solution for each k from `k` on, each grown from the last, and the tolerance it met."""
    max_iter, tol = Stopping().max_iter, Stopping().tol_for(points, effort)
    tol = tol and max(tol, _SWEEP_TOL)
    solution = search(points, k, effort, Stopping(), random)
    summarised_for = 0
    while True:
        yield solution, tol
        k += 1
        if len(points.distinct(k).values) < k or solution.cost == 0:
            return
        if k > summarised_for:
            summarised_for = len(points.distinct(max(24, 2 * k)).values)
            summary = _few_enough(points, summarised_for) or Summariser(
                points, summarised_for, random
            ).sample(_summary_size(points, summarised_for))
        centers = with_splits(Lloyd(summary, solution.centers), 1, random)
        if effort == "fast":
            centers = settled(Lloyd(summary, centers)).centers
        elif (swaps := min(_swaps(summary, k, _SWEEP_SWAPS), k)) >= k / 2:
            centers, _ = Hartigan(summary).improve(centers, int(swaps), random)
        else:
            centers, _ = _search_locally(settled(Lloyd(summary, centers)), random, 0.25)
        if effort == "best":
            centers, _ = _search_widely(Lloyd(summary, centers), random, thoroughness=0.1)
        previous, solution = solution, Lloyd(points, centers).solve(max_iter, tol, hurry=True)
        if solution.cost >= previous.cost:
            # A repeated center is an empty cluster, which Lloyd moves to the costliest row.
            solution = Lloyd(points, previous.centers[np.r_[0 : k - 1, 0]]).solve(max_iter, tol)


def _start(
    points: KMeansData[Any], k: int, effort: Effort, random: np.random.Generator
) -> tuple[Floats, list[Points]]:
    """The first centers, and the rows that each round of the search will run on."""
    if whole := _few_enough(points, k):
        return seed_centers(whole, k, random)[0], [whole] * (2 if effort == "best" else 1)
    summariser, size = Summariser(points, k, random), _summary_size(points, k)
    summaries = [summariser.sample(size)]
    if effort == "best":
        summaries.append(summariser.sample(4 * size, random.spawn(1)[0]))
    return settled(Lloyd(summaries[0], summariser.seeds)).centers, summaries


def _search_locally(
    run: Lloyd[Points], random: np.random.Generator, thoroughness: float = 1
) -> tuple[Floats, float]:
    """Swaps where they can be afforded for every center; otherwise breathing comes first."""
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
    from kentron.algorithms.kmeans.evolution import evolve  # it needs SciPy, which is slow to load

    points, k = run.points, len(run.centers)
    work = Hartigan.pass_work(points, k)
    hartigan = (
        Hartigan(points)
        if _suits_hartigan(points, k) and work < _pass_work(points, k) * 3 + 1e5
        else None
    )

    def refine(centers: Floats) -> tuple[Floats, float]:
        if hartigan:
            return hartigan.improve(centers, 0, random)
        child = Lloyd(points, centers)
        with stage("", 0, 0):
            child.descend(50, _SWEEP_TOL, hurry=True)
        return child.centers, child.cost

    children = _EVOLUTION_WORK / (work + 2e4 if hartigan else _pass_work(points, k) + 1e5)
    found = evolve(
        points,
        (run.centers, run.cost),
        refine,
        int(min(max(children, 30), 400 * k) * thoroughness),
        random,
    )
    return _search_locally(Lloyd(points, found[0]), random, 4 * thoroughness)


def _swaps(points: Points, k: int, thoroughness: float) -> float:
    affordable = _SWAP_WORK / Hartigan.pass_work(points, k) if _suits_hartigan(points, k) else 0
    return min(_SWAPS_PER_CENTER * k, affordable) * thoroughness


def _suits_hartigan(points: Points, k: int) -> bool:
    plain = points.fully_sketched and not points.has_missing and not points.spherical
    return plain and Hartigan.pass_work(points, k) <= _LONGEST_HARTIGAN_PASS


def _few_enough(points: KMeansData[Any], k: int) -> Points | None:
    """The rows themselves, if they are in memory and a sample would save little."""
    is_quick = points.count <= _ALWAYS_WHOLE and _pass_work(points, k) < _SUMMARY_WORK
    is_small = is_quick or points.count <= 2 * _summary_size(points, k)
    return points if is_small and isinstance(points, Points) else None


def _summary_size(points: KMeansData[Any], k: int) -> int:
    affordable = _SUMMARY_WORK * points.count / _pass_work(points, k)
    ample = max(points.count / 25, min(_AMPLE_ROWS_PER_CENTER * k, _ALWAYS_WHOLE / 2), _FEWEST_ROWS)
    return int(max(_SUMMARY_ROWS_PER_CENTER * k, min(affordable, ample)))


def _pass_work(points: KMeansData[Any], k: int) -> float:
    return float(points.count * (k * (words_in_a_row(points.width) + 4) / 16 + 25))
