"""Checks a model that came from outside. Kernels do not check their indices, so this must.

Each function raises a `ValueError` whose message names the part that is wrong.
"""

import math
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.density.regions import NOISE
from kentron.algorithms.distances.metrics import METRICS, Metric
from kentron.algorithms.hierarchy.evidence import BERNOULLI, DIAGONAL, FULL
from kentron.models import assigners
from kentron.models.model import Model
from kentron.preprocessing.features import Feature
from kentron.preprocessing.missing import IMPUTING, Imputer
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.schemas.fields import MAX_CLUSTERS, MAX_COLUMNS
from kentron.schemas.options import Missing

_MAX_NEIGHBORS = 1000  # as the option `impute_neighbors` allows
_MAX_TREE_ROWS = 1_000_000  # far above what `bhc` holds; it sizes a table of terms
_ORDINARY_FIELDS = 5


def check_model(model: Model) -> int:
    """Returns the number of clusters."""
    width = _check_preprocessor(model.preprocessor)
    k = _check_assigner(model.assigner, model.preprocessor, width)
    _require(k <= MAX_CLUSTERS, "there are too many clusters")
    _require(math.isfinite(model.usual_distance), "`usual_distance` is not a finite number")
    has_sizes = len(model.sizes) == k and all(0 < size < 2**53 for size in model.sizes)
    _require(has_sizes or not model.sizes, "`sizes` does not count each cluster's rows")
    _require(0 <= model.noise < 2**53, "`noise` is not a count of rows")
    has_names = not model.cluster_names or len(model.cluster_names) == k
    _require(has_names, f"`cluster_names` needs one name for each of {k:,} clusters")
    return k


def _require(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def _array(
    name: str, array: NDArray[Any], *shape: int | None, types: str = "f8", gaps: bool = False
) -> NDArray[Any]:
    """Check an array's type, its shape and that it is finite. None stands for any length but 0."""
    fits = array.ndim == len(shape) and all(
        found > 0 if wanted is None else found == wanted
        for found, wanted in zip(array.shape, shape, strict=True)
    )
    _require(fits, f"`{name}` has the shape {array.shape}, which does not suit the rest")
    _require(array.dtype.str[1:] in types.split(), f"`{name}` has the wrong `dtype`")
    are_bad = np.isinf(array) if gaps else ~np.isfinite(array)
    _require(not are_bad.any(), f"`{name}` has a value that is not finite")
    return array


def _check_preprocessor(steps: Preprocessor) -> int:
    """Returns the number of coordinates."""
    count, names = len(steps.features), [feature.name for feature in steps.features]
    _require(
        0 < count <= steps.table_width <= MAX_COLUMNS, "`table_width` does not suit `features`"
    )
    _require(len(set(names)) == count, "two features have one name")
    if steps.by_position:
        are_positions = all(name.isdecimal() and int(name) < steps.table_width for name in names)
        _require(are_positions, "a feature's name is not a position")
    _require(steps.metric_name in METRICS, "`metric_name` is not a metric")
    _require(steps.r is None or 1 <= steps.r < math.inf, "`r` is not a number from 1 up")
    _require(steps.missing in get_args(Missing), "`missing` is not a policy")
    _require(
        all(0 < n <= MAX_COLUMNS for n in steps.vectors.values()), "a vector's length is wrong"
    )
    for feature in steps.features:
        _check_feature(feature)
    is_nominal = [feature.type == "nominal" for feature in steps.features]
    _require(not _array("shifts", steps.shifts, count)[is_nominal].any(), "a category is shifted")
    _require(_array("divisors", steps.divisors, count).min() > 0, "a divisor is not positive")
    _require(_array("weights", steps.weights, count).min() >= 0, "a weight is negative")
    if steps.ordinary is not None:  # the range of a column without values is infinite
        _array("ordinary", np.nan_to_num(steps.ordinary), count, _ORDINARY_FIELDS)
    _check_places(steps)
    _require(bool(steps.imputer) == (steps.missing in IMPUTING), "`filler` does not suit `missing`")
    if steps.imputer:
        _check_imputer(steps.imputer, steps.features)
    width = sum(steps.widths())
    is_place = width == 3 and len(steps.places) == 1 and not steps.components
    _require(is_place or not steps.metric_type.great_circle, "haversine needs one place alone")
    if not (pca := steps.components):
        return width
    _require(not steps.metric_type.on_codes, "`components` does not suit the metric")
    _array("components.mean", pca.mean, width)
    return len(_array("components.axes", pca.axes, None, width))


def _check_feature(feature: Feature) -> None:
    name, count = f"feature {feature.name[:60]!r}", len(feature.levels)
    _require(bool(count) == feature.is_category, f"the `levels` of {name} do not suit its `type`")
    _require(feature.decimal in (None, ".", ","), f"the `decimal` of {name} is not a mark")
    _require(not feature.log1p or feature.type == "ratio", f"{name} cannot have `log1p`")
    codes = [code for code in (feature.answers or {}).values() if code is not None]
    _require(all(0 <= code < count for code in codes), f"an answer of {name} has no level")
    if feature.numeric_levels:
        _array(f"the levels of {name}", np.array(feature.levels, np.float64), count)


def _check_places(steps: Preprocessor) -> None:
    typed = [
        [at for at, feature in enumerate(steps.features) if feature.type == kind]
        for kind in ("latitude", "longitude")
    ]
    paired = [sorted(place.columns[axis] for place in steps.places) for axis in (0, 1)]
    _require(typed == paired, "`places` does not pair the latitudes and longitudes")
    for place in steps.places:
        _array("places", np.array([*place.origin, place.west]), 3)
        _require(not (place.on_sphere and steps.metric_type.on_codes), "a place needs its map")


def _check_imputer(imputer: Imputer, features: list[Feature]) -> None:
    count = len(features)
    _require(imputer.method in IMPUTING, "`filler.method` is not a way to fill gaps")
    _require(1 <= imputer.neighbors <= _MAX_NEIGHBORS, "`filler.neighbors` is out of range")
    _require(
        _array("filler.divisors", imputer.divisors, count).min() > 0, "a divisor is not positive"
    )
    _check_codes("filler.typical", _array("filler.typical", imputer.typical, count)[None], features)
    if imputer.donors is not None:
        donors = _array("filler.donors", imputer.donors, None, count, gaps=True)
        _check_codes("filler.donors", donors, features)
    if gaussian := imputer.gaussian:
        width = sum(not feature.is_category for feature in features)
        _array("filler.gaussian", gaussian.mean, width)
        _check_covariances(_array("filler.gaussian", gaussian.covariance, width, width))


def _check_codes(name: str, codes: NDArray[Any], features: list[Feature]) -> None:
    """A nominal feature's code is an index, in one-hot coding."""
    for feature, column in zip(features, codes.T, strict=True):
        if feature.type == "nominal":
            are_known = np.isin(column, np.arange(len(feature.levels))) | np.isnan(column)
            _require(are_known.all(), f"`{name}` has a code that is no level")


def _check_covariances(covariances: NDArray[Any]) -> None:
    try:
        np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        raise ValueError("a covariance is not positive definite") from None


def _check_assigner(assigner: assigners.Assigner, steps: Preprocessor, width: int) -> int:
    if isinstance(assigner, assigners.NearestRow):
        return _check_rows(assigner, steps, width)
    _require(steps.metric_name in ("euclidean", "cosine"), "`rule` does not suit the metric")
    match assigner:
        case assigners.NearestCenter(centers, cosine):
            _require(cosine == steps.metric_type.unit_rows, "`cosine` does not suit the metric")
            return len(_array("centers", centers, None, width))
        case assigners.HighestPosterior((proportions, means, covariances)):
            k = len(_array("means", means, None, width))
            _require(
                _array("proportions", proportions, k).min() > 0, "a proportion is not positive"
            )
            if covariances.shape[1:2] == (1,):
                _require(
                    _array("covariances", covariances, k, 1, width).min() > 0, "a variance is 0"
                )
            else:
                _check_covariances(_array("covariances", covariances, k, width, width))
            return k
    assert isinstance(assigner, assigners.HighestPredictive)
    return _check_predictive(assigner, width)


def _check_rows(assigner: assigners.NearestRow, steps: Preprocessor, width: int) -> int:
    count = len(_array("rows", assigner.rows, None, width, types="f8 f4", gaps=True))
    labels = np.unique(_array("labels", assigner.labels, count, types="i4"))
    k = len(labels)
    if isinstance(assigner, assigners.WithinReach):
        k = len(labels := labels[labels != NOISE])
        _require((_array("reaches", assigner.reaches, k) >= 0).all(), "a reach is negative")
    _require(np.array_equal(labels, np.arange(k)), "`labels` skips a cluster")
    _check_metric(assigner.metric, steps, width)
    return k


def _check_metric(metric: Metric, steps: Preprocessor, width: int) -> None:
    _require((metric.name, metric.r) == (steps.metric_name, steps.r), "there are two metrics")
    if metric.nominal is not None:
        _array("metric.nominal", metric.nominal, width, types="b1")
    for name in ("weights", "shares", "ranges", "missing_costs", "fill_values"):
        if (values := getattr(metric, name)) is not None:
            _array(f"metric.{name}", values, width)
            _require(name == "fill_values" or values.min() >= 0, f"`metric.{name}` is negative")


def _check_predictive(assigner: assigners.HighestPredictive, coordinates: int) -> int:
    prior, columns = assigner.prior, assigner.columns
    _require(prior.width >= 0, "`prior` has a negative width")
    _array("columns", columns, width := prior.width, types="i8")
    _require(((columns >= 0) & (columns < coordinates)).all(), "`columns` is out of range")
    _array("rule.shifts", assigner.shifts, width)
    _require((_array("rule.divisors", assigner.divisors, width) > 0).all(), "a divisor is 0")
    products = {FULL: width * (width + 1) // 2, DIAGONAL: width, BERNOULLI: 0}.get(prior.family)
    _require(products is not None, "`prior` has no known family")
    clusters = _array("clusters", assigner.clusters, None, 1 + width + (products or 0))
    counts, sums = clusters[:, :1], clusters[:, 1 : 1 + width]
    _require(((counts >= 1) & (counts <= _MAX_TREE_ROWS)).all(), "a cluster's count is wrong")
    is_bernoulli = prior.family == BERNOULLI
    parameters = [_array("prior", each, width * is_bernoulli) for each in (prior.ones, prior.zeros)]
    _array("prior", prior.rounding, width * (not is_bernoulli))
    if is_bernoulli:
        _require(width and (np.array(parameters) > 0).all(), "`prior` is not positive")
        _require(((sums >= 0) & (sums <= counts + 1e-6)).all(), "a cluster's sum is out of range")
    else:
        scales = _array("prior", np.array([prior.strength, prior.freedom, prior.scatter]), 3)
        _require(scales.min() > 0, "`prior` is not positive")
    return len(clusters)
