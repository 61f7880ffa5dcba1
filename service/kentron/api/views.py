"""Renders a job for responses, following the schema `kentron.schemas.jobs.Job`."""

import asyncio
import math
import re
from datetime import UTC, datetime
from typing import Any

import orjson
from fastapi import Response

from kentron.api.arrays import as_json
from kentron.jobs.engines.messages import decode_arrays
from kentron.jobs.service import Service
from kentron.jobs.storage.blobs import Parts, segments
from kentron.jobs.storage.schema import UNFINISHED, Job
from kentron.schemas.plots import PlotName, plots_of

_MAX_INLINE_VALUES = 1_000_000  # a larger array is only linked, which bounds a response's size
_MAX_WAIT_SECONDS = 60  # proxies commonly close a silent connection after a minute
_MAX_PREFER_CHARS = 256  # bounds the time that the regular expression can take
_WAIT = re.compile(r'(?:^|,)\s*wait\s*(?:=\s*"?(\d+(?:\.\d+)?)[^,;]*)?\s*(?:[,;]|$)', re.IGNORECASE)


def wait_seconds(prefer: str | None) -> float | None:
    """Returns the wait that a `Prefer` header (RFC 7240) asks for, or None if it has none."""
    match = _WAIT.search((prefer or "")[:_MAX_PREFER_CHARS])
    return match and min(float(match[1] or _MAX_WAIT_SECONDS), _MAX_WAIT_SECONDS)


def plots_of_job(job: Job) -> list[PlotName]:
    shapes = {name: info.shape for name, info in decode_arrays(job.arrays).items()}
    return plots_of(job.task, shapes)


def job_view(service: Service, job: Job) -> dict[str, Any]:
    """Returns a job's fields, with `result` set to None."""
    arrays, progress = decode_arrays(job.arrays), service.progress(job)
    path = f"/v1/jobs/{job.id}"
    links = {"self": path, "events": f"{path}/events"}
    if job.status in UNFINISHED:
        links["cancel"] = f"{path}/cancel"
    links |= {name: f"{path}/arrays/{name}.json" for name in arrays}
    if "labels" in links:
        links["table"] = f"{path}/table.csv"
    if job.status == "succeeded":
        links["report"] = f"{path}/report"
        links |= {f"{name}_plot": f"{path}/plots/{name}.svg" for name in plots_of_job(job)}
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
        "links": links,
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

    def render() -> bytes:
        if job.result:  # splice the arrays into the stored JSON object, without parsing it
            chunks: list[bytes | memoryview] = [job.result[:-1].encode()]
            for name, (stored, info) in arrays.items():
                chunks.append(f',"{name}":'.encode())
                chunks += as_json(map(service.blobs.read, stored), info)
            view["result"] = orjson.Fragment(b"".join([*chunks, b"}"]))
        return orjson.dumps(view, option=orjson.OPT_UTC_Z)

    large = any(stored[0].blob or len(stored) > 1 for stored, _ in arrays.values())
    body = await asyncio.to_thread(render) if large else render()
    return Response(body, status, {"Location": view["links"]["self"]}, "application/json")


def _datetime(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
