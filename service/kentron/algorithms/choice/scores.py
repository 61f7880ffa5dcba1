"""The classic scores for each k of a sweep, and the k that each would pick."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Labels
from kentron.algorithms.choice.gap import gap_statistic
from kentron.algorithms.choice.sweep import Sweep
from kentron.algorithms.choice.witnesses import Witnesses
from kentron.algorithms.distances import RowSpace, squares_between
from kentron.algorithms.execution import stage
from kentron.algorithms.kmeans.fit import Fit
from kentron.algorithms.labels import cluster_weights
from kentron.algorithms.metrics import Metric
from kentron.algorithms.rows import squared_distances
from kentron.algorithms.silhouette import mean_silhouettes

_LABELLINGS_AT_ONCE = 50


class Scores(NamedTuple):
    curves: dict[str, Floats]  # NaN where undefined
    picks: dict[str, int]


def score(found: Sweep) -> Scores:
    fits, witnesses = found.fits[found.in_range], found.witnesses
    ks = np.array([fit.k for fit in fits])
    with stage("scoring", 0, 0.5):
        silhouette = _silhouettes(witnesses, fits)
    with stage("scoring", 0.5, 1):
        gap, errors = gap_statistic(witnesses, found.fits)
    with np.errstate(all="ignore"):
        curves = {
            "calinski_harabasz": np.array([_calinski_harabasz(fit, witnesses) for fit in fits]),
            "silhouette": silhouette,
            "davies_bouldin": np.array([_davies_bouldin(witnesses, fit) for fit in fits]),
            "bic": np.array([_bic(fit, witnesses) for fit in fits]),
            "gap": gap[found.in_range],
        }
        merits = curves | {
            "elbow": _elbows(found.fits)[found.in_range],
            "davies_bouldin": -curves["davies_bouldin"],
            "bic": -curves["bic"],
        }
    for values in (*curves.values(), *merits.values()):
        values[~np.isfinite(values)] = np.nan
    picks = {
        name: int(ks[np.nanargmax(values)])
        for name, values in merits.items()
        if not np.isnan(values).all()
    }
    if "gap" in picks:
        # The least k within a standard error of the best (Dudoit and Fridlyand 2002).
        best = int(np.nanargmax(curves["gap"]))
        good_enough = curves["gap"][best] - errors[found.in_range][best]
        picks["gap"] = int(ks[np.argmax(curves["gap"] >= good_enough)])
    return Scores(curves, {"elbow": found.recommended.k} | picks)


def _elbows(fits: list[Fit]) -> Floats:
    """How much W_k's slope flattens at each k, on log-log axes, where noise is a straight line."""
    log_costs, log_ks = np.log([fit.pair_cost for fit in fits]), np.log([fit.k for fit in fits])
    slopes = -np.diff(log_costs) / np.diff(log_ks)
    return np.concatenate([[np.nan], slopes[:-1] - slopes[1:], [np.nan]])[: len(fits)]


def _calinski_harabasz(fit: Fit, witnesses: Witnesses) -> float:
    if fit.k == 1:
        return np.nan
    between = np.float64(fit.removed) / (fit.k - 1)
    return float(between * (witnesses.population - fit.k) / np.float64(fit.cost))


def _bic(fit: Fit, witnesses: Witnesses) -> float:
    """Of round Gaussians with one variance, each row belonging to its own. Lower is better."""
    count, width = witnesses.population, fit.centers.shape[1]
    sizes = fit.weights / witnesses.mean_weight
    variance = np.float64(fit.cost / witnesses.mean_weight) / (count * width)
    entropy = width / 2 * (np.log(2 * np.pi * variance) + 1)
    log_likelihood = sizes @ np.log(sizes / count) - count * entropy
    return float(fit.k * (width + 1) * np.log(count) - 2 * log_likelihood)


def _davies_bouldin(witnesses: Witnesses, fit: Fit) -> float:
    if fit.k == 1:
        return np.nan
    centers, labels = witnesses.centers(fit), witnesses.labels(fit)
    distances = np.sqrt(squared_distances(witnesses.points.rows, centers, labels))
    reaches = cluster_weights(labels, distances * witnesses.weights, fit.k)
    radii = np.nan_to_num(reaches / cluster_weights(labels, witnesses.weights, fit.k))
    apart = np.sqrt(squares_between(centers, centers))
    np.fill_diagonal(apart, np.inf)
    return float(((radii[:, None] + radii) / apart).max(axis=1).mean())


def _silhouettes(witnesses: Witnesses, fits: list[Fit]) -> Floats:
    metric = Metric("cosine" if witnesses.points.spherical else "euclidean")
    metric = metric.fitted_to(witnesses.rows, charge_gaps=witnesses.points.has_gaps)
    space = RowSpace(witnesses.rows, metric)
    defined = [at for at, fit in enumerate(fits) if 1 < fit.k < witnesses.population]
    scores = np.full(len(fits), np.nan)
    for start in range(0, len(defined), _LABELLINGS_AT_ONCE):
        batch = defined[start : start + _LABELLINGS_AT_ONCE]
        labellings: list[Labels] = [witnesses.labels(fits[at]) for at in batch]
        scores[batch] = mean_silhouettes(space, labellings, witnesses.weights)
    return scores
