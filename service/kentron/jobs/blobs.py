"""Stored bytes. Small ones ride in the database; the others are files that never change."""

import math
import mmap
import os
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import BinaryIO, Self

import msgspec

from kentron.errors import NotFoundError

INLINE_BYTES = 64 << 10


class Part(msgspec.Struct, frozen=True, array_like=True):
    size: int
    content: bytes | None = None
    blob: str | None = None


def inline(content: bytes) -> Part:
    return Part(len(content), content)


class Blobs:
    def __init__(self, folder: Path | None) -> None:
        """Without a folder, everything stays in memory."""
        self.folder, self.inline_bytes = folder or Path(), INLINE_BYTES if folder else math.inf
        self.folder.mkdir(parents=True, exist_ok=True)

    def read(self, part: Part) -> memoryview:
        """The view stays valid if the blob is then deleted."""
        if part.blob is None:
            return memoryview(part.content or b"")
        try:
            with (self.folder / part.blob).open("rb") as file:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except FileNotFoundError:
            raise NotFoundError(
                "The job or its data was deleted while it was being read."
            ) from None

    def sync(self, parts: Iterable[Part]) -> None:
        """Make blobs durable. This comes before the commit of any row that names them."""
        paths = [self.folder / part.blob for part in parts if part.blob]
        for path in [*paths, self.folder] if paths else []:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def delete(self, keys: Iterable[str | None]) -> None:
        for key in filter(None, keys):
            (self.folder / key).unlink(missing_ok=True)

    def delete_family(self, family: str) -> None:
        self.delete([path.name for path in self.folder.glob(f"{family}*")])

    def older_than(self, seconds: float) -> set[str]:
        """Ages come from the keys, so that no file is touched."""
        horizon = _key_prefix(time.time() - seconds)
        return {path.name for path in self.folder.iterdir() if path.name < horizon}


def new_family() -> str:
    """How the keys of one writer's blobs begin."""
    return _key_prefix(time.time()) + secrets.token_hex(8)


def _key_prefix(moment: float) -> str:
    return f"{max(0, int(moment * 1000)):012x}"


class BlobWriter:
    """Keeps bytes in memory until they outgrow a row. An exception discards them."""

    def __init__(self, blobs: Blobs, family: str | None = None, number: int = 0) -> None:
        self._blobs, self._family, self._number = blobs, family, number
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
            self._key = f"{self._family or new_family()}{self._number:04x}"
            self._file = (self._blobs.folder / self._key).open("xb")
            self._file.write(self._head)
        if self._file is None:
            self._head += chunk
        else:
            self._file.write(chunk)
        return size

    def finish(self) -> Part:
        if self._file is None:
            return inline(bytes(self._head))
        self._file.close()
        return Part(self._size, blob=self._key)

    def discard(self) -> None:
        self._blobs.delete([self._key])
        if self._file:
            with suppress(OSError):  # closing flushes, which a full disk refuses again
                self._file.close()
