"""The tasks. Each is run by the function of its name in `kentron.methods`."""

from typing import Any, NamedTuple

from kentron.schemas.bhc import BhcOptions, BhcResult
from kentron.schemas.compare import CompareOptions, CompareResult
from kentron.schemas.density import DensityOptions, DensityResult
from kentron.schemas.elbow import ElbowOptions, ElbowResult
from kentron.schemas.explain import ExplainOptions, ExplainResult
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


_ROWS = [[1, 1], [1, 2], [2, 1], [8, 8], [8, 9], [9, 8], [1, 15], [2, 15], [1, 16]]
_PEOPLE = [{"age": 31, "income": 42000}, {"age": 58, "income": 91000}, {"age": 34, "income": None}]


def _task(summary: str, options: type[JobOptions], result: type[Result], **example: Any) -> Task:
    return Task(summary, options, result, {"data": _ROWS} | example)


TASKS = {
    "kmeans": _task("k-means", KMeansOptions, KMeansResult, k=3),
    "elbow": _task("k-means over a range of k", ElbowOptions, ElbowResult, k_max=6),
    "kmedoids": _task("k-medoids", KMedoidsOptions, KMedoidsResult, k=3, metric="manhattan"),
    "hierarchical": _task("Agglomerative clustering", HierarchicalOptions, HierarchicalResult, k=3),
    "spectral": _task("Spectral clustering", SpectralOptions, SpectralResult, k=3),
    "density": _task("Density clustering", DensityOptions, DensityResult, min_cluster_size=3),
    "mixture": _task("A Gaussian mixture", MixtureOptions, MixtureResult, k=3),
    "bhc": _task("Bayesian hierarchical clustering", BhcOptions, BhcResult),
    "proximity": _task(
        "Distances or similarities", ProximityOptions, ProximityResult, data=_ROWS[:4]
    ),
    "preprocess": _task(
        "The prepared matrix", PreprocessOptions, PreprocessResult, data=_PEOPLE, missing="mean"
    ),
    "predict": _task(
        "Labels for new rows", PredictOptions, PredictResult, data=[[2, 2]], job="example"
    ),
    "explain": _task("Rules and stability", ExplainOptions, ExplainResult, job="example"),
    "compare": _task(
        "Two clusterings, or one and known classes",
        CompareOptions,
        CompareResult,
        data=[{"kind": kind} for kind in "aaabbbbcc"],
        job="example",
        classes="kind",
    ),
}

# For someone who has to choose among the tasks. The contract shows these, and so the front page.
ADVICE = {
    "kmeans": "Compact groups around their averages. The quickest, and a good first choice.",
    "elbow": "As k-means, and it shows how well each number of clusters fits.",
    "kmedoids": "Groups around real rows. It suits tables that mix numbers and categories.",
    "hierarchical": "Groups within groups, shown as a tree.",
    "spectral": "Groups of any shape, such as rings and bands.",
    "density": "Dense groups of any shape. Rows between them are left out as noise.",
    "mixture": "Groups that may overlap or be stretched, with each row's chance of being in each.",
    "bhc": "A tree of groups for a small table, built from a probability model.",
    "proximity": "How far each row is from every other, or from its nearest ones.",
    "preprocess": "The numbers that a method would see, after filling gaps and scaling.",
    "predict": "Puts each row into a cluster of an earlier job or a saved model.",
    "explain": "Short rules that tell who is in each cluster, and how far to trust the clusters.",
    "compare": "How far two groupings of the same rows agree, and what moved.",
}
