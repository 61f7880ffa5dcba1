"""Fit each k in turn, and recommend the one at which most clusters stand apart.

Each cluster votes: for its k if a valley parts it from all its neighbours, and more strongly
against if none does. A sharp drop in what the next center would gain counts too. k = 1 has no
votes, so it wins when nothing beats noise. A k's score does not depend on the range around it.
"""

from dataclasses import dataclass

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.choice.sample import EvaluationSample
from kentron.algorithms.kmeans.breathing import breathe, settled
from kentron.algorithms.kmeans.fit import Fit, Fitter, check_distinct
from kentron.algorithms.kmeans.lloyd import Lloyd
from kentron.algorithms.kmeans.search import Effort
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.matrix.labels import cluster_weights
from kentron.algorithms.matrix.rows import distinct_rows
from kentron.algorithms.runtime.execution import stage
from kentron.errors import TooFewRowsError

LARGEST_UNPROMPTED_K = 100

_FIRST_RANGE = 12
_SCOUTED = (18, 27, 40, 60, 90)
_ROWS_PER_SCOUTED_CLUSTER = 5
# Evidence of a valley is in standard deviations. The figures were chosen on generated families.
_UNDECIDED = 1.5  # at which a cluster abstains
_CONVINCING = 2  # enough to look further
_QUORUM = 2  # of evidence above that, in all, without which a k cannot win
_STRONGEST_OBJECTION = 1.5
_PLAIN_BEND, _BEND_VOTES = 2, 3  # a center gaining twice what the next does is usual in noise
_SHARPEST_BEND_OF_NOISE = 1.3
_MOST_ALTERNATIVES = 3


@dataclass(frozen=True)
class Sweep:
    fits: list[Fit]  # the range, and where possible one more at each end
    in_range: slice
    votes: Floats
    bends: Floats
    evaluation: EvaluationSample

    @property
    def recommended(self) -> Fit:
        return self.fits[self.in_range][int(self.votes[self.in_range].argmax())]

    @property
    def alternatives(self) -> list[int]:
        """Other levels: where the votes are for and the cost bends, strongest bend first."""
        votes, bends = self.votes[self.in_range], self.bends[self.in_range]
        ks = [fit.k for fit in self.fits[self.in_range]]
        before, after = np.r_[-np.inf, bends[:-1]], np.r_[bends[1:], -np.inf]
        peaks = (bends >= before) & (bends >= after) | (bends > 2)
        levels = np.flatnonzero((votes > np.multiply(ks, 0.5)) & (bends > 0) & peaks)
        ranked = [ks[at] for at in sorted(levels, key=lambda at: -bends[at])]
        return [k for k in ranked if k != self.recommended.k][:_MOST_ALTERNATIVES]


def sweep(
    kmeans: Fitter,
    k_min: int,
    k_max: int | None,
    effort: Effort,
    seed: int,
    steps: Floats | None = None,
) -> Sweep:
    """Without `k_max`, the range ends well past the last k at which clusters stand apart."""
    kmeans.check_distinct(k_min)
    ascent = kmeans.ascend(max(1, k_min - 1), effort, seed)
    with stage("sweeping", 0, 0.05):
        fits = [next(ascent)]
        evaluation = EvaluationSample(kmeans, steps, seed)
        ceiling = max(LARGEST_UNPROMPTED_K, k_min)
        last = k_max or min(max(_FIRST_RANGE, k_min, _beyond(_scout(evaluation))), ceiling)
    ballots = [_ballot(evaluation, fits[0])]
    while fits[-1].k <= last:
        with stage("sweeping", fits[-1].k / (last + 1), (fits[-1].k + 1) / (last + 1)):
            if (fit := next(ascent, None)) is None:
                break
            fits.append(fit)
            ballots.append(_ballot(evaluation, fit))
        if k_max is None and ballots[-1][0] >= max(max(ballots)[0], 0):
            last = min(max(last, _beyond(fit.k)), ceiling)
    check_distinct(k_min, fits[-1].k)
    bends = _bends(np.array([fit.cost for fit in fits]))
    in_range = slice(k_min - fits[0].k, min(last, fits[-1].k) - fits[0].k + 1)
    return Sweep(fits, in_range, _tallied(ballots, bends), bends, evaluation)


def _beyond(k: int) -> int:
    return k + max(5, k // 3)


def _ballot(evaluation: EvaluationSample, fit: Fit) -> tuple[float, float]:
    """The clusters' votes, and all the evidence in favour."""
    if fit.k == 1:
        return 0.0, np.inf
    margins = evaluation.separations(fit) - _UNDECIDED
    return margins.clip(-_STRONGEST_OBJECTION, 1).sum(), margins.clip(0).sum()


def _tallied(ballots: list[tuple[float, float]], bends: Floats) -> Floats:
    votes, support = np.array(ballots).T
    votes = votes + _BEND_VOTES * bends.clip(-1, 1.5)
    quorate = support + _BEND_VOTES * (bends - _SHARPEST_BEND_OF_NOISE).clip(0, 0.5) > _QUORUM
    tally: Floats = np.where(quorate, votes, np.minimum(votes, 0) - 1)
    return tally


def _bends(costs: Floats) -> Floats:
    """The log of how much more than usual each k gains over the next; 0 where that is unknown."""
    gains, bends = np.maximum(-np.diff(costs), 1e-300), np.zeros(len(costs))
    bends[1:-1] = np.log(gains[:-1]) - np.log(gains[1:]) - np.log(_PLAIN_BEND)
    return bends


def _scout(evaluation: EvaluationSample) -> int:
    """Roughly how many groups there are, from quick fits at a few large k; 0 if few."""
    points, random, found = evaluation.points, np.random.default_rng(0), 0
    for k in _SCOUTED:
        if k * _ROWS_PER_SCOUTED_CLUSTER > points.count or len(distinct_rows(points.rows, k)) < k:
            break
        try:
            start = settled(Lloyd(points, seed_centers(points, k, random)[0]))
            run, _ = breathe(start, 1, 2, random)
        except TooFewRowsError:
            break
        sizes = cluster_weights(run.assignment.labels, evaluation.weights, k)
        distinct = int(
            (
                evaluation.separations_of(run.centers, run.assignment.labels, sizes) > _CONVINCING
            ).sum()
        )
        if distinct >= k / 3:
            found = max(found, (k + distinct) // 2)
    return found
