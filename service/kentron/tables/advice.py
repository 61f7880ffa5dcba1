"""Notices about traits of the data that often mislead a clustering."""

import numpy as np

from kentron.algorithms.arrays import Flags, Floats
from kentron.algorithms.columns import ColumnStats
from kentron.errors import listed, quoted
from kentron.tables.features import Feature
from kentron.tables.table import Notices

_FEWEST_ROWS = 20
_LARGEST_CODE = 10
_HEAVY_SKEW = 2


def advise(
    features: list[Feature],
    stats: ColumnStats,
    divisors: Floats,
    height: int,
    inferred: set[str],
    notices: Notices,
) -> None:
    """`inferred` names the columns whose type nobody gave."""
    if len(features) < 2:
        return
    numeric = np.array([not feature.is_category for feature in features])

    def names(flags: Flags) -> list[str]:
        return [features[at].name for at in np.flatnonzero(flags & numeric)]

    with np.errstate(all="ignore"):
        spreads = np.where(numeric, stats.deviation / divisors, 0)
        variances = (spreads / spreads.max()) ** 2
        shares = variances / variances.sum()
        span = stats.high - stats.low
    # Of two columns, one always holds over half.
    if numeric.all() and shares.max() > (0.5 if len(features) > 2 else 0.9):
        notices.add(
            "dominant_column",
            f"{quoted(features[int(shares.argmax())].name)} holds {shares.max():.0%} of the "
            "variance, so it mostly decides the clusters. With scale=zscore each column has an "
            "equal say.",
        )
    if height < _FEWEST_ROWS:
        return
    small = (
        stats.whole
        & (stats.low >= 0)
        & (stats.high <= _LARGEST_CODE)
        & (span >= 1)
        & (stats.high > 1)
    )
    if codes := [name for name in names(small) if name in inferred]:
        notices.add(
            "possible_codes",
            f"Only small whole numbers are in {listed(codes)}. If they are codes, set `types` to "
            "nominal or ordinal, or exclude them.",
        )
    if skewed := names(
        (stats.skew > _HEAVY_SKEW) & (stats.low >= 0) & ~(stats.whole & (span <= 1))
    ):
        notices.add(
            "skewed",
            f"Heavy skew in {listed(skewed)}: a few large values may get clusters of their own. "
            "Consider transform=log1p.",
        )
