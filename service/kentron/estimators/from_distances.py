"""The estimators that take any metric, or a precomputed matrix."""

from typing import Any, Self

import numpy as np

from kentron import library
from kentron.estimators.base import Clusterer, total

_ALIASES = {"l1": "manhattan", "cityblock": "manhattan", "l2": "euclidean"}


class MetricClusterer(Clusterer):
    metric: str
    p: float | None  # Minkowski's order

    def _input(self) -> str:
        return "dissimilarity" if self.metric == "precomputed" else "pattern"

    def _metric_options(self) -> dict[str, Any]:
        if self._input() != "pattern":
            return {}
        order = 2 if self.p is None and self.metric == "minkowski" else self.p
        return {"metric": _ALIASES.get(self.metric, self.metric), "r": order}


class KMedoids(MetricClusterer):
    """k-medoids by FasterPAM. Fitting adds `medoid_indices_` and `inertia_`."""

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: str = "euclidean",
        p: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.metric, self.p, self.random_state = (
            n_clusters,
            metric,
            p,
            random_state,
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        options = self._metric_options()
        result = self._fit(library.kmedoids, X, sample_weight, k=self.n_clusters, **options)
        self.medoid_indices_, self.inertia_ = result.medoids, result.cost
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of the distances from `X` to the nearest medoids."""
        return -total(self._assign(X).distances, sample_weight)


class AgglomerativeClustering(MetricClusterer):
    """Hierarchical clustering, cut at `n_clusters`, below `distance_threshold`, or by silhouette.

    `linkage` is by default Ward's for Euclidean rows, and otherwise average. Fitting adds
    `children_`, `distances_` and `n_leaves_`.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        metric: str = "euclidean",
        p: float | None = None,
        linkage: str | None = None,
        distance_threshold: float | None = None,
    ) -> None:
        self.n_clusters, self.metric, self.p = n_clusters, metric, p
        self.linkage, self.distance_threshold = linkage, distance_threshold

    def fit(self, X: Any, y: Any = None) -> Self:
        # scikit-learn does not make a merge at the threshold itself, where `height` does.
        height = self.distance_threshold and np.nextafter(self.distance_threshold, 0)
        options = {"k": self.n_clusters, "height": height, "linkage": self.linkage}
        merges = self._fit(library.hierarchical, X, **options, **self._metric_options()).merges
        if (self.labels_ < 0).any():  # the tree's leaves would not be the rows of `X`
            raise ValueError(
                f"X[{self.labels_.argmin()}] has no value or, under cosine, only zeros."
            )
        self.children_, self.distances_ = merges[:, :2].astype(np.intp), merges[:, 2]
        self.n_leaves_ = len(merges) + 1
        return self


class SpectralClustering(MetricClusterer):
    """Spectral clustering on a nearest-neighbour graph. Fitting adds `eigenvalues_`.

    With affinity="precomputed", `X` holds similarities; with metric="precomputed", distances.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        affinity: str = "nearest_neighbors",
        metric: str = "euclidean",
        p: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.affinity, self.metric, self.p = n_clusters, affinity, metric, p
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.affinity not in ("nearest_neighbors", "precomputed"):
            raise ValueError(
                f"`affinity` is 'nearest_neighbors' or 'precomputed', not {self.affinity!r}."
            )
        result = self._fit(library.spectral, X, k=self.n_clusters, **self._metric_options())
        self.eigenvalues_ = result.eigenvalues
        return self

    def _input(self) -> str:
        return "similarity" if self.affinity == "precomputed" else super()._input()
