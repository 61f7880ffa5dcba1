"""Distances between rows under any metric, a block at a time on every thread."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms import metric_kernel as kinds
from kentron.algorithms.arrays import Flags, Floats, Indices, Matrix
from kentron.algorithms.bit_kernel import as_words, count_mismatches
from kentron.algorithms.columns import ColumnStats, column_stats
from kentron.algorithms.execution import spread
from kentron.algorithms.metric_kernel import Recipe, measure
from kentron.algorithms.rows import aligned
from kentron.algorithms.scaling import unit_rows
from kentron.algorithms.vectors import LANES
from kentron.errors import DataError

MetricName: TypeAlias = Literal[
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "cosine",
    "matching",
    "jaccard",
    "gower",
]
BOUNDED = ("cosine", "matching", "jaccard", "gower")

_ORDERS = {"euclidean": 2.0, "sqeuclidean": 2.0, "cosine": 2.0, "chebyshev": np.inf}
_KINDS = {1.0: kinds.ABSOLUTES, 2.0: kinds.SQUARES, np.inf: kinds.LARGEST}
_BLOCK_VALUES = 1 << 17
_ANY_DIFFERENCE = 1e300
_CHARGE_SAMPLE = 2048


@dataclass(frozen=True)
class Metric:
    name: MetricName = "euclidean"
    r: float | None = None
    nominal: Flags | None = None  # columns of codes, which differ by 1 or not at all
    weights: Floats | None = None  # of columns, under matching, Jaccard and Gower
    charge_gaps: bool = (
        False  # a gap costs its column's expected difference, instead of being skipped
    )

    @property
    def order(self) -> float:
        return self.r or _ORDERS.get(self.name, 1.0)


class Distances(ABC):
    """From each of `height` rows to each of `width` others."""

    height: int
    width: int
    cost: float  # rough cycles for one distance

    @abstractmethod
    def fill(self, start: int, first: int, out: Floats) -> None:
        """Those from row `start` on, to the others from `first` on, which is a multiple of 16."""

    def each_block(
        self,
        consume: Callable[[int, Floats], object],
        start: int = 0,
        stop: int | None = None,
        upper: bool = False,
    ) -> None:
        """Call `consume(first row, block)` for all rows, from several threads.

        With `upper`, a block's columns begin at its first row, rounded down to a multiple of 16.
        """
        stop = self.height if stop is None else stop
        step = min(max(_BLOCK_VALUES // self.width, 8), 256)

        def run(first_block: int, last_block: int) -> None:
            memory = np.empty(step * self.width)
            for top in range(
                start + first_block * step, min(start + last_block * step, stop), step
            ):
                first = top // LANES * LANES if upper else 0
                shape = min(step, stop - top), self.width - first
                self.fill(top, first, block := memory[: shape[0] * shape[1]].reshape(shape))
                consume(top, block)

        spread(run, -(-(stop - start) // step), (stop - start) * self.width * (self.cost + 2))

    def matrix(self) -> Floats:
        out = np.empty((self.height, self.width))
        spread(
            lambda start, stop: self.fill(start, 0, out[start:stop]),
            self.height,
            out.size * (self.cost + 2),
        )
        return out


class Space:
    """Rows that others are measured against. Ranges and expected differences are theirs."""

    def __init__(self, values: Matrix, metric: Metric, reach: Matrix | None = None) -> None:
        """`reach` holds rows that will be measured too, if they are not among `values`."""
        self.values, self.metric = values, metric
        stats = column_stats(values)
        extra = stats if reach is None else column_stats(reach)
        low, high = np.fmin(stats.low, extra.low), np.fmax(stats.high, extra.high)
        gaps = bool(stats.gaps.any() or extra.gaps.any())
        name, width = metric.name, values.shape[1]
        self._filler = (
            np.nan_to_num(stats.mean)
            if gaps and metric.charge_gaps and name in ("cosine", "jaccard")
            else None
        )
        gaps &= self._filler is None
        flags = bool(stats.whole.all() and extra.whole.all() and low.min() >= 0 and high.max() <= 1)
        self.packs_bits = (
            name in ("matching", "jaccard")
            and flags
            and not gaps
            and self._filler is None
            and metric.weights is None
        )
        self._unit_length = name == "cosine" and not gaps
        extent = float((high / 2 - low / 2).max(initial=0, where=low <= high))
        self._exponent = 0
        if name not in BOUNDED and not 1e-100 < extent < 1e100 and metric.nominal is None:
            self._exponent = min(
                -int(np.frexp(extent)[1]), 1000 - int(np.frexp(max(high.max(), -low.min()))[1])
            )
        if name not in BOUNDED and not extent * width < (1e150 if name == "sqeuclidean" else 1e300):
            raise DataError("The values are too large: their distances would overflow float64.")
        self.recipe = self._recipe(stats, gaps)
        self.cost = (
            width / 64
            if self.packs_bits
            else width
            / 6
            * (1 if self.recipe.plain else 3)
            * (8 if self.recipe.kind == kinds.POWERS else 1)
            + 2
        )

    def between(
        self, queries: NDArray[Any] | None = None, others: Indices | None = None
    ) -> "RowDistances":
        """From `queries`, given as rows or as row numbers, to the numbered rows. None is all."""
        if queries is None or queries.ndim == 1:
            queries = self.values if queries is None else self.values[queries]
        return RowDistances(
            self,
            self.coordinates(queries),
            self.coordinates(self.values if others is None else self.values[others]),
        )

    def coordinates(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.packs_bits:
            return as_words(values)
        values = np.require(values, np.float64, ["C", "W"])
        if self._filler is not None:
            values = np.where(np.isnan(values), self._filler, values)
        if self.metric.name == "cosine":
            values = unit_rows(values)[0]
        return np.ldexp(values, self._exponent) if self._exponent else values

    def _recipe(self, stats: ColumnStats, gaps: bool) -> Recipe:
        metric, name, width = self.metric, self.metric.name, self.values.shape[1]
        kind = _KINDS.get(metric.order, kinds.POWERS)
        if name == "jaccard" or (name == "cosine" and gaps):
            kind = kinds.JACCARD if name == "jaccard" else kinds.COSINE
        shares = np.ones(width) if metric.weights is None else metric.weights
        nominal = np.full(width, name == "matching") | (
            False if metric.nominal is None else metric.nominal
        )
        factors, ranges = shares.copy(), stats.high - stats.low
        if name == "gower":
            factors = np.divide(shares, ranges, out=np.zeros(width), where=ranges > 0)
        factors[nominal] = _ANY_DIFFERENCE
        caps = np.where(nominal | (name == "gower"), shares, np.inf)
        charged = gaps and metric.charge_gaps
        averaged = name in ("matching", "gower")
        return Recipe(
            int(kind),
            plain=not (gaps or averaged or nominal.any() or name == "jaccard"),
            order=float(metric.order),
            rooted=name in ("euclidean", "minkowski"),
            multiplier=0.5
            if self._unit_length
            else float(np.ldexp(1.0, -self._exponent * (1 + (name == "sqeuclidean")))),
            factors=factors,
            caps=caps,
            charges=self._expected_differences(factors, caps) if charged else np.zeros(width),
            shares=shares,
            gap_share=float(charged),
            total_share=1.0 if averaged else float(shares.sum()),
        )

    def _expected_differences(self, factors: Floats, caps: Floats) -> Floats:
        """Between two random rows, as a mean of the metric's own order."""
        pairs = np.random.default_rng(0).integers(len(self.values), size=(2, _CHARGE_SAMPLE))
        left, right = (self.coordinates(self.values[rows]) for rows in pairs)
        with np.errstate(over="ignore"):
            sizes = np.minimum(np.abs(left - right) * factors, caps)
        order, seen = min(self.metric.order, 2), np.maximum((~np.isnan(sizes)).sum(axis=0), 1)
        return np.asarray((np.nansum(sizes**order, axis=0) / seen) ** (1 / order))


class RowDistances(Distances):
    def __init__(self, space: Space, queries: NDArray[Any], others: NDArray[Any]) -> None:
        self._space, self._queries, self._panels = space, queries, _packed(others)
        self.height, self.width, self.cost = len(queries), len(others), space.cost

    def fill(self, start: int, first: int, out: Floats) -> None:
        queries, space = self._queries[start : start + len(out)], self._space
        if space.packs_bits:
            columns = space.values.shape[1] if space.metric.name == "matching" else 0
            count_mismatches(queries, self._panels, first, columns, out)
        else:
            measure(queries, self._panels, first, space.recipe, out)


def _packed(values: NDArray[Any]) -> NDArray[Any]:
    """Panels of 16 rows, one to a lane."""
    whole, rest = divmod(len(values), LANES)
    panels = aligned((whole + bool(rest), values.shape[1], LANES), values.dtype.type)
    lanes = panels.transpose(0, 2, 1)
    lanes[:whole] = values[: whole * LANES].reshape(whole, LANES, values.shape[1])
    lanes[whole:, :rest] = values[whole * LANES :]
    return panels
