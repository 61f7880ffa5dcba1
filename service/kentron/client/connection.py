"""HTTP requests that are retried through a restart or a full queue. Problems become errors."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, BinaryIO

import httpx
import orjson

from kentron.errors import RelayedError, UnreachableError
from kentron.schemas.urls import is_this_machine

_TRY_AGAIN = (408, 429, 502, 503, 504)
_MAX_PAUSE = 2  # seconds between tries, so that a restarted server is noticed soon


class Connection:
    def __init__(self, url: str, api_key: str | None, patience: float) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        timeout = httpx.Timeout(660, connect=10)  # reading waits for a long poll, or for an export
        # httpx would send even loopback traffic to `http_proxy`, unless it is given a transport.
        direct = httpx.HTTPTransport() if is_this_machine(httpx.URL(url).host) else None
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout, transport=direct)
        self._patience = patience

    def upload(self, path: str, file: BinaryIO | None, fields: dict[str, str], wait: bool) -> Any:
        """Every try has the same key, so one that got through is not run again."""
        headers = {"Idempotency-Key": uuid.uuid4().hex} | ({"Prefer": "wait"} if wait else {})
        parts: dict[str, Any] = {name: (None, value) for name, value in fields.items()}
        if file:
            parts["file"] = "data", file
        with file or nullcontext():
            return self.request("POST", path, headers=headers, files=parts)

    def request(self, method: str, path: str, **details: Any) -> Any:
        """Returns the response's JSON, or None if it has no body."""
        content = self.stream(method, path, b"".join, **details)
        return orjson.loads(content) if content else None

    def stream[Body](
        self, method: str, path: str, read: Callable[[Iterator[bytes]], Body], **details: Any
    ) -> Body:
        """Pass the response's chunks to `read`, and start again if the connection breaks."""
        pause, waited = 0.05, 0.0
        while True:
            try:
                with self._http.stream(method, path, **details) as response:
                    if response.is_success:
                        return read(response.iter_bytes())
                    if response.status_code not in _TRY_AGAIN or waited >= self._patience:
                        raise _error_of(response)
            except httpx.TransportError as error:
                if waited >= self._patience or isinstance(error, httpx.UnsupportedProtocol):
                    message = f"Kentron at {self._http.base_url} did not answer: {error}"
                    raise UnreachableError(message) from error
            time.sleep(pause)
            pause, waited = min(2 * pause, _MAX_PAUSE), waited + pause

    def close(self) -> None:
        self._http.close()


def _error_of(response: httpx.Response) -> Exception:
    if response.headers.get("content-type") == "application/problem+json":
        return RelayedError(orjson.loads(response.read()))
    message = f"{response.url} answered {response.status_code}, and is not Kentron."
    return UnreachableError(message)
