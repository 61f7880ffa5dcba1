"""A genetic search whose crossover matches two solutions' centers (Gribel and Vidal 2019)."""

from collections.abc import Callable
from itertools import pairwise
from operator import itemgetter
from typing import TypeAlias

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.runtime.execution import report, stage

Candidate: TypeAlias = tuple[Floats, float]  # centers and their cost
_cost = itemgetter(1)

_SURVIVORS, _MAX_POPULATION = 10, 20  # solutions; few, since each costs a local search
_MUTATION_ROWS = 8  # rows tried per mutation; a few avoid a pass over all the rows
_SAME_COST = 1e-9  # relative; costs this close differ by rounding, so they mark duplicates


def evolve(
    points: Points,
    first: Candidate,
    refine: Callable[[Floats], Candidate],
    children: int,
    random: np.random.Generator,
) -> Candidate:
    """Return the best solution after `children` offspring, or half as many without a gain."""
    k, population = len(first[0]), [first]
    with stage("", 0, 0):
        for _ in range(min(_MAX_POPULATION, children // 4)):
            population.append(refine(seed_centers(points, k, random)[0]))
    best_cost, last_gain = min(cost for _, cost in population), 0
    for child in range(children):
        mother, father = (
            min(population[one], population[other], key=_cost)[0]
            for one, other in random.integers(len(population), size=(2, 2))
        )
        population.append(refine(_mutated(points, _crossover(mother, father, random), random)))
        if population[-1][1] < best_cost * (1 - _SAME_COST):
            best_cost, last_gain = population[-1][1], child
        if len(population) > _MAX_POPULATION:
            population = _fittest(population)
        if child - last_gain > children // 2:
            break
        report(child / children)
    return _fittest(population)[0]


def _crossover(mother: Floats, father: Floats, random: np.random.Generator) -> Floats:
    """Pair the parents' centers by a minimum-cost matching, and take one from each pair."""
    _, partners = linear_sum_assignment(cdist(mother, father))
    return np.where(random.random((len(mother), 1)) < 0.5, mother, father[partners])


def _mutated(points: Points, centers: Floats, random: np.random.Generator) -> Floats:
    """Move a random center to a row, which is drawn by its distance from the nearest center."""
    moved = random.integers(len(centers))
    rows = points.as_centers(random.integers(points.count, size=_MUTATION_ROWS), centers[moved])
    distances = cdist(rows, centers).min(axis=1)
    centers[moved] = rows[(distances / random.standard_exponential(len(rows))).argmax()]
    return centers


def _fittest(population: list[Candidate]) -> list[Candidate]:
    ranked = sorted(population, key=_cost)
    pairs = pairwise(ranked)
    novel = [later for earlier, later in pairs if _cost(later) > _cost(earlier) * (1 + _SAME_COST)]
    return [ranked[0], *novel][:_SURVIVORS]
