"""Blobs in S3. They are written to a local folder first, and leave it once they are uploaded."""

import asyncio
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from kentron.errors import StorageFullError, UnavailableError
from kentron.jobs.storage.blobs import OWNER, Blobs, mapped

_REQUEST_BYTES = 8 << 20  # each request has 30 s, body included
_MOST_UPLOAD_PARTS = 10_000  # S3's limit
_REQUESTS_AT_ONCE = 4
_PATIENCE = timedelta(seconds=60)  # for ten retries at most; jobs have their own
_PROBE_SECONDS = 2
_PROBE_PAUSE_SECONDS = 1  # anyone may ask, and each request is charged for


class Bucket(Blobs):
    is_local = False

    def __init__(self, url: str, staging: Path) -> None:
        """The endpoint and the credentials come from the AWS_* variables."""
        super().__init__(staging)
        self._url = url.rstrip("/")
        with _reaching():
            self._store = S3Store.from_url(self._url, retry_config={"retry_timeout": _PATIENCE})
        self._probe: asyncio.Task[bool] | None = None
        self._probe_again_at = 0.0

    async def answers(self) -> bool:
        if not self._probe or (self._probe.done() and time.monotonic() > self._probe_again_at):
            self._probe_again_at = time.monotonic() + _PROBE_PAUSE_SECONDS
            self._probe = asyncio.create_task(self._finds_owner())
        return await asyncio.shield(self._probe)

    def address(self, key: str) -> str:
        return f"{self._url}/{key}"

    def delete(self, keys: Iterable[str | None]) -> None:
        names = list(filter(None, keys))
        super().delete(names)
        with _reaching():
            self._store.delete(names)

    async def _finds_owner(self) -> bool:
        try:
            await asyncio.wait_for(self._store.head_async(OWNER), _PROBE_SECONDS)
        except (BaseError, OSError):
            return False
        return True

    def _read(self, name: str, span: range) -> memoryview:
        with suppress(FileNotFoundError):
            return super()._read(name, span)
        if len(span) <= _REQUEST_BYTES:
            return self._fetch(name, span)
        with (
            tempfile.TemporaryFile(dir=self.folder) as file,
            ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads,
        ):

            def copy(start: int) -> None:
                content = self._fetch(name, span[start : start + _REQUEST_BYTES])
                if os.pwrite(file.fileno(), content, start) < len(content):
                    raise StorageFullError

            list(threads.map(copy, range(0, len(span), _REQUEST_BYTES)))
            return mapped(file)

    def _fetch(self, name: str, span: range) -> memoryview:
        with _reaching():
            content = self._store.get_range(name, start=span.start, end=span.stop) if span else b""
        return memoryview(content)

    def _persist(self, names: list[str]) -> None:
        for path in (self.folder / name for name in names):
            size = max(_REQUEST_BYTES, path.stat().st_size // _MOST_UPLOAD_PARTS + 1)
            try:
                with _reaching():
                    self._store.put(
                        path.name, path, chunk_size=size, max_concurrency=_REQUESTS_AT_ONCE
                    )
            finally:
                path.unlink(missing_ok=True)

    def _names(self) -> list[str]:
        with _reaching():
            stored = [entry["path"] for batch in self._store.list() for entry in batch]
        return stored + super()._names()


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise UnavailableError("The storage did not answer, or refused. Try again.") from error
