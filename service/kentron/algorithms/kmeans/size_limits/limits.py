"""The limits on a cluster's size, and the arithmetic that shows which cannot be met."""

import math
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.errors import DataError, OptionError, counted

ROUNDING = 1e-12  # of a sum of weights, so that ten rows of 0.1 meet a limit of 1


class NoSolutionError(DataError):
    """The limits pass the arithmetic, but the search found no way to share out the weights."""


class Limits(NamedTuple):
    low: float
    high: float

    def admit(self, sizes: Floats) -> bool:
        low, high = self.low * (1 - ROUNDING), self.high * (1 + ROUNDING)
        return bool(low <= sizes.min() and sizes.max() <= high)


class SizeRule:
    """The user's limits on the number of rows or, if there are `weights`, on their sum."""

    def __init__(
        self, min_size: float | None, max_size: float | None, count: int, weights: Floats | None
    ) -> None:
        self._min_size, self._max_size = min_size or 0, max_size or math.inf
        self._is_weighted = weights is not None
        positive = np.ones(1) if weights is None else weights[weights > 0]
        self._count = count if weights is None else len(positive)
        self._total = float(count if weights is None else positive.sum())
        # No cluster is empty, so each has at least the lightest row.
        low, high = max(self._min_size, positive.min()), min(self._max_size, self._total)
        if self._total < 2**53 and (positive == np.rint(positive)).all():
            step = float(np.gcd.reduce(positive.astype(np.int64)))  # every size is a multiple
            low, high = np.ceil(low / step) * step, high // step * step
        self._limits = Limits(float(low), float(high))
        if (heaviest := positive.max()) > self._max_size:
            raise OptionError(
                f"`max_size` is {_shown(self._max_size)}, but one row alone counts for "
                f"{_shown(heaviest)}, and a row cannot be split. Raise `max_size`."
            )

    def possible_ks(self) -> range:
        """Return each k that the arithmetic allows, or raise if there is none."""
        fewest, most = self._fewest(), self._most()
        if not most:
            self.limits_for(1)
        if fewest > most:
            raise OptionError(
                f"No k meets the size limits: with {self._whole()}, `max_size` "
                f"{_shown(self._max_size)} needs at least {counted(fewest, 'cluster')}, and "
                f"`min_size` {_shown(self._min_size)} allows at most {most:,}. Widen them."
            )
        return range(fewest, most + 1)

    def limits_for(self, k: int) -> Limits:
        """Return the tightest limits that follow for k clusters, or raise if they cannot be met."""
        (low, high), total, clusters = self._limits, self._total, counted(k, "cluster")
        if k < (fewest := self._fewest()):
            raise OptionError(
                f"`max_size` cannot be met: {clusters} × {_shown(high)} = {_shown(k * high)}, "
                f"which is less than {self._whole()}. Raise `max_size`, or `k` to {fewest:,}."
            )
        if k > (most := self._most()):
            advice = f", or `k` to {most:,}" if most else ""
            raise OptionError(
                f"`min_size` cannot be met: {clusters} × {_shown(low)} = {_shown(k * low)}, "
                f"which is more than {self._whole()}. Lower `min_size`{advice}."
            )
        slack = ROUNDING * total * (low != int(low) or high != int(high) or total != int(total))
        least, greatest = total - (k - 1) * high - slack, total - (k - 1) * low + slack
        return Limits(max(low, least), min(high, greatest))

    def not_found(self, k: int) -> NoSolutionError:
        low, high = map(_shown, self._limits)
        return NoSolutionError(
            f"No solution was found that shares {self._whole()} among {counted(k, 'cluster')} of "
            f"{low} to {high} each. Rows cannot be split, so there may be none. Widen `min_size` "
            "and `max_size`, or change `k`."
        )

    def _fewest(self) -> int:
        return math.ceil(self._total / self._limits.high * (1 - ROUNDING / 2))

    def _most(self) -> int:
        return math.floor(min(self._total / self._limits.low * (1 + ROUNDING / 2), 2**53))

    def _whole(self) -> str:
        if self._is_weighted:
            return f"the total weight of {_shown(self._total)}"
        return f"the {counted(self._count, 'row')} used"


def _shown(amount: float) -> str:
    return f"{amount:,.12g}"
