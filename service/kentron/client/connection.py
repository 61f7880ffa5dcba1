"""Requests that outlast a restart or a full queue, and problems as exceptions."""

import time
import uuid
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import httpx

from kentron.errors import RelayedError, UnreachableError

_TRY_AGAIN = (429, 502, 503, 504)
_LONGEST_PAUSE = 2


class Connection:
    def __init__(self, url: str, api_key: str | None, patience: float) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        # Reading waits for a long poll, or for a worker to make an export.
        self._http = httpx.Client(
            base_url=url, headers=headers, timeout=httpx.Timeout(660, connect=10)
        )
        self._patience = patience

    def upload(
        self, path: str, content: bytes | Path | None, fields: dict[str, str], wait: bool
    ) -> httpx.Response:
        """Every try has the same key, so one that got through is not run again."""
        headers = {"Idempotency-Key": uuid.uuid4().hex} | ({"Prefer": "wait"} if wait else {})
        parts: dict[str, Any] = {name: (None, value) for name, value in fields.items()}
        with content.open("rb") if isinstance(content, Path) else nullcontext(content) as file:
            return self.request(
                "POST",
                path,
                headers=headers,
                files=parts | ({} if file is None else {"file": ("data", file)}),
            )

    def request(self, method: str, path: str, **details: Any) -> httpx.Response:
        pause, waited = 0.05, 0.0
        while True:
            try:
                response = self._http.request(method, path, **details)
            except httpx.TransportError as error:
                if waited >= self._patience or isinstance(error, httpx.UnsupportedProtocol):
                    raise UnreachableError(
                        f"Kentron at {self._http.base_url} did not answer: {error}"
                    ) from error
            else:
                if response.status_code not in _TRY_AGAIN or waited >= self._patience:
                    return _checked(response)
            time.sleep(pause)
            pause, waited = min(2 * pause, _LONGEST_PAUSE), waited + pause

    def close(self) -> None:
        self._http.close()


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    if response.headers.get("content-type") == "application/problem+json":
        raise RelayedError(response.json())
    raise UnreachableError(
        f"{response.url} answered {response.status_code}, and not as Kentron would."
    )
