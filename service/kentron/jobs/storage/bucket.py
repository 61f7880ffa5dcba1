"""Stores blobs in S3. A blob is written to a local staging folder, and moves to S3 on `sync`."""

import asyncio
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryFile

from obstore.exceptions import BaseError
from obstore.store import S3Store

from kentron.errors import StorageFullError, UnavailableError
from kentron.jobs.storage.blobs import OWNER_FILE, Blobs, map_file

_REQUEST_BYTES = 8 << 20  # must transfer within obstore's timeout of 30 s per request
_MAX_UPLOAD_PARTS = 10_000  # S3's limit
_CONCURRENCY = 4  # per blob, which keeps a transfer's buffers to about 32 MiB
_RETRY_TIME = timedelta(seconds=60)  # for up to ten retries; a job then has its own backoff
_PROBE_SECONDS = 2  # bounds how long /readyz takes when S3 hangs
_PROBE_CACHE_SECONDS = 1  # /readyz needs no key, and every S3 request costs money


class Bucket(Blobs):
    is_local = False

    def __init__(self, url: str, staging: Path) -> None:
        """The endpoint and the credentials come from the AWS_* variables."""
        super().__init__(staging)
        self._url = url.rstrip("/")
        with _s3_errors():
            self._store = S3Store.from_url(self._url, retry_config={"retry_timeout": _RETRY_TIME})
        self._probe: asyncio.Task[bool] | None = None
        self._probe_again_at = 0.0

    async def is_reachable(self) -> bool:
        if not self._probe or (self._probe.done() and time.monotonic() > self._probe_again_at):
            self._probe_again_at = time.monotonic() + _PROBE_CACHE_SECONDS
            self._probe = asyncio.create_task(self._has_owner_file())
        return await asyncio.shield(self._probe)

    def address(self, key: str) -> str:
        return f"{self._url}/{key}"

    def delete(self, keys: Iterable[str | None]) -> None:
        names = list(filter(None, keys))
        super().delete(names)
        with _s3_errors():
            self._store.delete(names)

    async def _has_owner_file(self) -> bool:
        try:
            await asyncio.wait_for(self._store.head_async(OWNER_FILE), _PROBE_SECONDS)
        except BaseError, OSError:
            return False
        return True

    def _read(self, name: str, span: range) -> memoryview:
        with suppress(FileNotFoundError):
            return super()._read(name, span)
        if len(span) <= _REQUEST_BYTES:
            return self._fetch(name, span)
        with TemporaryFile(dir=self.folder) as file, ThreadPoolExecutor(_CONCURRENCY) as threads:

            def copy(start: int) -> None:
                content = self._fetch(name, span[start : start + _REQUEST_BYTES])
                if os.pwrite(file.fileno(), content, start) < len(content):
                    raise StorageFullError

            list(threads.map(copy, range(0, len(span), _REQUEST_BYTES)))
            return map_file(file)

    def _fetch(self, name: str, span: range) -> memoryview:
        with _s3_errors():
            content = self._store.get_range(name, start=span.start, end=span.stop) if span else b""
        return memoryview(content)

    def _persist(self, names: list[str]) -> None:
        for path in (self.folder / name for name in names):
            size = max(_REQUEST_BYTES, path.stat().st_size // _MAX_UPLOAD_PARTS + 1)
            try:
                with _s3_errors():
                    self._store.put(path.name, path, chunk_size=size, max_concurrency=_CONCURRENCY)
            finally:
                path.unlink(missing_ok=True)

    def _names(self) -> list[str]:
        with _s3_errors():
            stored = [entry["path"] for batch in self._store.list() for entry in batch]
        return stored + super()._names()


@contextmanager
def _s3_errors() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise UnavailableError("The storage is unreachable or denied access. Try again.") from error
