"""Fits each k in turn, and recommends the one at which the most clusters are well separated.

Each cluster votes for its k if a density valley separates it from all its neighbors, and more
strongly against it if not. A sharp bend in the cost curve adds votes. k = 1 has zero votes, so it
wins when nothing beats noise. The votes for a k do not depend on the range that is swept.
"""

from dataclasses import dataclass

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.choice.sample import EvaluationSample
from kentron.algorithms.kmeans.breathing import breathe, rough_descent
from kentron.algorithms.kmeans.fit import Fit, Fitter, check_distinct
from kentron.algorithms.kmeans.lloyd import Lloyd
from kentron.algorithms.kmeans.search import Effort
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.matrix.labels import cluster_weights
from kentron.algorithms.matrix.rows import distinct_rows
from kentron.algorithms.runtime.execution import stage
from kentron.errors import TooFewRowsError

MAX_AUTO_K = 100  # bounds the time of a sweep that is given no `k_max`

_INITIAL_MAX_K = 12  # small fits are cheap, so a sweep without `k_max` always goes this far
_TRIAL_KS = (18, 27, 40, 60, 90)  # steps of 1.5 times, from the initial range to the limit
_ROWS_PER_CLUSTER = 5  # in a trial fit; fewer rows cannot show separation
_MAX_ALTERNATIVES = 3  # keeps the list short enough to read
# The rest were tuned on generated data. Evidence of a valley is in standard deviations.
_NEUTRAL_EVIDENCE = 1.5  # a cluster with this much votes neither for nor against
_CLEAR_EVIDENCE = 2  # a cluster of a trial fit with more counts as separated
_MIN_SUPPORT = 2  # total evidence above neutral without which a k cannot win
_MAX_VOTE_AGAINST = 1.5  # votes; a vote in favor is at most 1
_USUAL_GAIN_RATIO = 2  # even in noise, a center often gains twice what the next one does
_BEND_VOTES, _MAX_NOISE_BEND = 3, 1.3  # votes per unit of bend; the bend that noise can reach


@dataclass(frozen=True)
class Sweep:
    fits: list[Fit]  # one per k in the range, and where possible one more at each end
    in_range: slice  # selects the range from `fits`, `votes` and `bends`
    votes: Floats
    bends: Floats
    evaluation: EvaluationSample

    @property
    def recommended(self) -> Fit:
        return self.fits[self.in_range][int(self.votes[self.in_range].argmax())]

    @property
    def alternatives(self) -> list[int]:
        """Return other k with strong votes and a bend in the cost, sharpest bend first."""
        votes, bends = self.votes[self.in_range], self.bends[self.in_range]
        ks = [fit.k for fit in self.fits[self.in_range]]
        before, after = np.r_[-np.inf, bends[:-1]], np.r_[bends[1:], -np.inf]
        peaks = (bends >= before) & (bends >= after) | (bends > 2)
        levels = np.flatnonzero((votes > np.multiply(ks, 0.5)) & (bends > 0) & peaks)
        ranked = [ks[index] for index in sorted(levels, key=lambda index: -bends[index])]
        return [k for k in ranked if k != self.recommended.k][:_MAX_ALTERNATIVES]


def sweep(
    kmeans: Fitter,
    k_min: int,
    k_max: int | None,
    effort: Effort,
    seed: int,
    steps: Floats | None = None,
) -> Sweep:
    """Fit each k from `k_min` to `k_max`, or if that is None, to well past the best k so far."""
    kmeans.check_distinct(k_min)
    next_fits = kmeans.fit_each_k(max(1, k_min - 1), effort, seed)
    with stage("sweeping", 0, 0.05):
        fits = [next(next_fits)]
        evaluation = EvaluationSample(kmeans, steps, seed)
        limit = max(MAX_AUTO_K, k_min)
        last = k_max or min(max(_INITIAL_MAX_K, k_min, _well_past(_estimate_k(evaluation))), limit)
    scores = [_score_fit(evaluation, fits[0])]
    while fits[-1].k <= last:
        with stage("sweeping", fits[-1].k / (last + 1), (fits[-1].k + 1) / (last + 1)):
            if (fit := next(next_fits, None)) is None:
                break
            fits.append(fit)
            scores.append(_score_fit(evaluation, fit))
        if k_max is None and scores[-1][0] >= max(max(scores)[0], 0):
            last = min(max(last, _well_past(fit.k)), limit)
    check_distinct(k_min, fits[-1].k)
    bends = _bends(np.array([fit.cost for fit in fits]))
    in_range = slice(k_min - fits[0].k, min(last, fits[-1].k) - fits[0].k + 1)
    return Sweep(fits, in_range, _total_votes(scores, bends), bends, evaluation)


def _well_past(k: int) -> int:
    return k + max(5, k // 3)


def _score_fit(evaluation: EvaluationSample, fit: Fit) -> tuple[float, float]:
    """Return the sum of the clusters' votes, and their total evidence above neutral."""
    if fit.k == 1:
        return 0.0, np.inf
    margins = evaluation.separations(fit) - _NEUTRAL_EVIDENCE
    return margins.clip(-_MAX_VOTE_AGAINST, 1).sum(), margins.clip(0).sum()


def _total_votes(scores: list[tuple[float, float]], bends: Floats) -> Floats:
    votes, support = np.array(scores).T
    votes = votes + _BEND_VOTES * bends.clip(-1, 1.5)
    is_supported = support + _BEND_VOTES * (bends - _MAX_NOISE_BEND).clip(0, 0.5) > _MIN_SUPPORT
    totals: Floats = np.where(is_supported, votes, np.minimum(votes, 0) - 1)
    return totals


def _bends(costs: Floats) -> Floats:
    """Return log(gain of k / gain of k + 1) less its usual value, or 0 at the two ends."""
    gains, bends = np.maximum(-np.diff(costs), 1e-300), np.zeros(len(costs))
    bends[1:-1] = np.log(gains[:-1]) - np.log(gains[1:]) - np.log(_USUAL_GAIN_RATIO)
    return bends


def _estimate_k(evaluation: EvaluationSample) -> int:
    """Estimate the number of groups from quick fits at a few large k. Return 0 if it is small."""
    points, random, found = evaluation.points, np.random.default_rng(0), 0
    for k in _TRIAL_KS:
        if k * _ROWS_PER_CLUSTER > points.count or len(distinct_rows(points.rows, k)) < k:
            break
        try:
            start = rough_descent(Lloyd(points, seed_centers(points, k, random)[0]))
            run, _ = breathe(start, 1, 2, random)
        except TooFewRowsError:
            break
        sizes = cluster_weights(run.assignment.labels, evaluation.weights, k)
        evidence = evaluation.separations_of(run.centers, run.assignment.labels, sizes)
        separated = int((evidence > _CLEAR_EVIDENCE).sum())
        if separated >= k / 3:
            found = max(found, (k + separated) // 2)
    return found
