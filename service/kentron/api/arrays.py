"""Streams a stored array as it is, as JSON or as CSV, in blocks of bounded size."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from kentron.jobs.engines.messages import ArrayInfo

_BLOCK_VALUES = 1 << 14  # up to 400 kB of JSON; a download holds a few such blocks at a time
BLOCK_BYTES = 1 << 20  # for bytes that are sent unconverted, which are mapped and not copied
_GATHERED_BYTES = 256 << 10  # takes several times as long to convert as the visit does
_dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


def gathered(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    """Join short chunks, since a streaming response visits a thread for each."""
    pending, size = [], 0
    for chunk in chunks:
        pending.append(chunk)
        if (size := size + len(chunk)) >= _GATHERED_BYTES:
            joined, pending, size = b"".join(pending), [], 0
            yield joined
    yield b"".join(pending)


def as_stored(segments: Iterable[memoryview]) -> Iterator[memoryview]:
    for content in segments:
        for start in range(0, len(content), BLOCK_BYTES):
            yield content[start : start + BLOCK_BYTES]


def as_json(segments: Iterable[memoryview], info: ArrayInfo) -> Iterator[bytes | memoryview]:
    if info.dtype == "json":
        yield from as_stored(segments)
        return
    yield from _json_list(_entries(segments, info, info.shape[1:]))


def as_csv(segments: Iterable[memoryview], info: ArrayInfo) -> Iterator[bytes]:
    """Yield a line per entry of the first axis, with no header. Missing values are empty cells."""
    width = math.prod(info.shape[1:])
    missing = b'""' if width == 1 else b""  # readers skip an empty line
    for block in _blocks(_entries(segments, info, (width,))):
        if width <= _BLOCK_VALUES:
            yield _dumps(block)[2:-2].replace(b"],[", b"\n").replace(b"null", missing) + b"\n"
            continue
        for number, cells in enumerate(_blocks([block[0]])):
            yield b"," * bool(number) + _dumps(cells)[1:-1].replace(b"null", missing)
        yield b"\n"


def _json_list(arrays: Iterable[NDArray[Any]]) -> Iterator[bytes]:
    """Yield one JSON list of all the arrays' entries."""
    yield b"["
    for number, block in enumerate(_blocks(arrays)):
        comma = b"," * bool(number)
        if block.size <= _BLOCK_VALUES:
            yield comma + _dumps(block)[1:-1]
        else:  # a single entry, such as a large covariance matrix
            yield comma
            yield from _json_list([block[0]])
    yield b"]"


def _blocks(arrays: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """Cut along the first axis, into as many entries as fit a block, but at least one."""
    for entries in arrays:
        step = max(1, _BLOCK_VALUES // max(1, math.prod(entries.shape[1:])))
        for start in range(0, len(entries), step):
            yield entries[start : start + step]


def _entries(
    segments: Iterable[memoryview], info: ArrayInfo, entry: tuple[int, ...]
) -> Iterator[NDArray[Any]]:
    """Yield each segment as an array of entries with the shape `entry`. None is cut in two."""
    for number, content in enumerate(segments):
        # The first segment starts with a .npy 1.0 header, whose bytes 8 and 9 give its length.
        header = 0 if number else 10 + int.from_bytes(content[8:10], "little")
        values = np.frombuffer(content[header:], info.dtype)
        yield values.reshape(-1 if math.prod(entry) else info.shape[0], *entry)
