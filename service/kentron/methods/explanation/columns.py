"""A column as bins for the tree, and a set of its bins as a condition on the cells.

Conditions are on the cells as the table has them, before any transform, filling or scaling, so
that they can be checked against the user's own table.
"""

from typing import Any

import numpy as np

from kentron.algorithms.arrays import Flags, Floats, Matrix
from kentron.algorithms.rules import binning
from kentron.algorithms.rules.binning import GAP, MAX_BINS, Bins
from kentron.preprocessing.features import Feature
from kentron.schemas.explain import Condition
from kentron.tables.table import EXACT_INTEGER_LIMIT, Column

_MILLISECONDS_PER_DAY = 86_400_000


class _Binned:
    def __init__(self, column: Column, bins: Bins, size: int, is_nominal: bool = False) -> None:
        self.bins, self.size, self.is_nominal = bins, size, is_nominal
        self._name = column.name
        self._title = column.name if column.named else f"column {column.name}"
        self._has_gaps = bool(bins.min() == GAP)

    def _worded(self, allowed: Flags, text: str | None, **tests: Any) -> tuple[Condition, str]:
        """`text` describes the values that pass the `tests`, or is None if all of them do."""
        or_missing = self._has_gaps and bool(allowed[GAP])
        if not allowed[1:].any():
            tests, text = {"one_of": []}, f"{self._title} is missing"
        elif text is None:
            tests, text = {}, f"{self._title} is not missing"
        elif or_missing:
            text = f"({text} or missing)"
        return Condition(column=self._name, or_missing=or_missing, **tests), text


class Measurements(_Binned):
    def __init__(self, column: Column, values: Matrix, are_times: bool = False) -> None:
        values, self._are_times = np.ascontiguousarray(values), are_times
        rounding = binning.round_times if are_times else binning.round_numbers
        self._edges = binning.bin_edges(values, rounding)
        super().__init__(column, binning.binned(values, self._edges), len(self._edges) + 2)

    def roundness(self) -> Floats:
        rate = binning.time_roundness if self._are_times else binning.number_roundness
        return rate(self._edges)

    def condition(self, allowed: Flags) -> tuple[Condition, str]:
        """The condition that the `allowed` bins make, which are consecutive, and its wording."""
        inside = np.flatnonzero(allowed[1:]).tolist() or [0]
        low, high = self._threshold(inside[0] - 1), self._threshold(inside[-1])
        first, last = (f"{end:,}" if isinstance(end, int | float) else end for end in (low, high))
        if first and last:
            text: str | None = f"{first} ≤ {self._title} < {last}"
        else:
            text = f"{self._title} ≥ {first}" if first else last and f"{self._title} < {last}"
        return self._worded(allowed, text, at_least=low, below=high)

    def _threshold(self, edge: int) -> float | str | None:
        if not 0 <= edge < len(self._edges):
            return None
        value = float(self._edges[edge])
        if self._are_times:
            text = str(np.datetime64(int(value), "ms")).replace("T", " ")
            return text.removesuffix(".000").removesuffix(" 00:00:00")
        return _plain(value)


class Levels(_Binned):
    def __init__(self, feature: Feature, column: Column) -> None:
        codes, self._levels = column.categories
        present = codes >= 0
        rows = np.zeros(len(self._levels), np.int64)
        rows[codes[present]] = np.flatnonzero(present)  # one row of each level
        self._spellings = _spellings(column, rows.tolist())
        ranks = np.full(len(rows), np.nan)
        if feature.type == "ordinal" and len(rows):
            ranks = feature.encode(column.take(rows))[0].astype(np.float64)
        # A reply such as "Don't know" has no rank. Levels beyond the commonest share the last bin.
        is_nominal = bool(np.isnan(ranks).any()) or len(rows) >= MAX_BINS
        keys = -np.bincount(codes[present]) if len(rows) >= MAX_BINS else ranks
        self._order = np.argsort(keys, kind="stable")
        bin_of = np.append(np.minimum(self._order.argsort() + 1, MAX_BINS), GAP).astype(np.uint16)
        super().__init__(column, bin_of[codes], min(len(rows), MAX_BINS) + 1, is_nominal)

    def roundness(self) -> None:
        return None

    def condition(self, allowed: Flags) -> tuple[Condition, str]:
        """Name the levels that are allowed, or the others if those are fewer."""
        flags = allowed[1:]
        negated = flags[-1] if len(flags) == MAX_BINS else 2 * flags.sum() > len(flags)
        named = self._order[np.flatnonzero(flags != negated)].tolist()
        values = [spelling for level in named for spelling in self._spellings[level]]
        *others, last = [self._levels[level] for level in named] or [""]
        words = f"{', '.join(others)} or {last}" if others else last
        text = f"{self._title} is {'not ' if negated else ''}{words}" if named else None
        return self._worded(allowed, text, **{"none_of" if negated else "one_of": values})


def binned_column(feature: Feature, column: Column) -> Measurements | Levels:
    if feature.type == "date":
        times = np.rint(feature.encode(column)[0] * _MILLISECONDS_PER_DAY)
        return Measurements(column, times, are_times=True)
    has_levels = feature.type in ("nominal", "binary") or not _is_measured(column)
    if has_levels or (feature.type == "ordinal" and not feature.numeric_levels):
        return Levels(feature, column)
    assert column.numbers is not None
    return Measurements(column, column.numbers)


def _is_measured(column: Column) -> bool:
    """Flags are not: "hair is 1" reads better than "hair ≥ 1"."""
    if column.kind != "number" or (numbers := column.numbers) is None:
        return False
    # The first rows usually spare a pass over the column.
    return any(
        ((part != 0) & (part != 1) & ~np.isnan(part)).any() for part in (numbers[:64], numbers)
    )


def _spellings(column: Column, rows: list[int]) -> list[list[Any]]:
    """How a database would hold each level, given one row of each."""
    if column.numbers is not None and column.kind in ("boolean", "number"):
        convert = bool if column.kind == "boolean" else _plain
        numbers = column.numbers[rows].tolist()
        if column.cells is None or all(abs(each) < EXACT_INTEGER_LIMIT for each in numbers):
            return [[convert(number)] for number in numbers]
    found: list[set[str]] = [set() for _ in rows]
    if rows:
        cells = column.texts() if column.cells is None else column.cells.cast(str)
        firsts = cells.arg_unique().to_numpy()
        for code, cell in zip(column.categories.codes[firsts], cells.gather(firsts), strict=True):
            if code >= 0:
                found[code] |= {cell, cell.strip()}
    return list(map(sorted, found))


def _plain(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < EXACT_INTEGER_LIMIT else number
