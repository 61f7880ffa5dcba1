"""Routes that list, read, follow, cancel and delete jobs."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, format_sse_event

from kentron.api.context import check_query, owner_of, service_of
from kentron.api.views import job_response, job_view, page_response, wait_seconds
from kentron.errors import JobStateError
from kentron.jobs.storage import listing
from kentron.schemas.fields import Identifier
from kentron.schemas.jobs import JobPage, JobSummary, Status
from kentron.schemas.registry import TASKS
from kentron.schemas.task_jobs import AnyJob

_KEEPALIVE_POLLS = 100  # about 10 s, so that a proxy does not close a quiet stream

_TaskName: Any = Literal[tuple(TASKS)]
_STILL_RUNNING = {"model": AnyJob, "description": "The wait ran out"}
_EVENT_STREAM: dict[str, Any] = {"content": {"text/event-stream": {}}}

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])


@router.get("", response_model=JobPage)
async def list_jobs(
    request: Request,
    status: Status | None = None,
    task: _TaskName | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    before: Annotated[Identifier | None, Query(description="Only jobs older than this one")] = None,
) -> Response:
    check_query(request, "status", "task", "limit", "before")
    service = service_of(request)
    filters = {name: value for name, value in (("status", status), ("task", task)) if value}
    owner = owner_of(request)
    jobs = await service.database.read(listing.list_jobs, owner, filters, before, limit + 1)
    next_page = None
    if len(jobs) > limit:
        url = request.url.include_query_params(before=jobs[limit - 1].id)
        next_page = f"{url.path}?{url.query}"
    return page_response(service, jobs[:limit], next_page)


@router.get("/{job_id}", response_model=AnyJob, responses={202: _STILL_RUNNING})
async def read_job(
    request: Request,
    job_id: str,
    inline: Annotated[bool, Query(description="Whether per-row arrays stand in the result")] = True,
    prefer: Annotated[str | None, Header(alias="Prefer", examples=["wait=10"])] = None,
) -> Response:
    # `prefer` declares the header in the contract, but holds only the first of its lines.
    service, wait = service_of(request), wait_seconds(request.headers)
    job, parts = await service.find(owner_of(request), job_id, "arrays/")
    if wait and not job.finished_at:
        await service.wait(job, wait)
        job, parts = await service.find(job.owner, job_id, "arrays/")
    timed_out = wait is not None and not job.finished_at
    return await job_response(service, job, parts, inline, 202 if timed_out else 200)


@router.get("/{job_id}/events", response_class=Response, responses={200: _EVENT_STREAM})
async def follow_job(request: Request, job_id: str) -> Response:
    """Each event is the job without its result. The last has a final status."""
    service = service_of(request)
    first, _ = await service.find(owner_of(request), job_id)

    async def events() -> AsyncIterator[bytes]:
        last, repeats = b"", 0
        async for job in service.follow(first):
            view = orjson.dumps(job_view(service, job), option=orjson.OPT_UTC_Z)
            repeats = repeats + 1 if view == last else 0
            if repeats % _KEEPALIVE_POLLS == 0:
                yield format_sse_event(data_str=(last := view).decode())

    unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return EventSourceResponse(events(), headers=unbuffered)


@router.post("/{job_id}/cancel", response_model=JobSummary)
async def cancel_job(request: Request, job_id: str) -> Response:
    """Stop a job and keep its record. One that has already succeeded or failed is a 409."""
    service = service_of(request)
    job = await service.cancel(owner_of(request), job_id)
    if job.status != "cancelled":
        raise JobStateError(f"The job has already {job.status}. To remove it, use DELETE.")
    return await job_response(service, job, {}, inline=False)


@router.delete("/{job_id}", status_code=204)
async def delete_job(request: Request, job_id: str) -> None:
    """Stop a job and remove it."""
    await service_of(request).delete(owner_of(request), job_id)
