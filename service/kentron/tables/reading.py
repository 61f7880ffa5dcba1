"""From bytes to a table. The format is told from the content."""

import io
import math
import re
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from kentron.algorithms.memory import require_memory
from kentron.errors import DataError, UnsupportedFormatError
from kentron.schemas.options import ReadOptions
from kentron.tables.documents import read_json
from kentron.tables.table import EXACT_INTEGERS, Table, check_width
from kentron.tables.unpacking import as_utf8, gunzipped

_JSON = re.compile(rb'\s*(?:\{\s*["}]|\[\s*(?:[-\[\]{"]|[\d.eE+-]+\s*[,\]]|null|true|false|NaN))')
_BYTES_A_CHARACTER = 6
_NPY_HEADER_BYTES = 1 << 16


def read_table(content: memoryview, options: ReadOptions, most_bytes: int) -> Table:
    if bytes(content[:2]) == b"\x1f\x8b":
        content = gunzipped(content, most_bytes)
    magic = bytes(content[:8])
    if magic.startswith(npy.MAGIC_PREFIX):
        return _array_table(read_npy(content), options)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise UnsupportedFormatError(
            "The file is an old .xls workbook, or has a password. Save it as .xlsx or CSV."
        )
    if magic.startswith((b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff")):
        from kentron.tables.frames import read_columnar

        kind: Any = {b"P": "Parquet", b"A": "Arrow"}.get(magic[:1], "Arrow stream")
        return read_columnar(bytes(content), kind, options, most_bytes)
    if magic.startswith(b"PK\x03\x04"):
        from kentron.tables.workbooks import read_workbook

        return read_workbook(bytes(content), options, most_bytes)
    require_memory(
        _BYTES_A_CHARACTER * len(content), "Reading this much text", "Send Parquet or .npy."
    )
    if _JSON.match(content) and not options.encoding:
        return read_json(content, options)  # JSON is UTF-8 by definition
    text = as_utf8(bytes(content), options.encoding)
    if _JSON.match(text):
        return read_json(text, options)
    from kentron.tables.delimited import read_delimited

    return read_delimited(text, options)


def read_npy(content: memoryview) -> NDArray[Any]:
    """A view of the bytes. Nothing is ever unpickled."""
    head = io.BytesIO(content[:_NPY_HEADER_BYTES])
    try:
        read_header = (
            npy.read_array_header_1_0
            if npy.read_magic(head) == (1, 0)
            else npy.read_array_header_2_0
        )
        shape, fortran, dtype = read_header(head)
    except (ValueError, TypeError, SyntaxError, TokenError):
        raise DataError("The .npy file's header is damaged.") from None
    if dtype.hasobject:
        raise DataError("The .npy file holds pickled Python objects. Save an array of numbers.")
    if min(shape, default=1) < 0 or head.tell() + math.prod(shape) * dtype.itemsize != len(content):
        raise DataError(f"The .npy file is cut short, or longer than its shape {shape} allows.")
    return np.ndarray(shape, dtype, content, head.tell(), order="F" if fortran else "C")


def _array_table(array: NDArray[Any], options: ReadOptions) -> Table:
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim == 2):
        raise DataError(f"The array has shape {array.shape}. Reshape it to rows by columns.")
    if not array.nbytes:
        raise DataError("The data has no rows, or no columns.")
    fields = [(name, array[name]) for name in array.dtype.names or ()]
    if not fields:
        array = array.reshape(len(array), -1)
        check_width(array.shape[1])
        long = (
            array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) >= EXACT_INTEGERS
        )
        if array.dtype.kind in "fiub" and not long and not options.na_values:
            single = array.dtype.kind == "f" and array.itemsize <= 4
            return Table.of_matrix(
                np.require(array, np.float32 if single else np.float64, ["C", "A"])
            )
        fields = [("", values) for values in array.T]
    if odd := [
        values.dtype for _, values in fields if values.dtype.kind not in "fiubU" or values.ndim > 1
    ]:
        raise DataError(f"The array holds {odd[0]}. Save real numbers, booleans or text.")
    from kentron.tables.frames import table_of_values

    return table_of_values([(name, values.tolist()) for name, values in fields], options)
