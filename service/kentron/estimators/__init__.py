"""scikit-learn estimators around the library's functions. They need the `estimators` extra."""

from kentron.estimators.density import DBSCAN, HDBSCAN
from kentron.estimators.from_distances import AgglomerativeClustering, KMedoids, SpectralClustering
from kentron.estimators.kmeans import KMeans
from kentron.estimators.probabilistic import BayesianHierarchicalClustering, GaussianMixture

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "BayesianHierarchicalClustering",
    "GaussianMixture",
    "KMeans",
    "KMedoids",
    "SpectralClustering",
]
