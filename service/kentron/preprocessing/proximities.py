"""A table that is itself a matrix of similarities or dissimilarities."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Indices, Matrix
from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import DataError, OptionError
from kentron.tables.table import Column, Notices, Table, level_key

Form = Literal["dissimilarity", "similarity"]

_ROUNDING = 1e-5  # of the largest entry: the error in a matrix that was saved with six digits
_PROBED_ROWS = 64  # enough to tell distances from weights, which differ in nearly every row
_MAX_ENTRY = 1e300  # leaves room for sums
_BLOCK = 256  # rows, so that a square block and its mirror image fit the cache together


class Proximities(NamedTuple):
    matrix: Floats  # exactly symmetric
    names: list[str] | None

    def dissimilarities(self) -> Floats:
        """Convert similarities in place: d = (s_ii + s_jj) / 2 - s_ij."""
        matrix, halves = self.matrix, self.matrix.diagonal() / 2
        for top in range(0, len(matrix), _BLOCK):
            rows = slice(top, top + _BLOCK)
            np.maximum((halves[rows, None] + halves) - matrix[rows], 0, out=matrix[rows])
        return matrix


@dataclass
class PreparedMatrix:
    """Proximity-matrix input, as far as a result describes it. It has no columns and no model."""

    names: list[str] | None
    notices: Notices
    resolved: dict[str, Any] = field(default_factory=dict)


def refuse_if_proximity_matrix(table: Table) -> None:
    """Clustering a proximity matrix's rows as features would give a plausible, wrong answer."""
    if table.height < 3 or len(table.columns) - table.height not in (0, 1):
        return
    first, second = (column.numbers for column in table.columns[-table.height :][:2])
    # Most square tables are not symmetric, which their first two rows show cheaply.
    if first is not None and second is not None:
        below, above = first[1], second[0]
        tolerance = _ROUNDING * 10 * max(abs(below), abs(first[0]))
        if abs(below) > 0 and abs(above) > 0 and abs(below - above) > tolerance:
            return
    forms: tuple[Form, ...] = ("dissimilarity", "similarity")
    for form in forms:
        try:
            matrix = read_proximities(table, form, is_declared=False).matrix
        except DataError:
            continue
        if matrix.min() < matrix.max():
            form = "similarity" if _is_adjacency(matrix) else form
            raise OptionError(
                f"The table looks like a {form} matrix. If it is, set input={form} and use "
                "`kmedoids`, `hierarchical`, `spectral` or `density`. "
                "If its columns are features, set input=pattern."
            )


def read_proximities(table: Table, form: Form, is_declared: bool = True) -> Proximities:
    """Unless the form `is_declared` by the user, zeros among similarities are taken as they are."""
    columns, names = _split_names(table)
    notices = table.notices if is_declared else Notices()
    for column in columns:
        if column.error or (column.numbers is None and column.kind != "empty"):
            message = f"Column '{column.name[:60]}' of the {form} matrix is not numeric."
            raise DataError(column.error or message)
    count = len(columns)
    condensed = count != table.height and 1 in (count, table.height)
    condensed |= count == table.height == 1 and form == "dissimilarity"
    if count != table.height and not condensed:
        shape = f"{table.height:,} rows and {count:,} columns"
        raise DataError(f"A {form} matrix is square or condensed, but this one has {shape}.")
    size = (16 if condensed else 8) * count * table.height
    require_memory(size, f"This {form} matrix", "Send the rows themselves, or a sample.")
    if table.matrix is not None and columns == table.columns:
        values = table.matrix.astype(np.float64)
    else:
        blank = np.full(table.height, np.nan)
        cells = [blank if column.numbers is None else column.numbers for column in columns]
        values = np.array(cells, np.float64).T.copy()
    if condensed:
        return _checked(_from_condensed(values.ravel(), form), None, form)
    for view in (values, values.T):
        if _lacks_diagonal(view, form):
            message = f"The triangle has no diagonal, so it relates {count + 1:,} objects."
            notices.add("no_diagonal", message)
            heads = [column.name for column in columns] if columns[0].named else None
            names = _all_names(names, heads, is_upper=view is values)
            values = np.pad(view, ((0, 1), (1, 0)), constant_values=np.nan)
            break
    _fill_blanks(values, form, is_declared or form == "dissimilarity")
    if form == "similarity" and is_declared and _is_adjacency(values):
        np.fill_diagonal(values, _diagonal(values, form))
    return _checked(values, names, form)


def _split_names(table: Table) -> tuple[list[Column], list[str] | None]:
    """Separate a first column of row names, and put the other columns in the rows' order."""
    first, *rest = table.columns
    if len(rest) != table.height or table.height == 1:
        return table.columns, [column.name for column in table.columns] if first.named else None
    names = [name or "" for name in first.texts()]
    heads = [level_key(column.name) for column in rest]
    keys = [level_key(" ".join(name.split())) for name in names]
    if first.kind != "text" and first.named == rest[0].named and keys != heads:
        return table.columns, None
    if keys != heads and sorted(keys) == sorted(heads):
        by_head = dict(zip(heads, rest, strict=True))
        rest = [by_head[key] for key in keys]
    return rest, names


def _lacks_diagonal(upper: Floats, form: Form) -> bool:
    """Whether only the upper triangle is filled, and its edge cannot be the matrix's diagonal."""
    edge, size = upper.diagonal(), len(upper)
    is_triangle = size > 1 and all(np.isnan(upper[row, :row]).all() for row in range(1, size))
    if not is_triangle or np.isnan(edge).any():
        return False
    is_largest = (edge >= np.fmax(np.fmax.reduce(upper, 0), np.fmax.reduce(upper, 1))).all()
    # An edge that is nearly right is a diagonal with a fault, which is reported later.
    is_constant = bool(np.allclose(edge, edge[0]))
    if form == "similarity":
        return not (is_largest or is_constant)
    is_mostly_zero = 2 * np.count_nonzero(np.abs(edge) > _ROUNDING * np.nanmax(upper)) < size
    return not (is_mostly_zero or (is_largest and is_constant))


def _all_names(rows: list[str] | None, heads: list[str] | None, is_upper: bool) -> list[str] | None:
    """Without the diagonal, one object has only a column, and one only a row."""
    if not rows or not heads or rows == heads:
        return None
    return [*rows, heads[-1]] if is_upper else [heads[0], *rows]


def _is_adjacency(matrix: Floats) -> bool:
    """Whether a matrix with zeros on its diagonal holds a graph's weights, rather than distances.

    Among distances, a row resembles the row of its smallest entry more than that of its largest,
    and equals it if that entry is 0. A matrix of only 0 and 1 is always taken for a graph.
    """
    is_zero = matrix.diagonal() == 0
    if len(matrix) < 3 or not is_zero.any():
        return False
    largest = matrix.max(axis=1)
    if (
        not (largest[is_zero] > 0).any()
        or not -_MAX_ENTRY < matrix.min() <= largest.max() < _MAX_ENTRY
    ):
        return False  # the diagonal is valid as it is, or the matrix will be refused anyway
    rows = np.arange(0, len(matrix), len(matrix) // _PROBED_ROWS + 1)
    if np.isin(matrix[rows], (0, 1)).all():
        return True
    others, at = matrix[rows], np.arange(len(rows))
    others[at, rows] = np.nan

    def unlikeness(partners: Indices) -> Floats:
        differences = np.abs(others - matrix[partners])
        differences[at, partners] = 0
        total: Floats = np.nansum(differences, axis=1)
        return total

    near, far = unlikeness(np.nanargmin(others, 1)), unlikeness(np.nanargmax(others, 1))
    is_unlinked = (np.nanmin(others, 1) == 0) & (near > far / 2)
    return bool(is_unlinked.any() or near.sum() > far.sum())


def _from_condensed(condensed: Floats, form: Form) -> Floats:
    count = (1 + math.isqrt(1 + 8 * len(condensed))) // 2
    if count * (count - 1) // 2 != len(condensed):
        raise DataError(
            f"A condensed matrix has n(n-1)/2 values, such as {count * (count - 1) // 2:,} or "
            f"{count * (count + 1) // 2:,}, not {len(condensed):,}."
        )
    matrix, start = np.zeros((count, count)), 0
    for row in range(count - 1):
        matrix[row, row + 1 :] = condensed[start : start + count - row - 1]
        start += count - row - 1
    _mirror(matrix)
    np.fill_diagonal(matrix, _diagonal(condensed, form))
    return matrix


def _diagonal(values: Matrix, form: Form) -> float:
    """The diagonal's value for a matrix that came without it."""
    return 0.0 if form == "dissimilarity" else float(np.fmax.reduce(values, axis=None, initial=1))


def _fill_blanks(matrix: Floats, form: Form, zeros_are_blank: bool) -> None:
    """Fill an empty triangle, and an empty diagonal."""
    for view in (matrix, matrix.T):
        below = (view[row, :row] for row in range(1, len(view)))
        blank = all((np.isnan(cells) | ((cells == 0) & zeros_are_blank)).all() for cells in below)
        if blank and not np.isnan(view[0, 1:]).all():
            _mirror(view)
            break
    if np.isnan(matrix.diagonal()).all():
        np.fill_diagonal(matrix, _diagonal(matrix, form))


def _mirror(matrix: Floats) -> None:
    """Copy the upper triangle over the lower."""
    for top in range(0, len(matrix), _BLOCK):
        rows = slice(top, top + _BLOCK)
        matrix[top + _BLOCK :, rows] = matrix[rows, top + _BLOCK :].T
        corner = matrix[rows, rows]
        corner[:] = np.where(np.tri(len(corner), dtype=bool), corner.T, corner)


def _checked(matrix: Floats, names: list[str] | None, form: Form) -> Proximities:
    def entry(row: int, column: int) -> str:
        place = f"row {row + 1}, column {column + 1}"
        if names:
            place = f"{names[row][:60]}, {names[column][:60]}"
        return f"({place}) is {matrix[row, column]:g}"

    def refuse(bad: Flags, rule: str, corner: tuple[int, int] | None = None) -> None:
        """With a `corner`, `bad` is a block that starts there, and both mirror cells are named."""
        if bad.any():
            row, column = np.add(np.unravel_index(bad.argmax(), bad.shape), corner or 0)
            mirrored = f" and {entry(column, row)}" if corner else ""
            raise DataError(f"{rule}, but entry {entry(row, column)}{mirrored}.")

    low, high = float(matrix.min()), float(matrix.max())
    if not -_MAX_ENTRY < low <= high < _MAX_ENTRY:
        refuse(~(np.abs(matrix) < _MAX_ENTRY), "Every proximity must be given, and be below 1e300")
    tolerance, diagonal = _ROUNDING * max(-low, high), matrix.diagonal().copy()
    if form == "dissimilarity":
        if (nonzero := np.abs(diagonal) > tolerance).any():
            row = int(nonzero.argmax())
            raise DataError(
                f"Dissimilarities have a zero diagonal, but entry {entry(row, row)}. "
                "For similarities set input=similarity."
            )
        if low < -tolerance:
            refuse(matrix < -tolerance, "Dissimilarities are not negative")
    elif (matrix.max(axis=1) > diagonal + tolerance).any():
        advice = "for distances set input=dissimilarity"
        rule = f"No similarity exceeds its row's diagonal entry ({advice})"
        refuse(matrix > diagonal[:, None] + tolerance, rule)
    for top in range(0, len(matrix), _BLOCK):
        for left in range(top, len(matrix), _BLOCK):
            rows, columns = slice(top, top + _BLOCK), slice(left, left + _BLOCK)
            upper, lower = matrix[rows, columns], matrix[columns, rows].T
            if (upper != lower).any():
                is_asymmetric = np.abs(upper - lower) > tolerance
                refuse(is_asymmetric, "A proximity matrix is symmetric", corner=(top, left))
                upper[:] = lower[:] = (upper + lower) / 2
    if form == "dissimilarity":
        np.fill_diagonal(matrix, 0)
        if low < 0:
            np.maximum(matrix, 0, out=matrix)
    return Proximities(matrix, names)
