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
_MAX_RANGE = 12  # standard deviations; a longer range is the work of a few rows in a tail
_FAR_SHARE = 0.75  # of a column's variance; a single value that holds more doubles its deviation
_MIN_ROWS_FOR_FAR = 10  # among fewer rows, one value often holds that share by chance
_NUMBERED = re.compile(r"(.*?)\d+")
_COORDINATES = ({"x", "y", "z"}, {"lat", "latitude", "lon", "long", "lng", "longitude"})


def reason_to_scale(
    features: list[Feature], stats: ColumnStats, height: int, named: bool
) -> str | None:
    """Why the columns should be scaled, in words for a notice, or None if they should not."""
    numbers = [at for at, feature in enumerate(features) if not feature.is_category]
    ranks = sum(feature.type == "ordinal" for feature in features)
    if 0 < len(numbers) < len(features):
        return "the table mixes numbers and categories"
    if 0 < ranks < len(features):
        return "the table mixes ranks and other categories"
    if coordinates := sum(feature.is_coordinate for feature in features):
        return "the table mixes places and other numbers" if coordinates < len(features) else None
    varying = np.array([at for at in numbers if stats.deviation[at] > 0]) if named else ()
    if len(varying) < 2 or _share_a_unit([feature.name for feature in features], stats):
        return None
    deviations = _usual_deviations(stats, height)
    widest, narrowest = varying[deviations[varying].argmax()], varying[deviations[varying].argmin()]
    if (ratio := float(deviations[widest]) / float(deviations[narrowest])) <= _MAX_SPREAD_RATIO:
        return None
    wide, narrow = (quoted(features[at].name) for at in (widest, narrowest))
    return f"{wide} spreads {ratio:,.0f} times as widely as {narrow}"


def _share_a_unit(names: list[str], stats: ColumnStats) -> bool:
    """Coordinates have one unit. So do numbered names, such as pixel1 and pixel2, unless their
    ranges have no value in common: then the numbers only stand in for names.
    """
    folded, varies = {name.casefold() for name in names}, stats.deviation > 0
    stems = {match[1] if (match := _NUMBERED.fullmatch(name)) else None for name in folded}
    if len(stems) == 1 and None not in stems:
        return bool(stats.low[varies].max() <= stats.high[varies].min())
    return any(folded <= axes for axes in _COORDINATES)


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
    message = f"{subject} were put on one scale, because {reason}."
    prepared.notices.add("scaled", f"{message} To keep their units, set scale=none.")
    return ["balanced"] * len(chosen)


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
    if scale == "balanced":
        return stats.mean, _balanced_spreads(stats, height)
    if scale == "minmax":
        return stats.low, stats.high - stats.low
    if scale == "robust":
        low, median, high = quartiles(prepared, height)
        return median, np.where(high > low, high - low, stats.deviation)  # if the IQR is 0
    return stats.mean, stats.deviation


def _balanced_spreads(stats: ColumnStats, height: int) -> Floats:
    """Return the geometric mean of each column's standard deviation and its range.

    Groups widen a column's deviation more than its range, so z-scores play down the columns that
    have groups (Milligan and Cooper 1988). The range alone rests on two rows. Their mean gives a
    measurement a deviation near 1/2, which is that of an even 0/1 flag. A flag is divided by its
    range, so that a rare one is not blown up to weigh as much.
    """
    deviations, ranges = _usual_deviations(stats, height), stats.high - stats.low
    spreads = np.sqrt(deviations) * np.sqrt(np.minimum(ranges, _MAX_RANGE * deviations))
    # Only a column of two values reaches the Bhatia-Davis bound on the variance.
    bound = np.sqrt(np.abs(stats.mean - stats.low)) * np.sqrt(np.abs(stats.high - stats.mean))
    is_flag = (stats.deviation >= bound * (1 - 1e-9)) & (deviations == stats.deviation)
    return np.where(is_flag, ranges, spreads)


def _usual_deviations(stats: ColumnStats, height: int) -> Floats:
    """Return the standard deviations, each without one far value if that holds most of it."""
    count = height - stats.missing
    with np.errstate(all="ignore"):
        farthest = np.maximum(stats.high - stats.mean, stats.mean - stats.low) / stats.deviation
        share = farthest**2 / (count - 1)
        # The upper limit spares a flag with a single 1, and what rounding has made meaningless.
        is_far = (share > _FAR_SHARE) & (share < 1 - 1e-12) & (count >= _MIN_ROWS_FOR_FAR)
        return np.where(is_far, stats.deviation * np.sqrt(1 - share), stats.deviation)
