"""Putting columns on a common scale, and when that is done by default."""

import re

import numpy as np

from kentron.algorithms.arrays import Floats
from kentron.algorithms.matrix.columns import ColumnStats
from kentron.errors import DataError, quoted
from kentron.preprocessing.features import Feature
from kentron.preprocessing.per_column import per_feature
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.quantiles import quartiles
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


def fit_scales(prepared: Prepared, height: int, reason: str | None) -> Scale | dict[str, Scale]:
    """Fit the shifts and divisors, and return the option `scale` that gives them."""
    preprocessor, stats, given = prepared.preprocessor, prepared.stats, prepared.options.scale
    features = preprocessor.features
    chosen = per_feature(prepared, "scale", given, lambda feature: feature.is_scaled)
    defaults = _default_scales(prepared, chosen, reason)
    scales: list[Scale] = [
        (own or default) if feature.is_scaled else "none"
        for feature, own, default in zip(features, chosen, defaults, strict=True)
    ]
    preprocessor.shifts, preprocessor.divisors = _shifts_and_divisors(prepared, height, scales)
    if preprocessor.metric_type.by_range:
        # Gower divides each axis by its own range. These weights give a place's axes one unit.
        for place in preprocessor.places:
            ranges = (stats.high - stats.low)[place.columns]
            preprocessor.weights[place.columns] *= ranges / ranges.max() if ranges.any() else 1
    by_name = {f.name: own for f, own in zip(features, scales, strict=True) if f.is_scaled}
    if len(distinct := set(by_name.values())) > 1:
        return by_name
    return given if isinstance(given, str) else next(iter(distinct), "none")


def _default_scales(
    prepared: Prepared, chosen: list[Scale | None], reason: str | None
) -> list[Scale]:
    """Each feature's scale where none was `chosen`. `reason` says why they need one, if they do."""
    pairs = zip(prepared.preprocessor.features, chosen, strict=True)
    if not (reason and any(feature.is_scaled and not own for feature, own in pairs)):
        return ["none"] * len(chosen)
    subject = "Numbers that `scale` does not name" if prepared.options.scale else "Numbers"
    message = f"{subject} were z-scored, because {reason}. To keep their units, set scale=none."
    prepared.notices.add("scaled", message)
    return ["zscore"] * len(chosen)


def _shifts_and_divisors(
    prepared: Prepared, height: int, scales: list[Scale]
) -> tuple[Floats, Floats]:
    """What to subtract from each column and what to divide it by. A constant column becomes 0."""
    features = prepared.preprocessor.features
    shifts, spreads = np.zeros(len(features)), np.ones(len(features))
    for scale in set(scales) - {"none"}:
        wanted = np.array([own == scale for own in scales])
        with np.errstate(over="ignore"):
            shift, spread = _shift_and_spread(prepared, height, scale)
        shifts[wanted], spreads[wanted] = shift[wanted], spread[wanted]
    if not (is_finite := np.isfinite(spreads)).all():
        name = features[int(is_finite.argmin())].name
        raise DataError(f"Column {quoted(name)} has values too large to scale. Remove them.")
    for place in prepared.preprocessor.places:  # one divisor for both axes keeps a place's shape
        spreads[place.columns] = spreads[place.columns].max()
    return np.where(np.isfinite(shifts), shifts, 0.0), np.where(spreads > 0, spreads, 1.0)


def _shift_and_spread(prepared: Prepared, height: int, scale: Scale) -> tuple[Floats, Floats]:
    stats = prepared.stats
    if scale == "minmax":
        return stats.low, stats.high - stats.low
    if scale == "robust":
        low, median, high = quartiles(prepared, height)
        return median, np.where(high > low, high - low, stats.deviation)  # if the IQR is 0
    return stats.mean, stats.deviation
