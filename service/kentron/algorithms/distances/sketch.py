"""Fast distances with a proven error, for deciding which exact ones are needed.

Rows are moved to the data's middle, scaled, and rounded: to float32 when they are narrow, and
to int16 times a unit of the row's own when they are wide. Rounding and float32 arithmetic change
|x|² + |c|² - 2 x·c by at most one term for x plus one for c. Norms are stored already lowered by
their term, so a tile gives lower bounds, and adding both `slack`s gives upper bounds.

A gap is sketched as 0, and the center's square in that column is taken back out of the distance.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Flags, Floats, Listed, Singles
from kentron.algorithms.distances.tile import dot_tile
from kentron.algorithms.matrix.columns import typical_frame
from kentron.algorithms.matrix.rows import Rows, aligned, cells_of, gaps_of, zero_at_gaps
from kentron.algorithms.runtime.compiler import inlined, kernel
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.memory import spillable_zeros
from kentron.algorithms.runtime.vectors import (
    TAGS,
    WIDE_LANES,
    Vector,
    absolute,
    broadcast,
    lane_minimum,
    lane_sum,
    load,
    load_wide,
    lowest_bit,
    minimum,
    multiply_add,
    rounded,
    scratch,
    store,
    store_wide,
)

# The norm of a row that is out of float32's range: it is bounded by 0 and infinity.
UNSKETCHED = np.float32(-(2.0**120))
_VACANT = np.float32(2.0**124)
_LARGEST_NORM = 2.0**100
_UNDERFLOW = 2.0**-100
_ROUNDING = 2.0**-24
_WIDE = range(24, 1 << 20)
# Two rows of this length, and half a unit more in each cell, have a product within int32.
_LONGEST_INTEGER_ROW = 45_800
_LARGEST_SHORT = 32_767


class Sketch(NamedTuple):
    words: Singles
    shorts: NDArray[np.int16]  # the same memory for wide rows, otherwise empty
    units: Singles  # of wide rows
    norms: Singles
    slack: Singles
    gappy: Flags
    origin: Floats
    scale: float  # a power of two
    has_missing: bool = False


class Panels(NamedTuple):
    """Sketched centers, one to a lane."""

    words: Singles  # panel, word, lane
    factors: Singles  # panel, lane: -2 times the unit
    norms: Singles
    slack: Singles
    squares: Singles  # panel, column, lane, over minus the factor; no columns unless rows have gaps


def sketch_of(rows: Rows) -> Sketch:
    # Any origin and scale give right answers; typical ones give tight bounds.
    origin, scales = typical_frame(rows)
    sketch = blank_sketch(rows.height, origin, float(scales.min()))
    parallel_for(draw, rows.height, rows.height * (2 * rows.width + 8), rows, sketch)
    return sketch._replace(has_missing=True) if sketch.gappy.any() else sketch


def words_in_a_row(width: int) -> int:
    return (width + 1) // 2 if width in _WIDE else width


def blank_sketch(height: int, origin: Floats, scale: float) -> Sketch:
    words = spillable_zeros((height, words_in_a_row(len(origin))), np.float32)
    shorts = words.view(np.int16) if len(origin) in _WIDE else np.empty((0, 0), np.int16)
    units, norms, slack = (
        spillable_zeros((count,), np.float32) for count in (len(shorts), height, height)
    )
    return Sketch(
        words, shorts, units, norms, slack, spillable_zeros((height,), np.bool_), origin, scale
    )


def vacant_panels(sketch: Sketch, count: int, lanes: int) -> Panels:
    return Panels(
        aligned((count, sketch.words.shape[1], lanes), np.float32),
        np.zeros((count, lanes), np.float32),
        np.full((count, lanes), _VACANT),
        np.zeros((count, lanes), np.float32),
        np.zeros((count, len(sketch.origin) * sketch.has_missing, lanes), np.float32),
    )


@kernel
def draw(rows: Rows, sketch: Sketch, start: int, stop: int) -> None:
    """Sketch a range of rows."""
    wide = len(sketch.shorts) > 0
    for row in range(start, stop):
        squares, lowest, gaps = broadcast(0.0), broadcast(0.0), 0
        for column in range(0, rows.width, WIDE_LANES):
            cells = _framed(rows, row, column, sketch)
            gaps |= gaps_of(rows, row, column)
            squares = multiply_add(cells, cells, squares)
            if wide:
                lowest = minimum(lowest, absolute(cells) * -1.0)
            else:
                store_wide(sketch.words, (row, column), cells, rows.width - column)
        norm, sketch.gappy[row] = lane_sum(squares), gaps != 0
        if not norm < _LARGEST_NORM:
            sketch.norms[row], sketch.slack[row] = UNSKETCHED, np.inf
            sketch.words[row] = 0
            sketch.units[row : row + 1] = 0
            continue
        if wide:
            error = _quantise(rows, row, sketch, norm, -lane_minimum(lowest))
        else:
            error = rows.width * _ROUNDING * norm
        error += 18 * _ROUNDING * norm + _UNDERFLOW
        sketch.norms[row], sketch.slack[row] = norm - error, 2 * error


@inlined
def _framed(rows: Rows, row: int, column: int, sketch: Sketch) -> Vector:
    origin = load_wide(sketch.origin, column, rows.width - column)
    return zero_at_gaps(cells_of(rows, row, column) - origin) * sketch.scale


@inlined
def _quantise(rows: Rows, row: int, sketch: Sketch, norm: float, largest: float) -> float:
    """Round a row to integers, and return its term of the error.

    With e for what rounding took from x, and f from c, x·c is off by at most
    |e||c| + |f||x| + |e||f|. For any r, 2|e||c| <= |e|²/r + r|c|², which parts the two.
    """
    unit = max(np.sqrt(norm) / _LONGEST_INTEGER_ROW, largest / _LARGEST_SHORT, 2.0**-60)
    sketch.units[row] = unit
    steps, squares = 1 / np.float64(sketch.units[row]), broadcast(0.0)
    for column in range(0, rows.width, WIDE_LANES):
        cells = _framed(rows, row, column, sketch) * steps
        whole = rounded(cells)
        store_wide(sketch.shorts, (row, column), whole, rows.width - column)
        squares = multiply_add(cells - whole, cells - whole, squares)
    lost = lane_sum(squares) / steps**2
    typical = np.sqrt(rows.width / 12) / _LONGEST_INTEGER_ROW
    error: float = lost / typical + typical * norm + lost
    return error


@inlined
def place(sketch: Sketch, row: int, panels: Panels, panel: int, lane: int) -> None:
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
def multiply(sketch: Sketch, listed: Listed, count: int, panel: Singles, products: Singles) -> None:
    """Multiply up to 16 listed rows by a panel. `listed` holds 16 valid rows regardless."""
    if len(sketch.shorts):
        dot_tile(sketch.shorts, listed, count, panel, products)
    else:
        dot_tile(sketch.words, listed, count, panel, products)


@inlined
def skip_gaps(
    rows: Rows, sketch: Sketch, listed: Listed, squares: Singles, products: Singles
) -> None:
    """Add to the listed rows' products what cancels a panel's `squares` at their gaps."""
    lanes, sums = squares.shape[1], scratch(TAGS, np.float64)
    for entry, row in enumerate(listed):
        if not sketch.gappy[row] or sketch.norms[row] == UNSKETCHED:
            continue
        for lane in range(0, lanes, WIDE_LANES):
            store(sums, lane, broadcast(0.0))
        for first in range(0, rows.width, WIDE_LANES):
            gaps = gaps_of(rows, row, first)
            while gaps:
                column = first + lowest_bit(gaps)
                gaps &= gaps - 1
                for lane in range(0, lanes, WIDE_LANES):
                    store(
                        sums,
                        lane,
                        load(sums, lane) + load_wide(squares, (column, lane), WIDE_LANES),
                    )
        steps = 1 / np.float64(sketch.units[row]) if len(sketch.units) else 1.0
        for lane in range(0, lanes, WIDE_LANES):
            at = entry * lanes + lane
            mended = multiply_add(load(sums, lane), steps, load_wide(products, at, WIDE_LANES))
            store_wide(products, at, mended, WIDE_LANES)


@inlined
def lower_bounds(
    sketch: Sketch, row: int, products: Vector, panels: Panels, panel: int, lane: int
) -> Vector:
    """On the squared distances from a row to the 16 centers from `lane` on. May be negative."""
    factors = load(panels.factors, (panel, lane))
    if len(sketch.units):
        factors = factors * sketch.units[row]
    return multiply_add(products, factors, load(panels.norms, (panel, lane)) + sketch.norms[row])
