"""Rescaling the columns or the rows of a matrix, in float64."""

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.matrix.rows import Rows, as_rows, cells_of, zero_missing
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import WIDE_LANES


def rescaled(values: Matrix, shifts: Floats, divisors: Floats) -> Floats:
    return _rescaled(as_rows(values), shifts, divisors)


def _rescaled(rows: Rows, shifts: Floats, divisors: Floats) -> Floats:
    scaled = np.empty((rows.height, rows.width))
    parallel_for(_rescale, rows.height, 4 * scaled.size, rows, shifts, divisors, scaled)
    return scaled


@kernel
def _rescale(
    rows: Rows, shifts: Floats, divisors: Floats, scaled: Floats, start: int, stop: int
) -> None:
    for row in range(start, stop):
        for column in range(0, rows.width, WIDE_LANES):
            count = rows.width - column
            cells = cells_of(rows, row, column) - simd.load_wide(shifts, column, count)
            cells = cells / simd.load_wide(divisors, column, count)
            simd.store_wide(scaled, (row, column), cells, count)


def unit_rows(values: Matrix) -> tuple[Floats, Flags]:
    """Return the rows scaled to length 1, and which of them are nonzero. NaN stays NaN."""
    factors, width = inverse_lengths(values), values.shape[1]
    return _rescaled(as_rows(values, None, factors), np.zeros(width), np.ones(width)), factors > 0


def inverse_lengths(values: Matrix) -> Floats:
    """Return 1 / length for each row, or 0 for a row of zeros."""
    factors = np.empty(len(values))
    parallel_for(_invert_lengths, len(values), 2 * values.size, as_rows(values), factors)
    return factors


@kernel
def _invert_lengths(rows: Rows, factors: Floats, start: int, stop: int) -> None:
    for row in range(start, stop):
        largest = squares = simd.broadcast(0.0)
        for column in range(0, rows.width, WIDE_LANES):
            magnitudes = simd.absolute(cells_of(rows, row, column))
            largest = simd.where(magnitudes > largest, magnitudes, largest)
        peak = -simd.lane_minimum(largest * -1.0)
        shrink = 1 / max(peak, 1e-300)  # keeps the squares from overflowing or underflowing
        for column in range(0, rows.width, WIDE_LANES):
            cells = zero_missing(cells_of(rows, row, column) * shrink)
            squares = simd.multiply_add(cells, cells, squares)
        factors[row] = shrink / np.sqrt(simd.lane_sum(squares)) if peak > 0 else 0.0
