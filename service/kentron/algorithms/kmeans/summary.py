"""A weighted sample that stands in for many rows.

Sensitivity sampling (Bachem, Lucic and Krause 2017): a row is drawn by its share of the cost of
a rough solution, of its cluster, and of all the weight. Every row is measured first, so a few far
rows among a million are certain to be drawn.
"""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Labels
from kentron.algorithms.compiler import kernel, unsigned
from kentron.algorithms.kmeans.nearest import Nearest
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.labels import cluster_weights
from kentron.algorithms.rows import Rows, distinct_rows, squared_distances, weight_of

_FEWEST_ROWS = 2048
_PILOT_ROWS_PER_CENTER = 3
_SEEDING_ROWS_PER_CENTER = 16
_TRUSTED_COST_RATIO = 3
_COST_SHARE = 0.5
_CLUSTER_SHARE = 2 / _SEEDING_ROWS_PER_CENTER  # two draws from each, at least
_MOST_ROUNDS = 16


class _Odds(NamedTuple):
    """A row's chance is its weight times (`by_cost` · its distance + `by_cluster` of its label)."""

    labels: Labels
    distances: Floats
    by_cost: float
    by_cluster: Floats


class Summariser:
    """Draws samples of any size. `seeds` are k-means++ centers chosen from one of them."""

    def __init__(self, points: Points, k: int, random: np.random.Generator) -> None:
        self._points = points
        self._random = random
        self._distinct = distinct_rows(points.rows, k)
        self._weigh_evenly()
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
        points, clusters = self._points, len(self._odds.by_cluster)
        jitter = (random or self._random).random(size + 3 * clusters)
        drawn, weights = np.empty(len(jitter), np.int64), np.empty(len(jitter))
        count = _draw(
            points.rows, self._odds, size, jitter, np.empty((2, clusters)), drawn, weights
        )
        added = np.setdiff1d(self._distinct, drawn[:count], assume_unique=True)
        own = np.ones(len(added)) if points.weights is None else points.weights[added]
        return points.subset(
            np.concatenate([drawn[:count], added]), np.concatenate([weights[:count], own])
        )

    def _weigh_evenly(self) -> None:
        self._odds = _Odds(
            np.empty(0, np.int32), np.empty(0), 0.0, np.array([1 / self._points.total_weight])
        )

    def _weigh_by(self, centers: Floats) -> float:
        points, k = self._points, len(centers)
        self._weigh_evenly()  # frees the last round's arrays
        labels = Nearest(points, centers).labels
        distances = squared_distances(points.rows, centers, labels)
        cost = float(points.weighted(distances).sum())
        weights = cluster_weights(labels, points.weights, k)
        by_cluster = np.divide(_CLUSTER_SHARE / k, weights, out=np.zeros(k), where=weights > 0)
        by_cluster += (1 - _COST_SHARE - _CLUSTER_SHARE) / points.total_weight
        self._odds = _Odds(
            labels, distances, _COST_SHARE / cost if cost > 1e-300 else 0.0, by_cluster
        )
        return cost


@kernel
def _draw(
    rows: Rows,
    odds: _Odds,
    size: int,
    jitter: Floats,
    workspace: Floats,
    drawn: Indices,
    weights: Floats,
) -> int:
    """Each cluster's rows are cut into strata worth one draw, and one falls at random in each.

    So no cluster is missed, and no period in the data can fall in step with the draws.
    """
    until_draw, rest_of_stratum = workspace[0], workspace[1]
    for cluster in range(len(until_draw)):
        until_draw[cluster], rest_of_stratum[cluster] = jitter[cluster], 1 - jitter[cluster]
    used, count = len(until_draw), 0
    for row in range(rows.height):
        cluster, chance = unsigned(0), odds.by_cluster[0]
        if len(odds.labels):
            cluster = unsigned(odds.labels[row])
            chance = odds.by_cluster[cluster] + odds.by_cost * odds.distances[row]
        until_draw[cluster] -= size * chance * weight_of(rows, row)
        draws = 0
        while until_draw[cluster] < 0 and used < len(jitter):
            until_draw[cluster] += rest_of_stratum[cluster] + jitter[used]
            rest_of_stratum[cluster] = 1 - jitter[used]
            used, draws = used + 1, draws + 1
        if draws:
            drawn[count], weights[count] = row, draws / (size * chance)
            count += 1
    return count
