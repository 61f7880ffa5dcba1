"""The tasks. Each is run by the function of its name in `kentron.methods`."""

from typing import Any, NamedTuple

from kentron.schemas.bhc import BhcOptions, BhcResult
from kentron.schemas.elbow import ElbowOptions, ElbowResult
from kentron.schemas.hierarchical import HierarchicalOptions, HierarchicalResult
from kentron.schemas.kmeans import KMeansOptions, KMeansResult
from kentron.schemas.kmedoids import KMedoidsOptions, KMedoidsResult
from kentron.schemas.mixture import MixtureOptions, MixtureResult
from kentron.schemas.options import JobOptions
from kentron.schemas.predict import PredictOptions, PredictResult
from kentron.schemas.preprocess import PreprocessOptions, PreprocessResult
from kentron.schemas.proximity import ProximityOptions, ProximityResult
from kentron.schemas.results import Result
from kentron.schemas.spectral import SpectralOptions, SpectralResult


class Task(NamedTuple):
    summary: str
    options: type[JobOptions]
    result: type[Result]
    example: dict[str, Any]


_GROUPS = [[1, 1], [1, 2], [2, 1], [8, 8], [8, 9], [9, 8], [1, 15], [2, 15], [1, 16]]
_GAPS = [{"age": 31, "income": 42_000}, {"age": 58, "income": 91_000}, {"age": 34, "income": None}]

TASKS = {
    "kmeans": Task("k-means", KMeansOptions, KMeansResult, {"data": _GROUPS, "k": 3}),
    "elbow": Task(
        "k-means over a range of k", ElbowOptions, ElbowResult, {"data": _GROUPS, "k_max": 6}
    ),
    "kmedoids": Task(
        "k-medoids",
        KMedoidsOptions,
        KMedoidsResult,
        {"data": _GROUPS, "k": 3, "metric": "manhattan"},
    ),
    "hierarchical": Task(
        "Agglomerative clustering",
        HierarchicalOptions,
        HierarchicalResult,
        {"data": _GROUPS, "k": 3},
    ),
    "spectral": Task(
        "Spectral clustering", SpectralOptions, SpectralResult, {"data": _GROUPS, "k": 3}
    ),
    "mixture": Task("A Gaussian mixture", MixtureOptions, MixtureResult, {"data": _GROUPS, "k": 3}),
    "bhc": Task("Bayesian hierarchical clustering", BhcOptions, BhcResult, {"data": _GROUPS}),
    "proximity": Task(
        "Distances or similarities", ProximityOptions, ProximityResult, {"data": _GROUPS[:4]}
    ),
    "preprocess": Task(
        "The prepared matrix",
        PreprocessOptions,
        PreprocessResult,
        {"data": _GAPS, "missing": "mean"},
    ),
    "predict": Task(
        "Labels for new rows", PredictOptions, PredictResult, {"data": [[2, 2]], "job": "example"}
    ),
}
