"""The estimators that find dense regions, and give the other rows the label -1."""

from typing import Any, Self

import numpy as np

from kentron import library
from kentron.estimators.from_distances import MetricClusterer


class HDBSCAN(MetricClusterer):
    """HDBSCAN. Fitting adds `probabilities_` and `outlier_scores_`.

    Left at None, the first three parameters are chosen as `kentron.density` chooses them.
    """

    def __init__(
        self,
        min_cluster_size: int | None = None,
        min_samples: int | None = None,
        *,
        cluster_selection_method: str | None = None,
        metric: str = "euclidean",
        p: float | None = None,
    ) -> None:
        self.min_cluster_size, self.min_samples = min_cluster_size, min_samples
        self.cluster_selection_method, self.metric, self.p = cluster_selection_method, metric, p

    def fit(self, X: Any, y: Any = None) -> Self:
        sizes = {"min_cluster_size": self.min_cluster_size, "min_samples": self.min_samples}
        options = sizes | self._metric_options()
        result = self._fit(library.density, X, selection=self.cluster_selection_method, **options)
        self.probabilities_, self.outlier_scores_ = result.strengths, result.outlier_scores
        return self


class DBSCAN(MetricClusterer):
    """DBSCAN. Fitting adds `core_sample_indices_` and `outlier_scores_`."""

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        p: float | None = None,
    ) -> None:
        self.eps, self.min_samples, self.metric, self.p = eps, min_samples, metric, p

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.eps is None:
            raise ValueError("`eps` is a distance above 0. To do without one, use HDBSCAN.")
        options = {"eps": self.eps, "min_samples": self.min_samples} | self._metric_options()
        self.outlier_scores_ = self._fit(library.density, X, **options).outlier_scores
        self.core_sample_indices_ = np.flatnonzero(self.outlier_scores_ == 0)
        return self
