"""Stores bytes. Small parts are inline in the database, and larger ones are immutable blobs."""

import asyncio
import logging
import math
import mmap
import os
import re
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, Self

import msgspec

from kentron.errors import NotFoundError, UnavailableError
from kentron.jobs.storage.writeback import start_writeback

INLINE_BYTES = 64 << 10  # a part up to this size shares its row's commit, and saves a file's fsync
_WRITEBACK_BYTES = 1 << 20  # keeps the disk busy, at a negligible number of system calls
_KEY = re.compile("[0-9a-f]{32}")
OWNER_FILE, _OWNER_BYTES = "database-id", 32  # holds the id of the paired database

log = logging.getLogger(__name__)


class Part(msgspec.Struct, frozen=True, array_like=True):
    """One file of a job or dataset: either its `content`, or the key of its `blob`."""

    size: int
    content: bytes | None = None
    blob: str | None = None


type Parts = dict[str, Part]  # by name


def inline(content: bytes) -> Part:
    return Part(len(content), content)


def segment_name(name: str, number: int) -> str:
    """A file that several workers wrote is the part `name`, followed by numbered segments."""
    return f"{name}#{number:06}"


def segments(parts: Parts, name: str) -> list[Part]:
    found = [parts[name]]
    while following := parts.get(segment_name(name, len(found) - 1)):
        found.append(following)
    return found


def map_file(file: IO[bytes]) -> memoryview:
    """Map a file into memory. The view stays valid after the file is closed."""
    file.flush()
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class Blobs:
    """Stores blobs as files in a folder."""

    is_local = True  # whoever can read the folder can read a blob, even before it is synced

    def __init__(self, folder: Path | None) -> None:
        """Without a folder, everything stays in memory."""
        self.folder = folder or Path()
        self.inline_bytes = INLINE_BYTES if folder else math.inf
        self.failed_deletes = 0  # counts each blob at each try
        self.undeleted: deque[str] = deque()  # the keys that `retry_deletes` will try

    def read(self, part: Part, start: int = 0, stop: int | None = None) -> memoryview:
        """Returns a range of a part's bytes. The view stays valid if the blob is deleted."""
        if part.blob is None:
            return memoryview(part.content or b"")[start:stop]
        try:
            return self._read(part.blob, range(part.size)[start:stop])
        except FileNotFoundError:
            raise NotFoundError("The job or its data was deleted while being read.") from None

    def address(self, key: str) -> str:
        """Returns a blob's path or URL, for libraries that read files themselves."""
        return str(self.folder / key)

    def sync(self, parts: Iterable[Part]) -> None:
        """Make blobs durable. Call this before committing any row that refers to them."""
        if keys := [part.blob for part in parts if part.blob]:
            self._persist(keys)

    def delete(self, keys: Iterable[str | None]) -> None:
        for key in filter(None, keys):
            (self.folder / key).unlink(missing_ok=True)

    def try_delete(self, keys: list[str]) -> bool:
        """Returns False on a refusal, which is logged, counted and kept for a retry."""
        try:
            self.delete(keys)
        except (UnavailableError, OSError) as error:
            self.failed_deletes += len(keys)
            self.undeleted += keys
            cause = error.__cause__ or error
            fields = {"blobs": len(keys), "first": keys[0], "cause": type(cause).__name__}
            log.warning("The storage refused a delete, which will be tried again", extra=fields)
            return False
        return True

    async def discard(self, keys: Iterable[str | None]) -> None:
        """Delete without blocking the event loop. A failure is logged, and left for a retry."""
        if names := list(filter(None, keys)):
            await asyncio.to_thread(self.try_delete, names)

    async def retry_deletes(self) -> None:
        """Try the refused deletes singly, so that one stuck blob does not hold back its batch.

        A refusal ends the round, which spares a storage that is down, and goes to the back.
        """
        while self.undeleted:
            if not await asyncio.to_thread(self.try_delete, [self.undeleted.popleft()]):
                return

    @asynccontextmanager
    async def discarding_on_error(self, parts: Iterable[Part]) -> AsyncIterator[None]:
        """Discard the parts if the block raises, unless its write may have committed anyway."""
        try:
            yield
        except UnavailableError:
            raise
        except Exception:
            await self.discard(part.blob for part in parts)
            raise

    async def discard_prefix(self, blob_prefix: str) -> None:
        paths = await asyncio.to_thread(list[Path], self.folder.glob(f"{blob_prefix}*"))
        await self.discard(path.name for path in paths)

    def older_than(self, seconds: float) -> set[str]:
        """Returns the keys of old blobs. A key begins with its time, so no file is opened."""
        cutoff = _time_prefix(time.time() - seconds)
        return {name for name in self._names() if name < cutoff and _KEY.fullmatch(name)}

    def owner(self) -> str:
        """Returns the id of the database that this storage is paired with, or "" if none is."""
        try:
            return str(self._read(OWNER_FILE, range(_OWNER_BYTES)), "ascii")
        except FileNotFoundError, PermissionError, ValueError:  # an empty file cannot be mapped
            return ""

    async def is_reachable(self) -> bool:
        return True

    def set_owner(self, owner: str) -> None:
        (self.folder / OWNER_FILE).write_text(owner)
        self._persist([OWNER_FILE])

    def _read(self, name: str, span: range) -> memoryview:
        with (self.folder / name).open("rb") as file:
            return map_file(file)[span.start : span.stop]

    def _persist(self, names: list[str]) -> None:
        for path in [*(self.folder / name for name in names), self.folder]:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _names(self) -> list[str]:
        return [path.name for path in self.folder.iterdir()]


def new_blob_prefix() -> str:
    """Returns a unique key prefix, by which one writer's blobs can be found after a crash."""
    return _time_prefix(time.time()) + secrets.token_hex(8)


def _time_prefix(unix_time: float) -> str:
    return f"{max(0, int(unix_time * 1000)):012x}"


class BlobWriter:
    """Writes one part, in memory until it is too large to be inline. An exception discards it."""

    def __init__(self, blobs: Blobs, blob_prefix: str | None = None, number: int = 0) -> None:
        self._blobs, self._blob_prefix, self._number = blobs, blob_prefix, number
        self._buffer = bytearray()
        self._key: str | None = None
        self._file: BinaryIO | None = None
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            self.discard()

    def write(self, chunk: bytes | memoryview) -> int:
        content = memoryview(chunk)
        if self._file is None and self._size + content.nbytes > self._blobs.inline_bytes:
            self._key = f"{self._blob_prefix or new_blob_prefix()}{self._number:04x}"
            self._file = (self._blobs.folder / self._key).open("xb")
            self._file.write(self._buffer)
        if self._file is None:
            self._buffer += content
            self._size += content.nbytes
        else:
            self._append(self._file, content.cast("B"))
        return content.nbytes

    def flush(self) -> None:
        """Does nothing, but libraries that write to a file object call it."""

    def finish(self) -> Part:
        if self._file is None:
            return inline(bytes(self._buffer))
        self._write_back(self._file)
        self._file.close()
        return Part(self._size, blob=self._key)

    def discard(self) -> None:
        if self._key:
            (self._blobs.folder / self._key).unlink(missing_ok=True)
        if self._file:
            with suppress(OSError):  # closing flushes, which fails again on a full disk
                self._file.close()

    def _append(self, file: BinaryIO, content: memoryview) -> None:
        while content:
            room = _WRITEBACK_BYTES - self._size % _WRITEBACK_BYTES
            piece, content = content[:room], content[room:]
            self._size += file.write(piece)
            if len(piece) == room:
                self._write_back(file)

    def _write_back(self, file: BinaryIO) -> None:
        """Let the disk work while the rest of this part, or the next part, is being produced."""
        if self._blobs.is_local:  # a file that is only staged for S3 need never reach the disk
            file.flush()
            start_writeback(file.fileno())
