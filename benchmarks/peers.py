"""Each task at a usual size, and the libraries that a user could call instead."""

from collections.abc import Callable
from typing import NamedTuple

import ckmeans
import fastcluster
import genieclust
import kmedoids
import sklearnex.cluster
from scipy.cluster.hierarchy import fcluster
from scipy.spatial import KDTree
from sklearn import cluster, metrics
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

K = 8


class Case(NamedTuple):
    task: str
    shape: tuple[int, int]
    options: dict
    peers: dict[str, Callable]  # each takes the rows
    array: str = "labels"
    gaps: float = 0
    trained_by: str | None = None  # for `predict`: the case whose job it uses


def kmeans_peers(k):
    return {
        "scikit-learn": lambda rows: cluster.KMeans(k, random_state=0).fit(rows),
        "intelex": lambda rows: sklearnex.cluster.KMeans(k, random_state=0).fit(rows),
    }


def scikit_sweep(rows, k_max=10):
    for k in range(1, k_max + 1):
        labels = cluster.KMeans(k, random_state=0).fit(rows).labels_
        if k > 1:
            metrics.calinski_harabasz_score(rows, labels)
            metrics.davies_bouldin_score(rows, labels)
            metrics.silhouette_score(rows, labels, sample_size=min(len(rows), 8192), random_state=0)


def _linkage(shape, method, peer):
    peers = {"fastcluster": lambda rows: fcluster(peer(rows, method), K, "maxclust")}
    return Case("hierarchical", shape, {"k": K, "linkage": method}, peers)


def _spanning(shape, method, gini):
    peers = {"genieclust": lambda rows: genieclust.Genie(K, gini_threshold=gini).fit(rows)}
    return Case("hierarchical", shape, {"k": K, "linkage": method}, peers)


def _tree_query(rows, count):
    return KDTree(rows, balanced_tree=False).query(rows, count, workers=-1)


def _brute_query(rows, count):
    return NearestNeighbors(n_neighbors=count, algorithm="brute").fit(rows).kneighbors(rows)


def _spectral(rows):
    return cluster.SpectralClustering(K, affinity="nearest_neighbors", random_state=0).fit(rows)


def _fasterpam(rows):
    return kmedoids.fasterpam(metrics.pairwise_distances(rows), K, random_state=0)


def _nearest_center(rows):
    return metrics.pairwise_distances_argmin_min(rows, rows[:K])


def _nearest_row(rows):
    return KDTree(rows[::-1] + 0.01, balanced_tree=False).query(rows, workers=-1)


CASES = {
    "k-means": Case("kmeans", (50_000, 16), {"k": K}, kmeans_peers(K)),
    "one column": Case(
        "kmeans", (100_000, 1), {"k": K}, {"ckmeans": lambda rows: ckmeans.ckmeans(rows[:, 0], K)}
    ),
    "elbow": Case("elbow", (1000, 8), {"k_max": 10}, {"scikit-learn": scikit_sweep}),
    "matrix": Case(
        "proximity", (500, 32), {}, {"scikit-learn": metrics.pairwise_distances}, "matrix"
    ),
    "nearest, narrow": Case(
        "proximity",
        (10_000, 3),
        {"nearest": 10},
        {"SciPy": lambda rows: _tree_query(rows, 11)},
        "neighbors",
    ),
    "nearest, wide": Case(
        "proximity",
        (3000, 128),
        {"nearest": 10},
        {"scikit-learn": lambda rows: _brute_query(rows, 11)},
        "neighbors",
    ),
    "scale and PCA": Case(
        "preprocess",
        (50_000, 16),
        {"scale": "zscore", "components": 4},
        {"scikit-learn": lambda rows: PCA(4).fit_transform(scale(rows))},
        "data",
    ),
    "kNN filling": Case(
        "preprocess",
        (1000, 8),
        {"missing": "knn"},
        {"scikit-learn": lambda rows: KNNImputer().fit_transform(rows)},
        "data",
        gaps=0.05,
    ),
    "k-medoids": Case("kmedoids", (1000, 8), {"k": K}, {"kmedoids": _fasterpam}),
    "ward": _linkage((3000, 8), "ward", fastcluster.linkage_vector),
    "average": _linkage((1000, 8), "average", fastcluster.linkage),
    "single, narrow": _spanning((10_000, 3), "single", gini=1),
    "genie, wide": _spanning((3000, 32), "genie", gini=0.3),
    "spectral": Case("spectral", (2000, 3), {"k": K}, {"scikit-learn": _spectral}),
    "mixture": Case(
        "mixture",
        (10_000, 8),
        {"k": K},
        {"scikit-learn": lambda rows: GaussianMixture(K, random_state=0).fit(rows)},
    ),
    "bhc": Case("bhc", (500, 4), {}, {}),
    "predict by center": Case(
        "predict", (50_000, 16), {}, {"scikit-learn": _nearest_center}, trained_by="k-means"
    ),
    "predict by row": Case(
        "predict", (10_000, 3), {}, {"SciPy": _nearest_row}, trained_by="single, narrow"
    ),
}
