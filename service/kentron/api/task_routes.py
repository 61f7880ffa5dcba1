"""POST /v1/{task}: one route for each entry of the registry."""

import hashlib
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import orjson
from fastapi import APIRouter, Request, Response

from kentron.api.context import owner_of, service_of
from kentron.api.contract import task_operation
from kentron.api.problems import problem_response
from kentron.api.uploads import Upload, received
from kentron.api.views import job_response, wait_seconds
from kentron.errors import JobStateError, NotFoundError, OptionError
from kentron.jobs.run import Run
from kentron.jobs.service import Service
from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import inline
from kentron.schemas.jobs import Job as JobSchema
from kentron.schemas.options import JobOptions
from kentron.schemas.registry import TASKS

SMALL_JOB_BYTES = 128 << 10
_LONGEST_SHOWN = 16 << 10
_LONGEST_KEY = 255
_INLINE = {"true": True, "1": True, "false": False, "0": False}

router = APIRouter(tags=["Tasks"])


def _endpoint(task: str) -> Callable[[Request], Awaitable[Response]]:
    async def start(request: Request) -> Response:
        service = service_of(request)
        key = request.headers.get("idempotency-key")
        if key is not None and not 0 < len(key) <= _LONGEST_KEY:
            raise OptionError(f"An Idempotency-Key has 1 to {_LONGEST_KEY} characters.")
        await service.check_room(owner_of(request), key)
        show_rows = _INLINE.get(request.query_params.get("inline", "true").lower())
        if show_rows is None:
            raise OptionError("`inline` is true or false.")

        async with received(request, service, hashed=key is not None) as upload:
            options = TASKS[task].options.parse(upload.options)
            given = options.model_dump_json(exclude_unset=True).encode()
            job = await _new_job(service, task, options, upload, owner_of(request), len(given))
        if key is not None:
            job.idempotency_key = key
            job.fingerprint = hashlib.sha256(task.encode() + given + upload.digest).hexdigest()
        held = {"options": inline(given)} | ({"input": upload.data} if upload.data else {})
        datasets = {"input": options.dataset, "second": options.second_dataset()}
        borrowed = store.SharedInputs(
            {name: id_ for name, id_ in datasets.items() if id_}, options.source_job()
        )
        wait, since = wait_seconds(request.headers.get("prefer")), time.monotonic()
        job, run = await service.submit(job, held, borrowed, wait or 0)
        if wait is None:  # a repeated request may find its job finished
            held = (await service.find(job.owner, job.id, "arrays/"))[1] if job.arrays else {}
            return await job_response(service, job, held, show_rows, 202)
        await service.wait(job, max(since + wait - time.monotonic(), 0))
        return await _outcome(service, job, run, show_rows)

    return start


async def _new_job(
    service: Service,
    task: str,
    options: JobOptions,
    upload: Upload,
    owner: str,
    size_of_options: int,
) -> store.Job:
    if upload.data and options.dataset:
        raise OptionError("Send either data or a `dataset` id, not both.")
    size = upload.data.size if upload.data else None
    if options.dataset:
        size = 0
        with suppress(NotFoundError):  # refused on acceptance, unless this request is a repeat
            size = (await service.dataset(owner, options.dataset))["bytes"]
    if size is None:
        raise OptionError(
            "There is no data. Send `data` in a JSON body, a multipart `file`, or a `dataset` id."
        )
    limit = service.settings.max_job_seconds
    shown = options.model_dump()
    if size_of_options > _LONGEST_SHOWN:
        shown = {name: _abridged(value) for name, value in shown.items()}
    shown["timeout"] = min(options.timeout or limit, limit)
    return store.Job(
        id=store.new_id(),
        owner=owner,
        task=task,
        small=size <= SMALL_JOB_BYTES and shown.get("effort") != "best",
        timeout=shown["timeout"],
        keep_for=options.keep_for,
        options=orjson.dumps(shown).decode(),
    )


def _abridged(value: Any) -> Any:
    size = len(orjson.dumps(value))
    return f"({size:,} bytes, not shown)" if size > _LONGEST_SHOWN else value


async def _outcome(service: Service, job: store.Job, run: Run | None, show_rows: bool) -> Response:
    if run and run.outputs is not None:
        job, parts = run.job, run.outputs
    else:
        job, parts = await service.find(job.owner, job.id, "arrays/")
    if job.status in ("failed", "cancelled"):
        problem = (
            orjson.loads(job.error)
            if job.error
            else JobStateError("The job was cancelled.").problem()
        )
        path = f"/v1/jobs/{job.id}"
        return problem_response(problem | {"instance": path}, {"Location": path})
    return await job_response(
        service, job, parts, show_rows, 200 if job.status == "succeeded" else 202
    )


for _name, _task in TASKS.items():
    _model = JobSchema[_task.result]  # type: ignore[name-defined]
    router.add_api_route(
        f"/v1/{_name}",
        _endpoint(_name),
        methods=["POST"],
        name=_name,
        summary=_task.summary,
        status_code=202,
        response_description="The job is on disk",
        responses={
            200: {"model": _model, "description": "The job succeeded within the wait"},
            202: {"model": _model},
        },
        openapi_extra=task_operation(_task),
    )
