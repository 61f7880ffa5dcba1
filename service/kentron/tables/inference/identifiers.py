"""Finding the columns that label rows rather than measure them.

`_reason` holds the rules. Its evidence is a column's name, its place in the table, and a summary of
its values. The order of the rows is no evidence, and a table without names has no such columns.
"""

import re
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Floats, Matrix
from kentron.tables.inference import names
from kentron.tables.table import Column, Table, may_be_rounded

DATES = "dates: name it in `columns` to use it as a number"
_BY_NAME = "identifier: its name says so"
_ROW_NUMBERS = "identifier: row numbers"
_EARLIER_RESULT = "the result of an earlier clustering"

_KEPT_VALUES = 1000  # enough to show repeats and steps, and few enough to send for every partition
_HEAD_ROWS = 128  # enough to rule out most columns as counters without scanning them
_MAX_REPEATS = 8  # in a counter; well below `_HEAD_ROWS`, so that those rows can show more
_MIN_ROWS = 20  # in fewer, a measurement may take distinct or consecutive values by chance
_MIN_SHARE = 0.9  # below 1, so that a column is still found after rows were deleted or repeated
_MIN_RUN = 5  # fewer values that are equally common may be the levels of an experiment
_MIN_POSTAL_CODE, _MIN_PHONE_NUMBER = 100, 100_000  # lower values under such a name are counts
# Spreadsheet serial numbers of 1908 to 2119, numbers such as 20240131, and Unix times from 1973 on.
_DATE_RANGES = ((3000, 80_000), (19000101, 21001231), (1e8, np.inf))
_RECENT_SERIAL_DATES = (30_000, 55_000)  # 1982 to 2050, for a name that only hints at a date


class ValueSummary(NamedTuple):
    """What the rules need of a numeric column. Those of partitions merge into the whole table's."""

    lowest: Floats  # the lowest values, ascending and with their repeats
    high: float

    @property
    def low(self) -> float:
        return float(self.lowest[0]) if len(self.lowest) else np.nan

    def is_whole(self, least: int = 0) -> bool:
        """Whether the lowest values are whole numbers, from `least` up."""
        is_in_range = least <= self.low <= self.high < np.inf
        return is_in_range and bool((self.lowest == np.floor(self.lowest)).all())

    def distinct_share(self) -> float:
        return len(np.unique(self.lowest)) / max(len(self.lowest), 1)

    def is_counter(self) -> bool:
        """Whether the sorted values rise by ones."""
        steps = self.lowest[1:] - self.lowest[:-1]
        if len(self.lowest) < _MIN_ROWS or np.count_nonzero(steps == 1) < _MIN_SHARE * len(steps):
            return False
        return bool(np.count_nonzero(steps == 0) <= _MAX_REPEATS)

    def is_repeated_counter(self) -> bool:
        """Whether the values could be several counters from 0 or 1, as in concatenated tables."""
        values, counts = np.unique(self.lowest, return_counts=True)
        is_run = self.low <= 1 and len(values) >= _MIN_RUN and (np.diff(values) == 1).all()
        return bool(is_run and (np.diff(counts) <= 0).all())


class Evidence(NamedTuple):
    """All that depends on the rows."""

    values: dict[str, ValueSummary]  # by name, for the columns that a rule may apply to
    first_is_distinct: bool  # whether the first column could name the rows


class Identifiers(NamedTuple):
    reasons: dict[str, str]  # maps a column's name to the reason why it is no measurement
    first_names_rows: bool  # whether the first column is distinct texts or identifiers


def gather_evidence(table: Table) -> Evidence:
    first, values = table.columns[0], {}
    if any(column.named for column in table.columns):
        numeric = {c: c.numbers for c in table.columns if c.numbers is not None}
        counters = _may_be_counters(list(numeric.values()))
        values = {
            column.name: _summarize(numbers)
            for (column, numbers), may_count in zip(numeric.items(), counters, strict=True)
            if may_count or not column.named or names.hints(column.name)
        }
    if own := values.get(first.name):  # a repeat among the lowest values spares a full check
        may_name_rows = own.distinct_share() == 1 or may_be_rounded(own.lowest)
    else:
        may_name_rows = first.kind == "text" or "id" in names.hints(first.name)
    return Evidence(values, may_name_rows and first.is_distinct())


def merged_evidence(parts: list[Evidence], sample: Table) -> Evidence:
    values = {}
    for name in set.intersection(*(set(part.values) for part in parts)):
        lowest, highs = zip(*(part.values[name] for part in parts), strict=True)
        merged = np.sort(np.concatenate(lowest))[:_KEPT_VALUES]
        values[name] = ValueSummary(merged, max(highs))
    is_distinct = all(part.first_is_distinct for part in parts) and sample.columns[0].is_distinct()
    return Evidence(values, is_distinct)


def find_identifiers(table: Table, evidence: Evidence) -> Identifiers:
    """`table` may be a sample, if `evidence` is that of all the rows."""
    reasons, first = {}, table.columns[0]
    if named := sum(column.named for column in table.columns):
        has_header = 2 * named >= len(table.columns)  # otherwise it is a matrix beside some labels
        for position, column in enumerate(table.columns):
            if not (column.named or has_header or position == 0):
                continue
            hints = names.hints(column.name) if column.named else _unnamed_hints(table, position)
            values = evidence.values.get(column.name) if column.kind == "number" else None
            if reason := _reason(table, position, hints, values):
                reasons[column.name] = reason
        reasons |= dict.fromkeys(_earlier_results(table, evidence), _EARLIER_RESULT)
    is_label = first.kind == "text" or reasons.get(first.name, "").startswith("identifier")
    return Identifiers(reasons, is_label and evidence.first_is_distinct)


def _unnamed_hints(table: Table, position: int) -> frozenset[str]:
    """A data frame's index comes first, in up to two levels, or last in Parquet and Arrow."""
    is_leading = position < 2 and not table.columns[0].named
    return frozenset({"blank" if is_leading or position + 1 == len(table.columns) else "index"})


def _reason(
    table: Table, position: int, hints: frozenset[str], values: ValueSummary | None
) -> str | None:
    if "id" in hints:
        return _BY_NAME
    if values is None:
        return None
    ranges = _DATE_RANGES if "date" in hints else [_RECENT_SERIAL_DATES] * ("event" in hints)
    if any(low <= values.low and values.high <= high for low, high in ranges):
        return DATES
    if not values.is_whole():
        return None
    if "postal" in hints and values.low >= _MIN_POSTAL_CODE:
        return "identifier: postal codes"
    if "entity number" in hints or ("phone" in hints and values.low >= _MIN_PHONE_NUMBER):
        return _BY_NAME
    if _is_index(table, position, hints, values):
        return _ROW_NUMBERS
    is_telling = position == 0 or len(values.lowest) >= _MIN_ROWS
    if "number" in hints and is_telling and values.distinct_share() == 1:
        return "identifier: its name and its distinct values say so"
    return "identifier: a counter" if "rank" not in hints and values.is_counter() else None


def _is_index(table: Table, position: int, hints: frozenset[str], values: ValueSummary) -> bool:
    """Whether whole numbers are a data frame's index, which may be shuffled or repeat."""
    if "blank" in hints:
        return True
    if "r index" in hints:
        return position == 0 and not table.named("y") and values.distinct_share() == 1
    if "index" not in hints:
        return False
    # An index may also be a measurement, such as of prices. Data frames put theirs first.
    if position == 0 and (values.low <= 1 or values.distinct_share() >= 0.5):
        return True
    return values.distinct_share() >= _MIN_SHARE or values.is_repeated_counter()


def _earlier_results(table: Table, evidence: Evidence) -> list[str]:
    """An export ends with `cluster`, `distance` and maybe more. A taken name has a suffix."""
    found, columns = [], table.columns
    for position, column in enumerate(columns):
        values = evidence.values.get(column.name)
        if values and "cluster" in names.hints(column.name) and values.is_whole(least=-1):
            following = list(takewhile(_is_added, columns[position + 1 :]))
            is_as_exported = values.low <= 0 or position + 1 + len(following) == len(columns)
            if is_as_exported and following and following[0].name.startswith("distance"):
                found += [each.name for each in (column, *following)]
            elif column.name.lower() == "cluster":
                found.append(column.name)
    return found


def _is_added(column: Column) -> bool:
    numeric = "distance|strength|outlier_score|" if column.kind == "number" else ""
    return bool(re.fullmatch(rf"({numeric}noise|cluster_name)(_\d+)?", column.name))


def _may_be_counters(columns: list[Matrix]) -> list[bool]:
    """Whether each column's first rows are whole numbers that mostly differ."""
    if not columns:
        return []
    head = np.sort(np.stack([numbers[:_HEAD_ROWS] for numbers in columns]), axis=1)
    repeats = (head[:, 1:] == head[:, :-1]).sum(axis=1)
    flags: list[bool] = (~(np.floor(head) < head).any(axis=1) & (repeats <= _MAX_REPEATS)).tolist()
    return flags


def _summarize(numbers: Matrix) -> ValueSummary:
    lowest = np.partition(numbers, _KEPT_VALUES) if len(numbers) > _KEPT_VALUES else numbers
    lowest = np.sort(lowest[:_KEPT_VALUES]).astype(np.float64, copy=False)
    return ValueSummary(lowest[~np.isnan(lowest)], float(np.fmax.reduce(numbers, initial=-np.inf)))
