import numpy as np
import pytest
from hypothesis import given, settings
from scipy.stats import multivariate_normal, norm
from sklearn.mixture import GaussianMixture

from kentron.algorithms.gaussian import MAX_CALL_WORK, fit_gaussian
from kentron.algorithms.matrix.rows import as_rows
from kentron.algorithms.mixture.em import Mixture, parameter_count, run_em
from tests.samples import blobs, seeds, with_missing

RIDGE = np.full(4, 1e-6)


def start(rows, k, kind):
    covariance = np.eye(4) if kind in ("full", "tied") else np.ones((1, 4))
    return Mixture(np.full(k, 1 / k), rows[:k], np.tile(covariance, (k, 1, 1)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["full", "diag", "tied", "spherical"])
@settings(max_examples=15)
@given(seeds)
def test_em_equals_scikit_learns_from_the_same_start(kind, random):
    rows = blobs(random, 333, 4, 3, spread=1.5)[0]
    precisions = {
        "full": np.tile(np.eye(4), (3, 1, 1)),
        "tied": np.eye(4),
        "diag": np.ones((3, 4)),
        "spherical": np.ones(3),
    }[kind]
    theirs = GaussianMixture(
        3,
        covariance_type=kind,
        tol=0,
        max_iter=7,
        weights_init=np.full(3, 1 / 3),
        means_init=rows[:3],
        precisions_init=precisions,
        init_params="random",
    ).fit(rows)
    ours = run_em(as_rows(rows), False, start(rows, 3, kind), kind, RIDGE, 7, 0)
    assert ours.log_likelihood == pytest.approx(theirs.score(rows) * len(rows), rel=1e-9)
    assert ours.mixture.posteriors(as_rows(rows), False)[0] == pytest.approx(
        theirs.predict_proba(rows), abs=1e-7
    )
    penalty = parameter_count(3, 4, kind) * np.log(len(rows))
    assert penalty - 2 * ours.log_likelihood == pytest.approx(theirs.bic(rows))


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_missing_values_are_marginalised_and_weights_act_as_repeats(random, kind):
    complete, repeats = blobs(random, 150, 4, 2, spread=2)[0], random.integers(1, 4, 150)
    rows = with_missing(random, complete, 0.2)
    weighted = run_em(
        as_rows(rows, repeats.astype(float)), True, start(complete, 2, kind), kind, RIDGE, 5, 0
    )
    repeated = run_em(
        as_rows(rows.repeat(repeats, axis=0)), True, start(complete, 2, kind), kind, RIDGE, 5, 0
    )
    proportions, means, covariances = repeated.mixture
    covariances = covariances * np.eye(4) if kind == "diag" else covariances
    densities = [
        sum(
            proportions[c]
            * multivariate_normal.pdf(row[seen], means[c, seen], covariances[c][np.ix_(seen, seen)])
            for c in range(2)
        )
        for row, seen in zip(rows, ~np.isnan(rows), strict=True)
    ]
    assert weighted.log_likelihood == pytest.approx(repeats @ np.log(densities))


def test_a_pass_that_takes_several_kernel_calls_counts_each_row_once(random):
    rows = with_missing(random, random.normal(size=(500, 150)), 0.9)
    assert 2 * (np.isnan(rows).sum(axis=1) ** 3).sum() > 3 * MAX_CALL_WORK
    mixture = Mixture(np.ones(1), np.zeros((1, 150)), np.ones((1, 1, 150)))
    posteriors, log_likelihood = mixture.posteriors(as_rows(rows), True)
    assert posteriors == pytest.approx(1)
    assert log_likelihood == pytest.approx(np.nansum(norm.logpdf(rows)))


def test_one_component_with_missing_values_equals_the_single_gaussians_fit(random):
    complete = random.normal(size=(300, 4)) @ random.normal(size=(4, 4))
    rows = with_missing(random, complete, 0.1)
    found = run_em(
        as_rows(rows), True, start(complete, 1, "full"), "full", RIDGE / 1000, 200, 0
    ).mixture
    assert found.covariances[0] == pytest.approx(fit_gaussian(rows, None).covariance, abs=1e-4)
