"""Options and data as a multipart body.

httpx's own encoder sends four pieces for each field, and reads a file on the event loop.
"""

import io
import os
import secrets
from collections.abc import Iterator
from typing import BinaryIO

from kentron.errors import DataError
from kentron.schemas.payloads import Data, payload

_CHUNK_BYTES = 1 << 20  # enough to hide the cost of a write, and of a visit to a thread


class Form:
    """It can be sent again and again, until it is closed."""

    def __init__(self, fields: dict[str, str], data: Data) -> None:
        boundary = secrets.token_hex(16)
        start = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = "".join(f'{start}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
        tail = f"--{boundary}--\r\n"
        if data is not None:
            head, tail = f'{head}{start}"file"; filename="data"\r\n\r\n', f"\r\n{tail}"
        self._head, self._tail = head.encode(), tail.encode()
        self._file = _seekable(payload(b"" if data is None else data))
        self.data_bytes = self._file.seek(0, os.SEEK_END)
        self.headers = {
            "Content-Type": f"multipart/form-data; boundary={boundary}",
            "Content-Length": str(len(self._head) + self.data_bytes + len(self._tail)),
        }
        # A small body is sent in one write.
        self.whole = b"".join(self.chunks()) if self.data_bytes <= _CHUNK_BYTES else None

    def chunks(self) -> Iterator[bytes]:
        yield self._head
        self._file.seek(0)
        left = self.data_bytes
        while left:
            if not (chunk := self._file.read(min(left, _CHUNK_BYTES))):
                raise DataError("The file became shorter while it was being sent.")
            left -= len(chunk)
            yield chunk
        yield self._tail

    def close(self) -> None:
        self._file.close()


def _seekable(file: BinaryIO) -> BinaryIO:
    """A pipe is read into memory, since a retry needs it again."""
    if file.seekable():
        return file
    with file:
        return io.BytesIO(file.read())
