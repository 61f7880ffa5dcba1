import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from kentron.algorithms.hierarchy import bayesian
from kentron.errors import DataError
from tests.samples import blobs, same_groups, with_missing


@pytest.mark.parametrize("count", [300, 6000])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_spectral_separates_rings_in_any_unit_and_finds_their_number(run, count, unit):
    rows, truth = make_circles(count, noise=0.04, factor=0.4, random_state=0)
    found = run("spectral", rows * unit)
    assert same_groups(found["labels"], truth)
    assert (run("predict", rows * unit, source=found)["labels"] == found["labels"]).all()


def test_spectral_cuts_along_a_thin_gap_not_across_a_band(run):
    rows, truth = make_moons(2000, noise=0.11, random_state=3)
    assert adjusted_rand_score(truth, run("spectral", rows, k=2)["labels"]) > 0.97


def test_spectral_joins_the_nearest_pieces_when_there_are_more_than_k(run, random):
    rows = np.repeat([0, 30, 500, 540, 2000], 40)[:, None] + random.random((200, 2))
    assert run("spectral", rows, k=3)["labels"].tolist() == np.repeat([0, 0, 1, 1, 2], 40).tolist()


def test_spectral_keeps_equal_rows_together(run):
    rows = np.repeat([0, 1, 2, 50, 51, 52], 100)
    assert run("spectral", rows, k=2)["sizes"].tolist() == [300, 300]
    with pytest.raises(DataError, match="distinct"):
        run("spectral", rows, k=7)


@pytest.mark.parametrize("form", ["similarity", "dissimilarity"])
def test_spectral_takes_a_matrix(run, random, form):
    rows, truth = blobs(random, 300, 8, 3)
    distances = cdist(rows, rows)
    assert same_groups(
        run(
            "spectral",
            np.exp(-(distances**2) / 30) if form == "similarity" else distances,
            input=form,
        )["labels"],
        truth,
    )


@pytest.mark.parametrize("task", ["mixture", "bhc", "spectral"])
@pytest.mark.parametrize(("width", "k"), [(2, 1), (2, 4), (5, 3), (14, 6)])
def test_the_true_k_is_found_on_separated_blobs(run, random, task, width, k):
    rows, truth = blobs(random, 900, width, k, spread=25)
    found = run(task, rows)
    assert same_groups(found["labels"], truth)
    assert (run("predict", rows, source=found)["labels"] == found["labels"]).all()


def test_a_mixture_follows_stretched_clusters_through_gaps(run, random):
    truth = np.arange(600) % 2
    rows = (random.normal(size=(600, 3)) * [6, 0.4, 1] + np.outer(truth, [0, 4, 0])) @ np.linalg.qr(
        random.normal(size=(3, 3))
    )[0]
    rows = with_missing(random, rows, 0.01)
    found = run("mixture", rows, k=2)
    assert adjusted_rand_score(truth, found["labels"]) > 0.95
    assert found["probabilities"].sum(axis=1) == pytest.approx(1)
    assert (found["probabilities"].argmax(axis=1) == found["labels"]).all()


@pytest.mark.parametrize("covariance", ["full", "diag", "tied", "spherical"])
def test_a_mixture_does_not_depend_on_the_unit(run, random, covariance):
    rows = np.c_[blobs(random, 200, 2, 3)[0], np.ones(200)]
    small, large = (run("mixture", rows * unit, k=3, covariance=covariance) for unit in (1e-9, 1e9))
    assert (small["labels"] == large["labels"]).all()
    assert small["covariances"] * 1e18 == pytest.approx(
        large["covariances"] / 1e18, rel=1e-5, abs=1e-9
    )


@pytest.mark.parametrize("task", ["bhc", "mixture"])
def test_rounded_values_are_not_taken_for_clusters(run, random, task):
    truth = np.arange(300) % 2
    rows = np.round(random.normal(size=(300, 2)) * 0.7 + 12 * truth[:, None])
    assert same_groups(run(task, rows)["labels"], truth)


def test_bhc_on_bits(run, random):
    truth = np.arange(150) % 3
    found = run("bhc", (random.random((3, 40)) < 0.5)[truth] ^ (random.random((150, 40)) < 0.05))
    assert found.options["likelihood"] == "bernoulli"
    assert same_groups(found["labels"], truth)


def test_bhc_on_many_rows_samples_and_says_so(run, random, monkeypatch):
    monkeypatch.setattr(bayesian, "_MAX_EXACT", 600)
    rows, truth = blobs(random, 20_000, 3, 4, spread=25)
    found = run("bhc", rows)
    assert same_groups(found["labels"], truth)
    assert len(found["merges"]) + 1 == len(found["tree_rows"]) == 600
    assert found.notice("sampled")


def test_a_mixture_that_starts_on_a_sample_keeps_a_small_far_group(run, random):
    rows, truth = blobs(random, 9000, 2, 3, spread=25)
    rows[:6], truth[:6] = random.normal(size=(6, 2)) + 2000, 3
    assert same_groups(run("mixture", rows, k=4)["labels"], truth)


def test_a_mixture_refuses_a_huge_row_that_its_sample_would_miss(run, random):
    rows = random.normal(size=(2000, 2))
    rows[0] = 1e300
    with pytest.raises(DataError, match="too large"):
        run("mixture", rows, k=2, scale="none", weights=[0] + [1] * 1999)


def test_spectral_does_not_chain_combinations_of_categories(run, random):
    table = {name: random.choice(list("pqrs"), 1500).tolist() for name in ("shop", "plan")}
    table["spend"] = random.normal(size=1500).tolist()
    assert max(run("spectral", table, columns=list(table), k=4)["sizes"]) < 750
