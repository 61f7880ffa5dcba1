"""Decompressing a file and converting its text to UTF-8."""

import gzip
import io
import zlib

import charset_normalizer

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, TooLargeError, UnsupportedFormatError

MIN_BYTES_PER_CELL = 4  # a cell is at least a float32 once it is read
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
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
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DataError("The gzip file is damaged or cut short.") from None
    return memoryview(unpacked)


def as_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff").encode()
        except UnicodeError as error:
            reason = getattr(error, "reason", "it has a bad byte")
            raise DataError(f"The file is not {encoding}: {reason}.") from None
    text = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()
    if text is None:
        raise UnsupportedFormatError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252, nor .npy, Parquet, Arrow or "
            ".xlsx. If it is text, set `encoding`."
        )
    return content if text.encoding == "utf_8" and not text.bom else str(text).encode()
