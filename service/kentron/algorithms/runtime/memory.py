"""Memory limits: refuse work that would not fit, and back long-lived arrays with disk."""

import math

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.runtime.execution import current_control
from kentron.errors import TooLargeError

_MIN_SPILL_BYTES = 1 << 18  # smaller arrays are not worth a memory mapping each


def require_memory(size: float, work: str, alternative: str) -> None:
    """As `check_size`, and then reserve the bytes if other computations share the limit."""
    check_size(size, work, alternative)
    if reserve := current_control().reserve:
        reserve(size)


def check_size(size: float, work: str, alternative: str) -> None:
    """Raise if `size` bytes exceed the limit. The message names `work` and an `alternative`."""
    if size > (limit := current_control().memory):
        needed, allowed = _format_bytes(size), _format_bytes(limit)
        raise TooLargeError(
            f"{work} needs about {needed} of memory, and a job may use {allowed}. {alternative}"
        )


def spillable_zeros[Scalar: np.generic](
    shape: tuple[int, ...], dtype: type[Scalar]
) -> NDArray[Scalar]:
    """Return zeros that are backed by disk if they are large and `Control.spill` is set."""
    if spill := current_control().spill:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size >= _MIN_SPILL_BYTES:
            return np.ndarray(shape, dtype, spill(size))
    return np.zeros(shape, dtype)


def spillable_copy[Scalar: np.generic](array: NDArray[Scalar]) -> NDArray[Scalar]:
    """Return a copy in `spillable_zeros`, or the array itself if spilling is off."""
    if not current_control().spill:
        return array
    copy = spillable_zeros(array.shape, array.dtype.type)
    copy[:] = array
    return copy


def _format_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
