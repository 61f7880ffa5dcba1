"""Routes that download files from a job that has succeeded."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, Literal

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from kentron.api.arrays import BLOCK_BYTES, as_csv, as_json, as_stored, gathered
from kentron.api.context import owner_of, service_of
from kentron.api.hang_up import while_connected
from kentron.errors import JobStateError, NotFoundError, listed, nearest_hint, quoted
from kentron.jobs.engines.messages import decode_arrays
from kentron.jobs.links import plots_of_job
from kentron.jobs.storage.blobs import Part, Parts, segments
from kentron.jobs.storage.schema import Job
from kentron.schemas.plots import PlotName

_MEDIA_TYPES = {
    "json": "application/json",
    "npy": "application/octet-stream",
    "csv": "text/csv",
    "svg": "image/svg+xml",
    "png": "image/png",
    "html": "text/html",
    "sql": "text/plain",
    "parquet": "application/vnd.apache.parquet",
}
# Reports and plots contain users' text, so browsers must not run or fetch anything from them.
# A report tells that it is served, and not a saved copy, by this refusing a `data:` style sheet.
_CSP = {"Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'"}

router = APIRouter(prefix="/v1/jobs/{job_id}", tags=["Results"], default_response_class=Response)


def _responses(*formats: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {_MEDIA_TYPES[name]: {} for name in formats}}}


@router.get("/arrays/{name}.{format}", responses=_responses("json", "npy", "csv", "parquet"))
async def read_array(
    request: Request, job_id: str, name: str, format: Literal["json", "npy", "csv", "parquet"]
) -> Response:
    """One array of the result. CSV has no header."""
    job, parts = await _find_result(request, job_id, f"arrays/{name}")
    arrays = decode_arrays(job.arrays)
    if name not in arrays:
        raise NotFoundError(f"The job has no array {quoted(name)}. {nearest_hint(name, arrays)}")
    info, stored = arrays[name], segments(parts, f"arrays/{name}")
    if format == "parquet" or (info.dtype == "json" and format != "json"):
        return await _derived(request, job, "array", name=name, format=format)
    if format == "npy":
        return await file_response(request, stored, format)
    convert = as_json if format == "json" else as_csv
    chunks = convert(await _contents(request, stored), info)
    return StreamingResponse(gathered(chunks), media_type=_MEDIA_TYPES[format])


@router.get("/table.{format}", responses=_responses("csv", "parquet"))
async def read_table(request: Request, job_id: str, format: Literal["csv", "parquet"]) -> Response:
    """The input rows, with their cluster and distance added."""
    job, _ = await _find_result(request, job_id)
    if "labels" not in decode_arrays(job.arrays):
        raise NotFoundError(f"A `{job.task}` job has no clusters, and so no table.")
    return await _derived(request, job, "table", format=format)


@router.get("/plots/{name}.{format}", responses=_responses("svg", "png"))
async def read_plot(
    request: Request, job_id: str, name: PlotName, format: Literal["svg", "png"]
) -> Response:
    """Large inputs are drawn from a sample."""
    job, _ = await _find_result(request, job_id)
    if name not in (offered := plots_of_job(job)):
        raise NotFoundError(f"This job has no `{name}` plot. It has: {listed(offered) or 'none'}.")
    return await _derived(request, job, "plot", name=name, format=format)


@router.get("/report", responses=_responses("html"))
async def read_report(request: Request, job_id: str) -> Response:
    """One self-contained page on the result. Opened in a browser, it links the labelled table."""
    job, parts = await _find_result(request, job_id, "job/record")
    # A link works only where a browser came to this address by itself, and so needed no key.
    is_visit = request.headers.get("sec-fetch-dest") == "document"
    link = await _table_link(request, job, parts) if is_visit else None
    details = {"table_link": link} if link else {}
    response = await _derived(request, job, "report", format="html", **details)
    response.headers["Vary"] = "Sec-Fetch-Dest"
    return response


async def _table_link(request: Request, job: Job, parts: Parts) -> str | None:
    """From the report to the job's table, or to that of the job it explains, while that exists."""
    if "labels" in decode_arrays(job.arrays):
        return "table"
    if job.task == "explain" and "job/record" in parts:
        with suppress(NotFoundError):
            explained, _ = await _find_result(request, orjson.loads(job.options)["job"])
            return f"../{explained.id}/table"
    return None


async def _find_result(
    request: Request, job_id: str, prefix: str | None = None
) -> tuple[Job, Parts]:
    job, parts = await service_of(request).find(owner_of(request), job_id, prefix)
    if job.status != "succeeded":
        raise JobStateError(f"The job's status is {job.status}, so it has no result.")
    return job, parts


async def _derived(request: Request, job: Job, entry: str, **details: str) -> Response:
    making = service_of(request).derived.get(job, entry, **details)
    return await file_response(request, [await while_connected(request, making)], details["format"])


async def file_response(request: Request, stored: list[Part], format: str) -> Response:
    size, contents = sum(part.size for part in stored), await _contents(request, stored)
    if len(stored) == 1 and size <= BLOCK_BYTES:
        return Response(next(contents), headers=_CSP, media_type=_MEDIA_TYPES[format])
    headers = _CSP | {"Content-Length": str(size)}
    return StreamingResponse(as_stored(contents), headers=headers, media_type=_MEDIA_TYPES[format])


async def _contents(request: Request, stored: list[Part]) -> Iterator[memoryview]:
    """Read up to the first blob now, while a failure can still become an error response."""
    contents = map(service_of(request).blobs.read, stored)
    if not (count := next((number for number, part in enumerate(stored, 1) if part.blob), 0)):
        return contents
    return chain(await asyncio.to_thread(lambda: list(islice(contents, count))), contents)
