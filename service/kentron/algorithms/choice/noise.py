"""Tests whether rows are more clustered than noise, by their k-means cost at a few small k.

There are two kinds of noise, and the rows must beat both. Shuffling each column keeps its shape,
however skewed or discrete, but not the correlations. One Gaussian keeps the correlations but not
the shapes (as in SigClust: Liu, Hayes, Nobel and Marron 2008).

Columns whose ranks are surely correlated beat the first kind without any draw. That test is also
the stronger one where a few long tails make up most of the cost.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist

import numpy as np

from kentron.algorithms.arrays import Flags, Floats
from kentron.algorithms.choice.screening import ScreenedRows
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.linear import principal_components, project
from kentron.algorithms.runtime.execution import report

_MAX_ROWS = 1000  # bounds the time; what only more rows would show is too faint to be of use
_MAX_AXES = 32  # bounds the time on wide data
_KS = (2, 3, 5, 8, 13)  # many groups also show at a few, as groups of groups
_MIN_ROWS_PER_CLUSTER = 3  # with fewer, the cost nears 0 and its log is erratic
_SWAPS = 2  # for each fit; they make a poor local optimum rare, which would hide a difference
# Draws are added until the answer is plain. After each of these numbers of draws, a lead of so many
# standard deviations is decisive: it is Student's t at a one-sided level of 0.001.
_DECISIVE_LEADS = {4: 14, 8: 6.5, 16: 4.5}
_HOPELESS_LEAD = 2  # standard deviations; further draws would seldom raise this to a decisive one
# Where a split follows one column, shuffles hardly differ, and their rare large differences are
# missed. So the spread counts as at least this many rows' share of the cost.
_MIN_SPREAD_ROWS = 3
_MAX_TIED_SHARE = 0.9  # two rarer flags coincide by chance more often than a Gaussian tail allows
_CHANCE = 0.001  # that independent columns pass for correlated, as in the draws
# A value that a fifth of the rows share makes a clear valley once the rows pass, so less is risked.
_DISCRETE_SHARE, _DISCRETE_CHANCE = 0.2, 1e-5


def lead_over_noise(screened: ScreenedRows) -> float:
    """Return by how many standard deviations the rows beat the nearer noise, or 0 if not surely."""
    random = np.random.default_rng(0)
    chosen = random.permutation(len(screened.rows))[:_MAX_ROWS]
    rows, weights = screened.rows[chosen], screened.weights[chosen]
    ks = [k for k in _KS if k * _MIN_ROWS_PER_CLUSTER <= len(rows)]
    if not ks or rows.shape[1] == 1 or not np.ptp(rows, axis=0).any():
        return 0.0

    def lead(
        observed: Floats, draw: Callable[[], Floats], ks: list[int], min_spread: float = 1e-4
    ) -> float:
        own, drawn = _log_costs(observed, weights, ks, random), list[Floats]()
        for draws, decisive in _DECISIVE_LEADS.items():
            while len(drawn) < draws:
                drawn.append(_log_costs(draw(), weights, ks, random))
                report(0)
            # The lead is that of one more draw, so the error of the mean is part of its spread.
            spread = np.std(drawn, axis=0, ddof=1) * np.sqrt(1 + 1 / draws)
            spread = np.maximum(spread, min_spread)
            best = float(((np.mean(drawn, axis=0) - own) / spread).max())
            if not _HOPELESS_LEAD < best < decisive:
                break
        return best if best >= decisive else 0.0

    def shuffled() -> Floats:
        return screened.coordinates(random.permuted(codes, axis=0))

    codes, first = screened.codes[chosen], np.inf
    if screened.has_features:
        first = _rank_correlation_lead(codes, screened.nominal)
        if not first:
            # As k nears the number of possible rows, the cost nears 0 and its log is erratic.
            possible = math.prod(len(np.unique(column)) for column in codes.T)
            few_ks = [k for k in ks if 2 * k <= possible] or ks[:1]
            test = partial(lead, rows, shuffled, few_ks, _MIN_SPREAD_ROWS / len(rows))
            # Categories that pass make clear valleys, so fresh shuffles must confirm the lead.
            first = test() and test()
        if not first:
            return 0.0
    scores = principal_scores(rows, weights)[0]
    if not screened.has_features:  # there are no columns to shuffle, so a uniform cloud stands in
        first = lead(scores, lambda: _with_spreads(random.random(scores.shape), scores), ks)
    return first and min(
        first, lead(scores, lambda: _with_spreads(random.normal(size=scores.shape), scores), ks)
    )


def principal_scores(rows: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the rows on their leading principal axes, with the mean and the axes."""
    middle = np.average(rows, axis=0, weights=weights)
    mean, axes, _ = principal_components(rows, middle, weights, min(_MAX_AXES, len(rows) - 1) or 1)
    return project(rows, mean, axes), mean, axes


def cost_curve(
    rows: Floats, weights: Floats, ks: Sequence[int], swaps: int, random: np.random.Generator
) -> Floats:
    """Return a quick estimate of the k-means cost at each of the ascending `ks`."""
    solver, centers, costs = Hartigan(Points(rows, weights)), rows[:0], np.empty(len(ks))
    for index, k in enumerate(ks):
        added = rows[random.integers(len(rows), size=k - len(centers))]
        centers, costs[index] = solver.improve(np.vstack([centers, added]), swaps, random)
    return costs


def _rank_correlation_lead(codes: Floats, nominal: Flags) -> float:
    """Return the strongest rank correlation in standard deviations, or 0 if it may be chance.

    A nominal feature takes part as one flag for each of its common levels.
    """
    ranks, features, chance = list[Floats](), list[int](), _CHANCE
    for feature, column in enumerate(codes.T[:_MAX_AXES]):
        _, value_of, counts = np.unique(column, return_inverse=True, return_counts=True)
        shares = counts / len(column)
        if shares.max() > _MAX_TIED_SHARE:
            continue
        if nominal[feature]:
            levels = np.flatnonzero(shares >= 1 - _MAX_TIED_SHARE)
            own = list(np.equal.outer(levels, value_of).astype(np.float64))
        else:
            own = [(counts.cumsum() - counts / 2)[value_of]]
        ranks += own
        features += [feature] * len(own)
        if shares.max() >= _DISCRETE_SHARE:
            chance = _DISCRETE_CHANCE
    are_pairs = np.not_equal.outer(features, features)
    if not are_pairs.any():
        return 0.0
    lead = float(np.abs(np.corrcoef(ranks) * are_pairs).max() * np.sqrt(len(codes) - 1))
    tails = are_pairs.sum()  # two for each pair, for Bonferroni's correction
    return lead if lead > -NormalDist().inv_cdf(chance / tails) else 0.0


def _log_costs(rows: Floats, weights: Floats, ks: list[int], random: np.random.Generator) -> Floats:
    """Return the log of each k's share of the cost of one cluster."""
    total = weights @ np.square(rows - weights @ rows / weights.sum()).sum(axis=1)
    shares = cost_curve(rows, weights, ks, _SWAPS, random) / max(total, 1e-300)
    return np.log(shares + 1e-9)


def _with_spreads(noise: Floats, scores: Floats) -> Floats:
    """Give noise exactly the covariance of `scores`, so that sampling error in it plays no part."""
    centered = noise - noise.mean(axis=0)
    variances, axes = np.linalg.eigh(centered.T @ centered / len(noise))
    whitened = centered @ (axes / np.sqrt(variances) @ axes.T)
    return np.asarray(whitened * scores.std(axis=0))
