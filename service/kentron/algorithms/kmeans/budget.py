"""How many rows the search samples, and how many trials it can afford on them.

Work is budgeted in estimated processor cycles, so that a machine's speed cannot change an answer.
The budgets trade time for cost; 3e6 cycles are about a millisecond.
"""

from typing import Any

from kentron.algorithms.kmeans.data import KMeansData
from kentron.algorithms.kmeans.hartigan import Hartigan
from kentron.algorithms.kmeans.points import Points, cycles_per_row

_MIN_ROWS = 2048  # a smaller coreset would save little time
_MIN_ROWS_PER_CENTER = 40  # coreset rows; fewer would place a center too noisily
_AMPLE_ROWS_PER_CENTER = 256  # coreset rows that put a mean within 1/16 standard deviation
_AMPLE_ROWS = 8192  # a coreset on which two solutions' costs compare to within about 0.3%
_MIN_THINNING = 32  # a search on so small a share of the rows is as quick as a few full passes
_CORESET_WORK = 2e6  # cycles per pass over a coreset, since the search makes many passes

_BREATHING_WORK = 7e6  # cycles, at one pass per breath; sets the number of breaths
_CORESET_BREATHING_WORK = 1e6  # less, since the later breaths would fit the sample's noise
_MIN_BREATHS, _MAX_BREATHS = 2, 30  # the first gain the most, and later ones next to nothing

SWAPS_PER_CENTER = 10  # swaps pick centers at random, so this leaves few untried
_SWAP_WORK = 2.5e6  # cycles, at one pass per swap; sets the number of swaps
_MAX_HARTIGAN_WORK = 4e6  # cycles per pass; Hartigan has neither bounds nor threads
_MAX_HARTIGAN_ROWS = 4096  # among more, moving single rows gains next to nothing


def pass_work(points: KMeansData[Any], k: int) -> float:
    """Estimate the cycles that it takes to compare every row with every center."""
    return points.count * cycles_per_row(points.width, k)


def coreset_size(points: KMeansData[Any], k: int) -> int:
    affordable = _CORESET_WORK * points.count / pass_work(points, k)
    for_centers = min(_AMPLE_ROWS_PER_CENTER * k, _AMPLE_ROWS)
    ample = max(points.count / _MIN_THINNING, for_centers, _MIN_ROWS)
    return int(max(_MIN_ROWS_PER_CENTER * k, min(affordable, ample)))


def unsampled(points: KMeansData[Any], k: int) -> Points | None:
    """Return all the rows if they are in memory and sampling would save little, else None."""
    is_small = points.count <= 2 * coreset_size(points, k)
    return points if is_small and isinstance(points, Points) else None


def breaths(points: Points, k: int, is_coreset: bool) -> float:
    work = _CORESET_BREATHING_WORK if is_coreset else _BREATHING_WORK
    return min(max(work / pass_work(points, k), _MIN_BREATHS), _MAX_BREATHS)


def swaps(points: Points, k: int) -> float:
    affordable = _SWAP_WORK / Hartigan.pass_work(points, k) if suits_hartigan(points, k) else 0
    return min(SWAPS_PER_CENTER * k, affordable)


def suits_hartigan(points: Points, k: int) -> bool:
    plain = points.fits_float32 and not points.has_missing and not points.spherical
    is_small = points.count <= _MAX_HARTIGAN_ROWS
    return plain and is_small and Hartigan.pass_work(points, k) <= _MAX_HARTIGAN_WORK
