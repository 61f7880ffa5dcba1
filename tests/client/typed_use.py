"""What a user's type checker sees. mypy reads this file, and reports an `ignore` that is unused."""

from typing import assert_type

from kentron import AsyncClient, Client
from kentron.client import AsyncJob, Dataset, Job
from kentron.schemas.kmeans import KMeansResult
from kentron.schemas.models import Assignment, ModelSummary


def blocking(client: Client) -> None:
    assert_type(client.kmeans([1], k=1), KMeansResult)
    job = assert_type(client.kmeans.submit([1], k=1), Job[KMeansResult])
    assert_type(job.result(), KMeansResult)
    assert_type(job.download("report"), bytes)
    assert_type(client.upload([1], keep_for=1), Dataset)
    assert_type(list(client.datasets()), list[Dataset])
    assert_type(client.models.put("name", job), ModelSummary)
    assert_type(client.models.assign(name="name", data=[1]), Assignment)
    client.kmeans([1], clusters=1)  # type: ignore[call-arg]
    client.models.export("name", version="1")  # type: ignore[arg-type]
    job.save("report")  # type: ignore[call-arg]


async def awaiting(client: AsyncClient) -> None:
    assert_type(await client.kmeans([1], k=1), KMeansResult)
    job = assert_type(await client.kmeans.submit([1], k=1), AsyncJob[KMeansResult])
    assert_type(await job.result(), KMeansResult)
    assert_type([each async for each in client.datasets()], list[Dataset])
    assert_type([each async for each in client.models], list[ModelSummary])
    assert_type(await client.models.assign("name", [1]), Assignment)
    await client.kmeans([1], clusters=1)  # type: ignore[call-arg]
    job.cancel()  # type: ignore[unused-coroutine]
