"""The sweep over k, and the elbow of its W_k."""

from dataclasses import dataclass

import numpy as np

from kentron.algorithms.execution import stage
from kentron.algorithms.kmeans.fit import Fit, KMeans, check_distinct
from kentron.algorithms.kmeans.search import Effort

LARGEST_UNPROMPTED_K = 100


@dataclass(frozen=True)
class Sweep:
    fits: list[Fit]
    elbow: Fit


def sweep(kmeans: KMeans, k_min: int, k_max: int | None, effort: Effort, seed: int) -> Sweep:
    """Fit each k in the range. Without `k_max` it ends at twice the elbow, or at 20 if later."""
    # A bend shows only beside its neighbours, so one more k is fitted at each end.
    ascent, fits = kmeans.ascend(max(1, k_min - 1), effort, seed), list[Fit]()
    last = k_max or max(20, k_min)
    while not fits or fits[-1].k <= last:
        with stage("sweeping", *np.minimum([len(fits), len(fits) + 1], last) / np.float64(last)):
            fit = next(ascent, None)
        if fit is None:
            break
        fits.append(fit)
        if k_max is None:
            last = max(last, min(2 * _elbow(fits).k, LARGEST_UNPROMPTED_K))
    check_distinct(k_min, fits[-1].k)
    in_range = [fit for fit in fits if k_min <= fit.k <= last]
    return Sweep(in_range, _elbow(fits) if len(fits) > 2 else in_range[-1])


def _elbow(fits: list[Fit]) -> Fit:
    """Where the slope of log W_k against log k flattens most. Structureless data has a line."""
    if len(fits) < 3:
        return fits[-1]
    pair_costs = np.array([fit.pair_cost for fit in fits])
    logs = np.log(np.where(pair_costs > 0, pair_costs, np.nan))
    slopes = -np.diff(logs) / np.diff(np.log([fit.k for fit in fits]))
    bends = np.nan_to_num(slopes[:-1] - slopes[1:], nan=-np.inf)
    return fits[1 + int(bends.argmax())]
