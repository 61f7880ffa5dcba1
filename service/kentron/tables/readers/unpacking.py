"""From stored bytes to UTF-8 text."""

import gzip
import io
import zlib

import charset_normalizer

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, TooLargeError, UnsupportedFormatError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK = 1 << 24


def check_unpacked(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise TooLargeError(
            f"The file unpacks to over {most_bytes:,} bytes (KENTRON_MAX_UNPACKED_BYTES)."
        )


def gunzipped(content: memoryview, most_bytes: int) -> memoryview:
    unpacked = bytearray()
    try:
        with gzip.open(io.BytesIO(content)) as file:
            while block := file.read(_BLOCK):
                check_unpacked(size := len(unpacked) + len(block), most_bytes)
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
            raise DataError(
                f"The file is not {encoding}: {getattr(error, 'reason', 'it has a bad byte')}."
            ) from None
    text = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()
    if text is None:
        raise UnsupportedFormatError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252, nor .npy, Parquet, Arrow or "
            ".xlsx. If it is text, set `encoding`."
        )
    return content if text.encoding == "utf_8" and not text.bom else str(text).encode()
