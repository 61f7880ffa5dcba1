"""The first solution of k-means, from a sample of the rows."""

from typing import Any

import numpy as np

from kentron.algorithms.kmeans.breathing import rough_descent
from kentron.algorithms.kmeans.budget import coreset_size
from kentron.algorithms.kmeans.coreset import coreset, uniform_sample
from kentron.algorithms.kmeans.data import KMeansData
from kentron.algorithms.kmeans.lloyd import Lloyd
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers

_SEEDING_ROWS_PER_CENTER = 16  # matches the 16 trials that seeding draws per center
_MIN_SEEDING_ROWS = 1024  # fewer would save little time
_PILOT_ROWS_PER_CENTER = 128  # their means are off by about 1% of the cost
_TRUSTED_COST_RATIO = 1.3  # all rows cost this much more than a sample only if it missed far ones
_MAX_RESEEDINGS = 16  # a safety limit, since each is a pass over all the rows


def first_run(points: KMeansData[Any], k: int, random: np.random.Generator) -> Lloyd[Any]:
    """Seed and descend on a uniform sample. If it proves to have missed far rows, draw those."""
    size = max(_MIN_SEEDING_ROWS, _SEEDING_ROWS_PER_CENTER * k)
    if isinstance(points, Points) and points.count <= 2 * size:
        return Lloyd(points, seed_centers(points, k, random)[0])
    seeds = seed_centers(uniform_sample(points, k, size, random), k, random)[0]
    size = max(size, min(_PILOT_ROWS_PER_CENTER * k, coreset_size(points, k), points.count // 2))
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
