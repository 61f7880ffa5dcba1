"""Each task on a table, and the libraries that a user could call instead.

No peer takes categories, and few take gaps. So a peer's time includes filling gaps with the mean or
the mode, and one-hot coding. Where Kentron uses Gower's metric, the peer gets columns on which the
Manhattan distance is the same for complete rows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import fastcluster
import genieclust
import kmedoids
import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform
from sklearn import cluster, metrics
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

K, NEIGHBORS = 8, 10


class Case(NamedTuple):
    task: str
    rows: int  # at most; a table may have fewer
    options: dict
    peers: tuple[Callable, ...] = ()  # each takes the table, or for `predict` returns what does
    array: str = "labels"
    numbers_only: bool = False
    model: tuple[str, dict] | None = None  # for `predict`: the task and options that train it


class Encoder:
    """Fills, scales and one-hot codes a table in plain NumPy, which is the quickest way."""

    def __init__(self, table, gower):
        numbers = table.select_dtypes("number")
        self._means, self._hot = numbers.mean(), 0.5 if gower else 0.5**0.5
        self._divisors = numbers.max() - numbers.min() if gower else numbers.std()
        self._levels = {
            name: table[name].value_counts().index for name in table if name not in numbers
        }

    def __call__(self, table):
        numbers = table[self._means.index].to_numpy(float) - self._means.to_numpy()
        parts = [np.where(np.isnan(numbers), 0, numbers) / self._divisors.to_numpy()]
        for name, levels in self._levels.items():
            codes, seen = pd.factorize(table[name])
            ranks = np.append(levels.get_indexer(seen), 0).clip(0)  # a gap takes the mode
            parts.append((self._hot * np.eye(len(levels)))[ranks][codes])
        return np.hstack(parts)


def _z_scores(table):
    return Encoder(table, gower=False)(table)


def _gower(table):
    return Encoder(table, gower=True)(table)


def scikit_sweep(rows, k_max=10):
    for k in range(1, k_max + 1):
        labels = cluster.KMeans(k, random_state=0).fit(rows).labels_
        if k > 1:
            metrics.calinski_harabasz_score(rows, labels)
            metrics.davies_bouldin_score(rows, labels)
            metrics.silhouette_score(rows, labels, sample_size=min(len(rows), 8192), random_state=0)


def _sweep(table):
    return scikit_sweep(_z_scores(table))


def _scipy_matrix(table):
    return squareform(pdist(_gower(table), "cityblock"))


def _scikit_matrix(table):
    return metrics.pairwise_distances(_gower(table), metric="manhattan", n_jobs=-1)


def _tree(rows):
    return partial(KDTree(rows, balanced_tree=False).query, p=1, workers=-1)


def _nearest(table):
    return _tree(rows := _gower(table))(rows, NEIGHBORS + 1)


def _nearest_on_shared_columns(table):
    search = NearestNeighbors(n_neighbors=NEIGHBORS, metric="nan_euclidean")
    return search.fit(table.to_numpy(float)).kneighbors()


def _pca(table):
    return PCA(4).fit_transform(_z_scores(table))


def _knn_filling(table):
    return KNNImputer().fit_transform((table - table.mean()) / table.std())


def _fasterpam(table):
    return kmedoids.fasterpam(_scipy_matrix(table), K, random_state=0)


def _ward(table):
    return fcluster(fastcluster.linkage_vector(_z_scores(table), "ward"), K, "maxclust")


def _average(table):
    return fcluster(fastcluster.linkage(_gower(table), "average", "cityblock"), K, "maxclust")


def _genie(table, gini):
    return genieclust.Genie(K, gini_threshold=gini, metric="manhattan").fit(_gower(table))


def _spectral(table):
    graph = kneighbors_graph(_gower(table), NEIGHBORS, p=1, include_self=True, n_jobs=-1)
    model = cluster.SpectralClustering(K, affinity="precomputed", random_state=0)
    return model.fit((graph + graph.T) / 2)


def _mixture(table):
    return GaussianMixture(K, random_state=0).fit(_z_scores(table))


def _center_predictor(training):
    encode = Encoder(training, gower=False)
    model = cluster.KMeans(K, random_state=0).fit(encode(training))
    return lambda table: model.predict(encode(table))


def _row_predictor(training):
    encode = Encoder(training, gower=True)
    query = _tree(encode(training))
    return lambda table: query(encode(table))


def _linkage(rows, linkage, peer):
    return Case("hierarchical", rows, {"k": K, "linkage": linkage}, (peer,))


_PCA = {"scale": "zscore", "missing": "mean", "components": 4}
_KNN = {"scale": "zscore", "missing": "knn"}
_NEAREST = {"nearest": NEIGHBORS}
CASES = {
    "elbow": Case("elbow", 2000, {"k_max": 10}, (_sweep,)),
    "matrix": Case("proximity", 3000, {}, (_scipy_matrix, _scikit_matrix), "matrix"),
    "nearest": Case("proximity", 20_000, _NEAREST, (_nearest,), "neighbors"),
    "nearest, numbers": Case(
        "proximity", 5000, _NEAREST, (_nearest_on_shared_columns,), "neighbors", numbers_only=True
    ),
    "fill, scale and PCA": Case("preprocess", 100_000, _PCA, (_pca,), "data"),
    "kNN filling, numbers": Case(
        "preprocess", 8000, _KNN, (_knn_filling,), "data", numbers_only=True
    ),
    "k-medoids": Case("kmedoids", 5000, {"k": K}, (_fasterpam,)),
    "ward": _linkage(5000, "ward", _ward),
    "average": _linkage(5000, "average", _average),
    "single": _linkage(10_000, "single", partial(_genie, gini=1)),
    "genie": _linkage(10_000, "genie", partial(_genie, gini=0.3)),
    "spectral": Case("spectral", 5000, {"k": K}, (_spectral,)),
    "mixture": Case("mixture", 10_000, {"k": K}, (_mixture,)),
    "bhc": Case("bhc", 500, {}),
    "predict by center": Case(
        "predict", 100_000, {}, (_center_predictor,), model=("kmeans", {"k": K})
    ),
    "predict by row": Case(
        "predict",
        10_000,
        {},
        (_row_predictor,),
        model=("hierarchical", {"k": K, "linkage": "genie"}),
    ),
}
