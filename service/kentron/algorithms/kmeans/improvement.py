"""Searches for centers of lower cost than a local optimum of Lloyd's algorithm."""

from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans import budget
from kentron.algorithms.kmeans.breathing import breathe, rough_descent
from kentron.algorithms.kmeans.coreset import coreset
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.lloyd import FINE_TOL, Lloyd
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.smoothing import smoothed, suits_smoothing
from kentron.algorithms.runtime.execution import stage

_MIN_SAMPLE_GAIN = 2e-4  # share of a coreset's cost; a smaller gain is likely sampling noise
_AMPLE_BREATHS = 20  # with more, each depth can be given a second chance
_SWAPS_WHEN_STABLE = 0.25  # share of the swaps, where breathing keeps returning to one solution
_WIDE_FACTOR = 4  # the wide search gets so many times the coreset's rows and the local trials
_EVOLUTION_WORK = 2e8  # cycles, at one pass per child; large, since only "best" spends it
_POPULATIONS, _SETTLED = 6, 1000  # they take about 2 s; the children in which one settles


def better_centers(run: Lloyd[Any], widely: bool, random: np.random.Generator) -> Floats | None:
    """Search from a run's centers, on a coreset if the rows are many. Return None if that fails."""
    points, k = run.points, len(run.centers)
    every_row = budget.unsampled(points, k)
    size = budget.coreset_size(points, k) * (_WIDE_FACTOR if widely else 1)
    sample = every_row or coreset(run, k, size, random)
    if every_row and not widely and suits_smoothing(sample, k):
        sample = smoothed(sample)
    start = rough_descent(run if sample is points else Lloyd(sample, run.centers))
    to_beat = start.cost * (1 - (1e-10 if sample is points else _MIN_SAMPLE_GAIN))
    if widely:
        centers, cost = search_widely(start, random)
    else:
        centers, cost = search_locally(start, random, is_coreset=not every_row)
    return centers if cost < to_beat else None


def search_locally(
    run: Lloyd[Points],
    random: np.random.Generator,
    thoroughness: float = 1,
    is_coreset: bool = False,
) -> tuple[Floats, float]:
    """Improve a run by random swaps, preceded by breathing if too few swaps are affordable."""
    points, k = run.points, len(run.centers)
    swaps = budget.swaps(points, k)
    if swaps < budget.SWAPS_PER_CENTER * k:
        breaths = budget.breaths(points, k, is_coreset) * thoroughness
        patience = 2 if breaths > _AMPLE_BREATHS else 1
        run, is_stable = breathe(run, patience, max(2, int(breaths)), random)
        if is_stable:
            swaps *= _SWAPS_WHEN_STABLE
    if not budget.suits_hartigan(points, k):
        return run.centers, run.cost
    return Hartigan(points).improve(run.centers, int(swaps * thoroughness), random)


def search_widely(
    run: Lloyd[Points], random: np.random.Generator, thoroughness: float = 1
) -> tuple[Floats, float]:
    """Improve a run by a genetic search, and then search locally from the best solution."""
    from kentron.algorithms.kmeans.evolution import evolve  # lazy: SciPy is slow to import

    points, k = run.points, len(run.centers)
    work = Hartigan.pass_work(points, k)
    # A pass of Lloyd's also pays Python's overhead.
    is_cheap = work < budget.pass_work(points, k) * 3 + 1e5
    hartigan = Hartigan(points) if budget.suits_hartigan(points, k) and is_cheap else None

    def refine(centers: Floats) -> tuple[Floats, float]:
        if hartigan:
            return hartigan.improve(centers, 0, random)
        child = Lloyd(points, centers)
        with stage("", 0, 0):
            child.descend(50, FINE_TOL, accelerate=True)
        return child.centers, child.cost

    affordable = _EVOLUTION_WORK / (work + 2e4 if hartigan else budget.pass_work(points, k) + 1e5)
    children = int(min(max(affordable, 30), 400 * k) * thoroughness)
    # Separate populations pay only on small problems, where one has time to settle.
    populations = _POPULATIONS if hartigan and thoroughness == 1 and affordable > _SETTLED else 1
    centers, _ = evolve(points, (run.centers, run.cost), refine, children, populations, random)
    return search_locally(Lloyd(points, centers), random, _WIDE_FACTOR * thoroughness)
