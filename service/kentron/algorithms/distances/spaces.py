"""Distances among rows or from a given matrix, computed block by block on all threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kentron.algorithms.arrays import Floats, Indices, Labels, Matrix
from kentron.algorithms.distances.bit_kernel import mismatch_ratios, pack_bits
from kentron.algorithms.distances.metric_kernel import (
    ABSOLUTES,
    LARGEST,
    POWERS,
    SQUARES,
    fill_distances,
)
from kentron.algorithms.distances.metrics import Metric
from kentron.algorithms.distances.sphere import to_arcs
from kentron.algorithms.matrix.columns import ColumnStats, column_stats
from kentron.algorithms.matrix.rows import aligned_zeros
from kentron.algorithms.runtime.compiler import kernel
from kentron.algorithms.runtime.execution import parallel_for
from kentron.algorithms.runtime.simd import LANES
from kentron.errors import DataError

Coordinates = NDArray[Any]  # (rows, columns) as float64, or (rows, words) as packed bits
_RowIds = tuple[Labels, Labels]  # for the queries and the targets; see `RowSpace._row_ids`

_MAX_EXPONENT = 330  # huge extents are scaled down to 2**330, about 1e99, so that squares fit
_STRIP_ROWS = 64  # rows per call of `fill`, which bounds its temporary arrays
_BLOCK_VALUES = 1 << 16  # distances per block: 512 KiB, to be still in cache when consumed


class Strip(NamedTuple):
    """Part of a distance matrix: `cells[:, first : first + width]` holds its rows from `top` on."""

    cells: Floats
    top: int
    first: int
    width: int


class Distances(ABC):
    """A (height, width) matrix of distances from queries to targets, computed on demand."""

    height: int
    width: int
    cost: float  # rough cycles for one distance

    @abstractmethod
    def fill(self, start: int, first: int, out: Floats) -> None:
        """Fill `out` with the block whose corner is (`start`, `first`). 16 must divide `first`."""

    def rows(self, start: int, stop: int, out: Floats | None = None, first: int = 0) -> Floats:
        """Return the block [start:stop, first:], computed in parallel."""
        block = np.empty((stop - start, self.width - first)) if out is None else out

        def run(top: int, end: int) -> None:
            for row in range(top, end, _STRIP_ROWS):
                self.fill(start + row, first, block[row : min(row + _STRIP_ROWS, end)])

        parallel_for(run, len(block), block.size * self.cost)
        return block

    def matrix(self) -> Floats:
        return self.rows(0, self.height)

    def row_sums(self) -> Floats:
        sums = np.empty(self.height)
        self.each_block(lambda top, block: np.einsum("ij->i", block, out=sums[top:][: len(block)]))
        return sums

    def strips(self, first: int, width: int) -> Iterator[Strip]:
        """Yield the columns [first : first + width], top down. Each strip overwrites the last."""
        depth = min(_BLOCK_VALUES // width, self.height)
        buffer = np.empty((depth, width))
        for top in range(0, self.height, depth):
            self.fill(top, first, block := buffer[: self.height - top])
            yield Strip(block, top, 0, width)

    def each_block(self, consume: Callable[[int, Floats], object]) -> None:
        """Call `consume(first row, block)` on blocks of whole rows, from several threads."""
        height = self.height
        step = min(max(_BLOCK_VALUES // self.width, 8), max(height // 16, 256))

        def run(first_block: int, last_block: int) -> None:
            buffer = np.empty((step, self.width))
            for top in range(first_block * step, last_block * step, step):
                self.fill(top, 0, block := buffer[: height - top])
                consume(top, block)

        parallel_for(run, -(-height // step), height * self.width * (self.cost + 1))


class Space(ABC):
    """A set of `count` items with a distance between any two."""

    count: int
    cost: float  # rough cycles for one distance

    @abstractmethod
    def between(self, rows: Indices | None = None, others: Indices | None = None) -> Distances:
        """Return the distances from `rows` to `others`. None selects all items."""

    @abstractmethod
    def subset(self, rows: Indices) -> Space: ...


class MatrixSpace(Space):
    def __init__(self, matrix: Floats) -> None:
        self.matrix = np.require(matrix, np.float64, ["C", "W"])
        self.count, self.cost = len(matrix), 2.0

    def between(self, rows: Indices | None = None, others: Indices | None = None) -> Distances:
        return _MatrixDistances(self.matrix, rows, others)

    def subset(self, rows: Indices) -> MatrixSpace:
        return MatrixSpace(self.matrix[np.ix_(rows, rows)])


class _MatrixDistances(Distances):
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

    def strips(self, first: int, width: int) -> Iterator[Strip]:
        if self._rows is None and self._others is None:
            yield Strip(self._matrix, 0, first, width)
        else:
            yield from super().strips(first, width)


class RowSpace(Space):
    def __init__(self, values: Matrix, metric: Metric, queries: Matrix | None = None) -> None:
        """`queries` are further rows, whose distances to `values` come from `from_queries`."""
        self.values, self.metric, self.count = values, metric, len(values)
        self._stats = column_stats(values)
        self._admit(queries)

    def _admit(self, queries: Matrix | None) -> None:
        """Choose a representation that suits both the rows and the queries."""
        self._queries, metric = queries, self.metric
        type_, width = metric.type, self.values.shape[1]
        stats: list[ColumnStats] = [self._stats]
        stats += [] if queries is None else [column_stats(queries)]
        low = np.min([part.low for part in stats], axis=0)
        high = np.max([part.high for part in stats], axis=0)
        self._has_missing = any(part.missing.any() for part in stats)
        self._costs_missing = metric.missing_costs is not None or metric.fill_values is not None
        are_integers = all(part.is_integer.all() for part in stats)
        is_binary = are_integers and low.min() >= 0 and high.max() <= 1
        counts_bits = (type_.by_equality or type_.presences) and metric.weights is None
        self.packs_bits = counts_bits and is_binary and not self._has_missing

        extent = float((high / 2 - low / 2).max(initial=0, where=low <= high))
        if not extent * width < (1e150 if type_.squared and not type_.unit_rows else 1e300):
            raise DataError("The values are too large: their distances would overflow float64.")
        self._exponent = 0  # rows are scaled by 2**exponent, so that their squares fit float64
        if not type_.is_bounded and metric.nominal is None and not 1e-100 < extent < 1e100:
            largest = max(float(high.max()), -float(low.min()), 1)
            # Scaling a huge extent all the way down to 1 would make small differences vanish.
            target = _MAX_EXPONENT if extent > 1 else 0
            self._exponent = int(min(target - np.frexp(extent)[1], 1000 - np.frexp(largest)[1]))
        keeps_missing = self._has_missing and metric.fill_values is None
        self.params = metric.kernel_params(width, keeps_missing, self._exponent)
        slowdown = (1 if self.params.plain else 3) * (4 if self.params.kind == POWERS else 1)
        self.cost = 2 + (width / 200 if self.packs_bits else width * slowdown / 6)

    def between(self, rows: Indices | None = None, others: Indices | None = None) -> Distances:
        queries, targets = _take(self.coordinates, rows), _take(self.coordinates, others)
        row_ids = None
        if self._has_missing:
            ids = self._row_ids[: self.count]  # without the queries'
            row_ids = _take(ids, rows), _take(ids, others)
        return RowDistances(self, queries, targets, row_ids)

    def from_queries(self) -> Distances:
        assert self._queries is not None
        row_ids = None
        if self._has_missing and self._costs_missing:
            row_ids = self._row_ids[self.count :], self._row_ids[: self.count]
        return RowDistances(self, self._as_coordinates(self._queries), self.coordinates, row_ids)

    def from_new_rows(self, queries: Matrix) -> Distances:
        """As `from_queries`, but calls share the work that depends only on this space's rows."""
        space = copy(self)
        space._admit(queries)
        for name in ("coordinates", "panels", "_row_ids"):
            vars(space).pop(name, None)
        if (space.packs_bits, space._exponent) == (self.packs_bits, self._exponent):
            vars(space).update(coordinates=self.coordinates, panels=self.panels)
        return space.from_queries()

    def subset(self, rows: Indices) -> RowSpace:
        return RowSpace(self.values.take(rows, axis=0), self.metric)

    @cached_property
    def coordinates(self) -> Coordinates:
        return self._as_coordinates(self.values)

    @cached_property
    def _row_ids(self) -> Labels:
        """Identical incomplete rows share an id, which exempts their pair from missing costs."""
        matrices = [rows for rows in (self.values, self._queries) if rows is not None]
        row_ids = np.arange(sum(map(len, matrices)), dtype=np.int32)
        if self._costs_missing:
            rows = np.vstack(matrices)
            incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
            # Rows sort far faster as bytes than as records. Adding 0 turns -0 into 0.
            cells = np.nan_to_num(rows[incomplete], nan=np.inf) + 0.0
            keys = np.ascontiguousarray(cells).view(f"V{cells.itemsize * cells.shape[1]}")[:, 0]
            _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
            row_ids[incomplete] = incomplete[first][inverse]
        return row_ids

    @cached_property
    def panels(self) -> NDArray[Any]:
        return pack_panels(self.coordinates)

    def _as_coordinates(self, values: NDArray[Any]) -> Coordinates:
        if self.packs_bits:
            return pack_bits(values)
        values = np.require(values, np.float64, ["C", "W"])
        if self._has_missing and self.metric.fill_values is not None:
            values = np.where(np.isnan(values), self.metric.fill_values, values)
        if self.metric.type.unit_rows:
            values = self.metric.type.normalised(values)[0]
        return np.ldexp(values, self._exponent) if self._exponent else values


class RowDistances(Distances):
    def __init__(
        self, space: RowSpace, queries: Coordinates, targets: Coordinates, row_ids: _RowIds | None
    ) -> None:
        self.queries, self.targets, self.params = queries, targets, space.params
        self.height, self.width, self.cost = len(queries), len(targets), space.cost
        self._space, self.row_ids = space, row_ids
        self.are_arcs = space.metric.type.great_circle

    def as_chords(self) -> RowDistances:
        """Return the straight lines under the arcs. They rank alike, and can be indexed."""
        chords = copy(self)
        chords.are_arcs = False
        return chords

    @cached_property
    def panels(self) -> NDArray[Any]:
        is_whole_space = self.targets is self._space.coordinates
        return self._space.panels if is_whole_space else pack_panels(self.targets)

    @property
    def is_indexable(self) -> bool:
        """Whether `bounds` reproduces these distances, as the neighbour indexes require."""
        is_special = self._space.packs_bits or self.are_arcs
        return self.params.kind in (SQUARES, ABSOLUTES, LARGEST) and not is_special

    def fill(self, start: int, first: int, out: Floats) -> None:
        queries, space = self.queries[start : start + len(out)], self._space
        if space.packs_bits:
            columns = space.values.shape[1] if space.metric.type.by_equality else 0
            mismatch_ratios(queries, self.panels, first, columns, out)
        else:
            fill_distances(queries, self.panels, first, self.params, out)
        if self.are_arcs:
            to_arcs(out)
        if self.row_ids:
            rows, others = self.row_ids
            _zero_identical(rows[start:], others[first:], out)


@kernel
def _zero_identical(rows: Labels, others: Labels, out: Floats) -> None:
    for row in range(len(out)):
        own, line = rows[row], out[row]
        for other in range(len(line)):
            if others[other] == own:
                line[other] = 0


def straightened(space: Space) -> Space:
    """Return the space of chords if this one measures arcs, and otherwise the space itself."""
    if isinstance(space, RowSpace) and space.metric.type.great_circle:
        return RowSpace(space.values, replace(space.metric, name="euclidean"))
    return space


def squares_between(rows: Floats, others: Floats) -> Floats:
    """Return squared Euclidean distances. No value may be missing, and no square may overflow."""
    squares, panels = np.empty((len(rows), len(others))), pack_panels(others)
    rows = np.require(rows, np.float64, ["C", "W"])
    params = Metric("sqeuclidean").kernel_params(rows.shape[1], has_missing=False, exponent=0)

    def run(start: int, stop: int) -> None:
        fill_distances(rows[start:stop], panels, 0, params, squares[start:stop])

    parallel_for(run, len(rows), squares.size * (2 + rows.shape[1] / 6))
    return squares


def _take(values: NDArray[Any], rows: Indices | None) -> NDArray[Any]:
    return values if rows is None else values.take(rows, axis=0)


def pack_panels(values: NDArray[Any]) -> NDArray[Any]:
    """Transpose rows into shape (panels, columns, 16). Unused lanes are infinite, or 0 for bits."""
    full, rest = divmod(len(values), LANES)
    panels = aligned_zeros((full + bool(rest), values.shape[1], LANES), values.dtype.type)
    lanes = panels.transpose(0, 2, 1)
    lanes[:full] = values[: full * LANES].reshape(full, LANES, values.shape[1])
    lanes[full:, :rest] = values[full * LANES :]
    lanes[full:, rest:] = np.inf if values.dtype.kind == "f" else 0
    return panels
