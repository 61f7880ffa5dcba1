"""Dense operations on tall blocks of vectors, (rows, vectors), in place and on all threads.

BLAS gets fixed slices of rows, and sums go in fixed parts, so threads cannot change a result.
"""

from collections.abc import Callable

import numpy as np

from kentron.algorithms.arrays import Floats, Indices
from kentron.algorithms.matrix.rows import dot
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.execution import check_cancelled, parallel_for

_SLICE_ROWS = 512  # enough to run BLAS at full speed, and few enough to stay in the cache
_MAX_PARTS = 8  # few, because each part holds a sum of its own


def each_slice(block: Floats, step: Callable[[slice], Floats | None]) -> Floats:
    """Call `step` on slices that cover the block's rows, and add up what it returns."""
    slices = -(-len(block) // _SLICE_ROWS)
    sums: list[Floats | float] = [0.0] * min(slices, _MAX_PARTS)

    def run(start: int, stop: int) -> None:
        for part in range(start, stop):
            for index in range(slices * part // len(sums), slices * (part + 1) // len(sums)):
                term = step(slice(index * _SLICE_ROWS, (index + 1) * _SLICE_ROWS))
                if term is not None:
                    sums[part] += term

    parallel_for(run, len(sums), block.size * (2 + block.shape[1] / 16))
    return np.asarray(sum(sums))


def inner_products(left: Floats, right: Floats) -> Floats:
    return each_slice(left, lambda rows: left[rows].T @ right[rows])


def pivot_rows(vectors: Floats) -> Indices:
    """Return the pivots of a QR decomposition of the transpose, one for each vector.

    Each is the row farthest from the span of those before it. That distance only falls as the span
    grows, so a row is brought up to date only when it might be the farthest (Minoux 1978).
    """
    count = vectors.shape[1]
    squares, applied = np.einsum("ij,ij->i", vectors, vectors), np.zeros(len(vectors), np.int64)
    pivots, axes = np.empty(count, np.int64), np.empty((count, count))
    for step in range(count):
        check_cancelled()
        pivots[step] = _farthest_row(vectors, axes[:step], squares, applied)
        axis = vectors[pivots[step]]
        for _ in range(2):  # a second pass of Gram-Schmidt removes the rounding error of the first
            axis = axis - axes[:step] @ axis @ axes[:step]
        axes[step] = axis / np.linalg.norm(axis)
    return pivots


@kernel
def _farthest_row(vectors: Floats, axes: Floats, squares: Floats, applied: Indices) -> int:
    """`squares` has each row's squared distance from the span of its first `applied` axes."""
    farthest, largest = 0, -np.inf
    for row in range(len(vectors)):
        while squares[row] > largest and applied[row] < len(axes):
            squares[row] -= dot(vectors[row], axes[applied[row]]) ** 2
            applied[row] += 1
        if squares[row] > largest:
            farthest, largest = row, squares[row]
    return farthest
