"""Bytes on their way from a socket to a blob."""

import asyncio

from xxhash import xxh3_128

from kentron.jobs.storage.blobs import INLINE_BYTES, Blobs, BlobWriter, Part

_BATCH_BYTES = 1 << 20


class Spool:
    """Writes in a thread, one batch while the next arrives, so a slow disk stalls one request."""

    def __init__(self, blobs: Blobs, hashed: bool) -> None:
        self._writer = BlobWriter(blobs)
        self.digest = xxh3_128() if hashed else None  # it tells a caller's own requests apart
        self._chunks: list[bytes | memoryview] = []
        self._pending = 0
        self._writing: asyncio.Future[None] | None = None

    def add(self, chunk: bytes | memoryview) -> None:
        self._chunks.append(chunk)
        self._pending += len(chunk)

    async def keep_pace(self) -> None:
        if self._pending >= _BATCH_BYTES:
            await self._start_batch()

    async def finish(self) -> Part:
        if self._writing is None and self._pending <= INLINE_BYTES:
            self._write(self._chunks)
        else:
            await (await self._start_batch())
        return self._writer.finish()

    async def discard(self) -> None:
        if self._writing:
            await asyncio.gather(self._writing, return_exceptions=True)
            await asyncio.to_thread(self._writer.discard)

    async def _start_batch(self) -> "asyncio.Future[None]":
        if self._writing:
            await self._writing
        chunks, self._chunks, self._pending = self._chunks, [], 0
        self._writing = asyncio.get_running_loop().run_in_executor(None, self._write, chunks)
        return self._writing

    def _write(self, chunks: list[bytes | memoryview]) -> None:
        for chunk in chunks:
            self._writer.write(chunk)
            if self.digest:
                self.digest.update(chunk)
