"""A weighted sample that stands in for many rows.

Sensitivity sampling (Bachem, Lucic and Krause 2017): a row is drawn by its share of the cost of
a rough solution, of its cluster, and of all the weight. Every row is measured first, so a few far
rows among a million are certain to be drawn.
"""

from typing import Any

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.data import KMeansData, SamplingWeights, joined
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.matrix.rows import as_rows, distinct_rows

_FEWEST_ROWS = 2048
_PILOT_ROWS_PER_CENTER = 3
_SEEDING_ROWS_PER_CENTER = 16
_TRUSTED_COST_RATIO = 3
_COST_SHARE = 0.5
_CLUSTER_SHARE = 2 / _SEEDING_ROWS_PER_CENTER  # two draws from each, at least
_MOST_ROUNDS = 16


class Summariser:
    """Draws samples of any size. `seeds` are k-means++ centers chosen from one of them."""

    def __init__(self, rows: KMeansData[Any], k: int, random: np.random.Generator) -> None:
        self._rows, self._k, self._random = rows, k, random
        self._urn = rows.urn()
        self._odds = SamplingWeights(0.0, np.array([1 / rows.total_weight]))
        pilot = self.sample(max(_FEWEST_ROWS // 2, _PILOT_ROWS_PER_CENTER * k))
        self.seeds, _ = seed_centers(pilot, k, random)
        # Very far rows hide fairly far ones, until the rough solution has a center for them.
        for _ in range(_MOST_ROUNDS):
            rough_cost = self._weigh_by(self.seeds)
            sample = self.sample(max(_FEWEST_ROWS, _SEEDING_ROWS_PER_CENTER * k))
            self.seeds, cost = seed_centers(sample, k, random)
            if cost * _TRUSTED_COST_RATIO >= rough_cost:
                break

    def sample(self, size: int, random: np.random.Generator | None = None) -> Points:
        """About `size` rows, of which k are distinct."""
        drawn = self._urn.draw(self._odds, size, random or self._random)
        if len(distinct_rows(as_rows(drawn.values), self._k)) < self._k:
            drawn = joined([drawn, self._rows.distinct(self._k)])
        return Points(*drawn, self._rows.spherical)

    def _weigh_by(self, centers: Floats) -> float:
        cost, weights = self._urn.weigh_by(centers)
        k = len(centers)
        by_cluster = np.divide(_CLUSTER_SHARE / k, weights, out=np.zeros(k), where=weights > 0)
        by_cluster += (1 - _COST_SHARE - _CLUSTER_SHARE) / self._rows.total_weight
        self._odds = SamplingWeights(_COST_SHARE / cost if cost > 1e-300 else 0.0, by_cluster)
        return cost
