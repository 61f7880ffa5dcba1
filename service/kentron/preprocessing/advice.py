"""Notices about traits of the data that often mislead a clustering."""

import math
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.matrix.columns import ColumnStats
from kentron.errors import listed, quoted
from kentron.preprocessing.features import Feature
from kentron.tables.table import Notices

_MIN_ROWS = 20  # fewer say little about a column's distribution
_MAX_CODE = 10  # ratings and category codes seldom go higher
_HEAVY_SKEW = 2  # the skewness of an exponential distribution


class _Column(NamedTuple):
    name: str
    low: float
    high: float
    is_integer: bool
    skew: float

    @property
    def may_be_codes(self) -> bool:
        return self.is_integer and 0 <= self.low < self.high and 1 < self.high <= _MAX_CODE

    @property
    def is_skewed(self) -> bool:
        is_flag = self.is_integer and self.high - self.low <= 1
        return self.skew > _HEAVY_SKEW and self.low >= 0 and not is_flag


def advise(
    features: list[Feature],
    stats: ColumnStats,
    divisors: Floats,
    height: int,
    inferred: set[str],
    notices: Notices,
) -> None:
    """Add the notices that apply. `inferred` names the columns that are not in `types`."""
    if len(features) < 2 or all(feature.is_coordinate for feature in features):
        return
    facts = (each.tolist() for each in (stats.low, stats.high, stats.is_integer, stats.skew))
    described = zip(features, *facts, strict=True)
    columns = [
        _Column(feature.name, *own) for feature, *own in described if not feature.is_category
    ]
    if len(columns) == len(features):
        with np.errstate(all="ignore"):
            _advise_on_dominance(features, (stats.deviation / divisors).tolist(), notices)
    if height < _MIN_ROWS:
        return
    if codes := [each.name for each in columns if each.name in inferred and each.may_be_codes]:
        notices.add(
            "possible_codes",
            f"Only small whole numbers are in {listed(codes)}. If they are codes, set `types` to "
            "nominal or ordinal, or exclude them.",
        )
    if skewed := [each.name for each in columns if each.is_skewed]:
        notices.add(
            "skewed",
            f"Heavy skew in {listed(skewed)}: a few large values may get clusters of their own. "
            "Consider transform=log1p.",
        )


def _advise_on_dominance(features: list[Feature], spreads: list[float], notices: Notices) -> None:
    widest = max(spreads)
    share = widest and (widest / math.hypot(*spreads)) ** 2
    # The bar is higher for two columns, since one of them always holds over half.
    if share > (0.5 if len(features) > 2 else 0.9):
        notices.add(
            "dominant_column",
            f"{quoted(features[spreads.index(widest)].name)} holds {share:.0%} of the variance, so "
            "it mostly decides the clusters. With scale=zscore each column has an equal say.",
        )
