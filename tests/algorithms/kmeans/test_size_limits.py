import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from kentron.algorithms.kmeans.fit import KMeans
from kentron.algorithms.kmeans.search import Stopping
from kentron.algorithms.kmeans.size_limits.limits import Limits, SizeRule
from kentron.algorithms.kmeans.size_limits.transport import Transport
from kentron.algorithms.matrix.rows import as_rows
from kentron.algorithms.runtime.execution import CancelledError, Control, supervised
from kentron.errors import TooLargeError
from tests.samples import with_missing


def squares_of(rows, centers):
    return np.nansum((rows[:, None] - centers) ** 2, axis=2)


def least_cost(rows, weights, centers, low, high, whole=False):
    """The slow twin: a linear programme in the share of each row that each cluster gets."""
    count, k = len(rows), len(centers)
    sizes = LinearConstraint(sparse.kron(weights[None], sparse.eye(k)), low, high)
    shares = LinearConstraint(sparse.kron(sparse.eye(count), np.ones((1, k))), 1, 1)
    costs = (squares_of(rows, centers) * weights[:, None]).ravel()
    return milp(costs, constraints=[sizes, shares], integrality=int(whole)).fun


def fit(rows, k, low, high, weights=None, effort="balanced"):
    rule = SizeRule(low, high, len(rows), weights)
    return KMeans(rows, weights).fit_within(rule, k, effort, Stopping(), 0)


@pytest.mark.parametrize(
    "seed", [pytest.param(at, marks=[pytest.mark.slow] * (at >= 24)) for at in range(200)]
)
def test_the_transport_costs_what_a_linear_programme_does(seed):
    random = np.random.default_rng(seed)
    k, width = random.choice([2, 5, 16, 17, 35]), random.choice([2, 3, 9])
    count = random.integers(k, 1500 // k + k)
    rows, centers = random.normal(size=(count, width)), 2 * random.normal(size=(k, width))
    if seed % 3 == 0:  # ties
        rows, centers = rows.round(), centers.round()
    if seed % 4 == 0:
        rows[::3, 0] = np.nan
    weights = np.ones(count) if seed % 2 else random.lognormal(size=count)
    low, high = weights.sum() / k * random.choice([[1, 1], [0.8, 1.2], [0.01, 1.1], [0.7, 9]])
    low, high = (max(np.floor(low), 1.0), np.ceil(high)) if seed % 2 else (low, high)
    guess = random.normal(size=k) * (seed % 5 == 0)

    pieces, prices = Transport(as_rows(rows, weights), centers, guess, Limits(low, high)).solve()
    chosen, clusters, amounts = (each[pieces.clusters >= 0] for each in pieces)
    squares = squares_of(rows, centers)
    assert squares[chosen, clusters] @ amounts == pytest.approx(
        least_cost(rows, weights, centers, low, high)
    )
    assert np.bincount(chosen, amounts) == pytest.approx(weights)
    sizes = np.bincount(clusters, amounts, k)
    assert low - 1e-8 <= sizes.min() <= sizes.max() <= high + 1e-8
    priced = squares + prices
    assert priced[chosen, clusters] == pytest.approx(priced.min(axis=1)[chosen])


@pytest.mark.parametrize("kind", ["plain", "copies", "gaps", "tiny", "float32"])
def test_labels_are_optimal_for_centers_that_are_their_means(random, kind):
    rows, unit = random.lognormal(size=(900, 3)), 1e-120 if kind == "tiny" else 1
    if kind == "copies":
        rows[:600], rows[600:] = 1, rows[600:].round()
    rows = with_missing(random, rows, 0.05) if kind == "gaps" else rows
    rows = rows.astype(np.float32) if kind == "float32" else rows
    found = fit(rows * unit, 5, 150, 200)
    labels, centers = found.label_rows(), found.centers / unit
    assert 150 <= np.bincount(labels).min() <= np.bincount(labels).max() <= 200
    cost = squares_of(rows, centers)[np.arange(900), labels].sum()
    assert found.cost / unit**2 == pytest.approx(cost)
    assert cost == pytest.approx(least_cost(rows, np.ones(900), centers, 150, 200))
    means = [np.nanmean(rows[labels == at], axis=0, dtype=float) for at in range(5)]
    assert centers == pytest.approx(np.array(means))


def test_weighted_rows_stay_whole_and_cost_little_more_than_the_optimum(random):
    rows, weights = random.random((40, 2)), random.lognormal(size=40)
    low, high = weights.sum() / 3 * np.array([0.97, 1.03])
    found = fit(rows, 3, low, high, weights)
    sizes = np.bincount(found.label_rows(), weights)
    assert low <= sizes.min() <= sizes.max() <= high
    assert found.cost <= 1.01 * least_cost(rows, weights, found.centers, low, high, whole=True)


@pytest.mark.parametrize(("k", "each", "total"), [(3, 4, 100), (6, 3, 60), (5, 30, 3000)])
def test_a_packing_without_slack_is_found(random, k, each, total):
    cuts = [np.sort(random.choice(total - 1, each - 1, replace=False)) + 1 for _ in range(k)]
    weights = np.diff(cuts, prepend=0, append=total).ravel().astype(float)
    found = fit(random.random((k * each, 2)), k, None, total, weights)
    assert np.bincount(found.label_rows(), weights).tolist() == [total] * k


@pytest.mark.slow
def test_more_effort_costs_no_more(random):
    rows = random.lognormal(size=(200, 2))
    fast, balanced, best = (
        fit(rows, 10, 20, 20, effort=effort).cost for effort in ("fast", "balanced", "best")
    )
    assert best <= balanced < fast


@pytest.mark.slow
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_thread_count_changes_nothing(random, is_weighted):
    rows = random.normal(size=(40_000, 4))
    weights, found = random.uniform(0.5, 1.5, 40_000) if is_weighted else None, []
    for threads in (1, 5):
        with supervised(Control(threads)):
            found.append(fit(rows, 20, 1950, 2050, weights))
    assert (found[0].label_rows() == found[1].label_rows()).all()
    assert (found[0].centers == found[1].centers).all()


def test_it_reports_progress_and_can_be_cancelled_or_refused(random):
    rows, control, seen = random.lognormal(size=(600, 2)), Control(), []

    def cancel_late(name, fraction):
        seen.append(fraction)
        control.cancelled = name == "iterating" and fraction > 0.7

    with supervised(control, cancel_late), pytest.raises(CancelledError):
        fit(rows, 4, 150, 150)
    assert len(set(seen)) > 20
    with supervised(Control(memory=100_000)), pytest.raises(TooLargeError, match="size limits"):
        fit(rows, 4, 150, 150)
