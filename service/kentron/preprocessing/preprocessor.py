"""The fitted map from a table's columns to a method's coordinates, and back.

Between the two lie the codes: a matrix with one column for each feature, holding its number, its
rank or the index of its category. A place's two codes are its position on a map. Coordinates are
the codes after scaling, one-hot coding, putting places on the sphere, and PCA.
"""

from collections.abc import Iterator
from itertools import accumulate

import msgspec
import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.distances.metrics import METRICS, Metric, MetricType
from kentron.algorithms.distances.sphere import EARTH_RADIUS
from kentron.algorithms.matrix.linear import PrincipalComponents, project
from kentron.preprocessing.expansion import Expansion
from kentron.preprocessing.features import BadCells, Feature
from kentron.preprocessing.missing import Imputer
from kentron.preprocessing.places import (
    OUT_OF_RANGE,
    Place,
    out_of_range,
    vectors_to_map,
)
from kentron.schemas.metrics import MetricName
from kentron.schemas.options import Missing
from kentron.tables.known import KnownTable
from kentron.tables.table import Table, level_key


class Preprocessor(msgspec.Struct):
    features: list[Feature]
    by_position: bool  # the training columns had no names, so each feature's name is its position
    metric_name: MetricName
    r: float | None
    missing: Missing
    shifts: Floats  # these three have one entry for each feature
    divisors: Floats
    weights: Floats
    table_width: int  # the training table's columns, used or not
    imputer: Imputer | None = None
    components: PrincipalComponents | None = None
    places: list[Place] = []
    na_values: list[str | float] | None = None  # those that the training table was read with
    vectors: dict[str, int] = {}  # the length of each of its columns of vectors
    ordinary: Floats | None = None  # (features, 5): what `sentinels` judges a new row's codes by

    @property
    def log1p(self) -> bool:
        return any(feature.log1p for feature in self.features)

    @property
    def metric_type(self) -> MetricType:
        return METRICS[self.metric_name]

    def metric(self) -> Metric:
        """The metric between rows of coordinates."""
        if not self.metric_type.on_codes:
            widths = np.array(self.widths())
            shares = None if self.components or widths.max() == 1 else np.repeat(1 / widths, widths)
            return Metric(self.metric_name, self.r, shares=shares)
        weights = None if (self.weights == 1).all() else self.weights
        return Metric(self.metric_name, None, self._are("nominal"), weights)

    def categorical_columns(self) -> list[str]:
        return [feature.name for feature in self.features if feature.is_category]

    def find_columns(self, table: Table) -> list[int]:
        """The position of each feature's column in a table of new rows."""
        return table.find_known(self.known_table())

    def known_table(self) -> KnownTable:
        return KnownTable(
            self.features, self.by_position, self.table_width, self.na_values, self.vectors
        )

    def widths(self) -> list[int]:
        """How many coordinates each feature has before PCA."""
        expands = not self.metric_type.on_codes
        widths = [len(f.levels) if expands and f.type == "nominal" else 1 for f in self.features]
        for place in self._on_sphere():
            widths[place.longitude] = 2  # east and up
        return widths

    def outside_domain(self, codes: Matrix) -> Iterator[BadCells]:
        """The cells that `transform` cannot take."""
        if self.log1p:
            is_logged = np.array([feature.log1p for feature in self.features])
            advice = "Leave the column out, or name only others in `transform`."
            yield BadCells((codes <= -1) & is_logged, "has no log1p", advice)
        for place in self.places:
            flags = np.zeros(codes.shape, bool)
            flags[:, place.columns] = out_of_range(codes[:, place.columns])
            yield BadCells(flags, OUT_OF_RANGE)

    def transform(self, codes: Matrix) -> Matrix:
        """Apply log1p, and convert places from degrees to their maps."""
        if not (self.log1p or self.places):
            return codes
        is_logged = np.array([feature.log1p for feature in self.features])
        for bad in self.outside_domain(codes):
            bad.refuse(codes, self.features)
        result = np.log1p(codes, out=codes.astype(np.float64), where=is_logged, dtype=np.float64)
        for place in self.places:
            result[:, place.columns] = place.to_map(result[:, place.columns])
        return result

    def untransform(self, codes: Floats) -> Floats:
        if self.log1p:
            is_logged = [feature.log1p for feature in self.features]
            codes = np.expm1(codes, out=codes.copy(), where=is_logged)
        return self._in_degrees(codes)

    def expand(self, codes: Matrix) -> Matrix:
        """Scale and weight the codes, one-hot code nominal features, and put places on a sphere."""
        return self.expansion().apply(codes)

    def expansion(self) -> Expansion:
        if self.metric_type.on_codes:
            return Expansion()
        scale = (self.shifts, self._code_divisors()) if self._rescales() else None
        blocks, on_sphere = self._one_hot_blocks(), tuple(self._on_sphere())
        if not blocks and not on_sphere:
            return Expansion(scale)
        hot_values = np.full(len(self.features), np.nan)
        hot_values[list(blocks)] = [hot for _, hot in blocks.values()]
        return Expansion(scale, (np.array(self._starts()), hot_values), on_sphere)

    def project(self, expanded: Matrix) -> Matrix:
        pca = self.components
        return project(expanded, pca.mean, pca.axes) if pca else expanded

    def project_and_normalise(self, expanded: Matrix) -> tuple[Matrix, Flags | None]:
        """The coordinates and, under cosine or correlation, which rows have a direction."""
        projected, metric = self.project(expanded), self.metric_type
        return metric.normalised(projected) if metric.unit_rows else (projected, None)

    def to_codes(self, centers: Floats) -> tuple[Floats, dict[int, Floats]]:
        """Undo `project` and `expand`. A nominal feature's code is its commonest level.

        The second value has, for each nominal feature, the share of each level in each center.
        """
        if self.components:
            centers = centers @ self.components.axes + self.components.mean
        codes = centers.take(self._starts()[:-1], axis=1)
        if self._rescales():
            codes = codes * self._code_divisors() + self.shifts
            codes[np.abs(codes) < 1e-15 * np.abs(self.shifts)] = 0  # the shift's rounding error
        for place in self._on_sphere():
            at = place.longitude
            up = centers[:, self._starts()[at] + 1] * self._code_divisors()[at] + EARTH_RADIUS
            codes[:, place.columns] = vectors_to_map(np.c_[codes[:, place.columns], up])
        shares = {
            at: centers[:, block] / hot for at, (block, hot) in self._one_hot_blocks().items()
        }
        for feature, levels in shares.items():
            codes[:, feature] = levels.argmax(axis=1)
        return codes, shares

    def sort_keys(self, codes: Matrix) -> Floats:
        """Centers that sort as the user sees them: with whole ranks, and places in degrees."""
        return self._in_degrees(np.where(self._are("ordinal"), np.rint(codes), codes))

    def decode(self, codes: Floats) -> Floats | list[list[float | str | None]]:
        """Convert codes to the user's units and level names."""
        codes = self.untransform(codes)
        levelled = [feature for feature in self.features if feature.type in ("ordinal", "nominal")]
        if not levelled:
            return codes
        columns = map(Feature.decode, self.features, codes.T, strict=True)
        rows = [list(row) for row in zip(*columns, strict=True)]
        is_numeric = all(feature.numeric_levels for feature in levelled)
        return np.array(rows, np.float64) if is_numeric else rows

    def convert_centers(self, earlier: Preprocessor, centers: Floats) -> Matrix:
        """Express centers from the coordinates of `earlier`, which has the same features."""
        codes, shares = earlier.to_codes(centers)
        expanded = np.array(self.expand(self.transform(earlier.untransform(codes))))
        absent = np.zeros(len(centers))
        for feature, (block, hot) in self._one_hot_blocks().items():
            before, now = (map(level_key, p.features[feature].levels) for p in (earlier, self))
            known = dict(zip(before, shares[feature].T, strict=True))
            expanded[:, block] = hot * np.stack([known.get(key, absent) for key in now], axis=1)
        return self.project_and_normalise(expanded)[0]

    def _in_degrees(self, codes: Floats) -> Floats:
        codes = codes.copy() if self.places else codes
        for place in self.places:
            codes[:, place.columns] = place.to_degrees(codes[:, place.columns])
        return codes

    def _on_sphere(self) -> list[Place]:
        return [place for place in self.places if place.on_sphere]

    def _are(self, kind: str) -> Flags:
        return np.array([feature.type == kind for feature in self.features])

    def _rescales(self) -> bool:
        factors = {*self.divisors.tolist(), *self.weights.tolist()}
        return factors != {1} or any(self.shifts.tolist())

    def _starts(self) -> list[int]:
        """Each feature's first coordinate, and then the number of coordinates."""
        return [0, *accumulate(self.widths())]

    def _order(self) -> float:
        return self.r or self.metric_type.order

    def _weight_factors(self) -> Floats:
        """Multiplying a column by this multiplies its term of the distance by its weight."""
        return self.weights if self._order() == np.inf else self.weights ** (1 / self._order())

    def _code_divisors(self) -> Floats:
        return np.where(self._are("nominal"), 1.0, self.divisors / self._weight_factors())

    def _one_hot_blocks(self) -> dict[int, tuple[slice, float]]:
        """Each nominal feature's coordinates, and the hot value that puts two levels 1 apart."""
        nominal = [at for at, feature in enumerate(self.features) if feature.type == "nominal"]
        if not nominal:
            return {}
        edges, hot = self._starts(), self._weight_factors() * 0.5 ** (1 / self._order())
        return {at: (slice(edges[at], edges[at + 1]), float(hot[at])) for at in nominal}
