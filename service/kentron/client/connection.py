"""HTTP requests that are retried through a restart or a full queue. Problems become errors."""

import asyncio
import io
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, aclosing, closing, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import httpx
import orjson

from kentron.client.forms import Form
from kentron.errors import RelayedError, UnreachableError
from kentron.schemas.payloads import Data, is_frame
from kentron.schemas.urls import is_this_machine

_TRY_AGAIN = (408, 429, 502, 503, 504)
_MAX_PAUSE = 2  # seconds between tries, so that a restarted server is noticed soon
_TIMEOUT = httpx.Timeout(660, connect=10)  # reading waits for a long poll, or for an export
_MAX_CONNECTIONS = 100
# Every connection is kept, for less than the minute after which proxies commonly close it.
_LIMITS = httpx.Limits(
    max_connections=_MAX_CONNECTIONS,
    max_keepalive_connections=_MAX_CONNECTIONS,
    keepalive_expiry=30,
)

type Target = Path | io.BytesIO


class Connection(ABC):
    """Its subclasses differ only in how they wait."""

    def __init__(self, url: str, api_key: str | None, patience: float) -> None:
        self._url, self._patience = url, patience
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        # httpx would send even loopback traffic to `http_proxy`, unless it is given a transport.
        is_direct = is_this_machine(httpx.URL(url).host)
        self._open(is_direct, base_url=url, headers=headers, timeout=_TIMEOUT, limits=_LIMITS)

    async def request(self, method: str, path: str, **details: Any) -> Any:
        """Returns the response's JSON, or None if it has no body."""
        content = (await self.send(method, path, **details)).content
        return orjson.loads(content) if content else None

    async def pages(self, path: str) -> AsyncIterator[Any]:
        """Yield each page of a listing. The path in `next` would repeat a server's prefix."""
        query = ""
        while True:
            yield (page := await self.request("GET", path, params=query))
            if not page["next"]:
                return
            query = page["next"].partition("?")[2]

    async def form(self, fields: dict[str, str], data: Data) -> closing[Form]:
        return closing(await self.encode(data, lambda: Form(fields, data)))

    async def encode[Body](self, data: Data, encoder: Callable[[], Body]) -> Body:
        """Files and frames are encoded aside. JSON would hold the interpreter's lock anyway."""
        is_slow = isinstance(data, str | Path) or is_frame(data)
        return await self._aside(encoder) if is_slow else encoder()

    async def upload(self, path: str, form: Form, wait: bool = False) -> httpx.Response:
        headers = form.headers | idempotency_key() | ({"Prefer": "wait"} if wait else {})
        return await self.send("POST", path, form=form, headers=headers)

    async def send(
        self,
        method: str,
        path: str,
        *,
        form: Form | None = None,
        into: Target | None = None,
        **details: Any,
    ) -> httpx.Response:
        """With `into`, the body goes there as it arrives, from the start again after a break."""
        pause, waited = 0.05, 0.0
        while True:
            if form:
                details["content"] = form.whole or self._streamed(form.chunks())
            try:
                response = await self._exchange(method, path, into, details)
                if response.is_success:
                    return response
                if response.status_code not in _TRY_AGAIN or waited >= self._patience:
                    raise _error_of(response)
            except httpx.TransportError as error:
                if waited >= self._patience or isinstance(error, httpx.UnsupportedProtocol):
                    cause = str(error) or type(error).__name__
                    message = f"Kentron at {self._url} did not answer: {cause}"
                    raise UnreachableError(message) from error
            await self._sleep(pause)
            pause, waited = min(2 * pause, _MAX_PAUSE), waited + pause

    @abstractmethod
    async def settle(self, returned: object) -> None:
        """Takes what a caller's callback returned."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def _open(self, is_direct: bool, **settings: Any) -> None: ...

    @abstractmethod
    async def _exchange(
        self, method: str, path: str, into: Target | None, details: dict[str, Any]
    ) -> httpx.Response:
        """One try. A problem's body never goes `into` the target."""

    @abstractmethod
    def _streamed(self, chunks: Iterator[bytes]) -> Iterator[bytes] | AsyncIterator[bytes]: ...

    @abstractmethod
    async def _aside[Value](self, work: Callable[[], Value]) -> Value: ...

    @abstractmethod
    async def _sleep(self, seconds: float) -> None: ...


class BlockingConnection(Connection):
    """Its coroutines never suspend."""

    async def settle(self, returned: object) -> None:
        pass

    async def close(self) -> None:
        self._http.close()

    def _open(self, is_direct: bool, **settings: Any) -> None:
        direct = httpx.HTTPTransport(limits=_LIMITS) if is_direct else None
        self._http = httpx.Client(transport=direct, **settings)

    async def _exchange(
        self, method: str, path: str, into: Target | None, details: dict[str, Any]
    ) -> httpx.Response:
        request = self._http.build_request(method, path, **details)
        with closing(self._http.send(request, stream=True)) as response:
            if into and response.is_success:
                with _emptied(into) as file:
                    file.writelines(response.iter_bytes())
            else:
                response.read()
        return response

    def _streamed(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        return chunks

    async def _aside[Value](self, work: Callable[[], Value]) -> Value:
        return work()

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251


class AsyncConnection(Connection):
    async def settle(self, returned: object) -> None:
        if isinstance(returned, Coroutine):
            await returned

    async def close(self) -> None:
        await self._http.aclose()

    def _open(self, is_direct: bool, **settings: Any) -> None:
        direct = httpx.AsyncHTTPTransport(limits=_LIMITS) if is_direct else None
        self._http = httpx.AsyncClient(transport=direct, **settings)
        # Calls queue here, because httpx's pool goes through its whole queue at every change.
        self._turns = asyncio.Semaphore(_MAX_CONNECTIONS)

    async def _exchange(
        self, method: str, path: str, into: Target | None, details: dict[str, Any]
    ) -> httpx.Response:
        request = self._http.build_request(method, path, **details)
        async with self._turns, aclosing(await self._http.send(request, stream=True)) as response:
            if into and response.is_success:
                with _emptied(into) as file:
                    async for chunk in response.aiter_bytes():
                        file.write(chunk)
            else:
                await response.aread()
        return response

    async def _streamed(self, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        while chunk := await asyncio.to_thread(next, chunks, b""):
            yield chunk

    async def _aside[Value](self, work: Callable[[], Value]) -> Value:
        return await asyncio.to_thread(work)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


def idempotency_key() -> dict[str, str]:
    """Every try has the same key, so one that got through is not carried out again."""
    return {"Idempotency-Key": uuid.uuid4().hex}


def _emptied(target: Target) -> AbstractContextManager[BinaryIO]:
    if isinstance(target, Path):
        return target.open("wb")
    target.truncate(target.seek(0))
    return nullcontext(target)


def _error_of(response: httpx.Response) -> Exception:
    if response.headers.get("content-type") == "application/problem+json":
        return RelayedError(orjson.loads(response.content))
    message = f"{response.url} answered {response.status_code}, and is not Kentron."
    return UnreachableError(message)
