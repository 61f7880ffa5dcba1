"""Undoes a request's compression as its body arrives."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from kentron.errors import MalformedRequestError, TooLargeError, UnsupportedFormatError, quoted

GZIP_MAGIC = b"\x1f\x8b"
_CODINGS = (["gzip"], ["x-gzip"], ["deflate"])
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS  # zlib tells the two from their headers
_STEP_BYTES = 256 << 10  # about a millisecond's work, after which other requests get their turn


def is_compressed(content_encoding: list[str]) -> bool:
    """Takes the header's lines. Raises for a coding that `decompressed` cannot undo."""
    if not content_encoding:
        return False
    named = (coding.strip().lower() for line in content_encoding for coding in line.split(",", 9))
    codings = [coding for coding in named if coding not in ("", "identity")]
    if codings and codings not in _CODINGS:
        raise UnsupportedFormatError(
            f"The Content-Encoding {quoted(', '.join(codings))} is not supported. "
            "Use gzip or deflate, once."
        )
    return bool(codings)


def peek(head: bytes, size: int) -> bytes:
    """Returns the first bytes of what a gzip file holds, or none if it is damaged."""
    try:
        return zlib.decompressobj(_GZIP_OR_ZLIB).decompress(head, size)
    except zlib.error:
        return b""


async def decompressed(chunks: AsyncIterator[bytes], max_bytes: int) -> AsyncIterator[bytes]:
    inflater, size = zlib.decompressobj(_GZIP_OR_ZLIB), 0
    async for chunk in chunks:
        is_step_full = False  # if so, zlib may hold more output even when it has taken all input
        while chunk or (is_step_full and not inflater.eof):
            if inflater.eof:  # gzip files can be concatenated
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                piece = inflater.decompress(chunk, _STEP_BYTES)
            except zlib.error:
                raise MalformedRequestError("The body is not valid gzip or deflate.") from None
            if (size := size + len(piece)) > max_bytes:
                limit = f"{max_bytes:,} bytes (KENTRON_MAX_UNPACKED_BYTES)"
                raise TooLargeError(f"The body unpacks to over {limit}.")
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            is_step_full = len(piece) == _STEP_BYTES
            yield piece
            await asyncio.sleep(0)
    if not inflater.eof:
        raise MalformedRequestError("The compressed body is cut short.")
