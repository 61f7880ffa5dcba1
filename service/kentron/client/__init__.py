"""The Python clients. With `schemas` and `errors`, they make the distribution `kentron-client`."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Self, overload
from urllib.parse import quote

import orjson

from kentron.client.blocking import Blocking, blocking, iterate, run
from kentron.client.connection import AsyncConnection, BlockingConnection, Connection
from kentron.client.jobs import AsyncJob, Job
from kentron.client.models import AsyncModels, Models
from kentron.client.tasks import AsyncTask, Task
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
from kentron.schemas.payloads import Data, form_fields
from kentron.schemas.predict import PredictOptions, PredictResult
from kentron.schemas.preprocess import PreprocessOptions, PreprocessResult
from kentron.schemas.proximity import ProximityOptions, ProximityResult
from kentron.schemas.results import Result
from kentron.schemas.spectral import SpectralOptions, SpectralResult

__all__ = ["AsyncClient", "AsyncJob", "Client", "Dataset", "Job"]

_LOCAL = "http://127.0.0.1:8000"


class _TaskMethod[**Options, Outcome: Result]:
    """Gives each client its kind of task. Type checkers take the keywords from `options`."""

    def __init__(self, options: Callable[Options, JobOptions], result: type[Outcome]) -> None:
        pass

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> AsyncTask[Options, Outcome]: ...
    @overload
    def __get__(self, client: Client, owner: type) -> Task[Options, Outcome]: ...
    def __get__(self, client: AsyncClient | Client | None, owner: type) -> object:
        if isinstance(client, Client):
            return Task(getattr(client._wrapped, self._name))
        return self if client is None else AsyncTask(client._connection, self._name)


class _Tasks:
    kmeans = _TaskMethod(KMeansOptions, KMeansResult)
    elbow = _TaskMethod(ElbowOptions, ElbowResult)
    kmedoids = _TaskMethod(KMedoidsOptions, KMedoidsResult)
    hierarchical = _TaskMethod(HierarchicalOptions, HierarchicalResult)
    spectral = _TaskMethod(SpectralOptions, SpectralResult)
    density = _TaskMethod(DensityOptions, DensityResult)
    mixture = _TaskMethod(MixtureOptions, MixtureResult)
    bhc = _TaskMethod(BhcOptions, BhcResult)
    proximity = _TaskMethod(ProximityOptions, ProximityResult)
    preprocess = _TaskMethod(PreprocessOptions, PreprocessResult)
    predict = _TaskMethod(PredictOptions, PredictResult)
    explain = _TaskMethod(ExplainOptions, ExplainResult)
    compare = _TaskMethod(CompareOptions, CompareResult)


class AsyncClient(_Tasks):
    """`(await AsyncClient(url).kmeans(data, k=3)).labels`. A failure raises `KentronError`."""

    _connect: Callable[[str, str | None, float], Connection] = AsyncConnection

    def __init__(self, url: str = _LOCAL, api_key: str | None = None, patience: float = 30) -> None:
        """A server that is down or full is tried again for `patience` seconds."""
        self._connection = self._connect(url, api_key, patience)
        self.models = AsyncModels(self._connection)

    async def job(self, job_id: str) -> AsyncJob[Any]:
        path = f"/v1/jobs/{quote(job_id, safe='')}?inline=false"
        return AsyncJob(self._connection, await self._connection.send("GET", path))

    async def upload(
        self, /, data: Data, *, keep_for: float | None = None, **reading: Any
    ) -> Dataset:
        """Send data once, to pass to many tasks. It stays for `keep_for` seconds, or for good."""
        fields = form_fields(DatasetOptions, reading | {"keep_for": keep_for})
        with await self._connection.form(fields, data) as form:
            response = await self._connection.upload("/v1/datasets", form)
        return Dataset.model_validate(orjson.loads(response.content))

    async def dataset(self, dataset_id: str) -> Dataset:
        path = f"/v1/datasets/{quote(dataset_id, safe='')}"
        return Dataset.model_validate(await self._connection.request("GET", path))

    async def datasets(self) -> AsyncIterator[Dataset]:
        """Yield the tenant's datasets, newest first. Pages are fetched as they are needed."""
        async for page in self._connection.pages("/v1/datasets"):
            for dataset in DatasetPage.model_validate(page).datasets:
                yield dataset

    async def delete(self, dataset: Dataset) -> None:
        await self._connection.send("DELETE", f"/v1/datasets/{dataset.id}")

    async def aclose(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _NeverSuspending(AsyncClient):
    _connect = BlockingConnection


class Client(_Tasks, Blocking[AsyncClient]):
    """`Client(url).kmeans(data, k=3).labels`. A failure raises `KentronError`."""

    def __init__(self, url: str = _LOCAL, api_key: str | None = None, patience: float = 30) -> None:
        """A server that is down or full is tried again for `patience` seconds."""
        super().__init__(_NeverSuspending(url, api_key, patience))
        self.models = Models(self._wrapped.models)

    upload = blocking(AsyncClient.upload)
    dataset = blocking(AsyncClient.dataset)
    delete = blocking(AsyncClient.delete)
    close = blocking(AsyncClient.aclose)

    def job(self, job_id: str) -> Job[Any]:
        return Job(run(self._wrapped.job(job_id)))

    def datasets(self) -> Iterator[Dataset]:
        return iterate(self._wrapped.datasets())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
