"""Simple matching and Jaccard on rows packed 64 columns to a word."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.compiler import kernel, whole
from kentron.algorithms.vectors import (
    WIDE_LANES,
    VectorType,
    broadcast,
    call_llvm,
    intrinsic,
    load,
    store_wide,
    where,
)

Words = NDArray[np.int64]


def as_words(values: Matrix) -> Words:
    packed = np.packbits(values != 0, axis=1)
    return np.ascontiguousarray(np.pad(packed, [(0, 0), (0, -packed.shape[1] % 8)])).view(np.int64)


@intrinsic
def count_bits(typing: Any, words: Any, counts: Any) -> Any:
    """`counts`, plus the set bits of each lane of `words`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(
            call_llvm(builder, "ctpop", arguments[0].type, arguments[0]), arguments[1]
        )

    return counts(words, counts), emit


@intrinsic
def as_floats(typing: Any, whole: Any) -> Any:
    vector = VectorType(types.float64)
    return vector(whole), lambda context, builder, _, v: builder.sitofp(
        v[0], context.get_value_type(vector)
    )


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
                differing = count_bits(others ^ queries[row, word], differing)
                either = count_bits(others | queries[row, word], either)
            among = broadcast(np.float64(columns)) if columns else as_floats(either)
            shares = where(among > 0.0, as_floats(differing) / among, 0.0)
            store_wide(out, (row, at), shares, min(width - at, WIDE_LANES))
