"""The classic scores for each k of a sweep, and the k that each would pick."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.choice.gap import gap_statistic
from kentron.algorithms.choice.sample import EvaluationSample
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.spaces import RowSpace, squares_between
from kentron.algorithms.kmeans.fit import Fit
from kentron.algorithms.matrix.labels import cluster_weights
from kentron.algorithms.matrix.rows import squared_distances
from kentron.algorithms.runtime.execution import stage
from kentron.algorithms.silhouette import mean_silhouettes

_SILHOUETTE_BATCH = 50  # fits that share one pass over all pairs of rows; bounds the memory
_SHARP_RATIO, _SHARP_REACH = 3, 3  # chance seldom makes a gain thrice each of the next three
_LEVEL_SLOPE = 0.07  # of W_1 for each cluster: the diagonal of the usual plot, of k from 1 to 15


class Scores(NamedTuple):
    curves: dict[str, Floats]  # each score at each k, NaN where it is undefined
    picks: dict[str, int]  # the k that each score prefers


def score(swept: list[Fit], in_range: slice, evaluation: EvaluationSample) -> Scores:
    """`swept` has a fit for each k in the range and, if it can, for one more at each end."""
    fits = swept[in_range]
    ks = np.array([fit.k for fit in fits])
    with stage("scoring", 0, 0.5):
        silhouette = _silhouettes(evaluation, fits)
    with stage("scoring", 0.5, 1):
        gap, errors = gap_statistic(evaluation, swept)
    with np.errstate(all="ignore"):
        curves = {
            "calinski_harabasz": np.array([_calinski_harabasz(fit, evaluation) for fit in fits]),
            "silhouette": silhouette,
            "davies_bouldin": np.array([_davies_bouldin(evaluation, fit) for fit in fits]),
            "bic": np.array([_bic(fit, evaluation) for fit in fits]),
            "gap": gap[in_range],
        }
        merits = curves | {
            "elbow": _elbows(swept, in_range),
            "davies_bouldin": -curves["davies_bouldin"],
            "bic": -curves["bic"],
        }
    for values in (*curves.values(), *merits.values()):
        values[~np.isfinite(values)] = np.nan
    defined = {name: values for name, values in merits.items() if not np.isnan(values).all()}
    picks = {name: int(ks[np.nanargmax(values)]) for name, values in defined.items()}
    if "gap" in picks:
        # Pick the smallest k within a standard error of the best (Dudoit and Fridlyand 2002).
        best = int(np.nanargmax(curves["gap"]))
        good_enough = curves["gap"][best] - errors[in_range][best]
        picks["gap"] = int(ks[np.argmax(curves["gap"] >= good_enough)])
    return Scores(curves, picks)


def _elbows(fits: list[Fit], in_range: slice) -> Floats:
    """Return a merit for each k in the range, which is highest where W_k is seen to bend.

    Plain groups give a corner, after which the gains drop and stay low. The sharpest wins, by how
    much the slope flattens on log-log axes. A smooth curve bends where it lies farthest below a
    straight line (Satopää and others 2011), whose slope is fixed so that the range plays no part.
    """
    ks, costs, pair_costs = np.array([(fit.k, fit.cost, fit.pair_cost) for fit in fits]).T
    gains, slopes = -np.diff(np.log(costs)), -np.diff(np.log(pair_costs)) / np.diff(np.log(ks))
    corners = np.zeros(len(fits))
    for at in range(1, len(gains)):
        if gains[at - 1] > _SHARP_RATIO * gains[at : at + _SHARP_REACH].max():
            corners[at] = slopes[at - 1] - slopes[at]
    if (corners[in_range] > 0).any():
        return corners[in_range]
    undivided = 2 * fits[0].weights.sum() * (fits[0].cost + fits[0].explained_cost)
    return np.asarray(-(pair_costs / undivided + _LEVEL_SLOPE * ks)[in_range])


def _calinski_harabasz(fit: Fit, evaluation: EvaluationSample) -> float:
    if fit.k == 1:
        return np.nan
    between = np.float64(fit.explained_cost) / (fit.k - 1)
    return float(between * (evaluation.total_rows - fit.k) / np.float64(fit.cost))


def _bic(fit: Fit, evaluation: EvaluationSample) -> float:
    """Return the BIC of hard-assigned spherical Gaussians with one variance. Lower is better."""
    count, width = evaluation.total_rows, fit.centers.shape[1]
    sizes = fit.weights / evaluation.mean_weight
    variance = np.float64(fit.cost / evaluation.mean_weight) / (count * width)
    entropy = width / 2 * (np.log(2 * np.pi * variance) + 1)
    log_likelihood = sizes @ np.log(sizes / count) - count * entropy
    return float(fit.k * (width + 1) * np.log(count) - 2 * log_likelihood)


def _davies_bouldin(evaluation: EvaluationSample, fit: Fit) -> float:
    if fit.k == 1:
        return np.nan
    centers, labels = evaluation.centers(fit), evaluation.labels(fit)
    distances = np.sqrt(squared_distances(evaluation.points.rows, centers, labels))
    distance_sums = cluster_weights(labels, distances * evaluation.weights, fit.k)
    radii = np.nan_to_num(distance_sums / cluster_weights(labels, evaluation.weights, fit.k))
    between = np.sqrt(squares_between(centers, centers))
    np.fill_diagonal(between, np.inf)
    return float(((radii[:, None] + radii) / between).max(axis=1).mean())


def _silhouettes(evaluation: EvaluationSample, fits: list[Fit]) -> Floats:
    metric = Metric("cosine" if evaluation.points.spherical else "euclidean")
    metric = metric.fitted_to(evaluation.rows, with_missing_costs=evaluation.points.has_missing)
    space = RowSpace(evaluation.rows, metric)
    defined = [index for index, fit in enumerate(fits) if 1 < fit.k < evaluation.total_rows]
    scores = np.full(len(fits), np.nan)
    for start in range(0, len(defined), _SILHOUETTE_BATCH):
        batch = defined[start : start + _SILHOUETTE_BATCH]
        labelings: list[Labels] = [evaluation.labels(fits[index]) for index in batch]
        scores[batch] = mean_silhouettes(space, labelings, evaluation.weights)
    return scores
