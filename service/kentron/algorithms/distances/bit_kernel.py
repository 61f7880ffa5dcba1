"""Simple matching and Jaccard on rows packed 64 columns to a word."""

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.runtime.compiler import kernel, whole
from kentron.algorithms.runtime.vectors import (
    WIDE_LANES,
    as_floats,
    broadcast,
    count_ones,
    load,
    store_wide,
    where,
)

Words = NDArray[np.int64]


def as_words(values: Matrix) -> Words:
    packed = np.packbits(values != 0, axis=1)
    return np.ascontiguousarray(np.pad(packed, [(0, 0), (0, -packed.shape[1] % 8)])).view(np.int64)


@kernel
def count_mismatches(queries: Words, panels: Words, first: int, columns: int, out: Floats) -> None:
    """The share of bits that differ: of all `columns`, or if that is 0, of those set in either."""
    height, width = out.shape
    lanes = panels.shape[2]
    for row in range(height):
        for at in range(0, width, WIDE_LANES):
            panel, lane = (first + at) // lanes, (first + at) % lanes
            differing = either = broadcast(whole(0))
            for word in range(queries.shape[1]):
                others = load(panels, (panel, word, lane))
                differing = differing + count_ones(others ^ queries[row, word])
                either = either + count_ones(others | queries[row, word])
            among = broadcast(np.float64(columns)) if columns else as_floats(either)
            shares = where(among > 0.0, as_floats(differing) / among, 0.0)
            store_wide(out, (row, at), shares, min(width - at, WIDE_LANES))
