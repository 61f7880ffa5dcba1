"""Finding the columns that identify rows rather than measure them."""

import re
from typing import NamedTuple

import numpy as np

from kentron.algorithms.matrix.columns import unit_steps
from kentron.tables.table import Column, Table

ROW_NUMBERS = "identifier: row numbers"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # splits CustomerID into Customer and ID
_ID_WORDS = {"id", "uuid", "guid", "identifier"}
_MIN_COUNTER_ROWS = 20  # in fewer rows, a measurement may rise by ones by chance
_MIN_UNIT_STEP_SHARE = 0.9  # below 1, so that a counter is still found after rows were deleted
_HEAD_ROWS = 200  # enough to rule out most columns without scanning them


class Identifiers(NamedTuple):
    identifiers: dict[str, str]  # maps a column's name to the reason why it is an identifier
    first_is_distinct: bool  # whether the first column is distinct texts or ids that can name rows


def find_identifiers(table: Table, counters: list[str]) -> Identifiers:
    reasons = {
        column: "identifier: its name says so"
        for column in table.columns
        if column.named and not _ID_WORDS.isdisjoint(map(str.lower, _WORDS.findall(column.name)))
    }
    first = table.columns[0]
    is_index = not first.named and any(column.named for column in table.columns)
    numbers = first.numbers if is_index else None
    if numbers is not None and (numbers == np.floor(numbers)).all() and first.is_distinct():
        reasons[first] = ROW_NUMBERS
    for name in counters:
        reasons.setdefault(table.find(name, ""), "identifier: a counter")
    names_rows = (first in reasons or first.kind == "text") and first.is_distinct()
    return Identifiers({column.name: reason for column, reason in reasons.items()}, names_rows)


def counter_candidates(table: Table) -> list[Column]:
    """The columns that rise by 1 in most of their first rows."""
    numeric = {column: column.numbers for column in table.columns if column.numbers is not None}
    if table.matrix is not None:
        head = table.matrix[:_HEAD_ROWS]
    elif numeric:
        head = np.stack([numbers[:_HEAD_ROWS] for numbers in numeric.values()], axis=1)
    else:
        return []
    counts = zip(numeric, unit_steps(head), strict=True)
    return [column for column, steps in counts if 2 * steps > len(head) - 1]


def is_counter(steps: int, pairs: int) -> bool:
    """Whether a column that rises by 1 in `steps` of its `pairs` of adjacent rows is a counter."""
    return pairs + 1 >= _MIN_COUNTER_ROWS and steps >= _MIN_UNIT_STEP_SHARE * pairs


def find_counters(table: Table) -> list[str]:
    return [
        column.name
        for column in counter_candidates(table)
        if column.numbers is not None
        and is_counter(unit_steps(column.numbers[:, None])[0], table.height - 1)
    ]
