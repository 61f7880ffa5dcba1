from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from kentron import library
from kentron.estimators.base import Array, Clusterer, call, total


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """k-means. Without `n_clusters`, k is chosen from the data.

    `init` may be an array of centers. `effort` takes the place of scikit-learn's `n_init`, and
    `tol` is a share of the cost. Fitting adds `inertia_` and `n_iter_`.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        init: Any = "k-means++",
        effort: str = "balanced",
        metric: str = "euclidean",
        max_iter: int = 300,
        tol: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.init, self.effort, self.metric = n_clusters, init, effort, metric
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if isinstance(self.init, str) and self.init != "k-means++":
            raise ValueError(f"`init` is 'k-means++' or an array of centers, not {self.init!r}.")
        result = self._fit(
            library.kmeans,
            X,
            sample_weight,
            k=self.n_clusters,
            init=None if isinstance(self.init, str) or self.init is None else np.asarray(self.init),
            effort=self.effort,
            metric=self.metric,
            max_iter=self.max_iter,
            tol=self.tol,
        )
        self.inertia_, self._n_features_out = result.cost, result.k
        self.n_iter_ = max(result.iterations, 1)  # an exact solution counts as one
        return self

    def transform(self, X: Any) -> Array:
        """The distance from each row to each center."""
        rows = self._validated(X)
        options = {"input": "pattern", "columns": list(range(rows.shape[1])), "metric": self.metric}
        distances: Array = call(
            library.proximity, rows, against=self.cluster_centers_, **options
        ).matrix
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of `X` under the fitted centers."""
        distances = self._assign(X).distances
        return -total(distances if self.metric == "cosine" else distances**2, sample_weight)
