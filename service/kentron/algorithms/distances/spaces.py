"""Distances among rows, or from a given matrix, a block at a time on every thread."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Matrix
from kentron.algorithms.distances.bit_kernel import as_words, count_mismatches
from kentron.algorithms.distances.metric_kernel import POWERS, measure
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.matrix.columns import column_stats
from kentron.algorithms.matrix.rows import aligned
from kentron.algorithms.matrix.scaling import unit_rows
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.vectors import LANES
from kentron.errors import DataError

_WIDEST_EXPONENT = 330
_STRIP_ROWS = 64
_BLOCK_VALUES = 1 << 16


class Strip(NamedTuple):
    """Distances from row `top` on, in `width` of the columns of `cells` from `first` on."""

    cells: Floats
    top: int
    first: int
    width: int


class Distances(ABC):
    """From each of `height` rows to each of `width` others."""

    height: int
    width: int
    cost: float  # rough cycles for one distance

    @abstractmethod
    def fill(self, start: int, first: int, out: Floats) -> None:
        """Those from row `start` on, to the others from `first` on, which is a multiple of 16."""

    def rows(self, start: int, stop: int, out: Floats | None = None, first: int = 0) -> Floats:
        """As `fill`, on every thread."""
        block = np.empty((stop - start, self.width - first)) if out is None else out

        def run(top: int, end: int) -> None:
            for at in range(top, end, _STRIP_ROWS):
                self.fill(start + at, first, block[at : min(at + _STRIP_ROWS, end)])

        parallel_for(run, len(block), block.size * self.cost)
        return block

    def matrix(self) -> Floats:
        return self.rows(0, self.height)

    def row_sums(self) -> Floats:
        sums = np.empty(self.height)
        self.each_block(lambda top, block: np.einsum("ij->i", block, out=sums[top:][: len(block)]))
        return sums

    def down(self, first: int, width: int) -> Iterator[Strip]:
        """To `width` others, from all the rows in turn. Each strip overwrites the last."""
        depth = min(_BLOCK_VALUES // width, self.height)
        memory = np.empty((depth, width))
        for top in range(0, self.height, depth):
            self.fill(top, first, block := memory[: self.height - top])
            yield Strip(block, top, 0, width)

    def each_block(self, consume: Callable[[int, Floats], object]) -> None:
        """Call `consume(first row, block)` for all the rows, from several threads."""
        height = self.height
        step = min(max(_BLOCK_VALUES // self.width, 8), max(height // 16, 256))

        def run(first_block: int, last_block: int) -> None:
            memory = np.empty((step, self.width))
            for top in range(first_block * step, last_block * step, step):
                self.fill(top, 0, block := memory[: height - top])
                consume(top, block)

        parallel_for(run, -(-height // step), height * self.width * (self.cost + 1))


class Space(ABC):
    """Things with a distance between any two."""

    count: int
    cost: float

    @abstractmethod
    def between(self, rows: Indices | None = None, others: Indices | None = None) -> Distances:
        """None stands for all."""

    @abstractmethod
    def subset(self, rows: Indices) -> "Space": ...


class MatrixSpace(Space):
    def __init__(self, matrix: Floats) -> None:
        self.matrix = np.require(matrix, np.float64, ["C", "W"])
        self.count, self.cost = len(matrix), 2.0

    def between(self, rows: Indices | None = None, others: Indices | None = None) -> Distances:
        return _Entries(self.matrix, rows, others)

    def subset(self, rows: Indices) -> "MatrixSpace":
        return MatrixSpace(self.matrix[np.ix_(rows, rows)])


class _Entries(Distances):
    def __init__(self, matrix: Floats, rows: Indices | None, others: Indices | None) -> None:
        self._matrix, self._rows, self._others, self.cost = matrix, rows, others, 2.0
        self.height, self.width = (len(matrix if part is None else part) for part in (rows, others))

    def fill(self, start: int, first: int, out: Floats) -> None:
        rows, others = slice(start, start + len(out)), slice(first, first + out.shape[1])
        picked = rows if self._rows is None else self._rows[rows]
        if self._others is None:
            out[:] = self._matrix[picked, others]
        else:
            out[:] = self._matrix[np.r_[picked][:, None], self._others[others]]

    def down(self, first: int, width: int) -> Iterator[Strip]:
        if self._rows is None and self._others is None:
            yield Strip(self._matrix, 0, first, width)
        else:
            yield from super().down(first, width)


class RowSpace(Space):
    def __init__(self, values: Matrix, metric: Metric, visitors: Matrix | None = None) -> None:
        """`visitors` are further rows, which `from_queries` measures against these."""
        self.values, self.metric, self.count, self._visitors = values, metric, len(values), visitors
        traits, width = metric.type, values.shape[1]
        stats = [column_stats(rows) for rows in (values, visitors) if rows is not None]
        low = np.min([part.low for part in stats], axis=0)
        high = np.max([part.high for part in stats], axis=0)
        self._has_missing = any(part.missing.any() for part in stats)
        self._charges_gaps = metric.missing_costs is not None or metric.fill_values is not None
        flags = all(part.whole.all() for part in stats) and low.min() >= 0 and high.max() <= 1
        counts_bits = (traits.by_equality or traits.presences) and metric.weights is None
        self.packs_bits = counts_bits and flags and not self._has_missing

        extent = float((high / 2 - low / 2).max(initial=0, where=low <= high))
        if not extent * width < (1e150 if traits.squared and not traits.unit_rows else 1e300):
            raise DataError("The values are too large: their distances would overflow float64.")
        self._exponent = 0  # brings the differences to where their squares fit float64
        if not traits.is_bounded and metric.nominal is None and not 1e-100 < extent < 1e100:
            largest = max(high.max(), -low.min(), 1)
            # A wide extent shrinks no more than it must, or the small differences would vanish.
            aim = _WIDEST_EXPONENT if extent > 1 else 0
            self._exponent = int(min(aim - np.frexp(extent)[1], 1000 - np.frexp(largest)[1]))
        meets_gaps = self._has_missing and metric.fill_values is None
        self.params = metric.params(width, meets_gaps, self._exponent)
        effort = (1 if self.params.plain else 3) * (4 if self.params.kind == POWERS else 1)
        self.cost = 2 + (width / 200 if self.packs_bits else width * effort / 6)

    def between(self, rows: Indices | None = None, others: Indices | None = None) -> Distances:
        queries, targets = _picked(self.coordinates, rows), _picked(self.coordinates, others)
        kinds = None
        if self._has_missing:
            own = self._kinds[: self.count]
            kinds = _picked(own, rows), _picked(own, others)
        return RowDistances(self, queries, targets, kinds)

    def from_queries(self) -> Distances:
        assert self._visitors is not None
        kinds = None
        if self._has_missing and self._charges_gaps:
            kinds = self._kinds[self.count :], self._kinds[: self.count]
        queries = self._as_coordinates(self._visitors)
        return RowDistances(self, queries, self.coordinates, kinds)

    def subset(self, rows: Indices) -> "RowSpace":
        return RowSpace(self.values[rows], self.metric)

    @cached_property
    def coordinates(self) -> NDArray[Any]:
        return self._as_coordinates(self.values)

    @cached_property
    def _kinds(self) -> Indices:
        """A number for each row and visitor. Equal rows with gaps share one, and are not charged
        for differing from each other.
        """
        everyone = [rows for rows in (self.values, self._visitors) if rows is not None]
        kinds = np.arange(sum(map(len, everyone)))
        if self._charges_gaps:
            rows = np.vstack(everyone)
            gappy = np.flatnonzero(np.isnan(rows).any(axis=1))
            _, first, twin = np.unique(np.nan_to_num(rows[gappy], nan=np.inf), True, True, axis=0)
            kinds[gappy] = gappy[first][twin]
        return kinds

    @cached_property
    def panels(self) -> NDArray[Any]:
        return packed(self.coordinates)

    def _as_coordinates(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.packs_bits:
            return as_words(values)
        values = np.require(values, np.float64, ["C", "W"])
        if self._has_missing and self.metric.fill_values is not None:
            values = np.where(np.isnan(values), self.metric.fill_values, values)
        if self.metric.type.unit_rows:
            values = unit_rows(values)[0]
        return np.ldexp(values, self._exponent) if self._exponent else values


class RowDistances(Distances):
    def __init__(
        self,
        space: RowSpace,
        queries: NDArray[Any],
        targets: NDArray[Any],
        kinds: tuple[Indices, Indices] | None,
    ) -> None:
        self.queries, self.targets, self.params = queries, targets, space.params
        self.height, self.width, self.cost = len(queries), len(targets), space.cost
        self._space, self._kinds = space, kinds

    @cached_property
    def panels(self) -> NDArray[Any]:
        is_everyone = self.targets is self._space.coordinates
        return self._space.panels if is_everyone else packed(self.targets)

    @property
    def is_geometric(self) -> bool:
        """Whether `panel_totals` gives these distances."""
        special = self._space.packs_bits or self._kinds or self.params.kind == POWERS
        return self.params.plain and not special

    def fill(self, start: int, first: int, out: Floats) -> None:
        queries, space = self.queries[start : start + len(out)], self._space
        if space.packs_bits:
            columns = space.values.shape[1] if space.metric.type.by_equality else 0
            count_mismatches(queries, self.panels, first, columns, out)
        else:
            measure(queries, self.panels, first, self.params, out)
        if self._kinds:
            rows, others = self._kinds
            out[rows[start : start + len(out), None] == others[first : first + out.shape[1]]] = 0


def squares_between(rows: Floats, others: Floats) -> Floats:
    """Squared distances among rows that are known to have no gaps, and squares that fit float64."""
    squares, panels = np.empty((len(rows), len(others))), packed(others)
    rows = np.require(rows, np.float64, ["C", "W"])
    params = Metric("sqeuclidean").params(rows.shape[1], gaps=False, exponent=0)

    def run(start: int, stop: int) -> None:
        measure(rows[start:stop], panels, 0, params, squares[start:stop])

    parallel_for(run, len(rows), squares.size * (2 + rows.shape[1] / 6))
    return squares


def _picked(values: NDArray[Any], rows: Indices | None) -> NDArray[Any]:
    return values if rows is None else values.take(rows, axis=0)


def packed(values: NDArray[Any]) -> NDArray[Any]:
    """Panels of 16 rows, one to a lane. Vacant lanes of floats are at infinity."""
    full, rest = divmod(len(values), LANES)
    panels = aligned((full + bool(rest), values.shape[1], LANES), values.dtype.type)
    lanes = panels.transpose(0, 2, 1)
    lanes[:full] = values[: full * LANES].reshape(full, LANES, values.shape[1])
    lanes[full:, :rest] = values[full * LANES :]
    lanes[full:, rest:] = np.inf if values.dtype.kind == "f" else 0
    return panels
