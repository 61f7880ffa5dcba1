"""Breathing k-means (Fritzke 2020), a local search that moves centers across the data.

Each breath adds `depth` centers where the cost is highest, then removes as many where that raises
the cost least. Lloyd's algorithm runs after both halves.
"""

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Labels
from kentron.algorithms.kmeans.lloyd import Lloyd
from kentron.algorithms.kmeans.points import Points
from kentron.algorithms.matrix.rows import Rows, as_rows, distinct_rows, squared_distance, weighted
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.execution import report, stage
from kentron.errors import TooFewRowsError

_MAX_ITER, _TOL = 5, 1e-3  # loose limits for Lloyd, since trials only need to be ranked
_MIN_GAIN = 1e-4  # share of the cost that a breath must save to count as a success
_SAME_COST = 2e-3  # share of the cost by which rough descents to one optimum may differ
_RETURNS = 2  # consecutive returns to a solution that make it stable; one could be chance
_MAX_SPLITS = 8  # per cluster and breath; bounds the table of priorities
_SPLIT_OFFSET = 0.01  # share of the way to a row; small, so that the two centers halve the cluster
_OUTLIER_SHARE = 0.005  # share of the total cost; a cheaper row would not repay a trial


def rough_descent(run: Lloyd[Points]) -> Lloyd[Points]:
    """Descend far enough to compare one solution with another."""
    with stage("", 0, 0):
        run.descend(_MAX_ITER, _TOL / len(run.centers) ** 0.5, accelerate=True)
    return run


def breathe(
    best: Lloyd[Points], patience: int, breaths: int, random: np.random.Generator
) -> tuple[Lloyd[Points], bool]:
    """Search from `best`, halving the depth after `patience` failed breaths in a row.

    Returns the best run and whether it is stable. It is stable if the deepest breaths keep leading
    back to it: no split then gains what removing a center loses, so shallower ones would fail too.
    """
    points, k = best.points, len(best.centers)
    spare_rows = len(distinct_rows(points.rows, 2 * k)) - k
    depth = min(max(4, k // 4), k // 2, spare_rows)
    max_depth, failures, returns = depth, 0, 0
    best = _try_outliers(best, breaths if depth else 0)
    for breath in range(breaths):
        if depth == 0 or best.cost <= 0:
            break
        if not (trial := _breath(best, with_splits(best, depth, random))):
            break
        gain = 1 - trial.cost / best.cost
        has_same_cost = -_SAME_COST < gain < _MIN_GAIN
        returned = depth == max_depth and has_same_cost and _same_centers(trial, best)
        returns = returns + 1 if returned else 0
        failures = 0 if gain >= _MIN_GAIN else failures + 1
        if gain > 0:
            best = trial
        if returns == _RETURNS:
            return best, True
        if failures >= patience and not returned:
            depth, failures = depth // 2, 0
        report((breath + 1) / breaths)
    return best, False


def _try_outliers(best: Lloyd[Points], max_trials: int) -> Lloyd[Points]:
    """Try a center on the costliest row. A split starts near its center and cannot reach it."""
    for _ in range(max_trials):
        costs, rows = best.assignment.costliest(best.centers, 1)
        if not costs.sum() > _OUTLIER_SHARE * best.cost:
            break
        trial = _breath(best, np.vstack([best.centers, rows]), keep_last=True)
        if not trial or trial.cost > best.cost * (1 - _MIN_GAIN):
            break
        best = trial
    return best


def _breath(
    run: Lloyd[Points], more_centers: Floats, keep_last: bool = False
) -> Lloyd[Points] | None:
    """Descend from `more_centers`, remove the extra ones, and descend again."""
    try:
        full = rough_descent(Lloyd(run.points, more_centers))
    except TooFewRowsError:  # some rows differ only in their missing values
        return None
    surplus = len(more_centers) - len(run.centers)
    return rough_descent(Lloyd(run.points, _without_least_useful(full, surplus, keep_last)))


def _same_centers(one: Lloyd[Points], other: Lloyd[Points]) -> bool:
    """Return whether taking the nearest center maps the centers of `other` one-to-one."""
    return len(set(Points(one.centers).labels_for(other.centers).tolist())) == len(one.centers)


def with_splits(run: Lloyd[Points], count: int, random: np.random.Generator) -> Floats:
    """Return the centers plus `count` new ones, each near a costly center, toward a random row."""
    points, k = run.points, len(run.centers)
    # Splits are allotted by the D'Hondt method, so in proportion to each cluster's (jittered) cost.
    priority = run.totals.costs * random.uniform(0.8, 1, k) / np.arange(1, _MAX_SPLITS + 1)[:, None]
    split = np.argsort(-priority, axis=None)[:count] % k

    thresholds, drawn = random.random(count) * run.totals.costs[split], np.zeros(count, np.int64)
    _draw_members(
        run.assignment.labels, run.assignment.costs(run.centers), split, thresholds, drawn
    )
    origins = run.centers[split]
    targets = points.as_centers(drawn, origins)
    return np.vstack([run.centers, origins + _SPLIT_OFFSET * (targets - origins)])


@kernel
def _draw_members(
    labels: Labels, costs: Floats, clusters: Indices, thresholds: Floats, drawn: Indices
) -> None:
    """Find the row at which the cumulative cost of each of `clusters` passes its threshold."""
    for entry, cluster in enumerate(clusters):
        remaining = thresholds[entry]
        for row in range(len(labels)):
            if labels[row] == cluster:
                drawn[entry], remaining = row, remaining - costs[row]
                if remaining < 0:
                    break


def _without_least_useful(run: Lloyd[Points], count: int, keep_last: bool) -> Floats:
    centers = run.centers
    runner_up = weighted(run.points.rows, run.assignment.nearest.runner_up_distances())
    utility = np.bincount(run.assignment.labels, runner_up, len(centers)) - run.totals.costs
    if keep_last:
        utility[-1] = np.inf
    kept = np.ones(len(centers), bool)
    _remove_centers(as_rows(centers), centers, utility, count, kept)
    remaining: Floats = centers[kept]
    return remaining


@kernel
def _remove_centers(rows: Rows, centers: Floats, utility: Floats, count: int, kept: Flags) -> None:
    """Clear `kept` for `count` centers of least utility. `rows` is a view of `centers`."""
    for _ in range(count):
        removed = -1
        for center in range(len(centers)):
            if kept[center] and (removed < 0 or utility[center] < utility[removed]):
                removed = center
        kept[removed] = False
        # Protect the nearest center: it may have seemed useless only because of the removed one.
        nearest, least = removed, np.inf
        for center in range(len(centers)):
            square = squared_distance(rows, center, centers, removed)
            if kept[center] and square < least:
                nearest, least = center, square
        utility[nearest] = np.inf
