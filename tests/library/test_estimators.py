import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import sklearn.mixture
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kentron
from kentron import estimators
from kentron.estimators import AgglomerativeClustering, GaussianMixture, KMeans, KMedoids
from tests.samples import blobs, same_groups

ROWS, TRUTH = blobs(np.random.default_rng(5), 240, 4, 3)
ALL = [getattr(estimators, name) for name in estimators.__all__]


def expected_failures(estimator):
    """scikit-learn's `KMeans` fails this check too, and it has no k-medoids."""
    if isinstance(estimator, KMeans | KMedoids):
        return {"check_sample_weight_equivalence_on_dense_data": "the seeding is random"}
    return {}


@parametrize_with_checks([kind() for kind in ALL], expected_failed_checks=expected_failures)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ALL)
def test_in_a_pipeline_that_is_cloned_and_pickled(kind):
    pipeline = clone(make_pipeline(StandardScaler(), kind()))
    labels = pipeline.fit_predict(ROWS)
    assert (is_member := labels >= 0).mean() > 0.95  # the density methods find a little noise
    assert same_groups(labels[is_member], TRUTH[is_member])
    assert (pickle.loads(pickle.dumps(pipeline)).predict(ROWS) == labels).all()


def test_a_grid_search_finds_the_number_of_components():
    search = GridSearchCV(GaussianMixture(), {"n_components": [1, 3, 9]}).fit(ROWS)
    assert search.best_params_ == {"n_components": 3}
    for kind in (KMeans, KMedoids):
        assert (
            GridSearchCV(kind(), {"n_clusters": [1, 3]}).fit(ROWS).best_estimator_.n_clusters_ == 3
        )


def test_kmeans_from_the_same_start_equals_scikit_learns(random):
    weights = random.random(len(ROWS))
    ours, theirs = (
        kind(4, init=ROWS[:4], tol=0).fit(ROWS, sample_weight=weights)
        for kind in (KMeans, sklearn.cluster.KMeans)
    )
    assert (ours.labels_ == theirs.labels_).all()
    assert ours.cluster_centers_ == pytest.approx(theirs.cluster_centers_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.transform(ROWS) == pytest.approx(theirs.transform(ROWS))
    assert ours.score(ROWS, None, weights) == pytest.approx(theirs.score(ROWS, None, weights))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_transform_measures_a_row_with_missing_values_as_predict_does(metric):
    fitted = KMeans(3, metric=metric).fit(ROWS)
    for rows in ([[6, np.nan, 6, 1]], ROWS[:5]):
        predicted = kentron.predict(np.array(rows), job=fitted.result_)
        assert fitted.transform(rows).min(axis=1) == pytest.approx(predicted.distances)


def test_scikit_learns_usual_arguments():
    adjacency = (TRUTH[:, None] == TRUTH) - np.eye(len(TRUTH))
    assert same_groups(
        estimators.SpectralClustering(3, affinity="precomputed").fit_predict(adjacency), TRUTH
    )
    assert (
        KMedoids(3, metric="minkowski").fit(ROWS).inertia_
        == KMedoids(3, metric="l2").fit(ROWS).inertia_
    )
    with pytest.raises(ValueError, match="`n_clusters` or `distance_threshold`"):
        AgglomerativeClustering(2, distance_threshold=1).fit(ROWS)


def test_every_column_is_used_in_its_own_units():
    frame = pd.DataFrame({"id": np.arange(240.0), "x": ROWS[:, 0] * 1e3, "y": ROWS[:, 1]})
    fitted = KMeans(3, random_state=4).fit(frame)
    assert fitted.inertia_ == kentron.kmeans(frame.to_numpy(), k=3, columns=[0, 1, 2], seed=4).cost
    assert list(fitted.feature_names_in_) == ["id", "x", "y"]


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_a_mixture_equals_scikit_learns(kind):
    ours = GaussianMixture(3, covariance_type=kind).fit(ROWS)
    theirs = sklearn.mixture.GaussianMixture(3, covariance_type=kind, means_init=ours.means_)
    theirs.set_params(random_state=0, tol=1e-8).fit(ROWS)
    assert ours.covariances_ == pytest.approx(theirs.covariances_, abs=1e-3)
    assert ours.aic(ROWS) == pytest.approx(theirs.aic(ROWS))
    assert ours.predict_proba(ROWS) == pytest.approx(theirs.predict_proba(ROWS), abs=1e-6)
    assert (ours.score(ROWS), ours.bic(ROWS)) == pytest.approx(
        (theirs.score(ROWS), theirs.bic(ROWS))
    )


def test_a_merge_at_the_threshold_is_not_made():
    rows = np.array([[0.0], [1], [3], [10]])
    ours, theirs = (
        kind(None, metric="precomputed", linkage="single", distance_threshold=2).fit(
            cdist(rows, rows)
        )
        for kind in (AgglomerativeClustering, sklearn.cluster.AgglomerativeClustering)
    )
    assert same_groups(ours.labels_, theirs.labels_)
    assert (ours.n_clusters_, ours.distances_.tolist()) == (3, theirs.distances_.tolist())
