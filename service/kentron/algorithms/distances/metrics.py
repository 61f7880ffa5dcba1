"""The supported metrics, and the parameters that they take from the data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.distances import metric_kernel
from kentron.algorithms.distances.metric_kernel import KernelParams
from kentron.algorithms.matrix.columns import column_stats
from kentron.algorithms.matrix.scaling import unit_rows
from kentron.schemas.metrics import MetricName


class MetricType(NamedTuple):
    """The properties that distinguish metrics. Code tests these, never a metric's name."""

    order: float = 1.0  # the exponent of the Minkowski sum over the columns
    squared: bool = False  # the root of that sum is not taken
    unit_rows: bool = False  # rows are normalised to length 1 first
    centered_rows: bool = False  # before that, each row's mean is subtracted from it
    great_circle: bool = False  # rows are points of the Earth's surface, measured along it
    # Columns are compared as encoded, without scaling or one-hot coding, and the sum is averaged.
    on_codes: bool = False
    by_equality: bool = False  # any two different values differ by 1
    by_range: bool = False  # a difference is divided by its column's range
    presences: bool = False  # values are 0 or 1, and a column that is 0 in both rows is ignored

    @property
    def is_bounded(self) -> bool:
        """Whether distances have a fixed range, whatever the data's units."""
        return self.on_codes or self.unit_rows

    def normalised(self, values: Matrix) -> tuple[Floats, Flags]:
        """Return the rows as `unit_rows` asks, and which of them have a direction."""
        if self.centered_rows:
            # Subtracting a row's least value first makes a constant row exactly 0.
            halves = np.divide(values, 2, dtype=np.float64)
            values = unit_rows(halves - np.fmin.reduce(halves, axis=1, keepdims=True))[0]
            observed = np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)
            values -= np.nansum(values, axis=1, keepdims=True) / observed
        return unit_rows(values)


METRICS: dict[MetricName, MetricType] = {
    "euclidean": MetricType(order=2.0),
    "sqeuclidean": MetricType(order=2.0, squared=True),
    "manhattan": MetricType(),
    "chebyshev": MetricType(order=np.inf),
    "minkowski": MetricType(),  # the option `r` gives the order
    "cosine": MetricType(order=2.0, squared=True, unit_rows=True),
    "correlation": MetricType(order=2.0, squared=True, unit_rows=True, centered_rows=True),
    "haversine": MetricType(order=2.0, great_circle=True),
    "matching": MetricType(on_codes=True, by_equality=True),
    "jaccard": MetricType(on_codes=True, presences=True),
    "gower": MetricType(on_codes=True, by_range=True),
}

_KINDS = {1: metric_kernel.ABSOLUTES, 2: metric_kernel.SQUARES, np.inf: metric_kernel.LARGEST}
_SATURATING_FACTOR = 1e300  # raises any difference to its column's cap, which tests for equality
_SAMPLED_PAIRS = 2048  # pairs of rows; the sampling error of a mean over them is a few percent
_BLOCK_COLUMNS = 64  # for those pairs at a time, which makes each temporary array 1 MiB


@dataclass(frozen=True)
class Metric:
    """A metric with its parameters for one data set. The arrays have shape (columns,)."""

    name: MetricName = "euclidean"
    r: float | None = None  # overrides the type's order
    nominal: Flags | None = None  # marks columns of category codes, which differ by 1 or 0
    weights: Floats | None = None  # column weights, for the metrics that work on codes
    shares: Floats | None = None  # the fraction of its feature that a column is: below 1 if one-hot
    ranges: Floats | None = None  # the divisors of a `by_range` metric
    missing_costs: Floats | None = None  # the difference at a missing value; None skips the column
    fill_values: Floats | None = None  # replace missing values instead, for cosine and Jaccard

    @property
    def type(self) -> MetricType:
        return METRICS[self.name]

    @property
    def order(self) -> float:
        return self.r or self.type.order

    def fitted_to(self, values: Matrix, with_missing_costs: bool) -> Metric:
        """Return a copy with the parameters that depend on the data."""
        metric = self
        if self.type.by_range:
            stats = column_stats(values)
            metric = replace(self, ranges=stats.high - stats.low)
        if not with_missing_costs:
            return metric
        if self.type.unit_rows or self.type.presences:
            return replace(metric, fill_values=np.nan_to_num(column_stats(values).mean))
        return replace(metric, missing_costs=metric._expected_differences(values))

    def kernel_params(self, width: int, has_missing: bool, exponent: int) -> KernelParams:
        """The kernel's rows must have been multiplied by 2**exponent, or normalised for cosine."""
        type_, kind = self.type, _KINDS.get(self.order, metric_kernel.POWERS)
        if type_.presences:
            kind = metric_kernel.JACCARD
        elif type_.unit_rows and has_missing:  # each pair is normalised over its shared columns
            kind = metric_kernel.COSINE
        shares = self.shares if self.weights is None else self.weights
        shares = np.ones(width) if shares is None else shares
        factors, caps = self._factors_and_caps(width)
        is_special = has_missing or type_.presences or type_.by_range or np.isfinite(caps).any()
        unscale = float(np.ldexp(1.0, -exponent * (2 if type_.squared else 1)))
        costs = self.missing_costs
        return KernelParams(
            kind=int(kind),
            plain=not is_special,
            order=float(self.order),
            takes_root=bool(kind == metric_kernel.SQUARES and not type_.squared),
            multiplier=0.5 if type_.unit_rows else unscale,  # 1 - cos is half the squared chord
            factors=factors,
            caps=caps,
            missing_costs=np.zeros(width) if costs is None else np.ldexp(costs, exponent),
            shares=shares,
            missing_share=float(costs is not None),
            total_share=1.0 if type_.by_equality or type_.by_range else float(shares.sum()),
        )

    def _expected_differences(self, values: Matrix) -> Floats:
        """Return each column's power mean of the difference between two random rows."""
        (height, width), order = values.shape, min(self.order, 2)
        pairs = np.random.default_rng(0).integers(height, size=(2, min(_SAMPLED_PAIRS, height**2)))
        factors, caps = self._factors_and_caps(width)
        expected = np.empty(width)
        for block in np.array_split(np.arange(width), width // _BLOCK_COLUMNS + 1):
            columns = slice(block[0], block[-1] + 1)
            left, right = values[:, columns][pairs].astype(np.float64)
            with np.errstate(over="ignore", invalid="ignore"):
                differences = np.minimum(np.abs(left - right) * factors[columns], caps[columns])
                largest = np.fmax.reduce(differences, initial=1e-300)  # so that no power overflows
                observed = np.maximum((~np.isnan(differences)).sum(axis=0), 1)
                mean = np.nansum((differences / largest) ** order, axis=0) / observed
                expected[columns] = largest * mean ** (1 / order)
        return expected

    def _factors_and_caps(self, width: int) -> tuple[Floats, Floats]:
        """Nominal columns, and columns whose range is 0, differ by their weight or not at all."""
        weights = np.ones(width) if self.weights is None else self.weights
        by_equality = np.full(width, self.type.by_equality)
        if self.nominal is not None:
            by_equality |= self.nominal
        factors = weights
        if self.ranges is not None:
            by_equality |= ~(self.ranges > 0)
            factors = weights / np.where(by_equality, 1, self.ranges)
        caps = np.where(by_equality, weights, np.inf)
        return np.where(by_equality, _SATURATING_FACTOR, factors), caps
