"""Renders a job for responses, following the schema `kentron.schemas.jobs.Job`."""

import asyncio
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.datastructures import Headers

from kentron.api.arrays import BLOCK_BYTES, as_json, gathered
from kentron.jobs.engines.messages import ArrayInfo, decode_arrays
from kentron.jobs.links import links_of
from kentron.jobs.service import Service
from kentron.jobs.storage.blobs import Parts, segments
from kentron.jobs.storage.schema import Job
from kentron.schemas.jobs import DTYPES_HEADER

_MAX_INLINE_VALUES = 1_000_000  # a larger array is only linked, which bounds a response's size
_RESULT_MARK = b"\0"  # JSON never has this byte unescaped
_MAX_WAIT_SECONDS = 60  # proxies commonly close a silent connection after a minute
# Its quantifiers are possessive, so that its time is linear in the header's length.
_WAIT = re.compile(r'(?:^|,)\s*+wait\s*+(?:=\s*+"?(\d++(?:\.\d++)?)|[,;]|$)', re.IGNORECASE)

type _Arrays = dict[str, tuple[list[memoryview], ArrayInfo]]  # the stored segments, by name


def wait_seconds(headers: Headers) -> float | None:
    """Returns the wait that the `Prefer` lines (RFC 7240) ask for, or None if they have none."""
    match = _WAIT.search(",".join(headers.getlist("prefer")))
    return match and min(float(match[1] or _MAX_WAIT_SECONDS), _MAX_WAIT_SECONDS)


def job_view(service: Service, job: Job) -> dict[str, Any]:
    """Returns a job's fields, with `result` set to None."""
    progress = service.progress(job)
    return {
        "id": job.id,
        "task": job.task,
        "status": job.status,
        "progress": {"stage": progress.stage, "fraction": progress.fraction},
        "created_at": _datetime(job.created_at),
        "started_at": _datetime(job.started_at),
        "finished_at": _datetime(job.finished_at),
        "options": orjson.Fragment(job.options),
        "result": None,
        "error": job.error and orjson.Fragment(job.error),
        "webhook": job.delivery and orjson.Fragment(job.delivery),
        "links": links_of(job, service.settings.root_path),
    }


async def job_response(
    service: Service, job: Job, parts: Parts, inline: bool, status: int = 200
) -> Response:
    view = job_view(service, job)
    arrays = {
        name: (segments(parts, f"arrays/{name}"), info)
        for name, info in decode_arrays(job.arrays).items()
        if math.prod(info.shape) <= _MAX_INLINE_VALUES and (inline or not info.per_row)
    }

    def read() -> _Arrays:
        return {
            name: ([service.blobs.read(part) for part in stored], info)
            for name, (stored, info) in arrays.items()
        }

    def render() -> bytes:
        return b"".join(_job_json(view, job.result, read()))

    headers, media_type = {"Location": f"/v1/jobs/{job.id}"}, "application/json"
    if dtypes := [f"{name}={info.dtype}" for name, (_, info) in arrays.items() if info.per_row]:
        headers[DTYPES_HEADER] = ",".join(dtypes)
    shown = [part for stored, _ in arrays.values() for part in stored]
    if sum(part.size for part in shown) > BLOCK_BYTES:
        # The blobs are opened first, while a failure can still become an error response.
        chunks = _job_json(view, job.result, await asyncio.to_thread(read))
        return StreamingResponse(gathered(chunks), status, headers, media_type)
    body = await asyncio.to_thread(render) if any(part.blob for part in shown) else render()
    return Response(body, status, headers, media_type)


def page_response(service: Service, jobs: list[Job], next_page: str | None) -> Response:
    def chunks() -> Iterator[bytes]:
        yield b'{"jobs":['
        for number, job in enumerate(jobs):
            view = orjson.dumps(job_view(service, job), option=orjson.OPT_UTC_Z)
            yield b"," * bool(number) + view
        yield b'],"next":%b}' % orjson.dumps(next_page)

    if sum(len(job.options) for job in jobs) > BLOCK_BYTES:  # they name every used column
        return StreamingResponse(gathered(chunks()), media_type="application/json")
    return Response(b"".join(chunks()), media_type="application/json")


def _job_json(
    view: dict[str, Any], result: str | None, arrays: _Arrays
) -> Iterator[bytes | memoryview]:
    """Splice the arrays into the stored result, and that into the view, without parsing either."""
    if not result:
        yield orjson.dumps(view, option=orjson.OPT_UTC_Z)
        return
    marked = view | {"result": orjson.Fragment(_RESULT_MARK)}
    before, _, after = orjson.dumps(marked, option=orjson.OPT_UTC_Z).partition(_RESULT_MARK)
    yield before + result[:-1].encode()
    for name, (contents, info) in arrays.items():
        yield f',"{name}":'.encode()
        yield from as_json(contents, info)
    yield b"}" + after


def _datetime(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
