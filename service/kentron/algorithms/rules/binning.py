"""Cuts a column into bins whose edges are round, so that every threshold of a tree is round."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Matrix
from kentron.algorithms.runtime.compiler import kernel, unsigned

type Bins = NDArray[np.uint16]
type Rounding = Callable[[Floats, Floats], Floats]

GAP = 0  # the bin of missing values; the others count from 1
MAX_BINS = 1024  # a small table gets an edge between all its values, since each row counts
_FEW_ROWS = 4096  # among more, a row counts for little, and the quantiles of this many are close
_COARSE_BINS = 128  # for those; a threshold is then off by about 0.2% of the rows
_DIGITS, _TINY = 13, 1e-290  # these survive a division, whose divisor must not underflow
_TIME_UNITS = ("Y", "M", "D", "h", "m", "s", "ms")


def round_numbers(low: Floats, high: Floats) -> Floats:
    """Return the roundest number in each interval (low, high].

    An interval holds a multiple of the power of ten below its width, and at most one of the next.
    """
    with np.errstate(all="ignore"):  # what overflows is outside its interval, and so is not taken
        powers, middle, best = np.floor(np.log10(high - low)), low / 2 + high / 2, high
        scale = 10.0 ** np.abs(powers)  # unlike a negative power of ten, this is exact
        units = np.where(powers < 0, middle * scale, middle / scale)
        for step in (1, 5, 10):
            for nearest in (np.ceil(units / step), np.rint(units / step)):
                number = np.where(powers < 0, nearest * step / scale, nearest * step * scale)
                best = np.where((low < number) & (number <= high), number, best)
    return best + 0.0  # without a sign on zero


def round_times(low: Floats, high: Floats) -> Floats:
    """As `round_numbers`, for whole milliseconds since 1970. The start of a year is roundest."""
    best = high
    for unit in reversed(_TIME_UNITS):
        start = _start_of(unit, high)
        best = np.where(start > low, start, best)
    return best


def number_roundness(numbers: Floats) -> Floats:
    """Return the place of each number's last digit that is not 0, and a half more if it is a 5."""
    places = np.floor(np.log10(np.abs(numbers).clip(_TINY))) - _DIGITS
    digits = np.rint(np.abs(numbers) / 10**places).astype(np.int64)
    for step in (1, 2):  # a number ends in 5 if twice it has one more zero at its end
        places += (step * digits[:, None] % 10 ** np.arange(1, _DIGITS + 2) == 0).sum(axis=1) / 2
    return np.where(numbers == 0, np.inf, places)


def time_roundness(times: Floats) -> Floats:
    return np.sum([_start_of(unit, times) == times for unit in _TIME_UNITS], 0, np.float64)


def _start_of(unit: str, times: Floats) -> Floats:
    return times.astype("M8[ms]").astype(f"M8[{unit}]").astype("M8[ms]").astype(np.float64)


def bin_edges(values: Matrix, rounding: Rounding) -> Floats:
    """Return ascending edges: one between any two values, or if they are many, two quantiles."""
    is_small = len(values) <= _FEW_ROWS
    limit = (MAX_BINS if is_small else _COARSE_BINS) - 1
    if not is_small:
        # The extremes stand for the rows that a sample misses, which may be a cluster of their own.
        ends = np.fmin.reduce(values), np.fmax.reduce(values)
        values = np.append(values[np.random.default_rng(0).choice(len(values), _FEW_ROWS)], ends)
    ordered = np.sort(values[~np.isnan(values)])
    if len(marks := np.unique(ordered)) > limit:
        inner = np.linspace(1, len(ordered) - 2, limit - 2).astype(int)
        marks = np.unique(ordered[[0, *inner, -1]])
    # In float32, 0.7 is just below the number 0.7, which as an edge would seem to be on its level.
    above = np.nextafter(marks[:-1], marks[1:])
    return rounding(above.astype(np.float64), marks[1:].astype(np.float64))


def binned(values: Matrix, edges: Floats) -> Bins:
    """A value that equals an edge is in the bin above it."""
    padded = np.full(1 << len(edges).bit_length(), np.inf)
    padded[: len(edges)] = edges
    bins = np.empty(len(values), np.uint16)
    _find_bins(np.require(values, np.float64, ["C", "W"]), padded, bins)
    return bins


@kernel
def _find_bins(values: Floats, edges: Floats, bins: Bins) -> None:
    """A binary search without branches, one step for all the values at a time."""
    bins[:] = 0
    step = len(edges) // 2
    while step:
        for row in range(len(values)):
            bins[row] += step * (edges[unsigned(bins[row] + step - 1)] <= values[row])
        step //= 2
    for row in range(len(values)):
        bins[row] = GAP if np.isnan(values[row]) else bins[row] + 1
