from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from kentron import library
from kentron.algorithms.distances.spaces import squares_between
from kentron.estimators.base import Array, Clusterer, total
from kentron.library.limits import limited
from kentron.library.running import model_of
from kentron.models.assigners import NearestCenter
from kentron.preprocessing.rows import prepare_new_rows
from kentron.tables.readers.arrays import array_table
from kentron.tables.table import ReaderOptions


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """k-means. Without `n_clusters`, k is chosen from the data.

    `init` may be an array of centers. `effort` takes the place of scikit-learn's `n_init`, and
    `tol` is a share of the cost. Fitting adds `inertia_` and `n_iter_`.

    `min_size` and `max_size` limit each cluster's rows in `labels_`, or their `sample_weight`.
    They do not bind `predict`, which gives the nearest center.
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
        min_size: float | None = None,
        max_size: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.init, self.effort, self.metric = n_clusters, init, effort, metric
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state
        self.min_size, self.max_size = min_size, max_size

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
            min_size=self.min_size,
            max_size=self.max_size,
        )
        self.inertia_, self._n_features_out = result.cost, result.k
        self.n_iter_ = max(result.iterations, 1)  # an exact solution counts as one
        return self

    def transform(self, X: Any) -> Array:
        """The distance from each row to each center."""
        table, model = array_table(self._validated(X), ReaderOptions()), model_of(self.result_)
        assigner = model.assigner
        assert isinstance(assigner, NearestCenter)
        with limited("kmeans"):
            values = (rows := prepare_new_rows(table, model.preprocessor)).values
            if len(values) and not rows.has_missing:
                squares = squares_between(np.asarray(values, float), assigner.centers)
                distances = assigner.from_squares(squares)
            else:  # missing values are skipped, as in `predict`
                distances = np.empty((len(values), self.n_clusters_))
                for center in range(self.n_clusters_):
                    labels = np.full(len(values), center, np.int32)
                    distances[:, center] = assigner.distances(values, labels)
        return rows.for_every_row(distances, np.nan)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of `X` under the fitted centers."""
        distances = self._assign(X).distances
        return -total(distances if self.metric == "cosine" else distances**2, sample_weight)
