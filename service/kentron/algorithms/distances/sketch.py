"""Low-precision distances with a proven error bound, which decide what to compute exactly.

A sketch is a copy of the rows that is centered, scaled and rounded: to float32 if they are narrow,
or to int16 multiples of a per-row unit if they are wide. Rounding and float32 arithmetic change
|x|² + |c|² - 2 x·c by at most an error term for x plus one for c. The stored norms have their term
subtracted, so a tile gives lower bounds, and adding both rows' `slack` gives upper bounds.

A missing value is sketched as 0, and the center's square in that column is subtracted again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Flags, Floats, RowList, Singles
from kentron.algorithms.distances.tile import dot_tile
from kentron.algorithms.matrix.columns import origin_and_scales
from kentron.algorithms.matrix.rows import Rows, aligned_zeros, cells_of, missing_mask, zero_missing
from kentron.algorithms.runtime import simd
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.memory import spillable_zeros
from kentron.algorithms.runtime.simd import TAGS, WIDE_LANES, Vector

# This norm marks a row beyond float32's range, whose distances are bounded only by 0 and infinity.
UNSKETCHED = np.float32(-(2.0**120))
_EMPTY_NORM = np.float32(2.0**124)  # marks an unused lane: far away, even after adding UNSKETCHED
MAX_NORM = 2.0**100  # the limit on a sketched row's squared length, far below both marks
_UNDERFLOW = 2.0**-100  # an absolute error that covers whatever underflows in float32
_ROUNDOFF = 2.0**-24  # the relative error of one float32 operation
_INT16_WIDTHS = range(24, 1 << 20)  # columns; with more, rounding could overflow the bound below
# Two rows of this length, plus half a unit of rounding in each cell, have a product within int32.
_MAX_INT16_LENGTH = 45_800
_MAX_INT16 = 32_767


class Sketch(NamedTuple):
    words: Singles  # (rows, words); a word is one float32 or two int16
    shorts: NDArray[np.int16]  # the same memory as int16 for wide rows, otherwise empty
    units: Singles  # (rows,): the value of an integer step for wide rows, otherwise empty
    norms: Singles  # (rows,): the squared length minus the error term
    slack: Singles  # (rows,): twice the error term
    incomplete: Flags  # (rows,): whether the row has missing values
    origin: Floats
    scale: float  # a power of two
    has_missing: bool = False


class Panels(NamedTuple):
    """Sketched centers, transposed so that each vector lane holds one center."""

    words: Singles  # (panels, words, lanes)
    factors: Singles  # (panels, lanes): -2 times the unit
    norms: Singles
    slack: Singles
    squares: Singles  # (panels, columns, lanes): cell² / -factor; no columns if none is missing


def frame_of(rows: Rows) -> tuple[Floats, float]:
    """Return an origin and a scale. Any give correct bounds, but typical ones give tight bounds."""
    origin, scales = origin_and_scales(rows)
    return origin, float(scales.min())


def sketch_of(rows: Rows, origin: Floats, scale: float) -> Sketch:
    sketch = empty_sketch(rows.height, origin, scale)
    parallel_for(sketch_rows, rows.height, rows.height * (2 * rows.width + 8), rows, sketch)
    return sketch._replace(has_missing=True) if sketch.incomplete.any() else sketch


def words_per_row(width: int) -> int:
    return (width + 1) // 2 if width in _INT16_WIDTHS else width


def empty_sketch(height: int, origin: Floats, scale: float) -> Sketch:
    words = spillable_zeros((height, words_per_row(len(origin))), np.float32)
    shorts = words.view(np.int16) if len(origin) in _INT16_WIDTHS else np.empty((0, 0), np.int16)
    units = spillable_zeros((len(shorts),), np.float32)
    norms, slack = (spillable_zeros((height,), np.float32) for _ in range(2))
    incomplete = spillable_zeros((height,), np.bool_)
    return Sketch(words, shorts, units, norms, slack, incomplete, origin, scale)


def empty_panels(sketch: Sketch, count: int, lanes: int) -> Panels:
    return Panels(
        aligned_zeros((count, sketch.words.shape[1], lanes), np.float32),
        np.zeros((count, lanes), np.float32),
        np.full((count, lanes), _EMPTY_NORM),
        np.zeros((count, lanes), np.float32),
        np.zeros((count, len(sketch.origin) * sketch.has_missing, lanes), np.float32),
    )


@kernel
def sketch_rows(rows: Rows, sketch: Sketch, start: int, stop: int) -> None:
    """Write the rows from `start` to `stop` into the sketch."""
    wide = len(sketch.shorts) > 0
    for row in range(start, stop):
        squares, lowest, missing = simd.broadcast(0.0), simd.broadcast(0.0), 0
        for column in range(0, rows.width, WIDE_LANES):
            cells = _scaled_cells(rows, row, column, sketch)
            missing |= missing_mask(rows, row, column)
            squares = simd.multiply_add(cells, cells, squares)
            if wide:
                lowest = simd.minimum(lowest, simd.absolute(cells) * -1.0)
            else:
                simd.store_wide(sketch.words, (row, column), cells, rows.width - column)
        norm, sketch.incomplete[row] = simd.lane_sum(squares), missing != 0
        if not norm < MAX_NORM:
            sketch.norms[row], sketch.slack[row] = UNSKETCHED, np.inf
            sketch.words[row] = 0
            sketch.units[row : row + 1] = 0
            continue
        if wide:
            error = _quantise(rows, row, sketch, norm, -simd.lane_minimum(lowest))
        else:
            error = rows.width * _ROUNDOFF * norm
        error += 18 * _ROUNDOFF * norm + _UNDERFLOW
        sketch.norms[row], sketch.slack[row] = norm - error, 2 * error


@inlined
def _scaled_cells(rows: Rows, row: int, column: int, sketch: Sketch) -> Vector:
    origin = simd.load_wide(sketch.origin, column, rows.width - column)
    return zero_missing(cells_of(rows, row, column) - origin) * sketch.scale


@inlined
def _quantise(rows: Rows, row: int, sketch: Sketch, norm: float, largest: float) -> float:
    """Round a row to int16, and return its error term.

    If e and f are the rounding errors of x and c, then x·c is off by at most |e||c| + |f||x| +
    |e||f|. For any ratio r, 2|e||c| <= |e|²/r + r|c|², which separates the two rows' terms.
    """
    unit = max(np.sqrt(norm) / _MAX_INT16_LENGTH, largest / _MAX_INT16, 2.0**-60)
    sketch.units[row] = unit
    per_unit, squares = 1 / np.float64(sketch.units[row]), simd.broadcast(0.0)
    for column in range(0, rows.width, WIDE_LANES):
        cells = _scaled_cells(rows, row, column, sketch) * per_unit
        integers = simd.rounded(cells)
        simd.store_wide(sketch.shorts, (row, column), integers, rows.width - column)
        squares = simd.multiply_add(cells - integers, cells - integers, squares)
    residual = simd.lane_sum(squares) / per_unit**2
    ratio = np.sqrt(rows.width / 12) / _MAX_INT16_LENGTH
    error: float = residual / ratio + ratio * norm + residual
    return error


@inlined
def place_in_panel(sketch: Sketch, row: int, panels: Panels, panel: int, lane: int) -> None:
    """Copy a sketched row into one lane of a panel."""
    for word in range(sketch.words.shape[1]):
        panels.words[panel, word, lane] = sketch.words[row, word]
    panels.factors[panel, lane] = -2 * (sketch.units[row] if len(sketch.units) else 1)
    panels.norms[panel, lane] = sketch.norms[row]
    panels.slack[panel, lane] = sketch.slack[row]
    for column in range(panels.squares.shape[1]):
        if len(sketch.units):
            square = np.float64(sketch.shorts[row, column]) ** 2 * sketch.units[row]
        else:
            square = np.float64(sketch.words[row, column]) ** 2
        panels.squares[panel, column, lane] = square / 2


@inlined
def multiply_panel(
    sketch: Sketch, listed: RowList, count: int, panel: Singles, products: Singles
) -> None:
    """Multiply `count` listed rows by a panel. All 16 entries of `listed` must be valid rows."""
    if len(sketch.shorts):
        dot_tile(sketch.shorts, listed, count, panel, products)
    else:
        dot_tile(sketch.words, listed, count, panel, products)


@inlined
def skip_missing(
    rows: Rows, sketch: Sketch, listed: RowList, squares: Singles, products: Singles
) -> None:
    """Adjust the listed rows' products so that their missing columns add nothing to a distance."""
    lanes, sums = squares.shape[1], simd.scratch(TAGS, np.float64)
    for entry, row in enumerate(listed):
        if not sketch.incomplete[row] or sketch.norms[row] == UNSKETCHED:
            continue
        for lane in range(0, lanes, WIDE_LANES):
            simd.store(sums, lane, simd.broadcast(0.0))
        for first in range(0, rows.width, WIDE_LANES):
            missing = missing_mask(rows, row, first)
            while missing:
                column = first + simd.lowest_bit(missing)
                missing &= missing - 1
                for lane in range(0, lanes, WIDE_LANES):
                    square = simd.load_wide(squares, (column, lane), WIDE_LANES)
                    simd.store(sums, lane, simd.load(sums, lane) + square)
        per_unit = 1 / np.float64(sketch.units[row]) if len(sketch.units) else 1.0
        for lane in range(0, lanes, WIDE_LANES):
            index = entry * lanes + lane
            old = simd.load_wide(products, index, WIDE_LANES)
            adjusted = simd.multiply_add(simd.load(sums, lane), per_unit, old)
            simd.store_wide(products, index, adjusted, WIDE_LANES)


@inlined
def lower_bounds(
    sketch: Sketch, row: int, products: Vector, panels: Panels, panel: int, lane: int
) -> Vector:
    """Bound the squared distances to the 16 centers from `lane` on. A bound may be negative."""
    factors = simd.load(panels.factors, (panel, lane))
    if len(sketch.units):
        factors = factors * sketch.units[row]
    norms = simd.load(panels.norms, (panel, lane)) + sketch.norms[row]
    return simd.multiply_add(products, factors, norms)
