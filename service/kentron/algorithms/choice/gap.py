"""The gap statistic (Tibshirani, Walther and Hastie 2001), on a few hundred rows.

It compares the log cost with that of uniform noise in a box along the data's principal axes.
"""

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.choice.noise import cost_curve, principal_scores
from kentron.algorithms.choice.sample import EvaluationSample
from kentron.algorithms.kmeans.fit import Fit
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.linear import project
from kentron.algorithms.runtime.execution import report

GAP_ROWS = 600  # few, since every k is fitted again on the data and on each reference
_REFERENCES = 5  # noise data sets; few, but enough to estimate a standard error
_ROWS_PER_CLUSTER = 2  # with fewer, the cost nears 0 and its log is meaningless


def gap_statistic(evaluation: EvaluationSample, fits: list[Fit]) -> tuple[Floats, Floats]:
    """Return each fit's gap and its standard error, or NaN if its k needs more rows."""
    random, points = evaluation.random, evaluation.points
    chosen = random.permutation(points.count)[:GAP_ROWS]
    rows, weights = points.as_centers(chosen, points.origin), evaluation.weights[chosen]
    scores, mean, axes = principal_scores(rows, weights)
    usable = [fit for fit in fits if fit.k * _ROWS_PER_CLUSTER <= len(rows)]
    ks = [fit.k for fit in usable]

    observed = Hartigan(Points(scores, weights))
    costs = np.full((_REFERENCES + 1, len(fits)), np.nan)
    for index, fit in enumerate(usable):
        start = project(evaluation.centers(fit), mean, axes)
        _, costs[0, index] = observed.improve(start, 0, random)
    for reference in range(1, _REFERENCES + 1):
        noise = random.uniform(scores.min(axis=0), scores.max(axis=0), scores.shape)
        costs[reference, : len(usable)] = cost_curve(noise, weights, ks, 0, random)
        report(reference / _REFERENCES)
    with np.errstate(all="ignore"):
        logs = np.log(costs)
        return logs[1:].mean(axis=0) - logs[0], logs[1:].std(axis=0) * np.sqrt(1 + 1 / _REFERENCES)
