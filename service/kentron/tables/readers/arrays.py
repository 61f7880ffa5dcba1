"""Reading NumPy's arrays and .npy files."""

import io
import math
from tokenize import TokenError
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError
from kentron.tables.table import EXACT_INTEGER_LIMIT, Original, ReaderOptions, Table, check_width

NPY_HEADER_BYTES = 1 << 16  # NumPy's own limit of 10,000 is too small for hundreds of fields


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
        except ValueError, TypeError, SyntaxError, TokenError:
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
            table = Table.from_matrix(np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"]))
            table.original = Original(list(array.T), None) if options.verbatim else None
            return table
        fields = [("", values) for values in array.T]
    for _, values in fields:
        if values.dtype.kind not in "fiubU" or values.ndim > 1:
            raise DataError(f"The array holds {values.dtype}. Save real numbers, booleans or text.")
    from kentron.tables.readers.frames import values_table

    return values_table([(name, values.tolist()) for name, values in fields], options)
