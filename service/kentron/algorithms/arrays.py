"""Names for the array types that the algorithms exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Matrix = NDArray[np.floating[Any]]
type Labels = NDArray[np.int32]
type Indices = NDArray[np.int64]
type Flags = NDArray[np.bool_]
type RowList = NDArray[np.uint32]  # row indices; unsigned, so numba skips negative wrapping
