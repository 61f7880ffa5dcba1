"""Generated data."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def blobs(random, count, width, k, spread=8.0):
    """Rows, and the blob of each."""
    truth = np.arange(count) % k
    random.shuffle(truth)
    return random.normal(size=(k, width))[truth] * spread + random.normal(
        size=(count, width)
    ), truth


def with_missing(random, rows, share):
    """Every row and column keeps a value."""
    gaps = random.random(rows.shape) < share
    gaps[np.arange(len(rows)), random.integers(rows.shape[1], size=len(rows))] = False
    gaps[0] = False
    return np.where(gaps, np.nan, rows)


# Each spoils ordinary rows in a way that defeats fast arithmetic.
HARDSHIPS = {
    "none": lambda random, rows: rows,
    "float32": lambda random, rows: rows.astype(np.float32),
    "offset": lambda random, rows: rows + 1e9,
    "two far camps": lambda random, rows: rows + 1e7 * random.choice([-1, 1], (len(rows), 1)),
    "huge": lambda random, rows: rows * 1e120,
    "tiny": lambda random, rows: rows * 1e-90,
    "wild outliers": lambda random, rows: (
        rows * np.where(random.random((len(rows), 1)) < 0.02, 1e40, 1)
    ),
    "one loud column": lambda random, rows: rows * np.r_[1e6, np.ones(rows.shape[1] - 1)],
    "ties": lambda random, rows: np.round(rows / 4),
    "gaps": lambda random, rows: with_missing(random, rows, 0.15),
    "gaps in a loud column": lambda random, rows: with_missing(
        random, HARDSHIPS["one loud column"](random, rows), 0.6
    ),
}


def same_groups(left, right):
    return len(set(zip(left, right, strict=True))) == len(set(left)) == len(set(right))
