"""A genetic search whose crossover matches two solutions' centers (Gribel and Vidal 2019)."""

from collections.abc import Callable
from itertools import pairwise
from operator import itemgetter

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.runtime.execution import report, stage

type Candidate = tuple[Floats, float]  # centers and their cost
_cost = itemgetter(1)

_SURVIVORS, _MAX_POPULATION = 10, 20  # solutions; few, since each costs a local search
_AGREE = 3  # populations; a poor solution on which so many settle is unlikely to be left
_MUTATION_ROWS = 8  # rows tried per mutation; a few avoid a pass over all the rows
_SAME_COST = 1e-9  # relative; costs this close differ by rounding, so they mark duplicates


def evolve(
    points: Points,
    first: Candidate,
    refine: Callable[[Floats], Candidate],
    children: int,
    populations: int,
    random: np.random.Generator,
) -> Candidate:
    """Breed separate populations, since each may settle on a poor solution, and then their best."""
    k, winners = len(first[0]), list[Candidate]()
    for number in range(populations):
        with stage("", number / (populations + 1), (number + 1) / (populations + 1)):
            founders = [] if winners else [first]
            with stage("", 0, 0):
                for _ in range(max(2, min(_MAX_POPULATION, children // 4))):
                    founders.append(refine(seed_centers(points, k, random)[0]))
            winners.append(_breed(points, founders, refine, children, random))
        least = min(map(_cost, winners))
        if sum(cost <= least * (1 + _SAME_COST) for _, cost in winners) == min(populations, _AGREE):
            return min(winners, key=_cost)
    with stage("", populations / (populations + 1), 1):
        return _breed(points, winners, refine, children, random)


def _breed(
    points: Points,
    population: list[Candidate],
    refine: Callable[[Floats], Candidate],
    children: int,
    random: np.random.Generator,
) -> Candidate:
    """Return the best solution after `children` offspring, or a third as many without a gain."""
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
        if child - last_gain > children // 3:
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
