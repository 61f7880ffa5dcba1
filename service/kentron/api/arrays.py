"""A stored array as JSON or CSV, a bounded block at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from kentron.jobs.messages import ArrayInfo

_BLOCK_VALUES = 1 << 16
_BLOCK_BYTES = 1 << 20


def as_stored(content: memoryview) -> Iterator[memoryview]:
    for start in range(0, len(content), _BLOCK_BYTES):
        yield content[start : start + _BLOCK_BYTES]


def as_json(content: memoryview, info: ArrayInfo) -> Iterator[bytes | memoryview]:
    if info.dtype == "json":
        yield from as_stored(content)
        return
    yield b"["
    for number, block in enumerate(_blocks(_view(content, info))):
        yield b"," * bool(number) + block[1:-1]
    yield b"]"


def as_csv(content: memoryview, info: ArrayInfo) -> Iterator[bytes]:
    """One line for each entry of the first axis, with no header. Gaps are empty cells."""
    array = _view(content, info)
    for block in _blocks(array.reshape(len(array), math.prod(info.shape[1:]))):
        yield block[2:-2].replace(b"],[", b"\n").replace(b"null", b"") + b"\n"


def _view(content: memoryview, info: ArrayInfo) -> NDArray[Any]:
    dtype = np.dtype(info.dtype)
    header = len(content) - dtype.itemsize * math.prod(info.shape)
    return np.ndarray(info.shape, dtype, content, header)


def _blocks(array: NDArray[Any]) -> Iterator[bytes]:
    rows = max(1, _BLOCK_VALUES // max(1, math.prod(array.shape[1:])))
    for start in range(0, len(array), rows):
        yield orjson.dumps(array[start : start + rows], option=orjson.OPT_SERIALIZE_NUMPY)
