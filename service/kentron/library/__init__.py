"""Every task as a function that runs in the caller's process, as in `kentron.kmeans(rows, k=3)`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from kentron.library.models import load_model as load_model
from kentron.library.models import save_model as save_model
from kentron.library.running import plain_result, run_task
from kentron.schemas.bhc import BhcOptions, BhcResult
from kentron.schemas.compare import CompareOptions, CompareResult
from kentron.schemas.density import DensityOptions, DensityResult
from kentron.schemas.elbow import ElbowOptions, ElbowResult
from kentron.schemas.explain import ExplainOptions, ExplainResult
from kentron.schemas.hierarchical import HierarchicalOptions, HierarchicalResult
from kentron.schemas.kmeans import KMeansOptions, KMeansResult
from kentron.schemas.kmedoids import KMedoidsOptions, KMedoidsResult
from kentron.schemas.mixture import MixtureOptions, MixtureResult
from kentron.schemas.payloads import Data
from kentron.schemas.predict import PredictOptions, PredictResult
from kentron.schemas.preprocess import PreprocessOptions, PreprocessResult
from kentron.schemas.proximity import ProximityOptions, ProximityResult
from kentron.schemas.registry import TASKS
from kentron.schemas.results import ClusteringResult, Result
from kentron.schemas.spectral import SpectralOptions, SpectralResult


class Task[**Options, Outcome: Result]:
    """A task's function. Type checkers take its keywords from `options`."""

    def __init__(self, options: Callable[Options, object], result: type[Outcome]) -> None:
        self.__name__ = next(name for name, task in TASKS.items() if task.result is result)
        task = TASKS[self.__name__]
        self.__doc__ = f"{task.summary}. Options: {', '.join(task.options.model_fields)}."

    def __call__(
        self, data: Data = None, /, *args: Options.args, **options: Options.kwargs
    ) -> Outcome:
        if args:
            raise TypeError("Options are given by name, as in kmeans(data, k=3).")
        result: Outcome = run_task(self.__name__, data, options, plain_result)
        return result


# Where HTTP takes the id of a job or a dataset, the library takes the result or the data itself.
class _KMeansKeywords(KMeansOptions):
    if TYPE_CHECKING:
        init: Any = None


class _ProximityKeywords(ProximityOptions):
    if TYPE_CHECKING:
        against: Data = None


class _PredictKeywords(PredictOptions):
    if TYPE_CHECKING:
        job: ClusteringResult | Literal["example"]  # type: ignore[assignment]


class _ExplainKeywords(ExplainOptions):
    if TYPE_CHECKING:
        job: ClusteringResult | Literal["example"]  # type: ignore[assignment]


class _CompareKeywords(CompareOptions):
    if TYPE_CHECKING:
        job: ClusteringResult | PredictResult | Literal["example"]  # type: ignore[assignment]
        other: ClusteringResult | PredictResult | None = None  # type: ignore[assignment]


kmeans = Task(_KMeansKeywords, KMeansResult)
elbow = Task(ElbowOptions, ElbowResult)
kmedoids = Task(KMedoidsOptions, KMedoidsResult)
hierarchical = Task(HierarchicalOptions, HierarchicalResult)
spectral = Task(SpectralOptions, SpectralResult)
density = Task(DensityOptions, DensityResult)
mixture = Task(MixtureOptions, MixtureResult)
bhc = Task(BhcOptions, BhcResult)
proximity = Task(_ProximityKeywords, ProximityResult)
preprocess = Task(PreprocessOptions, PreprocessResult)
predict = Task(_PredictKeywords, PredictResult)
explain = Task(_ExplainKeywords, ExplainResult)
compare = Task(_CompareKeywords, CompareResult)
