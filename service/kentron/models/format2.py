"""Model format 2: the structs that differ from format 1, and the upgrade from it.

Once a release has written this format, nothing in this file may change.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from kentron.models import format1
from kentron.models.format1 import Array


class Feature(format1.Feature):
    answers: dict[str, int | None] | None = None
    sentinels: tuple[float, ...] = ()
    log1p: bool = False
    kind: str | None = None
    decimal: str | None = None
    day_first: bool | None = None


class Place(Struct):
    latitude: int
    longitude: int
    origin: tuple[float, float]
    west: float
    on_sphere: bool


class Mapping(Struct):
    features: list[Feature]
    by_position: bool
    metric_name: str
    r: float | None
    missing: str
    shifts: Array
    divisors: Array
    weights: Array
    table_width: int
    filler: format1.Filler | None
    components: format1.Components | None
    places: list[Place] = []
    na_values: list[str | float] | None = None
    vectors: dict[str, int] = {}
    ordinary: Array | None = None


class WithinReach(Struct, tag=True):
    rows: Array
    labels: Array
    metric: format1.Metric
    reaches: Array


class Model(Struct):
    mapping: Mapping
    rule: (
        format1.NearestCenter
        | format1.NearestRow
        | format1.HighestPosterior
        | format1.HighestPredictive
        | WithinReach
    )
    usual_distance: float
    options: dict[str, Any]
    sizes: list[int] = []
    noise: int = 0
    fitting: dict[str, Any] = {}
    format: int = 2


def upgraded(model: format1.Model) -> Model:
    """Format 1 has one `log1p` for all ratio features. Each new field's default changes nothing."""
    mapping = asdict(model.mapping)
    log1p = mapping.pop("log1p")
    mapping["features"] = [
        Feature(**asdict(feature), log1p=log1p and feature.type == "ratio")
        for feature in model.mapping.features
    ]
    return Model(Mapping(**mapping), model.rule, model.usual_distance, model.options)
