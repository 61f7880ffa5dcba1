"""Every error leaves as application/problem+json."""

import errno
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kentron.errors import (
    KentronError,
    MalformedRequestError,
    OptionError,
    StorageFullError,
    nearest_hint,
)
from kentron.schemas.fields import explain
from kentron.schemas.registry import TASKS

MEDIA_TYPE = "application/problem+json"
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}

_CONTENT = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "The request is at fault; `detail` says what to change",
        "content": _CONTENT,
    },
    "5XX": {"description": "The server is at fault", "content": _CONTENT},
}


def problem_response(problem: dict[str, Any], headers: dict[str, str] | None = None) -> Response:
    status = problem["status"]
    problem = problem | {"detail": problem["detail"].encode(errors="replace").decode()}
    return Response(
        orjson.dumps(problem), status, _HEADERS.get(status, {}) | (headers or {}), MEDIA_TYPE
    )


async def _respond(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _from_router(request, error)
    if isinstance(error, RequestValidationError):
        faults = [fault | {"loc": fault["loc"][1:]} for fault in error.errors()]
        error = OptionError(explain(faults))
    elif isinstance(error, ClientDisconnect):
        error = MalformedRequestError("The connection closed before the body ended.")
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        error = StorageFullError()
    elif isinstance(error, OSError):
        raise error
    if not isinstance(error, KentronError):
        error = KentronError("Kentron failed. The server's log has more.")
    return problem_response(error.problem())


def _from_router(request: Request, error: HTTPException) -> Response:
    status, path = HTTPStatus(error.status_code), request.scope["path"]
    detail = f"{error.detail}."
    if status == HTTPStatus.NOT_FOUND:
        routes = [f"/v1/{name}" for name in (*TASKS, "jobs", "datasets")]
        detail = f"There is no such route. {nearest_hint(path, [*routes, '/docs'])}"
    problem = {
        "type": "urn:kentron:" + status.phrase.lower().replace(" ", "-"),
        "title": status.phrase,
        "status": status.value,
        "detail": detail,
    }
    return problem_response(problem, dict(error.headers or {}))


def install_handlers(app: FastAPI) -> None:
    for kind in (
        KentronError,
        HTTPException,
        RequestValidationError,
        ClientDisconnect,
        OSError,
        Exception,
    ):
        app.add_exception_handler(kind, _respond)
