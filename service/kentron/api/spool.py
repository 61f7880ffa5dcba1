"""Buffers an upload on its way from the socket to a blob."""

import asyncio
from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128

from kentron.jobs.storage.blobs import INLINE_BYTES, Blobs, BlobWriter, Part, inline

_BATCH_BYTES = 1 << 20  # large enough that the handover to a thread costs little

type _Chunks = list[bytes | memoryview]


class Spool:
    """Writes a batch in a thread while the next arrives, so a slow disk stalls only one request."""

    def __init__(self, blobs: Blobs, hashed: bool) -> None:
        self._writer = BlobWriter(blobs)
        self.digest = xxh3_128() if hashed else None  # compares only one caller's requests
        self._chunks: _Chunks = []
        self._pending_bytes = 0
        self._writing: asyncio.Future[Any] | None = None

    def add(self, chunk: bytes | memoryview) -> None:
        self._chunks.append(chunk)
        self._pending_bytes += len(chunk)

    async def flush_if_full(self) -> None:
        if self._pending_bytes >= _BATCH_BYTES:
            await self._start_batch(self._write)

    async def finish(self) -> Part:
        if self._writing is None and self._pending_bytes <= INLINE_BYTES:
            return self._write_last(self._chunks)
        return await (await self._start_batch(self._write_last))

    async def discard(self) -> None:
        if self._writing:
            await asyncio.gather(self._writing, return_exceptions=True)
            await asyncio.to_thread(self._writer.discard)

    async def _start_batch[Value](self, write: Callable[[_Chunks], Value]) -> asyncio.Future[Value]:
        if self._writing:
            await self._writing
        chunks, self._chunks, self._pending_bytes = self._chunks, [], 0
        self._writing = asyncio.get_running_loop().run_in_executor(None, write, chunks)
        return self._writing

    def _write(self, chunks: _Chunks) -> None:
        for chunk in chunks:
            self._writer.write(chunk)
            if self.digest:
                self.digest.update(chunk)

    def _write_last(self, chunks: _Chunks) -> Part:
        self._write(chunks)
        return self._writer.finish()


async def spooled(blobs: Blobs, content: bytes) -> Part:
    """Store bytes that are already in memory, as a blob if they are too many for the database."""
    if len(content) <= INLINE_BYTES:
        return inline(content)
    spool = Spool(blobs, hashed=False)
    spool.add(content)
    try:
        return await spool.finish()
    except BaseException:
        await spool.discard()
        raise
