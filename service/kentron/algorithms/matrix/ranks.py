"""Exact order statistics of values that lie in several places, from counts alone.

Each value's bits, arranged to sort as the values do, are found four at a time (radix selection).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Matrix

Keys: TypeAlias = NDArray[np.uint64]

_BITS = 4
_SIGN = np.uint64(1 << 63)


def sorted_keys(values: Matrix) -> Keys:
    """Gaps are left out."""
    bits = values[~np.isnan(values)].astype(np.float64).view(np.uint64)
    return np.sort(np.where(bits & _SIGN, ~bits, bits | _SIGN))


def values_at(ranks: Indices, count_up_to: Callable[[Keys], Indices]) -> Floats:
    """Ranks start at 0. `count_up_to` counts the keys that are at most each given one; its argument
    has the shape of `ranks` and one more axis.
    """
    keys, digits = np.zeros(ranks.shape, np.uint64), np.arange(1 << _BITS, dtype=np.uint64)
    for shift in range(64 - _BITS, -1, -_BITS):
        ceilings = keys[..., None] | digits << np.uint64(shift) | np.uint64((1 << shift) - 1)
        keys |= digits[(count_up_to(ceilings) > ranks[..., None]).argmax(axis=-1)] << np.uint64(
            shift
        )
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
