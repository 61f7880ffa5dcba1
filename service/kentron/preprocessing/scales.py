"""Putting columns on a common scale, and when that is done by default."""

import re
from collections.abc import Callable

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.matrix.columns import ColumnStats
from kentron.errors import DataError, quoted
from kentron.preprocessing.features import Feature
from kentron.schemas.options import Scale

_MAX_SPREAD_RATIO = 5  # beyond it, one column counts over 25 times as much as another
_NUMBERED = re.compile(r"(.*?)\d+")
_COORDINATES = ({"x", "y", "z"}, {"lat", "latitude", "lon", "long", "lng", "longitude"})


def reason_to_scale(features: list[Feature], stats: ColumnStats, named: bool) -> str | None:
    """Why the columns should be z-scored, in words for a notice, or None if they should not."""
    numbers = [at for at, feature in enumerate(features) if not feature.is_category]
    if numbers and len(numbers) < len(features):
        return "the table mixes numbers and categories"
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


def fit_scale(
    scale: Scale, stats: ColumnStats, quartiles: Callable[[], Floats], features: list[Feature]
) -> tuple[Floats, Floats]:
    """What to subtract from each column and what to divide it by. A constant column becomes 0."""
    if scale == "none":
        return np.zeros(len(features)), np.ones(len(features))
    with np.errstate(over="ignore"):
        shifts, spreads = stats.mean, stats.deviation
        if scale == "minmax":
            shifts, spreads = stats.low, stats.high - stats.low
        elif scale == "robust":
            low, shifts, high = quartiles()
            spreads = np.where(high > low, high - low, stats.deviation)  # if the IQR is 0
    scaled = np.array([feature.is_scaled for feature in features])
    if not np.isfinite(spreads[scaled]).all():
        name = features[int(np.argmax(scaled & ~np.isfinite(spreads)))].name
        raise DataError(f"Column {quoted(name)} has values too large to scale. Remove them.")
    shifts = np.where(scaled & np.isfinite(shifts), shifts, 0.0)
    return shifts, np.where(scaled & (spreads > 0), spreads, 1.0)
