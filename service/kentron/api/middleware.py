"""What every request passes through: the path prefix, the access check, a log line and a metric."""

import asyncio
import logging
import random
import re
import time
from typing import Any
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kentron.api.access import Access
from kentron.api.metrics import Metrics
from kentron.api.problems import problem_response
from kentron.errors import KentronError, StoppingError

_PROBES = ("/healthz", "/readyz", "/metrics")
_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
# W3C Trace Context: a version, a trace id, a parent id and flags. Later versions may add fields.
_TRACEPARENT = re.compile(
    rb"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?=-|\Z)"
)

log = logging.getLogger(__name__)


class RequestMiddleware:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics, root_path: str) -> None:
        self._app, self._access, self._metrics, self._root_path = app, access, metrics, root_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers = time.perf_counter(), dict(scope["headers"])
        path = self._take_prefix_off(scope) if self._root_path else scope["path"]
        fields = scope["log_fields"] = _caller_ids(headers)
        if b"range" in headers:  # only static files would obey it, and their errors are plain text
            scope["headers"] = [header for header in scope["headers"] if header[0] != b"range"]

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                fields["status"], fields["location"] = message["status"], ""
                sent = message["headers"]
                for index, (name, value) in enumerate(sent):
                    if name == b"location":
                        fields["location"] = self._public_location(value.decode())
                        sent[index] = name, fields["location"].encode()
                sent += [
                    (b"x-request-id", fields["request"].encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        app = self._app
        try:
            scope["owner"] = self._access.owner(scope, path)
        except KentronError as error:
            app = problem_response(error.problem())
        try:
            return await app(scope, receive, send_with_headers)
        except asyncio.CancelledError:  # uvicorn's last resort when it stops
            if "status" not in fields:
                await problem_response(StoppingError().problem())(scope, receive, send_with_headers)
            raise
        finally:
            seconds = time.perf_counter() - started
            status = fields["status"] = scope.get("refused_with") or fields.get("status", 500)
            route = getattr(scope.get("route"), "path", None)
            self._metrics.record_request(scope["method"], route, status, seconds)
            # Thousands of `assign` calls a second would drown the log, and /metrics counts them.
            is_routine = path in _PROBES or (status == 200 and path.endswith("/assign"))
            if log.isEnabledFor(level := logging.DEBUG if is_routine else logging.INFO):
                extra = {
                    "method": scope["method"],
                    "path": path[:200],
                    "seconds": round(seconds, 4),
                }
                log.log(level, "Request", extra=extra | fields)

    def _take_prefix_off(self, scope: Scope) -> str:
        """Returns the path that the router will match, whether or not a proxy stripped the prefix.

        The router takes `root_path` off `path` exactly once. Putting it on exactly once here
        means that the router and the access check cannot see different paths.
        """
        prefix, path = self._root_path, str(scope["path"])
        if path == prefix or path.startswith(f"{prefix}/"):
            path = path.removeprefix(prefix)
        scope["root_path"], scope["path"] = prefix, prefix + path
        return path

    def _public_location(self, location: str) -> str:
        """Routes name a path without the prefix. The router's redirects name a whole URL, whose
        scheme and host are wrong behind a proxy."""
        if location.startswith("/"):
            return self._root_path + location
        return urlsplit(location)._replace(scheme="", netloc="").geturl()


def _caller_ids(headers: dict[bytes, bytes]) -> dict[str, Any]:
    """The ids for a request's log lines. Only well-formed ones are taken from the caller."""
    given = headers.get(b"x-request-id", b"")
    ids = {"request": given.decode() if _REQUEST_ID.fullmatch(given) else random.randbytes(8).hex()}
    if b"traceparent" in headers and (trace := _TRACEPARENT.match(headers[b"traceparent"])):
        ids["traceparent"] = trace[0].decode()
    return ids
