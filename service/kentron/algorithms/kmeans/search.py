"""From rows to a good solution: how much to sample, seed and search at each effort.

Each effort begins by doing what the one below it does, so more effort never costs more.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.execution import stage
from kentron.algorithms.kmeans.breathing import breathe, settled, with_splits
from kentron.algorithms.kmeans.lloyd import Lloyd, Solution
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.kmeans.summary import Summariser
from kentron.algorithms.rows import distinct_rows

Effort: TypeAlias = Literal["fast", "balanced", "best"]

_ALWAYS_WHOLE = 8192
_SUMMARY_ROWS_PER_CENTER = 40
_SUMMARY_WORK = 2e6
_SEARCH_WORK = 1e7
_FAST_TOL, _FINE_TOL = 3e-3, 3e-6
_SWEEP_TOL = 3e-5
_SWEEP_PATIENCE = {"balanced": 1, "best": 8}
_SWEEP_BREATHS = {"balanced": 3, "best": 40}
_REAL_GAIN = 2e-4


class Stopping(NamedTuple):
    max_iter: int = 300
    tol: float | None = None

    def tol_for(self, points: Points, effort: Effort = "balanced") -> float:
        if self.tol is not None:
            return self.tol
        if points.count <= 4 * _ALWAYS_WHOLE:
            return 0.0
        return _FAST_TOL if effort == "fast" else _FINE_TOL


def search(
    points: Points, k: int, effort: Effort, stopping: Stopping, random: np.random.Generator
) -> Solution:
    with stage("seeding", 0, 0.2):
        start, summaries = _start(points, k, effort, random)
    with stage("iterating", 0.2, 1 if effort == "fast" else 0.35):
        run = Lloyd(points, start)
        best = run.solve(stopping.max_iter, stopping.tol_for(points, "fast"), hurry=True)
    if effort == "fast" or k == 1:
        return best

    rounds = list(zip(summaries, (1, 16), strict=False))
    for number, (summary, thoroughness) in enumerate(rounds):
        at, span = 0.35 + 0.65 * number / len(rounds), 0.65 / len(rounds)
        with stage("searching", at, at + span / 2):
            baseline = settled(Lloyd(summary, best.centers))
            found = improve(baseline, thoroughness, random)
        with stage("iterating", at + span / 2, at + span):
            if found.cost < baseline.cost * (1 - _REAL_GAIN):
                del run  # its bounds go before the next are made
                run = Lloyd(points, found.centers)
            solution = run.solve(stopping.max_iter, stopping.tol_for(points), hurry=True)
            best = min(best, solution, key=lambda candidate: candidate.cost)
    return best


def _start(
    points: Points, k: int, effort: Effort, random: np.random.Generator
) -> tuple[Floats, list[Points]]:
    """The first centers, and the rows that each round of the search will run on."""
    rounds = 2 if effort == "best" else 1
    summariser = summariser_for(points, k, random)
    if not summariser:
        return seed_centers(points, k, random)[0], [points] * rounds
    size = summary_size(points, k)
    summaries = [
        summariser.sample(size),
        *(summariser.sample(8 * size, random.spawn(1)[0]) for _ in range(1, rounds)),
    ]
    return settled(Lloyd(summaries[0], summariser.seeds)).centers, summaries


def ascend(
    points: Points, k: int, effort: Effort, random: np.random.Generator
) -> Iterator[tuple[Solution, float]]:
    """A solution for each k from `k` on, each grown from the last, and the tolerance it met."""
    stopping = Stopping()
    tol = stopping.tol_for(points, effort) and max(stopping.tol_for(points, effort), _SWEEP_TOL)
    solution = search(points, k, effort, stopping, random)
    summary, summarised_for = points, 0
    while True:
        yield solution, tol
        k += 1
        if len(distinct_rows(points.rows, k)) < k or solution.cost == 0:
            return
        if k > summarised_for:
            summarised_for = len(distinct_rows(points.rows, max(16, 2 * k)))
            summariser = summariser_for(points, summarised_for, random)
            summary = (
                summariser.sample(summary_size(points, summarised_for)) if summariser else points
            )
        grown = settled(Lloyd(summary, with_splits(Lloyd(summary, solution.centers), 1, random)))
        if effort != "fast":
            grown = breathe(grown, _SWEEP_PATIENCE[effort], _SWEEP_BREATHS[effort], random)
        previous = solution
        solution = Lloyd(points, grown.centers).solve(stopping.max_iter, tol, hurry=True)
        if solution.cost >= previous.cost:
            # A repeated center is an empty cluster, which Lloyd moves to the costliest row.
            centers = previous.centers[np.r_[0 : k - 1, 0]]
            solution = Lloyd(points, centers).solve(stopping.max_iter, tol)


def improve(run: Lloyd, thoroughness: int, random: np.random.Generator) -> Lloyd:
    """Search from `run`, the longer the less a pass over its rows takes."""
    passes = _SEARCH_WORK / (run.points.count * _row_work(run.points, len(run.centers)))
    breaths = thoroughness * int(min(max(passes, 4), 30))
    return breathe(run, patience=thoroughness, breaths=breaths, random=random)


def summariser_for(points: Points, k: int, random: np.random.Generator) -> Summariser | None:
    """None where a sample would save little."""
    whole = points.count <= max(_ALWAYS_WHOLE, 2 * summary_size(points, k))
    return None if whole else Summariser(points, k, random)


def summary_size(points: Points, k: int) -> int:
    affordable = min(
        max(points.count / 25, _ALWAYS_WHOLE / 2), _SUMMARY_WORK / _row_work(points, k)
    )
    return int(max(_SUMMARY_ROWS_PER_CENTER * k, affordable))


def _row_work(points: Points, k: int) -> float:
    return float(k * (points.sketch.words.shape[1] + 4) / 16 + 25)
