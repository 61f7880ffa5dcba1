"""Streams a stored array as it is, as JSON or as CSV, in blocks of bounded size."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import orjson

from kentron.jobs.engines.messages import ArrayInfo

_BLOCK_VALUES = 1 << 16  # about 1 MiB of JSON, which bounds a download's memory
BLOCK_BYTES = 1 << 20  # the same bound for bytes that are sent unconverted


def as_stored(segments: Iterable[memoryview]) -> Iterator[memoryview]:
    for content in segments:
        for start in range(0, len(content), BLOCK_BYTES):
            yield content[start : start + BLOCK_BYTES]


def as_json(segments: Iterable[memoryview], info: ArrayInfo) -> Iterator[bytes | memoryview]:
    if info.dtype == "json":
        yield from as_stored(segments)
        return
    yield b"["
    for number, block in enumerate(_blocks(segments, info, info.shape[1:])):
        yield b"," * bool(number) + block[1:-1]
    yield b"]"


def as_csv(segments: Iterable[memoryview], info: ArrayInfo) -> Iterator[bytes]:
    """Yield a line per entry of the first axis, with no header. Missing values are empty cells."""
    width = math.prod(info.shape[1:])
    missing = b'""' if width == 1 else b""  # readers skip an empty line
    for block in _blocks(segments, info, (width,)):
        yield block[2:-2].replace(b"],[", b"\n").replace(b"null", missing) + b"\n"


def _blocks(
    segments: Iterable[memoryview], info: ArrayInfo, entry: tuple[int, ...]
) -> Iterator[bytes]:
    """Yield JSON lists of entries with the shape `entry`. Each segment holds whole entries."""
    step = max(1, _BLOCK_VALUES // max(1, math.prod(entry)))
    for number, content in enumerate(segments):
        # The first segment starts with a .npy 1.0 header, whose bytes 8 and 9 give its length.
        header = 0 if number else 10 + int.from_bytes(content[8:10], "little")
        values = np.frombuffer(content[header:], info.dtype)
        entries = values.reshape(-1 if math.prod(entry) else info.shape[0], *entry)
        for start in range(0, len(entries), step):
            yield orjson.dumps(entries[start : start + step], option=orjson.OPT_SERIALIZE_NUMPY)
