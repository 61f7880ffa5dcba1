"""The Python client. It loads neither numba nor FastAPI."""

from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any, Self
from urllib.parse import quote

from kentron.client.connection import Connection
from kentron.client.jobs import Job
from kentron.client.models import Models
from kentron.schemas.bhc import BhcOptions, BhcResult
from kentron.schemas.compare import CompareOptions, CompareResult
from kentron.schemas.density import DensityOptions, DensityResult
from kentron.schemas.elbow import ElbowOptions, ElbowResult
from kentron.schemas.explain import ExplainOptions, ExplainResult
from kentron.schemas.hierarchical import HierarchicalOptions, HierarchicalResult
from kentron.schemas.jobs import Dataset, DatasetOptions, DatasetPage
from kentron.schemas.kmeans import KMeansOptions, KMeansResult
from kentron.schemas.kmedoids import KMedoidsOptions, KMedoidsResult
from kentron.schemas.mixture import MixtureOptions, MixtureResult
from kentron.schemas.options import JobOptions
from kentron.schemas.payloads import Data, form_fields, payload
from kentron.schemas.predict import PredictOptions, PredictResult
from kentron.schemas.preprocess import PreprocessOptions, PreprocessResult
from kentron.schemas.proximity import ProximityOptions, ProximityResult
from kentron.schemas.registry import TASKS
from kentron.schemas.results import Result
from kentron.schemas.spectral import SpectralOptions, SpectralResult


class Task[**Options, Outcome: Result]:
    """Call it for the result, or `submit` it for the job. Its keywords are its schema's fields."""

    def __init__(
        self, connection: Connection, options: Callable[Options, JobOptions], result: type[Outcome]
    ) -> None:
        self._connection = connection
        self._name = next(name for name, task in TASKS.items() if task.result is result)

    def __call__(
        self, data: Data | Dataset = None, /, *args: Options.args, **options: Options.kwargs
    ) -> Outcome:
        return self._start(data, args, options, wait=True).result()

    def submit(
        self, data: Data | Dataset = None, /, *args: Options.args, **options: Options.kwargs
    ) -> Job[Outcome]:
        return self._start(data, args, options, wait=False)

    def _start(
        self, data: Data | Dataset, positional: tuple[Any, ...], options: dict[str, Any], wait: bool
    ) -> Job[Outcome]:
        if positional:
            raise TypeError("Options are given by name, as in kmeans(data, k=3).")
        if isinstance(data, Dataset):
            options = options | {"dataset": data.id}
        fields = form_fields(TASKS[self._name].options, options)
        content = None if data is None or isinstance(data, Dataset) else payload(data)
        record = self._connection.upload(f"/v1/{self._name}?inline=false", content, fields, wait)
        return Job(self._connection, record)


class Client:
    """`Client(url).kmeans(data, k=3).labels`. A failure raises `KentronError`."""

    def __init__(
        self, url: str = "http://127.0.0.1:8000", api_key: str | None = None, patience: float = 30
    ) -> None:
        """A server that is down or full is tried again for `patience` seconds."""
        self._connection = link = Connection(url, api_key, patience)
        self.kmeans = Task(link, KMeansOptions, KMeansResult)
        self.elbow = Task(link, ElbowOptions, ElbowResult)
        self.kmedoids = Task(link, KMedoidsOptions, KMedoidsResult)
        self.hierarchical = Task(link, HierarchicalOptions, HierarchicalResult)
        self.spectral = Task(link, SpectralOptions, SpectralResult)
        self.density = Task(link, DensityOptions, DensityResult)
        self.mixture = Task(link, MixtureOptions, MixtureResult)
        self.bhc = Task(link, BhcOptions, BhcResult)
        self.proximity = Task(link, ProximityOptions, ProximityResult)
        self.preprocess = Task(link, PreprocessOptions, PreprocessResult)
        self.predict = Task(link, PredictOptions, PredictResult)
        self.models = Models(link)
        self.explain = Task(link, ExplainOptions, ExplainResult)
        self.compare = Task(link, CompareOptions, CompareResult)

    def job(self, job_id: str) -> Job[Any]:
        path = f"/v1/jobs/{quote(job_id, safe='')}?inline=false"
        return Job(self._connection, self._connection.request("GET", path))

    def upload(self, data: Data, *, keep_for: float | None = None, **reading: Any) -> Dataset:
        """Send data once, to pass to many tasks. It stays for `keep_for` seconds, or for good."""
        fields = form_fields(DatasetOptions, reading | {"keep_for": keep_for})
        record = self._connection.upload("/v1/datasets", payload(data), fields, wait=False)
        return Dataset.model_validate(record)

    def dataset(self, dataset_id: str) -> Dataset:
        path = f"/v1/datasets/{quote(dataset_id, safe='')}"
        return Dataset.model_validate(self._connection.request("GET", path))

    def datasets(self) -> Iterator[Dataset]:
        """Yield the tenant's datasets, newest first. Pages are fetched as they are needed."""
        query: dict[str, str] = {}
        while True:
            record = self._connection.request("GET", "/v1/datasets", params=query)
            page = DatasetPage.model_validate(record)
            yield from page.datasets
            if not page.next:
                return
            query = {"before": page.datasets[-1].id}

    def delete(self, dataset: Dataset) -> None:
        self._connection.request("DELETE", f"/v1/datasets/{dataset.id}")

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()
