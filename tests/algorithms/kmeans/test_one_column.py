import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kentron.algorithms.kmeans import one_column
from kentron.algorithms.kmeans.fit import KMeans
from kentron.algorithms.kmeans.one_column import SortedValues
from kentron.algorithms.kmeans.penalized import cheapest_cuts
from tests import naive
from tests.samples import seeds

SHAPES = {
    "smooth": lambda random, count: random.normal(size=count),
    "evenly spaced": lambda random, count: np.arange(float(count)),
    "small integers": lambda random, count: random.integers(0, count, count).astype(float),
    "heavy tail": lambda random, count: random.lognormal(0, 6, count),
    "timestamps among small values": lambda random, count: (
        random.integers(0, 99, count) + random.choice([0, 1.76e12, 1.76e15], count)
    ),
}


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 3)), min_size=1, max_size=9))
def test_against_every_partition_with_ties(points):
    values, weights = np.array(sorted(points), float).T.copy()
    for k in range(1, len(set(values)) + 1):
        fit = KMeans(values[:, None].copy(), weights).fit(k)
        assert fit.cost == pytest.approx(
            naive.best_cut_by_enumeration(values, weights, k), abs=1e-12
        )
        assert set(fit.label_rows()) == set(range(k))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", [0, 3, 10, 39])
def test_against_the_cubic_recurrence_at_every_k(shape, weighted, seed):
    random = np.random.default_rng(seed)
    problem = SortedValues.of(
        SHAPES[shape](random, 70), random.lognormal(0, 2, 70) if weighted else None
    )
    for k, expected in enumerate(naive.best_cuts_by_table(problem.values, problem.weights), 1):
        found = problem.optimum(k)
        # The cost is computed from the edges, since at 1e15 a center cannot be stored exactly.
        segments = zip(found.edges, found.edges[1:], strict=False)
        cost = sum(naive.run_cost(problem.values[a:b], problem.weights[a:b]) for a, b in segments)
        assert (found.k, cost) == (k, pytest.approx(expected, rel=1e-9, abs=0))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
def test_binning_changes_no_answer(random, shape, weighted, monkeypatch):
    weights = random.lognormal(0, 2, 80_000) if weighted else None
    problem = SortedValues.of(SHAPES[shape](random, 80_000), weights)
    binned = [problem.optimum(k).cost for k in (2, 9, 40)]
    monkeypatch.setattr(one_column, "_MIN_BINS", 10**9)
    assert binned == pytest.approx([problem.optimum(k).cost for k in (2, 9, 40)], rel=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
@given(seeds, st.integers(2, 9), st.floats(-9, 0))
def test_ruling_out_bins_keeps_the_cheapest_cuts(shape, random, size, order):
    problem = SortedValues.of(SHAPES[shape](random, 400), random.integers(1, 4, 400).astype(float))
    count, penalty = len(problem.values), problem.optimum(4).cost * 10**order
    indices, weights = one_column.BinnedValues(problem, np.r_[:count:size, count]).pruned(penalty)
    edges = cheapest_cuts(problem.values[indices], weights, penalty).edges
    found = problem.describe(np.r_[indices[edges[:-1]], count])
    least = cheapest_cuts(problem.values, problem.weights, penalty).best[-1]
    assert found.cost + found.k * penalty == pytest.approx(least, rel=1e-12)


def test_k_may_be_almost_n(random):
    values = np.sort(random.random(50_000))
    assert SortedValues.of(values, None).optimum(49_999).cost == pytest.approx(
        np.diff(values).min() ** 2 / 2
    )


@given(seeds)
def test_rows_of_zero_weight_take_the_nearest_center(random):
    values, weights = random.normal(size=(60, 1)), np.arange(60) % 2.0
    fit = KMeans(values, weights).fit(5)
    assert (fit.label_rows() == naive.nearest(values, fit.centers)).all()
