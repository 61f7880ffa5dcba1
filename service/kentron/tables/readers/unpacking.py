"""Decompressing a file and converting its text to UTF-8."""

import gzip
import io
import re
import zlib

import charset_normalizer

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, TooLargeError, UnsupportedFormatError

MIN_BYTES_PER_CELL = 4  # a cell is at least a float32 once it is read
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_ANY_MESS = 100  # by default charset-normalizer declines text with many signs, such as £3,£1
# No table begins with control characters or private-use code points, but binary data does.
_BINARY = re.compile("[\0-\x06\x0e-\x19\ue000-\uefff]")
_HEAD_BYTES = 4096  # in binary data, one of those turns up within a few dozen
_BLOCK_BYTES = 1 << 24  # bounds how far decompression can overshoot a limit


def check_unpacked_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        limit = f"{max_bytes:,} bytes (KENTRON_MAX_UNPACKED_BYTES)"
        raise TooLargeError(f"The file unpacks to over {limit}.")


def gunzip(content: memoryview, max_bytes: int) -> memoryview:
    unpacked = bytearray()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while block := file.read(_BLOCK_BYTES):
                check_unpacked_size(size := len(unpacked) + len(block), max_bytes)
                require_memory(size, "Unpacking this much of the file", "Send less of it.")
                unpacked += block
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise DataError("The gzip file is damaged or cut short.") from None
    return memoryview(unpacked)


def as_utf8(content: bytes, encoding: str | None) -> bytes:
    text = _decoded_as(content, encoding) if encoding else _decoded(content)
    if text is None or b"\0" in text or _BINARY.search(text[:_HEAD_BYTES].decode(errors="ignore")):
        raise UnsupportedFormatError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252, nor .npy, .npz, Parquet, Arrow "
            "or .xlsx. If it is text, set `encoding`, and remove any control characters."
        )
    return text


def _decoded_as(content: bytes, encoding: str) -> bytes:
    try:
        return content.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        reason = getattr(error, "reason", "it has a bad byte")
        raise DataError(f"The file is not {encoding}: {reason}.") from None


def _decoded(content: bytes) -> bytes | None:
    text = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=_ANY_MESS
    ).best()
    if text is None:
        return None
    return content if text.encoding == "utf_8" and not text.bom else str(text).encode()
