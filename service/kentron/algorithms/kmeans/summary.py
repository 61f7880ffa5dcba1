"""A weighted sample that stands in for many rows.

Sensitivity sampling (Bachem, Lucic and Krause 2017): a row is drawn by its share of the cost of
a rough solution, of its cluster, and of all the weight. Every row is measured first, so a few far
rows among a million are certain to be drawn.
"""

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.nearest import Nearest
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.labels import order_by_label
from kentron.algorithms.rows import distinct_rows, squared_distances

_FEWEST_ROWS = 2048
_PILOT_ROWS_PER_CENTER = 3
_SEEDING_ROWS_PER_CENTER = 16
_TRUSTED_COST_RATIO = 3
_CLUSTER_SHARE = 2 / _SEEDING_ROWS_PER_CENTER
_MOST_ROUNDS = 16


class Summariser:
    """Draws samples of any size. `seeds` are k-means++ centers chosen from one of them."""

    def __init__(self, points: Points, k: int, random: np.random.Generator) -> None:
        self._points = points
        self._random = random
        self._distinct = distinct_rows(points.rows, k)
        self._importance = points.weighted(np.ones(points.count))
        self._running = self._importance.cumsum()
        self._order = np.arange(points.count)
        pilot = self.sample(max(_FEWEST_ROWS // 2, _PILOT_ROWS_PER_CENTER * k))
        self.seeds, _ = seed_centers(pilot, k, random)
        # Very far rows hide fairly far ones, until the rough solution has a center for them.
        for _ in range(_MOST_ROUNDS):
            rough_cost = self._weigh_by(self.seeds)
            sample = self.sample(max(_FEWEST_ROWS, _SEEDING_ROWS_PER_CENTER * k))
            self.seeds, cost = seed_centers(sample, k, random)
            if cost * _TRUSTED_COST_RATIO >= rough_cost:
                break

    def sample(self, size: int) -> Points:
        """At most `size` + k rows, k of them distinct."""
        importance, running = self._importance, self._running
        # One draw from each of `size` equal strata, which cannot fall in step with periodic data.
        stratum = running[-1] / size
        positions = (np.arange(1, size + 1) - self._random.random(size)) * stratum
        drawn = self._order[running.searchsorted(np.minimum(positions, running[-1]))]
        rows = np.concatenate([drawn, self._distinct])
        multiples = np.concatenate([stratum / importance[drawn], np.ones(len(self._distinct))])
        rows, entries = np.unique(rows, return_inverse=True)
        weights = np.bincount(entries, multiples).astype(np.float64)
        if self._points.weights is not None:
            weights *= self._points.weights[rows]
        return self._points.subset(rows, weights)

    def _weigh_by(self, centers: Floats) -> float:
        points, k = self._points, len(centers)
        labels = Nearest(points, centers).labels
        costs = points.weighted(squared_distances(points.rows, centers, labels))
        cost = float(costs.sum())
        cluster_weights = np.bincount(labels, points.weights, k)
        shares = np.divide(1 / k, cluster_weights, out=np.zeros(k), where=cluster_weights > 0)
        by_weight = (0.5 - _CLUSTER_SHARE) / cluster_weights.sum() + _CLUSTER_SHARE * shares
        costs *= 0.5 / (cost or 1)
        costs += points.weighted(by_weight[labels])
        # With the rows in order of cluster, each cluster spans a stratum and cannot be missed.
        self._order = order_by_label(labels)
        self._importance, self._running = costs, costs[self._order].cumsum()
        return cost
