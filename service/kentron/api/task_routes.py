"""POST /v1/{task}: one route for each entry of the registry."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable

import orjson
from fastapi import APIRouter, Request, Response

from kentron.api.context import idempotency_key_of, owner_of, service_of
from kentron.api.contract import task_operation
from kentron.api.options import CheckedOptions, check_options
from kentron.api.problems import problem_response
from kentron.api.spool import spooled
from kentron.api.uploads import Upload, receive_upload
from kentron.api.views import job_response, wait_seconds
from kentron.errors import JobStateError, NotFoundError, OptionError
from kentron.jobs.run import Run
from kentron.jobs.service import Service
from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import INLINE_BYTES, Parts
from kentron.jobs.storage.schema import Job
from kentron.schemas.jobs import Delivery
from kentron.schemas.models import ModelReference
from kentron.schemas.registry import ADVICE, TASKS
from kentron.schemas.task_jobs import JOB_SCHEMAS

_SMALL_JOB_BYTES = 128 << 10  # a guess at a quick job; one that proves slow is treated as large
_NOT_YET_SENT = Delivery(status="pending", attempts=0).model_dump_json()
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}

router = APIRouter(tags=["Tasks"])


def _endpoint(task: str) -> Callable[[Request], Awaitable[Response]]:
    async def start(request: Request) -> Response:
        service = service_of(request)
        key = idempotency_key_of(request)
        await service.check_queue_space(owner_of(request), key)

        async with receive_upload(request, service, hashed=key is not None) as upload:
            show_rows = _BOOLEANS.get((upload.inline or "true").lower())
            if show_rows is None:
                raise OptionError("`inline` must be true or false.")
            options = await check_options(TASKS[task].options, upload.raw_options)
            if options.webhook:
                service.webhooks.check(options.webhook)
            options = await _with_version(service, owner_of(request), options)
            shared = _shared_inputs(options, upload)
            shared_parts = await service.find_shared(owner_of(request), shared)
            size = _input_bytes(options, upload, shared_parts)
            job = _new_job(service, task, options, owner_of(request), size)
            if key is not None:
                job.idempotency_key = key
                job.fingerprint = await _fingerprint(task, options, upload.digest)
            parts = {"options": await spooled(service.blobs, options.given)}
        parts |= {"input": upload.data} if upload.data else {}
        wait, since = wait_seconds(request.headers), time.monotonic()
        job, run = await service.submit(job, parts, shared, wait or 0, shared_parts)
        if wait is None:  # a repeated request may find its job finished
            parts = (await service.find(job.owner, job.id, "arrays/"))[1] if job.arrays else {}
            return await job_response(service, job, parts, show_rows, 202)
        await service.wait(job, max(since + wait - time.monotonic(), 0))
        return await _after_wait(service, job, run, show_rows)

    return start


async def _with_version(service: Service, owner: str, options: CheckedOptions) -> CheckedOptions:
    """Pin a named model, so that the job and its `options` keep one version."""
    given = options.source_job
    if not given or not (reference := ModelReference.parse(given)):
        return options
    try:
        version = await service.models.find(owner, reference)
    except NotFoundError:  # the insert reports it, unless the request repeats an accepted one
        return options
    pinned = str(reference._replace(version=version.number))
    shown = {name: pinned for name in ("job", "init") if options.shown.get(name) == given}
    return options._replace(source_job=pinned, shown=options.shown | shown)


def _shared_inputs(options: CheckedOptions, upload: Upload) -> store.SharedInputs:
    datasets = {"input": options.dataset, "second": options.second_dataset}
    dataset_ids = {name: id_ for name, id_ in datasets.items() if id_}
    # A model that is given data needs nothing more of its job, whose input is then not kept alive.
    is_applied = options.source_job and (upload.data or options.dataset)
    earlier_jobs = None if is_applied else options.earlier_jobs
    return store.SharedInputs(dataset_ids, options.source_job, earlier_jobs)


def _input_bytes(options: CheckedOptions, upload: Upload, shared_parts: Parts) -> int:
    if upload.data and options.dataset:
        raise OptionError("Send either data or a `dataset` id, not both.")
    if options.dataset:
        return shared_parts["input"].size if shared_parts else 0
    if options.earlier_jobs and not upload.data:
        return sum(part.size for part in shared_parts.values())
    if not upload.data:
        advice = "Send `data` in a JSON body, a multipart `file`, or a `dataset` id."
        raise OptionError(f"There is no data. {advice}")
    return upload.data.size


def _new_job(service: Service, task: str, options: CheckedOptions, owner: str, size: int) -> Job:
    limit = service.settings.max_job_seconds
    shown = options.shown | {"timeout": min(options.shown["timeout"] or limit, limit)}
    return Job(
        id=store.new_id(),
        owner=owner,
        task=task,
        small=max(size, len(options.given)) <= _SMALL_JOB_BYTES and shown.get("effort") != "best",
        timeout=shown["timeout"],
        keep_for=shown["keep_for"],
        options=orjson.dumps(shown).decode(),
        webhook=options.webhook,
        delivery=options.webhook and _NOT_YET_SENT,
    )


async def _fingerprint(task: str, options: CheckedOptions, data_digest: bytes) -> str:
    digest = hashlib.sha256((task + (options.webhook or "")).encode())
    if len(options.given) <= INLINE_BYTES:
        digest.update(options.given)
    else:
        await asyncio.to_thread(digest.update, options.given)
    digest.update(data_digest)
    return digest.hexdigest()


async def _after_wait(service: Service, job: Job, run: Run | None, show_rows: bool) -> Response:
    if run and run.outputs is not None:
        job, parts = run.job, run.outputs
    else:
        job, parts = await service.find(job.owner, job.id, "arrays/")
    if job.status in ("failed", "cancelled"):
        cancelled = JobStateError("The job was cancelled.")
        problem = orjson.loads(job.error) if job.error else cancelled.problem()
        path = f"/v1/jobs/{job.id}"
        instance = service.settings.root_path + path
        return problem_response(problem | {"instance": instance}, {"Location": path})
    status = 200 if job.status == "succeeded" else 202
    return await job_response(service, job, parts, show_rows, status)


for _name, _task in TASKS.items():
    _accepted = {"model": JOB_SCHEMAS[_name]}
    _done = _accepted | {"description": "The job succeeded within the wait"}
    router.add_api_route(
        f"/v1/{_name}",
        _endpoint(_name),
        methods=["POST"],
        name=_name,
        summary=_task.summary,
        description=ADVICE[_name],
        status_code=202,
        response_description="The job is on disk",
        responses={200: _done, 202: _accepted},
        openapi_extra=task_operation(_task),
    )
