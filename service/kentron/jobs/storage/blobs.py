"""Stored bytes. Small ones ride in the database; the others are files that never change."""

import asyncio
import math
import mmap
import os
import re
import secrets
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import IO, BinaryIO, Self

import msgspec

from kentron.errors import NotFoundError, UnavailableError

INLINE_BYTES = 64 << 10
_KEY = re.compile("[0-9a-f]{32}")
OWNER, _OWNER_BYTES = "database-id", 32


class Part(msgspec.Struct, frozen=True, array_like=True):
    size: int
    content: bytes | None = None
    blob: str | None = None


def inline(content: bytes) -> Part:
    return Part(len(content), content)


def segment_name(name: str, number: int) -> str:
    """Bytes that several workers wrote are the part `name`, followed by its numbered segments."""
    return f"{name}#{number:06}"


def segments(parts: dict[str, Part], name: str) -> list[Part]:
    found = [parts[name]]
    while following := parts.get(segment_name(name, len(found) - 1)):
        found.append(following)
    return found


def mapped(file: IO[bytes]) -> memoryview:
    """A file's bytes. The view outlives the file."""
    file.flush()
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class Blobs:
    """Blobs in a folder."""

    is_local = True  # so a blob can be read wherever the folder can, even before it is synced

    def __init__(self, folder: Path | None) -> None:
        """Without a folder, everything stays in memory."""
        self.folder = folder or Path()
        self.inline_bytes = INLINE_BYTES if folder else math.inf

    def read(self, part: Part, start: int = 0, stop: int | None = None) -> memoryview:
        """The view stays valid if the blob is then deleted."""
        if part.blob is None:
            return memoryview(part.content or b"")[start:stop]
        try:
            return self._read(part.blob, range(part.size)[start:stop])
        except FileNotFoundError:
            raise NotFoundError(
                "The job or its data was deleted while it was being read."
            ) from None

    def address(self, key: str) -> str:
        """For a library that fetches what it needs of a file by itself."""
        return str(self.folder / key)

    def sync(self, parts: Iterable[Part]) -> None:
        """Make blobs durable. This comes before the commit of any row that names them."""
        if keys := [part.blob for part in parts if part.blob]:
            self._persist(keys)

    def delete(self, keys: Iterable[str | None]) -> None:
        for key in filter(None, keys):
            (self.folder / key).unlink(missing_ok=True)

    async def discard(self, keys: Iterable[str | None]) -> None:
        """Delete from the event loop. What cannot be deleted now is left to the sweep."""
        if keys := list(filter(None, keys)):
            with suppress(UnavailableError):
                await asyncio.to_thread(self.delete, keys)

    @asynccontextmanager
    async def discarding_on_refusal(self, parts: Iterable[Part]) -> AsyncIterator[None]:
        """Around a write of rows that name the parts. If it may have committed, they are kept."""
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
        """Ages come from the keys, so that no file is touched."""
        horizon = _key_prefix(time.time() - seconds)
        return {name for name in self._names() if name < horizon and _KEY.fullmatch(name)}

    def owner(self) -> str:
        """The id of the database whose blobs these are, or "" if there is none."""
        try:
            return str(self._read(OWNER, range(_OWNER_BYTES)), "ascii")
        except (FileNotFoundError, PermissionError, ValueError):  # an empty file cannot be mapped
            return ""

    async def answers(self) -> bool:
        """Whether the storage is within reach now."""
        return True

    def claim(self, owner: str) -> None:
        (self.folder / OWNER).write_text(owner)
        self._persist([OWNER])

    def _read(self, name: str, span: range) -> memoryview:
        with (self.folder / name).open("rb") as file:
            return mapped(file)[span.start : span.stop]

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
    """How the keys of one writer's blobs begin."""
    return _key_prefix(time.time()) + secrets.token_hex(8)


def _key_prefix(moment: float) -> str:
    return f"{max(0, int(moment * 1000)):012x}"


class BlobWriter:
    """Keeps bytes in memory until they outgrow a row. An exception discards them."""

    def __init__(self, blobs: Blobs, blob_prefix: str | None = None, number: int = 0) -> None:
        self._blobs, self._blob_prefix, self._number = blobs, blob_prefix, number
        self._head = bytearray()
        self._key: str | None = None
        self._file: BinaryIO | None = None
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error:
            self.discard()

    def write(self, chunk: bytes | memoryview) -> int:
        size = memoryview(chunk).nbytes
        self._size += size
        if self._file is None and self._size > self._blobs.inline_bytes:
            self._key = f"{self._blob_prefix or new_blob_prefix()}{self._number:04x}"
            self._file = (self._blobs.folder / self._key).open("xb")
            self._file.write(self._head)
        if self._file is None:
            self._head += chunk
        else:
            self._file.write(chunk)
        return size

    def flush(self) -> None:
        """For libraries that write to a file. `finish` does the work."""

    def finish(self) -> Part:
        if self._file is None:
            return inline(bytes(self._head))
        self._file.close()
        return Part(self._size, blob=self._key)

    def discard(self) -> None:
        if self._key:
            (self._blobs.folder / self._key).unlink(missing_ok=True)
        if self._file:
            with suppress(OSError):  # closing flushes, which a full disk refuses again
                self._file.close()
