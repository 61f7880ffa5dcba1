"""Model format 1, as it stands in users' stored jobs. Nothing in this file may change.

The structs are the JSON document. Those that are `array_like` are stored by position.
"""

from typing import Any

from msgspec import Struct
from numpy.typing import NDArray

Array = NDArray[Any]  # {"dtype": ..., "values": ...}, or {"part": the name of a .npy file}


class Feature(Struct, omit_defaults=True):
    name: str
    type: str = "ratio"
    levels: list[str] = []
    numeric_levels: bool = False
    presence_known: bool = False


class Gaussian(Struct, array_like=True):
    mean: Array
    covariance: Array


class Filler(Struct):
    method: str
    typical: Array
    divisors: Array
    neighbors: int
    donors: Array | None
    gaussian: Gaussian | None


class Components(Struct, array_like=True):
    mean: Array
    axes: Array
    shares: Array


class Mapping(Struct):
    features: list[Feature]
    by_position: bool
    metric_name: str
    r: float | None
    missing: str
    log1p: bool
    shifts: Array
    divisors: Array
    weights: Array
    table_width: int
    filler: Filler | None
    components: Components | None


class Metric(Struct):
    name: str
    r: float | None
    nominal: Array | None
    weights: Array | None
    shares: Array | None
    ranges: Array | None
    charges: Array | None
    stand_ins: Array | None


class Mixture(Struct, array_like=True):
    proportions: Array
    means: Array
    covariances: Array


class Prior(Struct, array_like=True):
    family: int
    width: int
    strength: float
    freedom: float
    scatter: float
    ones: Array
    zeros: Array
    rounding: Array


class NearestCenter(Struct, tag=True):
    centers: Array
    cosine: bool


class NearestRow(Struct, tag=True):
    rows: Array
    labels: Array
    metric: Metric


class HighestPosterior(Struct, tag=True):
    mixture: Mixture


class HighestPredictive(Struct, tag=True):
    columns: Array
    shifts: Array
    divisors: Array
    clusters: Array
    prior: Prior


class Model(Struct):
    mapping: Mapping
    rule: NearestCenter | NearestRow | HighestPosterior | HighestPredictive
    usual_distance: float
    options: dict[str, Any]
    format: int = 1
