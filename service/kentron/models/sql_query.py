"""A model that assigns by center, as one SELECT for SQLite, DuckDB and PostgreSQL.

A subquery takes each row through the steps of the preparation, measures it against a table of the
centers, and keeps the nearest. Each step is a query on the one before, so none is written twice.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Indices, Matrix
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.sphere import EARTH_RADIUS
from kentron.errors import OptionError, counted, listed, quoted
from kentron.models import sql_cells
from kentron.models.assigners import NearestCenter, NearestRow
from kentron.models.model import Model
from kentron.preprocessing.batches import codes_for_no_value
from kentron.preprocessing.places import MAX_DEGREES, Place
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.sql import identifier, literal, number

_MAX_COORDINATES = 1600  # PostgreSQL selects at most 1,664 columns
_MAX_NUMBERS = 1_000_000  # in the query, which then has about 25 MB
_MAX_VALUE = 1e100  # a row with a larger one gets -1, since an overflow would fail the whole query
_METRICS = ("euclidean", "sqeuclidean", "manhattan", "minkowski", "gower", "matching")


class _Centers(NamedTuple):
    values: Matrix  # k by coordinates
    labels: Indices
    metric: Metric


class _Query:
    """Nested queries on one row. `LIMIT 1` keeps a planner from copying each into the next."""

    def __init__(self) -> None:
        self.text, self._depth = "", 0

    def select(self, expressions: Iterable[str], where: str = "") -> list[str]:
        """Add a step, and return the names of its results."""
        self._depth += 1
        named = {f"s{self._depth}_{at}": each for at, each in enumerate(expressions)}
        lines = ",\n  ".join(f"{expression} AS {name}" for name, expression in named.items())
        source = f"\nFROM {self.text}" if self.text else ""
        where = where and f"\nWHERE {where}"
        self.text = f"(SELECT\n  {lines}{source}{where} LIMIT 1) AS step{self._depth}"
        return list(named)


def model_sql(model: Model, table: str, schema: str | None, columns: list[str] | None) -> str:
    steps, centers = model.preprocessor, _centers_of(model)
    _check_preparation(steps, centers)
    query = _Query()
    cells = [f"t.{identifier(name)}" for name in _column_names(steps, columns)]
    coordinates = _coordinates(query, steps, _usable_codes(query, steps, cells))
    has_direction = ""
    if steps.metric_type.unit_rows:
        has_direction = f"\nWHERE {_joined('OR', [f'{each} <> 0' for each in coordinates])}"
    distance = _distance(coordinates, centers)
    source = ".".join(map(identifier, filter(None, (schema, table))))
    return (
        "SELECT t.*, COALESCE((\nSELECT label FROM (\n"
        f"SELECT label, tie_rank, {distance} AS distance\n"
        f"FROM {query.text}\nCROSS JOIN {_table_of(centers)} AS centers{has_direction}\n"
        ") AS distances ORDER BY distance, tie_rank LIMIT 1\n"
        f"), -1) AS cluster\nFROM {source} AS t\n"
    )


def _refusal(reason: str) -> OptionError:
    return OptionError(f"This model cannot be written as SQL, because {reason}.")


def _centers_of(model: Model) -> _Centers:
    """They come in the order that settles a tie."""
    assigner = model.assigner
    if isinstance(assigner, NearestCenter):
        order = np.lexsort(assigner.centers.T[::-1])
        return _Centers(assigner.centers[order], order, Metric(model.preprocessor.metric_name))
    if type(assigner) is not NearestRow or len(set(assigner.labels)) < len(assigner.labels):
        raise _refusal("it does not assign by center. Use `kmeans`, `elbow` or `kmedoids`")
    if assigner.metric.name not in _METRICS:
        raise _refusal(f"its metric is {assigner.metric.name}. Use one of {', '.join(_METRICS)}")
    return _Centers(assigner.rows, assigner.labels.astype(np.int64), assigner.metric)


def _check_preparation(steps: Preprocessor, centers: _Centers) -> None:
    if steps.missing in ("knn", "em"):
        reason = f"it fills gaps by `{steps.missing}`"
        raise _refusal(f"{reason}. Fit it with missing=mean or missing=drop_rows")
    if dates := [
        feature.name for feature in steps.features if "date" in (feature.type, feature.kind)
    ]:
        raise _refusal(f"databases share no way to count the days in {listed(dates)}")
    entries = {f"{name}_0" for name in steps.vectors}
    if vectors := [feature.name[:-2] for feature in steps.features if feature.name in entries]:
        raise _refusal(f"databases share no way to read the vectors in {listed(vectors)}")
    if (width := sum(steps.widths())) > _MAX_COORDINATES:
        raise _refusal(f"it has {width:,} coordinates, and a query {_MAX_COORDINATES:,} at most")
    if centers.values.size + (steps.components.axes.size if steps.components else 0) > _MAX_NUMBERS:
        raise _refusal(f"it has over {_MAX_NUMBERS:,} numbers")


def _column_names(steps: Preprocessor, given: list[str] | None) -> list[str]:
    names = [feature.name for feature in steps.features]
    if given is None and steps.by_position:
        raise _refusal("its columns have no names. Give `column` once for each, in order")
    if given is not None and len(given) != len(names):
        needed = counted(len(names), "column")
        raise OptionError(f"Give `column` once for each of the model's {needed}: {listed(names)}.")
    if given and not all(given):
        raise OptionError(f"`column` is empty for {quoted(names[given.index('')])}.")
    return given or names


def _usable_codes(query: _Query, steps: Preprocessor, cells: list[str]) -> list[str]:
    """A row that `predict` would leave out has no result from here on, and so gets -1."""
    texts = query.select(map(sql_cells.as_text, cells))
    pairs = zip(texts, steps.features, strict=True)
    values = query.select(sql_cells.as_value(text, feature, steps) for text, feature in pairs)
    no_values = codes_for_no_value(steps)
    codes = query.select(map(sql_cells.as_code, values, steps.features, no_values, strict=True))
    conditions = []
    for code, feature in zip(codes, steps.features, strict=True):
        limit = MAX_DEGREES.get(feature.type, _MAX_VALUE)
        has_log = f" AND {code} > -1" if feature.log1p else ""
        conditions.append(f"({code} IS NULL OR ABS({code}) <= {number(limit)}{has_log})")
    for place in steps.places:  # a row that lacks one coordinate lacks both
        latitude, longitude = (codes[at] for at in place.columns)
        codes[place.latitude] = f"({latitude} + 0 * {longitude})"
        codes[place.longitude] = f"({longitude} + 0 * {latitude})"
    present = [f"{code} IS NOT NULL" for code in codes]
    conditions.append(_joined("AND" if steps.missing in ("drop_rows", "error") else "OR", present))
    return query.select(codes, where=_joined("AND", conditions))


def _coordinates(query: _Query, steps: Preprocessor, codes: list[str]) -> list[str]:
    codes = [f"LN(1 + {c})" if f.log1p else c for c, f in zip(codes, steps.features, strict=True)]
    ups = {}
    for place in steps.places:
        codes[place.latitude], codes[place.longitude], ups[place.longitude] = _placed(place, codes)
    coordinates = codes if steps.metric_type.on_codes else _expanded(steps, codes, ups)
    if steps.imputer:
        typical = steps.expand(steps.imputer.typical[None])[0].tolist()
        pairs = zip(coordinates, typical, strict=True)
        coordinates = [f"COALESCE({each}, {number(mean)})" for each, mean in pairs]
    coordinates = query.select(coordinates)
    if not (pca := steps.components):
        return coordinates
    centered = [
        f"({each} - {number(mean)})" for each, mean in zip(coordinates, pca.mean, strict=True)
    ]
    return query.select(_dot(centered, axis) for axis in pca.axes)


def _placed(place: Place, codes: list[str]) -> tuple[str, str, str]:
    """Kilometres north, east and up from the Earth's center; or on the map, north and east."""
    latitude, longitude = (f"{codes[at]} * {number(np.pi / 180)}" for at in place.columns)
    level = f"COS({latitude})"
    unit = [f"{level} * COS({longitude})", f"{level} * SIN({longitude})", f"SIN({latitude})"]
    north, east, up = (_dot(unit, EARTH_RADIUS * axis) for axis in place.axes())
    if place.on_sphere:
        return north, east, up
    arc = f"{number(EARTH_RADIUS)} * ATAN2(SQRT({north} * {north} + {east} * {east}), {up})"
    return f"{arc} * COS(ATAN2({east}, {north}))", f"{arc} * SIN(ATAN2({east}, {north}))", ""


def _expanded(steps: Preprocessor, codes: list[str], ups: dict[int, str]) -> list[str]:
    """As `Expansion.apply`. A column of weight 0 has an infinite divisor."""
    with np.errstate(divide="ignore"):
        scale, layout, _ = steps.expansion()
    shifts, divisors = scale or (np.zeros(len(codes)), np.ones(len(codes)))

    def scaled(value: str, shift: float, divisor: float) -> str:
        value = f"({value} - {number(shift)})" if shift else value
        if np.isinf(divisor):
            return f"0 * {value}"
        return value if divisor == 1 else f"{value} / {literal(float(divisor))}"

    coordinates = []
    for at, (code, feature) in enumerate(zip(codes, steps.features, strict=True)):
        if layout and feature.type == "nominal":
            hot, levels = literal(float(layout[1][at])), range(len(feature.levels))
            coordinates += [_if_equal(code, str(level), hot, "0") for level in levels]
            continue
        coordinates.append(scaled(code, shifts[at], divisors[at]))
        if ups.get(at):
            coordinates.append(scaled(ups[at], EARTH_RADIUS, divisors[at]))
    return coordinates


def _distance(coordinates: list[str], centers: _Centers) -> str:
    """An expression that orders the centers as the metric does."""
    metric, width = centers.metric, len(coordinates)
    if metric.type.unit_rows:
        return "-" + _joined("+", [f"{each} * c{at}" for at, each in enumerate(coordinates)])
    params, terms = metric.kernel_params(width, has_missing=True, exponent=0), []
    for at, each in enumerate(coordinates):
        factor, cap, gap = params.factors[at], params.caps[at], params.missing_costs[at]
        term = f"ABS({each} - c{at})" + ("" if factor == 1 else f" * {number(factor)}")
        if np.isfinite(cap):
            term = _if_equal(each, f"c{at}", "0", literal(float(cap)))
        term = f"COALESCE({term}, {number(gap)})"
        terms.append(term if metric.order == 1 else f"POWER({term}, {number(metric.order)})")
    return _joined("+", terms)


def _table_of(centers: _Centers) -> str:
    """The first row names the columns. SQLite allows few SELECTs in a union, but any VALUES."""
    (label, first), *others = zip(centers.labels.tolist(), centers.values.tolist(), strict=True)
    cells = ("CAST(NULL AS DOUBLE PRECISION)" if np.isnan(v) else literal(v) for v in first)
    head = ", ".join(f"{cell} AS c{at}" for at, cell in enumerate(cells))
    rows = (
        f"({label}, {rank}, {', '.join('NULL' if np.isnan(v) else number(v) for v in row)})"
        for rank, (label, row) in enumerate(others, 1)
    )
    union = "\nUNION ALL VALUES\n" + ",\n".join(rows) if others else ""
    return f"(SELECT {label} AS label, 0 AS tie_rank, {head}{union})"


def _if_equal(left: str, right: str, equal: str, unequal: str) -> str:
    """NULL stays NULL."""
    return f"CASE WHEN {left} = {right} THEN {equal} WHEN {left} <> {right} THEN {unequal} END"


def _dot(values: Sequence[str], factors: Iterable[float]) -> str:
    return _joined("+", [f"{v} * {number(f)}" for v, f in zip(values, factors, strict=True)])


def _joined(operator: str, terms: Sequence[str]) -> str:
    """A balanced tree, since databases limit the depth of an expression."""
    if len(terms) <= 8:
        return f"({f' {operator} '.join(terms)})"
    halves = terms[: len(terms) // 2], terms[len(terms) // 2 :]
    return _joined(operator, [_joined(operator, half) for half in halves])
