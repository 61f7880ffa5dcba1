"""The simple matching and Jaccard distances, on binary rows packed 64 columns to a word."""

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import kernel, signed
from kentron.algorithms.runtime.simd import WIDE_LANES

Words = NDArray[np.int64]


def pack_bits(values: Matrix) -> Words:
    packed = np.packbits(values != 0, axis=1)
    return np.ascontiguousarray(np.pad(packed, [(0, 0), (0, -packed.shape[1] % 8)])).view(np.int64)


@kernel
def mismatch_ratios(queries: Words, panels: Words, first: int, columns: int, out: Floats) -> None:
    """Fill `out` with the number of differing bits, divided by `columns` (simple matching) or, if
    that is 0, by the number of bits set in either row (Jaccard).
    """
    height, width = out.shape
    lanes = panels.shape[2]
    for row in range(height):
        for offset in range(0, width, WIDE_LANES):
            panel, lane = (first + offset) // lanes, (first + offset) % lanes
            differing = either = simd.broadcast(signed(0))
            for word in range(queries.shape[1]):
                others = simd.load(panels, (panel, word, lane))
                differing = differing + simd.count_ones(others ^ queries[row, word])
                either = either + simd.count_ones(others | queries[row, word])
            divisor = simd.broadcast(np.float64(columns)) if columns else simd.as_floats(either)
            ratios = simd.where(divisor > 0.0, simd.as_floats(differing) / divisor, 0.0)
            simd.store_wide(out, (row, offset), ratios, min(width - offset, WIDE_LANES))
