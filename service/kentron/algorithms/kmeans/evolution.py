"""A population of solutions, bred by matching their centers (HG-means: Gribel and Vidal 2019)."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.runtime.execution import report, stage

Candidate: TypeAlias = tuple[Floats, float]  # centers and their cost

_SURVIVORS, _CROWD = 10, 20
_MUTATION_ROWS = 8
_CLONE = 1e-9


def evolve(
    points: Points,
    first: Candidate,
    refine: Callable[[Floats], Candidate],
    children: int,
    random: np.random.Generator,
) -> Candidate:
    """Stop after `children`, or after half as many that bring nothing."""
    k, population = len(first[0]), [first]
    with stage("", 0, 0):
        for _ in range(min(_CROWD, children // 4)):
            population.append(refine(seed_centers(points, k, random)[0]))
    record, last_gain = min(cost for _, cost in population), 0
    for child in range(children):
        mother, father = (
            min(population[one], population[other], key=_cost)[0]
            for one, other in random.integers(len(population), size=(2, 2))
        )
        population.append(refine(_mutated(points, _crossed(mother, father, random), random)))
        if population[-1][1] < record * (1 - _CLONE):
            record, last_gain = population[-1][1], child
        if len(population) > _CROWD:
            population = _fittest(population)
        if child - last_gain > children // 2:
            break
        report(child / children)
    return _fittest(population)[0]


def _crossed(mother: Floats, father: Floats, random: np.random.Generator) -> Floats:
    """One center from each pair of the cheapest matching."""
    _, partners = linear_sum_assignment(cdist(mother, father))
    return np.where(random.random((len(mother), 1)) < 0.5, mother, father[partners])


def _mutated(points: Points, centers: Floats, random: np.random.Generator) -> Floats:
    """Put one center on a row, which is likelier the farther it is from the others."""
    moved = random.integers(len(centers))
    rows = points.as_centers(random.integers(points.count, size=_MUTATION_ROWS), centers[moved])
    remoteness = cdist(rows, centers).min(axis=1)
    centers[moved] = rows[(remoteness / random.standard_exponential(len(rows))).argmax()]
    return centers


def _fittest(population: list[Candidate]) -> list[Candidate]:
    ranked = sorted(population, key=_cost)
    novel = [later for earlier, later in pairwise(ranked) if later[1] > earlier[1] * (1 + _CLONE)]
    return [ranked[0], *novel][:_SURVIVORS]


def _cost(candidate: Candidate) -> float:
    return candidate[1]
