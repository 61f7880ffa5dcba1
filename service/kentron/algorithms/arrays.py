"""Names for the array types that the algorithms exchange."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Scalar = TypeVar("Scalar", bound=np.generic)
Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Matrix: TypeAlias = NDArray[np.floating[Any]]
Labels: TypeAlias = NDArray[np.int32]
Indices: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
RowList: TypeAlias = NDArray[np.uint32]  # row indices; unsigned, so numba skips negative wrapping
