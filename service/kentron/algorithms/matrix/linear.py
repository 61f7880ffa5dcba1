"""Linear algebra on tall matrices. BLAS gets fixed blocks, so threads cannot change a sum."""

from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.runtime.execution import parallel_for

_BLOCK_ROWS = 2048  # rows per BLAS call, which bounds the size of the centered copy
_MAX_PARTS = 8  # few, because each part holds a (columns, columns) sum


class PrincipalComponents(NamedTuple):
    mean: Floats
    axes: Floats  # (components, columns)
    shares: Floats  # the fraction of the variance that each component explains


def scatter_matrix(values: Matrix, mean: Floats, weights: Floats | None) -> Floats:
    """Return Σ weight · (row - mean)ᵀ (row - mean)."""
    height, width = values.shape
    parts = np.zeros((min(_MAX_PARTS, height // max(_BLOCK_ROWS, 2 * width) + 1), width, width))

    def run(start: int, stop: int) -> None:
        for part in range(start, stop):
            for top in range(part * _BLOCK_ROWS, height, len(parts) * _BLOCK_ROWS):
                block = values[top : top + _BLOCK_ROWS] - mean
                if weights is not None:
                    block *= np.sqrt(weights[top : top + _BLOCK_ROWS, None])
                parts[part] += block.T @ block

    parallel_for(run, len(parts), values.size * (4 + width / 32))
    return np.asarray(parts.sum(axis=0))


def principal_components(
    values: Matrix, mean: Floats, weights: Floats | None, wanted: int | float
) -> PrincipalComponents:
    """`wanted` is a number of components, or the fraction of the variance to explain."""
    if len(values) >= values.shape[1]:
        variances, vectors = np.linalg.eigh(scatter_matrix(values, mean, weights))
        variances, axes = np.maximum(variances[::-1], 0), vectors.T[::-1]
    else:
        roots = 1.0 if weights is None else np.sqrt(weights[:, None])
        _, singular, axes = np.linalg.svd((values - mean) * roots, full_matrices=False)
        variances = singular**2
    shares = variances / (variances.sum() or 1)
    count = wanted
    if not isinstance(count, int):
        count = int(shares.cumsum().searchsorted(wanted - 1e-12)) + 1
    axes = axes[:count]
    # The sign of an axis is arbitrary, so its largest entry is made positive for repeatability.
    signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    return PrincipalComponents(mean, axes * signs, shares[:count])


def project(values: Matrix, mean: Floats, axes: Floats) -> Floats:
    scores = np.empty((len(values), len(axes)))

    def run(start: int, stop: int) -> None:
        for top in range(start * _BLOCK_ROWS, stop * _BLOCK_ROWS, _BLOCK_ROWS):
            block = slice(top, top + _BLOCK_ROWS)
            np.matmul(values[block] - mean, axes.T, out=scores[block])

    parallel_for(run, -(-len(values) // _BLOCK_ROWS), values.size * (3 + len(axes) / 16))
    return scores
