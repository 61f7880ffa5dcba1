"""Work whose memory would not fit is refused before it starts, or is kept on a disk."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.runtime.execution import current_control
from kentron.errors import TooLargeError

Scalar = TypeVar("Scalar", bound=np.generic)

_WORTH_SPILLING_BYTES = 1 << 18


def require_memory(size: float, work: str, alternative: str) -> None:
    if size > (limit := current_control().memory):
        raise TooLargeError(
            f"{work} needs about {_spelt(size)} of memory, and a job may use {_spelt(limit)}. "
            f"{alternative}"
        )


def spillable_zeros(shape: tuple[int, ...], dtype: type[Scalar]) -> NDArray[Scalar]:
    """Zeros, for an array that a partition keeps from one step to the next."""
    if spill := current_control().spill:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size >= _WORTH_SPILLING_BYTES:
            return np.ndarray(shape, dtype, spill(size))
    return np.zeros(shape, dtype)


def spillable_copy(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """The array, or its copy among the lasting ones."""
    if not current_control().spill:
        return array
    copy = spillable_zeros(array.shape, array.dtype.type)
    copy[:] = array
    return copy


def _spelt(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
