"""Reading SciPy's sparse matrices and Matrix Market files, as dense arrays."""

import io
import math
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
from numpy.typing import NDArray

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError

_BYTES_PER_CELL = 16  # in its own type, and as float64
_BYTES_PER_ENTRY = 24  # a value and two indexes


def read_matrix_market(content: bytes) -> NDArray[Any]:
    content += b"\n"  # SciPy's parser crashes on a malformed last line that has no line end
    try:
        height, width, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
        _require_room((height, width), entries)
        matrix = scipy.io.mmread(io.BytesIO(content), spmatrix=False)
    except (ValueError, OverflowError, RuntimeError) as error:
        raise DataError(f"The Matrix Market file cannot be read: {error}") from None
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def read_sparse_npz(content: bytes) -> NDArray[Any]:
    """Read what `scipy.sparse.save_npz` wrote. Nothing is ever unpickled."""
    try:
        matrix: Any = scipy.sparse.load_npz(io.BytesIO(content))
        _require_room(matrix.shape, 0)
        if hasattr(matrix, "check_format"):  # `toarray` would write wherever a bad index points
            matrix.check_format(full_check=True)
        dense: NDArray[Any] = matrix.toarray()
    except ValueError, TypeError, KeyError, AttributeError, ArithmeticError, MemoryError:
        raise DataError("The .npz file is not a valid sparse matrix.") from None
    return dense


def _require_room(shape: tuple[int, ...], entries: int) -> None:
    size = _BYTES_PER_CELL * math.prod(shape) + _BYTES_PER_ENTRY * entries
    work = f"A matrix of {' × '.join(f'{length:,}' for length in shape)}, once it is dense,"
    require_memory(size, work, "Reduce its columns first, for example by a truncated SVD.")
