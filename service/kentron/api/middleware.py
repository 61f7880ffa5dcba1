"""Checks each request's access, gives it an id, and logs one line for it."""

import logging
import random
import re
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kentron.api.access import Access
from kentron.api.problems import problem_response
from kentron.errors import KentronError

_PROBES = ("/healthz", "/readyz", "/metrics")
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)

log = logging.getLogger(__name__)


class RequestMiddleware:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers, path = time.perf_counter(), Headers(scope=scope), scope["path"]
        given = headers.get("x-request-id", "")
        fields = {"request": given if _REQUEST_ID.fullmatch(given) else random.randbytes(8).hex()}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                fields["status"] = message["status"]
                fields["location"] = dict(message["headers"]).get(b"location", b"").decode()
                message["headers"] += [
                    (b"x-request-id", fields["request"].encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        app = self._app
        try:
            scope["owner"] = self._access.owner(scope["method"], path, headers)
        except KentronError as error:
            app = problem_response(error.problem())
        try:
            return await app(scope, receive, send_with_headers)
        finally:
            seconds = round(time.perf_counter() - started, 4)
            extra = {"method": scope["method"], "path": path[:200], "seconds": seconds} | fields
            log.log(logging.DEBUG if path in _PROBES else logging.INFO, "Request", extra=extra)
