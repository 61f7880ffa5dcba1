"""Exact order statistics of values that are spread over partitions, by radix selection.

Each value maps to an integer key that sorts the same way. Counting finds a key digit by digit.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Matrix

type Keys = NDArray[np.uint64]

_BITS = 4  # per digit: 16 rounds of counting, with 16 candidate keys per rank in each
_SIGN = np.uint64(1 << 63)


def sorted_keys(values: Matrix) -> Keys:
    """Return the keys of the values that are not missing, in ascending order."""
    bits = values[~np.isnan(values)].astype(np.float64).view(np.uint64)
    return np.sort(np.where(bits & _SIGN, ~bits, bits | _SIGN))


def values_at_ranks(ranks: Indices, count_up_to: Callable[[Keys], Indices]) -> Floats:
    """Return the values at zero-based `ranks`. `count_up_to` gets keys of shape (*ranks.shape, 16),
    and returns for each how many of the data's keys are less than or equal to it.
    """
    keys, digits = np.zeros(ranks.shape, np.uint64), np.arange(1 << _BITS, dtype=np.uint64)
    for shift in range(64 - _BITS, -1, -_BITS):
        ceilings = keys[..., None] | digits << np.uint64(shift) | np.uint64((1 << shift) - 1)
        chosen = (count_up_to(ceilings) > ranks[..., None]).argmax(axis=-1)
        keys |= digits[chosen] << np.uint64(shift)
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
