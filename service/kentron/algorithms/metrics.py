"""The metrics, and what they need to know of the data."""

from dataclasses import dataclass, replace

import numpy as np

from kentron.algorithms import metric_kernel as kinds
from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.columns import column_stats
from kentron.algorithms.metric_kernel import Recipe
from kentron.schemas.metrics import MetricName

BOUNDED = ("cosine", "matching", "jaccard", "gower")

_ORDERS = {"euclidean": 2.0, "sqeuclidean": 2.0, "cosine": 2.0, "chebyshev": np.inf}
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
    charges: Floats | None = None  # what a gap costs in each column; without them it is skipped
    stand_ins: Floats | None = None  # what a gap is taken for instead, under cosine and Jaccard

    @property
    def order(self) -> float:
        return self.r or _ORDERS.get(self.name, 1.0)

    def fitted_to(self, values: Matrix, charge_gaps: bool) -> "Metric":
        """A gap's charge is its column's expected difference between two random rows."""
        metric = self
        if self.name == "gower":
            stats = column_stats(values)
            metric = replace(self, ranges=stats.high - stats.low)
        if not charge_gaps:
            return metric
        if self.name in ("cosine", "jaccard"):
            return replace(metric, stand_ins=np.nan_to_num(column_stats(values).mean))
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
            return replace(metric, charges=unit * mean ** (1 / order))

    def recipe(self, width: int, gaps: bool, exponent: int) -> Recipe:
        """For rows that were multiplied by 2 to the `exponent` and, for cosine, have length 1."""
        name, kind = self.name, _KINDS.get(self.order, kinds.POWERS)
        if name == "jaccard":
            kind = kinds.JACCARD
        elif name == "cosine" and gaps:
            kind = kinds.COSINE
        shares = self.shares if self.weights is None else self.weights
        if shares is None:
            shares = np.ones(width)
        factors, caps = self._factors(width)
        multiplier = float(np.ldexp(1.0, -exponent * (2 if name == "sqeuclidean" else 1)))
        return Recipe(
            int(kind),
            plain=bool(not gaps and name not in ("jaccard", "gower") and np.isinf(caps).all()),
            order=float(self.order),
            rooted=bool(kind == kinds.SQUARES and name in ("euclidean", "minkowski")),
            multiplier=0.5 if name == "cosine" else multiplier,  # 1 - cos is half the squared chord
            factors=factors,
            caps=caps,
            charges=np.zeros(width) if self.charges is None else np.ldexp(self.charges, exponent),
            shares=shares,
            gap_share=float(self.charges is not None),
            total_share=1.0 if name in ("matching", "gower") else float(shares.sum()),
        )

    def _factors(self, width: int) -> tuple[Floats, Floats]:
        shares = np.ones(width) if self.weights is None else self.weights
        nominal = np.full(width, self.name == "matching")
        if self.nominal is not None:
            nominal |= self.nominal
        factors, capped = shares, nominal
        if self.ranges is not None:
            varies = self.ranges > 0
            factors = np.divide(shares, self.ranges, np.full(width, _ANY_DIFFERENCE), where=varies)
            capped = nominal | ~varies
        return np.where(nominal, _ANY_DIFFERENCE, factors), np.where(capped, shares, np.inf)
