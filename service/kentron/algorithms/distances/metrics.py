"""The metrics, and what they need to know of the data."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.distances import metric_kernel as kinds
from kentron.algorithms.distances.metric_kernel import KernelParams
from kentron.algorithms.matrix.columns import column_stats
from kentron.schemas.metrics import MetricName


class MetricType(NamedTuple):
    """All that distinguishes one metric from another. No other code compares their names."""

    order: float = 1.0  # of the Minkowski sum over the columns
    squared: bool = False  # the root of that sum is not taken
    unit_rows: bool = False  # rows are normalised to length 1 first
    # Columns are compared as encoded, without scaling or one-hot coding, and the sum is averaged.
    on_codes: bool = False
    by_equality: bool = False  # any two different values differ by 1
    by_range: bool = False  # a difference is divided by its column's range
    presences: bool = False  # values are 0 or 1, and a column that is 0 in both rows is ignored

    @property
    def is_bounded(self) -> bool:
        """Whether distances have a fixed range, whatever the data's units."""
        return self.on_codes or self.unit_rows


METRICS: dict[MetricName, MetricType] = {
    "euclidean": MetricType(order=2.0),
    "sqeuclidean": MetricType(order=2.0, squared=True),
    "manhattan": MetricType(),
    "chebyshev": MetricType(order=np.inf),
    "minkowski": MetricType(),  # the option `r` gives the order
    "cosine": MetricType(order=2.0, squared=True, unit_rows=True),
    "matching": MetricType(on_codes=True, by_equality=True),
    "jaccard": MetricType(on_codes=True, presences=True),
    "gower": MetricType(on_codes=True, by_range=True),
}

_KINDS = {1.0: kinds.ABSOLUTES, 2.0: kinds.SQUARES, np.inf: kinds.LARGEST}
_ANY_DIFFERENCE = 1e300
_CHARGE_PAIRS = 2048


@dataclass(frozen=True)
class Metric:
    name: MetricName = "euclidean"
    r: float | None = None
    nominal: Flags | None = None  # columns of codes, which differ by 1 or not at all
    weights: Floats | None = None  # of columns, under matching, Jaccard and Gower
    shares: Floats | None = None  # how much of a feature each coordinate is, if one is one-hot
    ranges: Floats | None = None  # Gower's
    missing_costs: Floats | None = (
        None  # what a gap costs in each column; without them it is skipped
    )
    fill_values: Floats | None = None  # what a gap is taken for instead, under cosine and Jaccard

    @property
    def type(self) -> MetricType:
        return METRICS[self.name]

    @property
    def order(self) -> float:
        return self.r or self.type.order

    def fitted_to(self, values: Matrix, with_missing_costs: bool) -> "Metric":
        """A gap's charge is its column's expected difference between two random rows."""
        metric = self
        if self.type.by_range:
            stats = column_stats(values)
            metric = replace(self, ranges=stats.high - stats.low)
        if not with_missing_costs:
            return metric
        if self.type.unit_rows or self.type.presences:
            return replace(metric, fill_values=np.nan_to_num(column_stats(values).mean))
        count = min(_CHARGE_PAIRS, len(values) ** 2)
        pairs = np.random.default_rng(0).integers(len(values), size=(2, count))
        left, right = values[pairs].astype(np.float64)
        factors, caps = metric._factors(values.shape[1])
        with np.errstate(over="ignore", invalid="ignore"):
            sizes = np.minimum(np.abs(left - right) * factors, caps)
            unit = np.fmax.reduce(sizes, initial=1e-300)
            order = min(self.order, 2)
            seen = np.maximum((~np.isnan(sizes)).sum(axis=0), 1)
            mean = np.nansum((sizes / unit) ** order, axis=0) / seen
            return replace(metric, missing_costs=unit * mean ** (1 / order))

    def params(self, width: int, gaps: bool, exponent: int) -> KernelParams:
        """For rows that were multiplied by 2 to the `exponent` and, for cosine, have length 1."""
        traits, kind = self.type, _KINDS.get(self.order, kinds.POWERS)
        if traits.presences:
            kind = kinds.JACCARD
        elif traits.unit_rows and gaps:
            kind = kinds.COSINE
        shares = self.shares if self.weights is None else self.weights
        if shares is None:
            shares = np.ones(width)
        factors, caps = self._factors(width)
        multiplier = float(np.ldexp(1.0, -exponent * (2 if traits.squared else 1)))
        return KernelParams(
            int(kind),
            plain=bool(
                not gaps and not (traits.presences or traits.by_range) and np.isinf(caps).all()
            ),
            order=float(self.order),
            rooted=bool(kind == kinds.SQUARES and not traits.squared),
            multiplier=0.5 if traits.unit_rows else multiplier,  # 1 - cos is half the squared chord
            factors=factors,
            caps=caps,
            missing_costs=np.zeros(width)
            if self.missing_costs is None
            else np.ldexp(self.missing_costs, exponent),
            shares=shares,
            gap_share=float(self.missing_costs is not None),
            total_share=1.0 if traits.by_equality or traits.by_range else float(shares.sum()),
        )

    def _factors(self, width: int) -> tuple[Floats, Floats]:
        shares = np.ones(width) if self.weights is None else self.weights
        nominal = np.full(width, self.type.by_equality)
        if self.nominal is not None:
            nominal |= self.nominal
        factors, capped = shares, nominal
        if self.ranges is not None:
            varies = self.ranges > 0
            factors = np.divide(shares, self.ranges, np.full(width, _ANY_DIFFERENCE), where=varies)
            capped = nominal | ~varies
        return np.where(nominal, _ANY_DIFFERENCE, factors), np.where(capped, shares, np.inf)
