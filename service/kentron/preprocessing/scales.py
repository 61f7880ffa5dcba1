"""Putting columns on a common scale, and when that is done by default."""

import re
from collections.abc import Callable

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.matrix.columns import ColumnStats
from kentron.errors import DataError, quoted
from kentron.preprocessing.features import Feature
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.schemas.options import Scale

_MAX_SPREAD_RATIO = 5  # beyond it, one column counts over 25 times as much as another
_NUMBERED = re.compile(r"(.*?)\d+")
_COORDINATES = ({"x", "y", "z"}, {"lat", "latitude", "lon", "long", "lng", "longitude"})


def reason_to_scale(features: list[Feature], stats: ColumnStats, named: bool) -> str | None:
    """Why the columns should be z-scored, in words for a notice, or None if they should not."""
    numbers = [at for at, feature in enumerate(features) if not feature.is_category]
    if numbers and len(numbers) < len(features):
        return "the table mixes numbers and categories"
    if coordinates := sum(feature.is_coordinate for feature in features):
        return "the table mixes places and other numbers" if coordinates < len(features) else None
    if not named or _share_a_unit([feature.name for feature in features]):
        return None
    if len(varying := [at for at in numbers if stats.deviation[at] > 0]) < 2:
        return None
    widest, narrowest = (pick(varying, key=lambda at: stats.deviation[at]) for pick in (max, min))
    if stats.deviation[widest] <= _MAX_SPREAD_RATIO * stats.deviation[narrowest]:
        return None
    ratio = float(stats.deviation[widest]) / float(stats.deviation[narrowest])
    wide, narrow = (quoted(features[at].name) for at in (widest, narrowest))
    return f"{wide} spreads {ratio:,.0f} times as widely as {narrow}"


def _share_a_unit(names: list[str]) -> bool:
    """Numbered names, such as pixel1 and pixel2, and coordinates suggest a common unit."""
    folded = {name.casefold() for name in names}
    stems = {match[1] if (match := _NUMBERED.fullmatch(name)) else None for name in folded}
    return (len(stems) == 1 and None not in stems) or any(folded <= axes for axes in _COORDINATES)


def fit_scales(
    scales: list[Scale],
    stats: ColumnStats,
    quartiles: Callable[[], Floats],
    preprocessor: Preprocessor,
) -> tuple[Floats, Floats]:
    """What to subtract from each column and what to divide it by. A constant column becomes 0."""
    features = preprocessor.features
    shifts, spreads = np.zeros(len(features)), np.ones(len(features))
    for scale in set(scales) - {"none"}:
        wanted = np.array([own == scale for own in scales])
        with np.errstate(over="ignore"):
            shift, spread = _shift_and_spread(scale, stats, quartiles)
        shifts[wanted], spreads[wanted] = shift[wanted], spread[wanted]
    if not (is_finite := np.isfinite(spreads)).all():
        name = features[int(is_finite.argmin())].name
        raise DataError(f"Column {quoted(name)} has values too large to scale. Remove them.")
    for place in preprocessor.places:  # one divisor for both axes keeps a place's shape
        spreads[place.columns] = spreads[place.columns].max()
    return np.where(np.isfinite(shifts), shifts, 0.0), np.where(spreads > 0, spreads, 1.0)


def _shift_and_spread(
    scale: Scale, stats: ColumnStats, quartiles: Callable[[], Floats]
) -> tuple[Floats, Floats]:
    if scale == "minmax":
        return stats.low, stats.high - stats.low
    if scale == "robust":
        low, median, high = quartiles()
        return median, np.where(high > low, high - low, stats.deviation)  # if the IQR is 0
    return stats.mean, stats.deviation
