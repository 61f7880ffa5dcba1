"""Breathing k-means (Fritzke 2020): a local search that moves centers across the data.

Each breath adds centers where the cost is highest, then removes as many where they are least
missed. Lloyd's algorithm runs after both.
"""

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.kmeans.lloyd import Lloyd
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.labels import order_by_label
from kentron.algorithms.matrix.rows import as_rows, distinct_rows, squared_distances
from kentron.algorithms.runtime.execution import report, stage
from kentron.errors import TooFewRowsError

_MAX_ITER = 5
_TOL = 1e-3
_WORTHWHILE = 1e-4
_ALIKE, _RETURNS = 2e-3, 2
_MOST_SPLITS = 8
_SPLIT_OFFSET = 0.01
_FAR_SHARE = 0.005  # of the whole cost: a lesser row could not repay the trial


def settled(run: Lloyd[Points]) -> Lloyd[Points]:
    """Descend far enough to compare one solution with another."""
    with stage("", 0, 0):
        run.descend(_MAX_ITER, _TOL / len(run.centers) ** 0.5, hurry=True)
    return run


def breathe(
    best: Lloyd[Points], patience: int, breaths: int, random: np.random.Generator
) -> tuple[Lloyd[Points], bool]:
    """Search from `best`. After `patience` vain breaths in a row, breathe half as deep.

    Also says whether the result is stable: deep breaths gave back each center that they took, so no
    split is worth what the least useful center is, and shallower ones would find none either.
    """
    points, k = best.points, len(best.centers)
    spare_rows = len(distinct_rows(points.rows, 2 * k)) - k
    depth = min(max(4, k // 4), k // 2, spare_rows)
    deepest, failures, returns = depth, 0, 0
    best = _with_far_rows(best, breaths if depth else 0)
    for breath in range(breaths):
        if depth == 0 or best.cost <= 0:
            break
        if not (trial := _breath(best, with_splits(best, depth, random))):
            break
        gain = 1 - trial.cost / best.cost
        has_returned = depth == deepest and -_ALIKE < gain < _WORTHWHILE and _match(trial, best)
        returns = returns + 1 if has_returned else 0
        failures = 0 if gain >= _WORTHWHILE else failures + 1
        if gain > 0:
            best = trial
        if returns == _RETURNS:
            return best, True
        if failures >= patience and not has_returned:
            depth, failures = depth // 2, 0
        report((breath + 1) / breaths)
    return best, False


def _with_far_rows(best: Lloyd[Points], most: int) -> Lloyd[Points]:
    """A far row may be worth a center of its own, which no split would give it."""
    for _ in range(most):
        costs, rows = best.assignment.costliest(best.centers, 1)
        if not costs.sum() > _FAR_SHARE * best.cost:
            break
        trial = _breath(best, np.vstack([best.centers, rows]), spares_last=True)
        if not trial or trial.cost > best.cost * (1 - _WORTHWHILE):
            break
        best = trial
    return best


def _breath(
    run: Lloyd[Points], more_centers: Floats, spares_last: bool = False
) -> Lloyd[Points] | None:
    try:
        full = settled(Lloyd(run.points, more_centers))
    except TooFewRowsError:  # rows that differ only in their gaps
        return None
    surplus = len(more_centers) - len(run.centers)
    return settled(Lloyd(run.points, _without_least_useful(full, surplus, spares_last)))


def _match(one: Lloyd[Points], other: Lloyd[Points]) -> bool:
    """Whether each center of one has a nearest center of the other to itself."""
    return len(set(Points(one.centers).labels_for(other.centers).tolist())) == len(one.centers)


def with_splits(run: Lloyd[Points], count: int, random: np.random.Generator) -> Floats:
    """The centers, and `count` new ones: each beside a costly center, toward one of its rows."""
    points, k = run.points, len(run.centers)
    # Shared out like seats by d'Hondt: a cluster that costs twice as much is split twice as often.
    claims = run.totals.costs * random.uniform(0.8, 1, k) / np.arange(1, _MOST_SPLITS + 1)[:, None]
    split = np.argsort(-claims, axis=None)[:count] % k

    order = order_by_label(run.assignment.labels)
    costs = run.assignment.costs(run.centers)
    running = np.r_[0, costs[order].cumsum()]
    edges = running[np.r_[0, np.bincount(run.assignment.labels, minlength=k).cumsum()]]
    drawn = running.searchsorted(random.uniform(edges[split], edges[split + 1]), "right") - 1
    origins = run.centers[split]
    towards = points.as_centers(order[np.minimum(drawn, points.count - 1)], origins)
    return np.vstack([run.centers, origins + _SPLIT_OFFSET * (towards - origins)])


def _without_least_useful(run: Lloyd[Points], count: int, spares_last: bool) -> Floats:
    points, centers = run.points, run.centers
    runner_up = points.weighted(run.assignment.nearest.runner_up_distances())
    utility = np.bincount(run.assignment.labels, runner_up, len(centers)) - run.totals.costs
    if spares_last:
        utility[-1] = np.inf
    center_rows = as_rows(centers)
    kept = np.ones(len(centers), bool)
    for _ in range(count):
        removed = np.where(kept, np.minimum(utility, 1e308), np.inf).argmin()
        kept[removed] = False
        # Two close centers each look needless only because of the other.
        distances = squared_distances(
            center_rows, centers, np.full(len(centers), removed, np.int32)
        )
        distances[~kept] = np.inf
        utility[distances.argmin()] = np.inf
    remaining: Floats = centers[kept]
    return remaining
