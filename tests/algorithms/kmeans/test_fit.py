from itertools import islice

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from kentron.algorithms.kmeans.fit import KMeans
from kentron.algorithms.kmeans.search import Stopping
from kentron.algorithms.matrix.scaling import inverse_lengths, unit_rows
from kentron.algorithms.runtime.execution import CancelledError, Control, supervised
from kentron.errors import DataError
from tests import naive
from tests.samples import HARDSHIPS, blobs, same_groups, seeds, with_missing


@given(seeds, st.sampled_from([2, 7, 30]), st.integers(1, 20), st.integers(1, 6), st.booleans())
def test_lloyd_takes_the_textbook_steps(random, width, k, iterations, has_missing):
    complete = blobs(random, 400, width, 4, spread=1)[0]
    rows = with_missing(random, complete, 0.1 * has_missing)
    weights = random.integers(0, 4, len(rows)).astype(float)
    expected = naive.lloyd(rows, weights, complete[:k], iterations)
    assume(expected)
    fit = KMeans(rows, weights).fit_from(complete[:k], Stopping(iterations, tol=0))
    assert fit.centers == pytest.approx(expected[0], abs=1e-12)
    assert (fit.label_rows() == expected[1]).all()


@pytest.mark.parametrize("variant", HARDSHIPS)
@given(seeds, st.sampled_from([2, 5, 26]), st.integers(1, 24))
def test_labels_costs_and_centers_of_a_fit_agree(variant, random, width, k):
    rows = HARDSHIPS[variant](random, blobs(random, 120, width, 6)[0])
    assume(len(np.unique(np.nan_to_num(rows), axis=0)) >= k)
    before = rows.copy()
    fit = KMeans(rows).fit(k)
    labels, distances = fit.label_rows(), naive.squared_distances(rows, fit.centers)
    own = distances[np.arange(len(rows)), labels]
    assert set(labels) == set(range(k))
    assert (own <= distances.min(axis=1) * (1 + 1e-14)).all()
    assert fit.costs == pytest.approx(np.bincount(labels, own), rel=1e-12, abs=0)
    assert fit.converged
    expected = naive.means(rows, np.ones(len(rows)), labels, fit.centers)
    assert (
        np.abs(fit.centers - expected).max(axis=1)
        <= 1e-12 * np.array([np.nanmax(np.abs(rows[labels == c])) for c in range(k)], float)
    ).all()
    assert sorted(map(tuple, fit.centers)) == list(map(tuple, fit.centers))
    assert np.array_equal(rows, before, equal_nan=True)


def test_explained_is_the_share_of_the_one_cluster_cost(random):
    model = KMeans(with_missing(random, blobs(random, 300, 3, 4)[0], 0.1), random.random(300))
    assert model.fit(4).explained == pytest.approx(1 - model.fit(4).cost / model.fit(1).cost)


@pytest.mark.parametrize("scale", [1e-200, 1e-160, 1e140])
def test_magnitude_does_not_matter(random, scale):
    rows, truth = blobs(random, 200, 3, 4, spread=30)
    fit = KMeans(rows * scale).fit(4)
    assert same_groups(fit.label_rows(), truth)
    assert fit.centers / scale == pytest.approx(KMeans(rows).fit(4).centers)


def test_weights_act_as_repeated_rows(random):
    rows, repeats = blobs(random, 300, 4, 5, spread=1)[0], random.integers(1, 5, 300)
    weighted = KMeans(rows, repeats.astype(float)).fit_from(rows[:5])
    repeated = KMeans(rows.repeat(repeats, axis=0)).fit_from(rows[:5])
    assert weighted.centers == pytest.approx(repeated.centers)
    assert weighted.cost == pytest.approx(repeated.cost)


@pytest.mark.parametrize(("count", "width", "k"), [(150_000, 3, 20), (20_000, 48, 70), (900, 4, 9)])
def test_the_thread_count_changes_nothing(random, count, width, k):
    rows, fits = blobs(random, count, width, k, spread=1)[0], []
    for threads in (1, 2, 7):
        with supervised(Control(threads)):
            fit = KMeans(rows).fit(k)
        fits.append((fit.centers.tobytes(), fit.label_rows().tobytes(), fit.cost))
    assert fits[0] == fits[1] == fits[2]


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_a_few_outliers_among_a_million_rows_get_their_own_clusters(random, effort):
    rows = blobs(random, 1_000_000, 2, 3, spread=100)[0]
    rows[[5, 777_777]] += 1e10
    rows[[123_457, 400_001, 999_999]] -= 1e5
    sizes = np.bincount(KMeans(rows).fit(5, effort).label_rows())
    assert sorted(sizes)[:2] == [2, 3]


def test_an_outlier_gets_a_center_if_that_saves_more_than_a_split(random):
    rows = random.normal(size=(15_000, 14)) * np.r_[3, np.ones(13)]
    # A split saves 2/π of the first column's cost of 135,000. The last outlier costs more.
    rows[:4] = np.eye(14)[1:5] * [[4000], [3000], [2000], [330]]
    for seed in range(12):
        assert sorted(KMeans(rows).fit(5, seed=seed).weights) == [1, 1, 1, 1, 14_996]


def test_rare_distinct_rows_survive_sampling():
    rows = np.zeros((100_000, 2))
    rows[[10, 50_001, 99_998], 0] = 1e-3, 2e-3, 3e-3
    assert KMeans(rows).fit(4).cost == 0


@pytest.mark.parametrize("count", [300, 5000, 60_000])
def test_more_effort_never_costs_more(random, count):
    model = KMeans(random.normal(size=(count, 3)))
    fast, balanced, best = (model.fit(12, effort).cost for effort in ("fast", "balanced", "best"))
    assert fast >= balanced >= best
    assert fast > best


def test_the_default_finds_every_one_of_many_groups(random):
    grid = np.mgrid[:8, :8].reshape(2, -1).T * 12.0
    truth = np.arange(20_000) % 64
    assert same_groups(
        KMeans(grid[truth] + random.normal(size=(20_000, 2))).fit(64).label_rows(), truth
    )


def test_identical_starts_are_spread_out(random):
    fit = KMeans(random.normal(size=(100, 2))).fit_from(np.full((40, 2), 1e17))
    assert len(set(fit.label_rows())) == 40


def test_rows_that_differ_only_in_missing_values_are_not_distinct():
    with pytest.raises(DataError, match="distinct"):
        KMeans(np.array([[1, 2], [1, np.nan], [np.nan, 2]])).fit(3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [40, 20_000])
def test_row_factors_give_the_same_fit_as_normalized_rows(random, dtype, count):
    rows = (random.normal(size=(count, 30)) * 10.0 ** random.uniform(-30, 30, (count, 1))).astype(
        dtype
    )
    copied = KMeans(unit_rows(rows)[0], spherical=True).fit(3, "fast")
    fit = KMeans(rows, spherical=True, factors=inverse_lengths(rows)).fit(3, "fast")
    assert (fit.centers == copied.centers).all()
    assert (fit.label_rows() == copied.label_rows()).all()
    assert fit.cost == copied.cost


def test_spherical_centers_have_unit_length_and_cost_one_minus_cosine(random):
    rows = blobs(random, 500, 30, 5, spread=1)[0]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    fit = KMeans(rows, spherical=True).fit(5)
    sums = np.array([rows[fit.label_rows() == cluster].sum(axis=0) for cluster in range(5)])
    assert fit.centers == pytest.approx(sums / np.linalg.norm(sums, axis=1, keepdims=True))
    assert fit.cost == pytest.approx((1 - (rows @ fit.centers.T).max(axis=1)).sum())


@pytest.mark.parametrize(("count", "width"), [(200, 1), (200, 3), (40_000, 3)])
def test_the_cost_falls_with_each_k(random, count, width):
    rows = random.normal(size=(count, width))
    fits = list(islice(KMeans(rows).fit_each_k(1), 18))
    assert [fit.k for fit in fits] == list(range(1, 19))
    assert (np.diff([fit.cost for fit in fits]) < 0).all()
    own = naive.squared_distances(rows, fits[6].centers)[np.arange(count), fits[6].label_rows()]
    assert fits[6].cost == pytest.approx(own.sum())


def test_pair_cost_sums_over_pairs(random):
    rows = random.normal(size=(80, 3))
    fit = KMeans(rows).fit(4)
    assert fit.pair_cost == pytest.approx(naive.pair_cost(rows, fit.label_rows()))


def test_cancelling_midway_stops_a_fit_early(random):
    rows, control = random.normal(size=(50_000, 2)), Control()
    complete, interrupted = [], []
    with supervised(Control(), lambda *progress: complete.append(progress)):
        KMeans(rows).fit(10)
    iterating = [index for index, (stage, _) in enumerate(complete) if stage == "iterating"]
    midway = iterating[len(iterating) // 2]
    assert iterating[0] < midway < len(complete) - 1

    def cancel_midway(*progress):
        interrupted.append(progress)
        control.cancelled = len(interrupted) > midway

    with supervised(control, cancel_midway), pytest.raises(CancelledError):
        KMeans(rows).fit(10)
    assert interrupted == complete[: midway + 1]
