"""Offers candidates to the policy for choosing k, and carries its choice over to a method."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from kentron.algorithms.arrays import Labels
from kentron.algorithms.choice.candidates import count_groups
from kentron.algorithms.choice.policy import MAX_AUTO_K, Choice, Chooser
from kentron.algorithms.choice.screening import MIN_GROUP_ROWS
from kentron.algorithms.kmeans.breathing import breathe, rough_descent
from kentron.algorithms.kmeans.lloyd import Lloyd
from kentron.algorithms.kmeans.search import search_each_k
from kentron.algorithms.kmeans.seeding import seed_centers
from kentron.algorithms.matrix.rows import distinct_rows
from kentron.algorithms.runtime.execution import stage
from kentron.errors import TooFewRowsError

LabelsFor = Callable[[int], Labels]  # a method's labels of the screened rows, for a given k

_TRIAL_KS = (18, 27, 40, 60, 90)  # steps of 1.5 times; from the last, the votes lead on
_MAX_STRAY_CLUSTERS = 5  # clusters that far rows may take; each costs one more fit


def choose_by_kmeans(chooser: Chooser, k_min: int = 1, k_max: int | None = None) -> Choice:
    """Offer k-means on the screened rows. Its seed is fixed, so a user's seed cannot change k."""
    points, limit = chooser.screened.points, k_max or max(MAX_AUTO_K, k_min)
    first = max(1, k_min - 1)  # with a candidate beyond each end, the ends have a bend
    if len(distinct_rows(points.rows, first)) == first:
        _try_large_ks(chooser, limit)
        solutions = search_each_k(
            points,
            first,
            "balanced",
            np.random.default_rng(0),
            next_k=lambda k: k + (1 if k < k_min else chooser.step()),
        )
        k = 0
        with suppress(TooFewRowsError):
            while k <= (last := min(max(chooser.reach(), k_min), limit)):
                with stage("choosing k", k / (last + 1), (k + 1) / (last + 1)):
                    if (found := next(solutions, None)) is None:
                        break
                    centers = found[0].centers
                    chooser.add(k := len(centers), points.labels_for(centers))
    return chooser.choose(k_min, limit)


def choose_among_cuts(chooser: Chooser, cut: LabelsFor, max_k: int) -> Choice:
    """Offer the cuts of a tree. Many may split off only strays, so groups measure the progress."""
    _try_large_ks(chooser, max_k)
    for k in range(2, min(max_k, MAX_AUTO_K) + 1):
        chooser.add(k, cut(k))
        if chooser.candidates[-1].groups > chooser.reach():
            break
    return chooser.choose()


def settle(
    chooser: Chooser,
    choice: Choice,
    labels_for: LabelsFor,
    preferred: int = 1,
    k_max: int | None = None,
) -> Choice:
    """Restate a choice for the least k at which a method finds as many groups.

    That k is higher if far rows take clusters. A `preferred` number above 1 replaces the choice's.
    """
    groups = found = preferred if preferred > 1 else choice.chosen.groups
    last = groups + _MAX_STRAY_CLUSTERS
    with suppress(TooFewRowsError):
        ks = range(groups, min(last, k_max or last) + 1)
        found = next((k for k in ks if count_groups(labels_for(k)) >= groups), groups)
    return chooser.judge(choice, found, labels_for(found))


def _try_large_ks(chooser: Chooser, limit: int) -> None:
    """Look for many small groups with quick fits, since a small k may show no sign of them."""
    points, random = chooser.screened.points, np.random.default_rng(0)
    for k in _TRIAL_KS:
        has_rows = k * MIN_GROUP_ROWS <= points.count and len(distinct_rows(points.rows, k)) == k
        if not has_rows or k > 2 * limit or chooser.reach() >= limit:
            break
        try:
            start = rough_descent(Lloyd(points, seed_centers(points, k, random)[0]))
            run, _ = breathe(start, 1, 2, random)
        except TooFewRowsError:
            break
        chooser.add_trial(k, run.assignment.labels)
