"""Coresets: small weighted samples on which any centers cost about what they do on all rows.

In sensitivity sampling (Bachem, Lucic and Krause 2017), a row is drawn by its share of a rough
solution's cost, of its cluster's weight, and of the total weight. Every row is measured first, so
even a few outliers among a million rows are certain to be drawn.
"""

from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.data import KMeansData, SamplingWeights, concatenate_samples
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.matrix.rows import as_rows, distinct_rows

_MIN_ROWS = 2048  # a smaller sample would save little time
_PILOT_ROWS_PER_CENTER = 3  # few, since the pilot sample only seeds the first rough solution
_SEEDING_ROWS_PER_CENTER = 16  # matches the 16 trials that seeding draws per center
_TRUSTED_COST_RATIO = 3  # reseeding that lowers the cost by more has found new outliers
_COST_SHARE = 0.5  # share of the draws made by cost; the rest cover the cheap rows
_CLUSTER_SHARE = 2 / _SEEDING_ROWS_PER_CENTER  # share that gives each cluster two draws
_MAX_ROUNDS = 16  # a safety limit, since each round is a pass over all the rows


class CoresetSampler:
    """Draws coresets of any size. `seeds` are k-means++ centers chosen from one of them."""

    def __init__(self, rows: KMeansData[Any], k: int, random: np.random.Generator) -> None:
        self._rows, self._k, self._random = rows, k, random
        self._sampler = rows.sampler()
        self._scheme = SamplingWeights(0.0, np.array([1 / rows.total_weight]))
        pilot = self.sample(max(_MIN_ROWS // 2, _PILOT_ROWS_PER_CENTER * k))
        self.seeds, _ = seed_centers(pilot, k, random)
        # Extreme outliers take all the draws from milder ones until they have centers, so repeat.
        for _ in range(_MAX_ROUNDS):
            rough_cost = self._weigh_by(self.seeds)
            sample = self.sample(max(_MIN_ROWS, _SEEDING_ROWS_PER_CENTER * k))
            self.seeds, cost = seed_centers(sample, k, random)
            if cost * _TRUSTED_COST_RATIO >= rough_cost:
                break

    def sample(self, size: int, random: np.random.Generator | None = None) -> Points:
        """Draw about `size` rows, of which at least k are distinct."""
        drawn = self._sampler.draw(self._scheme, size, random or self._random)
        if len(distinct_rows(as_rows(drawn.values), self._k)) < self._k:
            drawn = concatenate_samples([drawn, self._rows.distinct(self._k)])
        return Points(*drawn, self._rows.spherical)

    def _weigh_by(self, centers: Floats) -> float:
        cost, weights = self._sampler.weigh_by(centers)
        k = len(centers)
        by_cluster = np.divide(_CLUSTER_SHARE / k, weights, out=np.zeros(k), where=weights > 0)
        by_cluster += (1 - _COST_SHARE - _CLUSTER_SHARE) / self._rows.total_weight
        self._scheme = SamplingWeights(_COST_SHARE / cost if cost > 1e-300 else 0.0, by_cluster)
        return cost
