"""The fitted map from a table's columns to a method's coordinates, and back.

It passes through a matrix of codes, with one column for each feature. Training rows and new rows
take the same road.
"""

from itertools import accumulate

import msgspec
import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.matrix.linear import Components, project
from kentron.algorithms.matrix.scaling import rescaled, unit_rows
from kentron.algorithms.runtime.execution import parallel_for
from kentron.errors import DataError, quoted
from kentron.preprocessing.features import Feature
from kentron.preprocessing.missing import Imputer
from kentron.schemas.metrics import MetricName
from kentron.schemas.options import Missing
from kentron.tables.table import Column, Table, cell_name, level_key

ON_CODES = ("gower", "matching", "jaccard")


def encode(
    table: Table, features: list[Feature], columns: list[Column]
) -> tuple[Matrix, dict[str, list[str]]]:
    """The codes, which are the table's own array if nothing changes, and any unknown levels."""
    if (
        table.matrix is not None
        and columns == table.columns
        and all(feature.type == "ratio" for feature in features)
    ):
        return table.matrix, {}
    encoded = [feature.encode(column) for feature, column in zip(features, columns, strict=True)]
    codes = np.empty(
        (table.height, len(features)), np.result_type(*{numbers.dtype for numbers, _ in encoded})
    )
    step = max(16, 32_768 // len(features))  # a block that the cache holds while it is transposed

    def transpose(start: int, stop: int) -> None:
        for top in range(start * step, stop * step, step):
            block = slice(top, top + step)
            np.stack([numbers[block] for numbers, _ in encoded], axis=1, out=codes[block])

    parallel_for(transpose, -(-table.height // step), 8 * codes.size)
    pairs = zip(features, encoded, strict=True)
    return codes, {feature.name: unknown for feature, (_, unknown) in pairs if unknown}


def refuse_cells(bad: Flags, codes: Matrix, features: list[Feature], fault: str) -> None:
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise DataError(
            f"{quoted(codes[row, column])} in {cell_name(features[column].name, int(row))} {fault}"
        )


def log_transformed(codes: Matrix, features: list[Feature]) -> Floats:
    amounts = _amounts(features)
    refuse_cells(
        (codes <= -1) & amounts,
        codes,
        features,
        "has no log1p. Leave the column or `transform` out.",
    )
    return np.log1p(codes, out=codes.astype(np.float64), where=amounts, dtype=np.float64)


def _amounts(features: list[Feature]) -> Flags:
    return np.array([feature.type == "ratio" for feature in features])


class Preprocessor(msgspec.Struct):
    features: list[Feature]
    by_position: bool
    metric_name: MetricName
    r: float | None
    missing: Missing
    log1p: bool
    shifts: Floats
    divisors: Floats
    weights: Floats  # of the columns
    table_width: int
    imputer: Imputer | None = None
    components: Components | None = None

    def metric(self) -> Metric:
        if self.metric_name not in ON_CODES:
            widths = np.array(self.widths())
            shares = None if self.components or widths.max() == 1 else np.repeat(1 / widths, widths)
            return Metric(self.metric_name, self.r, shares=shares)
        nominal = np.array([feature.type == "nominal" for feature in self.features])
        return Metric(
            self.metric_name, None, nominal, None if (self.weights == 1).all() else self.weights
        )

    def widths(self) -> list[int]:
        """How many coordinates each feature has before PCA."""
        one_hot = self.metric_name not in ON_CODES
        return [
            len(feature.levels) if one_hot and feature.type == "nominal" else 1
            for feature in self.features
        ]

    def widened(self, codes: Matrix) -> Matrix:
        """Scaled and weighted, with nominal features one-hot."""
        if self.metric_name in ON_CODES:
            return codes
        if self._rescales():
            codes = rescaled(codes, self.shifts, self._code_divisors())
        if not (blocks := self._one_hot_blocks()):
            return codes
        wide, starts = np.zeros((len(codes), sum(self.widths()))), self._starts()
        plain = [at for at in range(len(self.features)) if at not in blocks]
        wide[:, [starts[at] for at in plain]] = codes[:, plain]
        for at, (block, height) in blocks.items():
            is_gap = np.isnan(codes[:, at])
            levels = np.where(is_gap, 0, codes[:, at]).astype(int)
            wide[np.arange(len(wide)), block.start + levels] = height
            wide[is_gap, block] = np.nan
        return wide

    def projected(self, wide: Matrix) -> Matrix:
        if not self.components:
            return wide
        return project(wide, self.components.mean, self.components.axes)

    def finished(self, wide: Matrix) -> tuple[Matrix, Flags | None]:
        """After PCA and, for cosine, at unit length, with the rows that have a direction."""
        wide = self.projected(wide)
        return unit_rows(wide) if self.metric_name == "cosine" else (wide, None)

    def to_codes(self, centers: Floats) -> tuple[Floats, dict[int, Floats]]:
        """Undo both steps. A nominal feature gets its commonest level, and all levels' shares."""
        if self.components:
            centers = centers @ self.components.axes + self.components.mean
        codes = centers.take(self._starts()[:-1], axis=1)
        if self._rescales():
            codes = codes * self._code_divisors() + self.shifts
            codes[np.abs(codes) < 1e-15 * np.abs(self.shifts)] = 0  # what the shift left of a zero
        shares = {
            at: centers[:, block] / height for at, (block, height) in self._one_hot_blocks().items()
        }
        for at, levels in shares.items():
            codes[:, at] = levels.argmax(axis=1)
        return codes, shares

    def as_shown(self, codes: Floats) -> Floats:
        """With each rank at its nearest level. Clusters are numbered by these."""
        return np.where(
            [feature.type == "ordinal" for feature in self.features], np.rint(codes), codes
        )

    def logged(self, codes: Floats) -> Floats:
        return log_transformed(codes, self.features) if self.log1p else codes

    def unlogged(self, codes: Floats) -> Floats:
        if not self.log1p:
            return codes
        return np.expm1(codes, out=codes.copy(), where=_amounts(self.features))

    def decoded(self, codes: Floats) -> Floats | list[list[float | str | None]]:
        """In the user's units and words."""
        codes = self.unlogged(codes)
        levelled = [feature for feature in self.features if feature.type in ("ordinal", "nominal")]
        if not levelled:
            return codes
        columns = map(Feature.decode, self.features, codes.T)
        rows = [list(row) for row in zip(*columns, strict=True)]
        is_numeric = all(feature.numeric_levels for feature in levelled)
        return np.array(rows, np.float64) if is_numeric else rows

    def carried_from(self, earlier: "Preprocessor", centers: Floats) -> Matrix:
        """Another mapping's centers in this one's coordinates. The features have the same names."""
        codes, shares = earlier.to_codes(centers)
        wide = np.array(self.widened(self.logged(earlier.unlogged(codes))))
        for at, (block, height) in self._one_hot_blocks().items():
            known = dict(
                zip(map(level_key, earlier.features[at].levels), shares[at].T, strict=True)
            )
            absent = np.zeros(len(centers))
            wide[:, block] = height * np.stack(
                [known.get(level_key(level), absent) for level in self.features[at].levels], axis=1
            )
        return self.finished(wide)[0]

    def _rescales(self) -> bool:
        factors = {*self.divisors.tolist(), *self.weights.tolist()}
        return factors != {1} or any(self.shifts.tolist())

    def _starts(self) -> list[int]:
        """Each feature's first coordinate, and then their number."""
        return [0, *accumulate(self.widths())]

    def _order(self) -> float:
        return Metric(self.metric_name, self.r).order

    def _amplitudes(self) -> Floats:
        """The factors on differences that put the column weights on the metric's terms."""
        return self.weights if self._order() == np.inf else self.weights ** (1 / self._order())

    def _code_divisors(self) -> Floats:
        return np.where(
            [feature.type == "nominal" for feature in self.features],
            1.0,
            self.divisors / self._amplitudes(),
        )

    def _one_hot_blocks(self) -> dict[int, tuple[slice, float]]:
        """Each nominal feature's coordinates, and the height that sets two levels 1 apart."""
        nominal = [at for at, feature in enumerate(self.features) if feature.type == "nominal"]
        if not nominal:
            return {}
        edges, heights = self._starts(), self._amplitudes() * 0.5 ** (1 / self._order())
        return {at: (slice(edges[at], edges[at + 1]), float(heights[at])) for at in nominal}
