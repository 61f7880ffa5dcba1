"""One-hot coding of the columns of a matrix that hold category codes."""

import numpy as np

from kentron.algorithms.arrays import Floats, Indices, Matrix
from kentron.algorithms.matrix.rows import Rows, as_rows, cell_of
from kentron.algorithms.runtime.compiler import kernel, unsigned
from kentron.algorithms.runtime.execution import parallel_for


def one_hot(codes: Matrix, starts: Indices, hot_values: Floats) -> Floats:
    """Give column j the columns from `starts[j]` to `starts[j + 1]` of the result.

    A column whose hot value is NaN is copied. A missing code makes all its columns missing.
    """
    expanded = np.zeros((len(codes), starts[-1]))
    work = 4 * codes.size + 2 * expanded.size
    parallel_for(_expand, len(codes), work, as_rows(codes), starts, hot_values, expanded)
    return expanded


@kernel
def _expand(
    codes: Rows, starts: Indices, hot_values: Floats, expanded: Floats, start: int, stop: int
) -> None:
    for row in range(start, stop):
        for column in range(codes.width):
            code, first = cell_of(codes, row, column), unsigned(starts[column])
            if np.isnan(hot_values[column]):
                expanded[row, first] = code
            elif not 0 <= code < starts[column + 1] - starts[column]:
                expanded[row, first : starts[column + 1]] = np.nan
            else:
                expanded[row, first + unsigned(code)] = hot_values[column]
