"""Coresets: small weighted samples on which any centers cost about what they do on all rows.

In sensitivity sampling (Bachem, Lucic and Krause 2017), a row is drawn by its share of a rough
solution's cost, of its cluster's weight, and of the total weight. Every row is measured first, so
even a few outliers among a million rows are certain to be drawn.
"""

from typing import Any

import numpy as np

from kentron.algorithms.kmeans.data import KMeansData, Sample, SamplingWeights, concatenate_samples
from kentron.algorithms.kmeans.lloyd import Lloyd
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.rows import as_rows, distinct_rows

_COST_SHARE = 0.5  # share of the draws made by cost; the rest cover the cheap rows
_CLUSTER_SHARE = 1 / 8  # share that gives each cluster two draws, of at least 16 for each center


def uniform_sample(
    points: KMeansData[Any], k: int, size: int, random: np.random.Generator
) -> Points:
    """Draw about `size` rows by weight alone, of which at least k are distinct."""
    return _with_distinct(points, k, points.draw(size, random))


def coreset(run: Lloyd[Any], k: int, size: int, random: np.random.Generator) -> Points:
    """Draw about `size` rows by their sensitivity in `run`, of which at least k are distinct."""
    cost, weights = run.cost, run.totals.weights
    by_cluster = _CLUSTER_SHARE / len(weights) / weights
    by_cluster += (1 - _COST_SHARE - _CLUSTER_SHARE) / run.points.total_weight
    scheme = SamplingWeights(_COST_SHARE / cost if cost > 1e-300 else 0.0, by_cluster)
    return _with_distinct(run.points, k, run.assignment.draw(run.centers, scheme, size, random))


def _with_distinct(points: KMeansData[Any], k: int, drawn: Sample) -> Points:
    if len(distinct_rows(as_rows(drawn.values), k)) < k:
        drawn = concatenate_samples([drawn, points.distinct(k)])
    return Points(*drawn, points.spherical)
