"""How much each column decides a row's cluster, as a sampled Shapley value.

A row is turned into a row of another cluster one column at a time, in random order, and the column
at which it leaves its cluster gets the credit. Shuffling one column would credit none where several
tell the same clusters apart, and comparing means would miss clusters that surround each other.
"""

from collections.abc import Callable

import numpy as np

from kentron.algorithms.arrays import Floats, Labels, Matrix
from kentron.algorithms.matrix.labels import order_by_label
from kentron.algorithms.runtime.execution import report

_MAX_PAIRS, _MIN_PAIRS = 8192, 2048  # the most give each share a standard error under 0.006
_MAX_CELLS = 1 << 21  # lowers the number of pairs beyond 256 columns, to bound the time


def column_importance(
    rows: Matrix, label: Callable[[Matrix], Labels], random: np.random.Generator
) -> Floats:
    """Return shares that sum to 1, or zeros if `label` puts all the rows in one cluster."""
    width = rows.shape[1]
    count = min(_MAX_PAIRS, max(_MIN_PAIRS, _MAX_CELLS // width))
    if len(rows) > count:
        rows = rows[random.choice(len(rows), count, replace=False)]
    labels = label(rows) + 1
    sizes, order = np.bincount(labels), order_by_label(labels)
    if sizes.max() == len(rows):
        return np.zeros(width)
    starts = random.integers(len(rows), size=count)
    own = labels[starts]
    # In `order`, the rows of all other clusters follow a cluster's own, if it wraps around.
    ends = order[(sizes.cumsum()[own] + random.integers(len(rows) - sizes[own])) % len(rows)]
    turns = random.permuted(np.tile(np.arange(width, dtype=np.int32), (count, 1)), axis=1)

    # Bisection: a row is in its cluster with `inside` columns changed, and not with `outside`.
    inside, outside = np.zeros(count, np.int32), np.full(count, width, np.int32)
    first, last, steps = rows[starts], rows[ends], (width - 1).bit_length()
    for step in range(steps):
        report(step / steps)
        middle = (inside + outside) // 2
        stays = label(np.where(turns < middle[:, None], last, first)) + 1 == own
        inside, outside = np.where(stays, middle, inside), np.where(stays, outside, middle)
    return np.asarray((turns == inside[:, None]).mean(axis=0))
