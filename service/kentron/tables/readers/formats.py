"""Detecting a file's format from its content, and reading .npy. Other readers load on demand."""

import io
import math
import re
from tokenize import TokenError
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, UnsupportedFormatError
from kentron.tables.readers.documents import read_json
from kentron.tables.readers.unpacking import as_utf8, gunzip
from kentron.tables.table import EXACT_INTEGER_LIMIT, ReaderOptions, Table, check_width

_JSON = re.compile(rb'\s*(?:\{\s*["}]|\[\s*(?:[-\[\]{"]|[\d.eE+-]+\s*[,\]]|null|true|false|NaN))')
_TEXT_GROWTH = 6  # bytes of memory allowed per byte of text, for its copies and its parsed values
NPY_HEADER_BYTES = 1 << 16  # NumPy's own limit of 10,000 is too small for hundreds of fields

Format = Literal["gzip", "npy", "xls", "xlsx", "Parquet", "Arrow", "Arrow stream", "text"]
_SIGNATURES: dict[bytes, Format] = {
    b"\x1f\x8b": "gzip",
    npy.MAGIC_PREFIX: "npy",
    b"\xd0\xcf\x11\xe0": "xls",
    b"PK\x03\x04": "xlsx",
    b"PAR1\x15": "Parquet",
    b"ARROW1\0": "Arrow",
    b"\xff\xff\xff\xff": "Arrow stream",
}
_SIGNATURE = re.compile(b"|".join(map(re.escape, _SIGNATURES)))


def detect_format(content: memoryview) -> Format:
    signature = _SIGNATURE.match(content)
    return _SIGNATURES[signature[0]] if signature else "text"


def looks_like_json(content: bytes | memoryview) -> bool:
    return bool(_JSON.match(content))


def read_table(content: memoryview, options: ReaderOptions, max_bytes: int) -> Table:
    """Read a file in any supported format. `max_bytes` limits its size once decompressed."""
    if detect_format(content) == "gzip":
        content = gunzip(content, max_bytes)
    match detect_format(content):
        case "npy":
            return array_table(read_npy(content), options)
        case "xls":
            problem = "The file is an old .xls workbook, or has a password."
            raise UnsupportedFormatError(f"{problem} Save it as .xlsx or CSV.")
        case "xlsx":
            from kentron.tables.readers.workbooks import read_workbook

            return read_workbook(bytes(content), options, max_bytes)
        case "Parquet" | "Arrow" | "Arrow stream" as format:
            from kentron.tables.readers.frames import read_columnar

            return read_columnar(bytes(content), format, options, max_bytes)
    require_memory(_TEXT_GROWTH * len(content), "Reading this much text", "Send Parquet or .npy.")
    if looks_like_json(content) and not options.encoding:
        return read_json(content, options)  # JSON is UTF-8 by definition
    text = as_utf8(bytes(content), options.encoding)
    if looks_like_json(text):
        return read_json(text, options)
    from kentron.tables.readers.delimited import read_delimited

    return read_delimited(text, options)


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    data_offset: int

    @classmethod
    def parse(cls, head: memoryview, file_size: int) -> Self:
        stream = io.BytesIO(head[:NPY_HEADER_BYTES])
        try:
            version, _ = npy.read_magic(stream)
            read = npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0
            shape, fortran_order, dtype = read(stream, max_header_size=NPY_HEADER_BYTES)
            if version == 3 and dtype.names:  # version 3 is version 2 with a header in UTF-8
                dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
        except (ValueError, TypeError, SyntaxError, TokenError):
            raise DataError("The .npy file's header is damaged, or over 64 KiB.") from None
        if dtype.hasobject:
            raise DataError("The .npy file holds pickled Python objects. Save an array of numbers.")
        size = stream.tell() + math.prod(shape) * dtype.itemsize
        if min(shape, default=1) < 0 or size != file_size:
            raise DataError(f"The .npy file is cut short, or longer than its shape {shape} allows.")
        return cls(shape, fortran_order, dtype, stream.tell())


def read_npy(content: memoryview) -> NDArray[Any]:
    """The array in a .npy file, as a view of its bytes. Nothing is ever unpickled."""
    shape, fortran_order, dtype, offset = NpyHeader.parse(content, len(content))
    return np.ndarray(shape, dtype, content, offset, order="F" if fortran_order else "C")


def array_table(array: NDArray[Any], options: ReaderOptions) -> Table:
    """A table from an array of shape (rows,) or (rows, columns), or from a structured array."""
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim == 2):
        raise DataError(f"The array has shape {array.shape}. Reshape it to rows by columns.")
    if not array.nbytes:
        raise DataError("The data has no rows, or no columns.")
    fields = [(name, array[name]) for name in array.dtype.names or ()]
    if not fields:
        array, kind = array.reshape(len(array), -1), array.dtype.kind
        check_width(array.shape[1])
        largest_integer = max(int(array.max()), -int(array.min())) if kind in "iu" else 0
        if kind in "fiub" and largest_integer < EXACT_INTEGER_LIMIT and not options.na_values:
            if kind != "f":
                require_memory(8 * array.size, "The array as float64", "Send less of it.")
            dtype = np.float32 if kind == "f" and array.itemsize <= 4 else np.float64
            return Table.from_matrix(np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"]))
        fields = [("", values) for values in array.T]
    for _, values in fields:
        if values.dtype.kind not in "fiubU" or values.ndim > 1:
            raise DataError(f"The array holds {values.dtype}. Save real numbers, booleans or text.")
    from kentron.tables.readers.frames import values_table

    return values_table([(name, values.tolist()) for name, values in fields], options)
