"""Turns every error into an application/problem+json response (RFC 9457)."""

import errno
import logging
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kentron import errors
from kentron.errors import KentronError, nearest_hint
from kentron.schemas.fields import explain
from kentron.schemas.registry import TASKS

MEDIA_TYPE = "application/problem+json"
_CALLER_GONE = 499  # as nginx has it; only the log and the metrics ever see it
_RETRY_SOON = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY_SOON, 503: _RETRY_SOON}

_BODY = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request is at fault; `detail` says what to change", **_BODY},
    "5XX": {"description": "The server is at fault", **_BODY},
}

log = logging.getLogger(__name__)


def problem_response(problem: dict[str, Any], headers: dict[str, str] | None = None) -> Response:
    status = problem["status"]
    detail = problem["detail"].encode(errors="replace").decode()  # orjson rejects lone surrogates
    body = orjson.dumps(problem | {"detail": detail})
    return Response(body, status, _HEADERS.get(status, {}) | (headers or {}), MEDIA_TYPE)


async def respond_to_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _from_router(request, error)
    if isinstance(error, RequestValidationError):
        invalid = [item | {"loc": item["loc"][1:]} for item in error.errors()]  # drop "query"
        error = errors.OptionError(explain(invalid))
    elif isinstance(error, ClientDisconnect):
        return Response(status_code=_CALLER_GONE)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        error = errors.StorageFullError()
    elif not isinstance(error, KentronError):
        log.error("A request failed", exc_info=error, extra=request.scope["log_fields"])
    if not isinstance(error, KentronError):
        error = KentronError("Kentron failed. The server's log has more.")
    return problem_response(error.problem())


def _from_router(request: Request, error: HTTPException) -> Response:
    status, prefix = HTTPStatus(error.status_code), request.scope["root_path"]
    detail = f"{error.detail}."
    if status == HTTPStatus.NOT_FOUND:
        routes = [f"/v1/{name}" for name in (*TASKS, "jobs", "datasets", "models")]
        known = [prefix + route for route in (*routes, "/docs")]
        detail = f"There is no such route. {nearest_hint(request.scope['path'], known)}"
    urn = "urn:kentron:" + status.phrase.lower().replace(" ", "-")
    problem = {"type": urn, "title": status.phrase, "status": status.value, "detail": detail}
    return problem_response(problem, dict(error.headers or {}))


def install_handlers(app: FastAPI) -> None:
    # Starlette re-raises what only the handler for Exception catches, and uvicorn then hangs up.
    expected = KentronError, HTTPException, RequestValidationError, ClientDisconnect, OSError
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, respond_to_error)
