"""Which pairs of columns are places, and where each one's map is centered."""

import re
from functools import reduce
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats
from kentron.errors import OptionError, listed
from kentron.preprocessing.features import Feature, encode_columns
from kentron.preprocessing.places import Place, degrees_of, out_of_range, unit_vectors
from kentron.preprocessing.prepared import Prepared
from kentron.tables.inference.names import words
from kentron.tables.source import Partition

_LATITUDE, _LONGITUDE = re.compile("lat(?:itude?)?"), re.compile("lo?ng(?:itude?)?|lon")
_AXIS = re.compile("lat|lon|lng", re.IGNORECASE)
_DECORATIONS = {"deg", "degree", "degrees", "dd", "n", "north", "e", "east", "x", "y"}
# With one of these words, a name means something derived from a coordinate, or lateral and
# longitudinal motion.
_OTHER_QUANTITY = re.compile(
    "acc|accel|acceleration|accuracy|change|cos|delta|diff|difference|dist|distance|err|error|"
    "force|g|km|m|minutes|ms|norm|normalized|offset|rad|radians|range|scaled|sd|sec|seconds|sin|"
    "speed|std|var|vel|velocity|z"
)
_CELL_DEGREES = 10  # of the grid that records where there are rows; fine enough to find an ocean
_GRID = np.mgrid[-90:90:_CELL_DEGREES, 0:360:_CELL_DEGREES].reshape(2, -1).T + _CELL_DEGREES / 2


class _Extent(NamedTuple):
    """Where a pair's rows are."""

    is_valid: bool
    total: Floats  # the sum of their unit vectors
    occupied: Flags  # for each cell of the grid
    longitudes: tuple[float, float]  # the lowest and the highest


def find_places(prepared: Prepared, may_infer: list[bool], fits_density: bool) -> list[Place]:
    """Find the places, and give their features the types `latitude` and `longitude`.

    A pair is typed so by the user, or else `may_infer` lets its names and its ranges decide.
    """
    preprocessor = prepared.preprocessor
    features, metric = preprocessor.features, preprocessor.metric_type
    typed = typed_pairs(features)
    if metric.unit_rows or metric.by_equality or metric.presences:  # these measure no lengths
        if typed:
            name = preprocessor.metric_name
            raise OptionError(f"metric={name} does not apply to places. Use `euclidean`.")
        return []
    free = [at for at, each in enumerate(features) if may_infer[at] and each.type == "ratio"]
    # A density would reward clusters for being thin along the third axis of the vectors, and other
    # metrics than the Euclidean depend on which way the axes point. Both get the map.
    on_sphere = (preprocessor.r or metric.order) == 2 and not fits_density
    places = []
    for pair in [*typed, *named_pairs(features, free, free)]:
        own, columns = [features[at] for at in pair], [prepared.args.columns[at] for at in pair]
        extent = reduce(_merged, prepared.source.map(_extent, own, columns))
        names = " and ".join(listed([feature.name]) for feature in own)
        if not (extent.is_valid or pair in typed):
            message = f"{names} are used as plain numbers, since they are out of range for degrees."
            prepared.notices.add("not_places", message)
            continue
        if len(set(preprocessor.weights[list(pair)])) > 1:
            advice = "Give them the same weight, or type both as ratio."
            raise OptionError(f"{names} are one place, but their `column_weights` differ. {advice}")
        own[0].type, own[1].type = "latitude", "longitude"
        low, high = extent.longitudes
        west = 0.0 if high > 180 else -360.0 if low < -180 else -180.0
        places.append(Place(*pair, _origin(extent), west, on_sphere))
        units = (
            "Distances are in kilometres along the surface."
            if metric.great_circle
            else "Before any scaling, distances between places are in kilometres. To use plain "
            "numbers, set their `types` to ratio."
        )
        prepared.notices.add("places", f"{names} are a place on the Earth, in degrees. {units}")
    return places


def typed_pairs(features: list[Feature]) -> list[tuple[int, int]]:
    """Typed columns pair up by their names, and the rest in order."""
    latitudes = [at for at, feature in enumerate(features) if feature.type == "latitude"]
    longitudes = [at for at, feature in enumerate(features) if feature.type == "longitude"]
    if len(latitudes) != len(longitudes):
        names = listed(features[at].name for at in sorted(latitudes + longitudes))
        raise OptionError(f"`types` needs one longitude for each latitude, but has {names}.")
    pairs = named_pairs(features, latitudes, longitudes)
    paired = {at for pair in pairs for at in pair}
    rest = ([at for at in side if at not in paired] for side in (latitudes, longitudes))
    return [*pairs, *zip(*rest, strict=True)]


def named_pairs(
    features: list[Feature], latitudes: list[int], longitudes: list[int]
) -> list[tuple[int, int]]:
    """The pairs whose names are the same but for the axis, such as start_lat and StartLng."""
    partners = {stem: at for at in longitudes for stem in _stems(features[at].name, _LONGITUDE)}
    pairs, paired = [], set[int]()
    for at in latitudes if partners else ():
        for stem in _stems(features[at].name, _LATITUDE):
            if (partner := partners.get(stem, at)) != at and paired.isdisjoint((at, partner)):
                pairs.append((at, partner))
                paired |= {at, partner}
    return pairs


def _stems(name: str, axis: re.Pattern[str]) -> list[tuple[str, str]]:
    """What stands before and after each mention of the axis."""
    if not _AXIS.search(name) or any(map(_OTHER_QUANTITY.fullmatch, parts := words(name))):
        return []
    text = "".join(word for word in parts if word not in _DECORATIONS)
    return [(text[: match.start()], text[match.end() :]) for match in axis.finditer(text)]


def _extent(partition: Partition, pair: list[Feature], columns: list[int]) -> _Extent:
    degrees = encode_columns(partition.table(), pair, columns)[0].astype(np.float64)
    degrees = degrees[~np.isnan(degrees).any(axis=1)]
    is_bad = out_of_range(degrees).any(axis=1)
    latitude, longitude = (degrees := degrees[~is_bad]).T
    occupied = np.zeros((180 // _CELL_DEGREES, 360 // _CELL_DEGREES), bool)
    bands = ((latitude + 90) / _CELL_DEGREES).astype(int).clip(max=len(occupied) - 1)
    occupied[bands, np.floor(longitude / _CELL_DEGREES).astype(int) % occupied.shape[1]] = True
    longitudes = longitude.min(initial=np.inf), longitude.max(initial=-np.inf)
    return _Extent(not is_bad.any(), unit_vectors(degrees).sum(0), occupied.ravel(), longitudes)


def _merged(one: _Extent, other: _Extent) -> _Extent:
    lows, highs = zip(one.longitudes, other.longitudes, strict=True)
    total, occupied = one.total + other.total, one.occupied | other.occupied
    return _Extent(one.is_valid and other.is_valid, total, occupied, (min(lows), max(highs)))


def _origin(extent: _Extent) -> tuple[float, float]:
    """The mean place, if all rows are in its hemisphere.

    Otherwise it is opposite the point that is farthest from any row, because the map tears there.
    """
    cells, direction = unit_vectors(_GRID), extent.total
    if (cells[extent.occupied] @ direction <= 0).any():
        direction = -cells[(cells @ cells[extent.occupied].T).max(axis=1).round(6).argmin()]
    latitude, longitude = degrees_of(direction[None])[0].tolist()
    return latitude, longitude
