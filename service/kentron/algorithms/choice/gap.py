"""The gap statistic (Tibshirani, Walther and Hastie 2001), on a few hundred rows.

It compares the log cost with that of uniform noise in a box along the data's principal axes.
"""

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.choice.sample import EvaluationSample
from kentron.algorithms.kmeans.fit import Fit
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.linear import principal_components, project
from kentron.algorithms.runtime.execution import report

GAP_ROWS = 600  # few, since every k is fitted again on the data and on each reference
_REFERENCES = 5  # noise data sets; few, but enough to estimate a standard error
_MAX_AXES = 32  # bounds the time on wide data
_ROWS_PER_CLUSTER = 2  # with fewer, the cost nears 0 and its log is meaningless


def gap_statistic(evaluation: EvaluationSample, fits: list[Fit]) -> tuple[Floats, Floats]:
    """Return each fit's gap and its standard error, or NaN if its k needs more rows."""
    random, points = evaluation.random, evaluation.points
    chosen = random.permutation(points.count)[:GAP_ROWS]
    rows, weights = points.as_centers(chosen, points.sketch.origin), evaluation.weights[chosen]
    middle = np.average(rows, axis=0, weights=weights)
    mean, axes, _ = principal_components(rows, middle, weights, _MAX_AXES)
    scores = project(rows, mean, axes)
    usable = [fit for fit in fits if fit.k * _ROWS_PER_CLUSTER <= len(rows)]

    observed = Hartigan(Points(scores, weights))
    costs = np.full((_REFERENCES + 1, len(fits)), np.nan)
    for index, fit in enumerate(usable):
        start = project(evaluation.centers(fit), mean, axes)
        _, costs[0, index] = observed.improve(start, 0, random)
    for reference in range(1, _REFERENCES + 1):
        noise = random.uniform(scores.min(axis=0), scores.max(axis=0), scores.shape)
        solver, centers = Hartigan(Points(noise, weights)), noise[:0]
        for index, fit in enumerate(usable):
            added = noise[random.choice(len(noise), fit.k - len(centers), replace=False)]
            start = np.vstack([centers, added])
            centers, costs[reference, index] = solver.improve(start, 0, random)
            report((reference - 1 + index / len(usable)) / _REFERENCES)
    with np.errstate(all="ignore"):
        logs = np.log(costs)
        return logs[1:].mean(axis=0) - logs[0], logs[1:].std(axis=0) * np.sqrt(1 + 1 / _REFERENCES)
